//! `pinion cluster apply`: make a cluster have exactly the shards that are listed.
//!
//! It runs unattended, beside restarts and failovers, and may be killed at any point. So it keeps no
//! state: each pass looks at the nodes anew and takes the first step that is still needed.
//!
//! ```text
//! found → meet → give each shard a master and replicas → move slots → remove the other nodes
//! ```
//!
//! A node is reset or forgotten only once it has no slots, so no step discards the last copy of a
//! key. Slots whose master is gone for good stop the run, and are left to the operator.

mod roles;
mod survey;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use pinion_cluster::node::SLOT_COUNT;

use self::survey::{ANSWER_TIME, Listed, Survey};
use super::node::Node;
use super::retry::keep_trying;
use super::topology::Member;
use super::{rebalance, status};
use crate::server::ServerUrl;

#[derive(clap::Args)]
pub struct Options {
    /// Each shard's nodes, as HOST:PORT,HOST:PORT. In a new shard the first is the master.
    #[arg(required = true, value_name = "SHARD", value_parser = parse_shard)]
    shards: Vec<Shard>,
    /// Do nothing unless the cluster has nodes that are not listed, and skip those yet to start.
    #[arg(long)]
    only_shrink: bool,
    /// Give up after this long. A move of slots that has begun is finished first.
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(Clone)]
struct Shard(Vec<ServerUrl>);

fn parse_shard(text: &str) -> anyhow::Result<Shard> {
    text.split(',').map(ServerUrl::parse).collect::<Result<_, _>>().map(Shard)
}

impl Options {
    pub fn run(self) -> anyhow::Result<()> {
        keep_trying(self.timeout, || self.pass())
    }

    /// Succeeds only if nothing is left to do. The error says what the next pass must wait for.
    fn pass(&self) -> anyhow::Result<()> {
        let mut survey = Survey::take(&self.shards, self.only_shrink)?;
        if self.only_shrink && survey.unlisted().is_empty() {
            println!("The cluster has no node that is not listed.");
            return Ok(());
        }
        survey.check_is_safe()?;
        found(&mut survey)?;
        meet(&mut survey)?;
        let masters = roles::assign(&mut survey)?;
        let has_moved = rebalance::share_among(&survey.first().url, &masters)?;
        ensure!(!has_moved, "the nodes learn where the slots are");
        remove_unlisted(&mut survey, masters.len())?;
        for listed in survey.nodes_mut() {
            ensure!(listed.node.is_serving()?, "{} says that the cluster is down", listed.node.url);
        }
        ensure!(status::show(&survey.first().topology()?)?, "the nodes do not agree yet");
        Ok(())
    }
}

/// One command gives the first node all slots, so no run can leave a cluster half founded. The
/// others then get their share as in any cluster that grows.
fn found(survey: &mut Survey) -> anyhow::Result<()> {
    if survey.nodes().any(Listed::knows_slots) {
        return Ok(());
    }
    let first = survey.first();
    first.order("CLUSTER ADDSLOTSRANGE", (0, SLOT_COUNT - 1))?;
    bail!("{} founds the cluster", first.url)
}

/// Meeting every node is quicker than hearing of most by gossip.
fn meet(survey: &mut Survey) -> anyhow::Result<()> {
    let addresses = survey.nodes().map(|listed| Ok((listed.id.clone(), listed.address()?)));
    let addresses = addresses.collect::<anyhow::Result<Vec<_>>>()?;
    let mut all_have_met = true;
    for Listed { node, view, .. } in survey.nodes_mut() {
        for (_, address) in addresses.iter().filter(|(id, _)| view.member(id).is_none()) {
            node.order("CLUSTER MEET", (address.ip().to_string(), address.port()))?;
            all_have_met = false;
        }
    }
    ensure!(all_have_met, "the nodes meet each other");
    Ok(())
}

/// Removes one node in each pass. A former master votes on a roster until that has moved on, for which
/// most of its voters must stay, and nothing shows which nodes those are.
fn remove_unlisted(survey: &mut Survey, master_count: usize) -> anyhow::Result<()> {
    let unlisted = survey.unlisted();
    if let Some(owner) = unlisted.iter().find(|member| !member.slots.is_empty()) {
        bail!("{} still has slots", owner.address());
    }
    let Some(leaving) = unlisted.into_iter().min_by_key(|member| &member.id).cloned() else {
        return Ok(());
    };
    for listed in survey.nodes_mut() {
        let info = listed.node.info()?;
        let voters = info.get("roster_voters").unwrap_or(0);
        let is_settled = voters <= master_count && info.get("roster_voters_up") >= Some(voters);
        ensure!(
            is_settled || voters == 0 || !info.is("role", "master"),
            "{} counts on a former master's vote",
            listed.node.url
        );
    }
    reset(&leaving)?;
    for Listed { node, view, .. } in survey.nodes_mut() {
        if view.member(&leaving.id).is_some() {
            // It may have heard from another node that this one is forgotten.
            let forgotten = node.order("CLUSTER FORGET", &leaving.id);
            if node.topology()?.member(&leaving.id).is_some() {
                forgotten?;
            }
        }
    }
    bail!("the nodes forget those that are not listed")
}

/// Leaves the node empty and with a new id, so that it can be listed again at once.
fn reset(member: &Member) -> anyhow::Result<()> {
    let Ok(mut node) = Node::connect(&member.url, ANSWER_TIME) else { return Ok(()) };
    // Its address may have passed to any other server.
    if node.ask::<String>("CLUSTER MYID").is_ok_and(|id| id == member.id) {
        node.order("CLUSTER RESET", "HARD").context("a node cannot be removed")?;
        println!("Removed {}.", member.address());
    }
    Ok(())
}
