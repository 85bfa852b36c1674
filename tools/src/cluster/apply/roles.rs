//! Giving each listed shard one master, whom its other nodes follow.
//!
//! A failover may have made any of a shard's nodes its master, and that choice stands. A replica that
//! has lost its master may hold the last copy of that master's keys, so it is given no other role.

use std::time::Duration;

use anyhow::{bail, ensure};

use super::survey::{Listed, Survey};
use crate::cluster::retry::keep_trying;
use crate::cluster::topology::Member;

/// Longer than a node tries by default.
const HANDOVER_TIME: Duration = Duration::from_secs(10);

/// Returns the ids of the shards' masters, once all their replicas have synced.
pub fn assign(survey: &mut Survey) -> anyhow::Result<Vec<String>> {
    let listed_ids: Vec<_> = survey.nodes().map(|listed| listed.id.clone()).collect();
    let mut masters = Vec::new();
    let mut unsynced = None;
    for shard in &mut survey.shards {
        let master = choose_master(shard, &listed_ids)?;
        // A second master with slots follows in a later pass, once they have been moved.
        let is_follower = |it: &&mut Listed| it.id != master && it.itself().slots.is_empty();
        for listed in shard.iter_mut().filter(is_follower) {
            if listed.itself().master.as_ref() != Some(&master) {
                check_is_spare(listed)?;
                listed.node.order("CLUSTER REPLICATE", &master)?;
            } else if is_linked(listed)? {
                continue;
            }
            unsynced = Some(listed.node.url.clone());
        }
        masters.push(master);
    }
    match unsynced {
        Some(url) => bail!("{url} syncs with its master"),
        None => Ok(masters),
    }
}

fn choose_master(shard: &mut [Listed], listed_ids: &[String]) -> anyhow::Result<String> {
    if let Some(owner) = shard.iter().find(|listed| !listed.itself().slots.is_empty()) {
        return Ok(owner.id.clone());
    }
    // The nodes were asked one by one, so a failover among them can have hidden the master.
    let is_thought_owner = |one: &Listed| {
        shard.iter().filter_map(|other| other.view.member(&one.id)).any(|it| !it.slots.is_empty())
    };
    ensure!(!shard.iter().any(is_thought_owner), "the shard of {} fails over", shard[0].node.url);

    // The shard's slots are with a master that is to leave.
    let is_heir =
        |it: &&mut Listed| followed_owner(it).is_some_and(|it| !listed_ids.contains(&it.id));
    if let Some(heir) = shard.iter_mut().find(is_heir) {
        check_is_spare(heir)?;
        let url = heir.node.url.clone();
        heir.node.order("CLUSTER FAILOVER", None::<&str>)?;
        // The next pass would start the handover afresh.
        keep_trying(HANDOVER_TIME, || {
            ensure!(heir.node.info()?.is("role", "master"), "{url} takes over from its master");
            Ok(())
        })?;
        bail!("the nodes learn that {url} has taken over");
    }
    if let Some(master) = shard.iter().find(|listed| listed.itself().master.is_none()) {
        return Ok(master.id.clone());
    }
    // All its nodes follow other shards, as a master does that has lost its last slot.
    let first = &mut shard[0];
    check_is_spare(first)?;
    first.node.order("CLUSTER RESET", "SOFT")?;
    bail!("{} becomes a master", first.node.url)
}

/// Its master, if that has slots.
fn followed_owner(listed: &Listed) -> Option<&Member> {
    let master = listed.view.member(listed.itself().master.as_ref()?)?;
    (!master.slots.is_empty()).then_some(master)
}

fn is_linked(listed: &mut Listed) -> anyhow::Result<bool> {
    Ok(listed.node.info()?.is("master_link_status", "up"))
}

/// Fails unless any keys that the node has are also on a master that runs.
fn check_is_spare(listed: &mut Listed) -> anyhow::Result<()> {
    let is_spare = followed_owner(listed).is_none() || is_linked(listed)?;
    ensure!(is_spare, "{} has lost its master", listed.node.url);
    Ok(())
}
