//! `pinion cluster rebalance`.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use pinion_cluster::node::SlotSet;

use super::node::{Node, TIMEOUT, wait_until};
use super::plan::{self, Move};
use super::topology::{Member, Topology, describe};
use crate::login;
use crate::server::{DEFAULT_PORT, ServerUrl};

const KEYS_PER_MIGRATE: usize = 100;
/// Below [`TIMEOUT`], so that the source gives up first and says why.
const MIGRATE_TIMEOUT_MS: u64 = 50_000;
const POLL_PERIOD: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Options {
    /// Any node: HOST:PORT, or redis://USER:PASSWORD@HOST:PORT
    #[arg(default_value = login::given_address(DEFAULT_PORT), required = !login::names_server())]
    node: ServerUrl,
    /// A master's weight, by its address or the start of its id. The default is 1, and 0 empties it.
    #[arg(long, value_name = "NODE=WEIGHT", value_parser = parse_weight)]
    weight: Vec<(String, u32)>,
    /// Show the plan and move nothing.
    #[arg(long)]
    dry_run: bool,
}

fn parse_weight(text: &str) -> anyhow::Result<(String, u32)> {
    let (node, weight) = text.rsplit_once('=').context("write it as NODE=WEIGHT")?;
    Ok((node.into(), weight.parse().context("a weight is a whole number")?))
}

struct Master<'a> {
    member: &'a Member,
    node: Node,
    is_pinion: bool,
}

impl<'a> Master<'a> {
    /// Checks that it is safe to move the master's slots.
    fn connect(member: &'a Member, topology: &Topology) -> anyhow::Result<Self> {
        let mut node = Node::connect(&member.url, TIMEOUT)?;
        let address = member.address();
        let view = node.topology()?;
        ensure!(node.is_serving()?, "{address} says that the cluster is down");
        ensure!(topology.agrees_with(&view), "{address} disagrees about who has which slots");
        if let Some(slot) = view.member(&member.id).and_then(|itself| itself.open_slots.first()) {
            bail!(
                "{address} is in the middle of moving slot {slot}; run `redis-cli --cluster fix {address}`"
            );
        }
        Ok(Self { member, is_pinion: node.info()?.has("pinion_version"), node })
    }

    fn key_count(&mut self, slots: &SlotSet) -> anyhow::Result<u64> {
        let counts: Vec<u64> = self.node.call_for_each("CLUSTER COUNTKEYSINSLOT", slots.iter())?;
        Ok(counts.iter().sum())
    }

    /// A master that has lost its last slot may have become a replica, and needs no telling.
    fn assign(&mut self, slot: u16, owner: &str) -> anyhow::Result<()> {
        let result = self.node.order("CLUSTER SETSLOT", (slot, "NODE", owner));
        if result.is_err() && self.node.info()?.is("role", "slave") { Ok(()) } else { result }
    }
}

/// Gives the masters with these ids even shares, and the others none. Returns whether slots moved.
pub fn share_among(node: &ServerUrl, ids: &[String]) -> anyhow::Result<bool> {
    let weights = |masters: &[&Member]| {
        let weights: Vec<u32> = masters.iter().map(|it| ids.contains(&it.id).into()).collect();
        ensure!(weights.iter().sum::<u32>() as usize == ids.len(), "{node} misses a master");
        Ok(weights)
    };
    rebalance(node, weights, false)
}

/// Returns whether there was anything to move.
fn rebalance(
    node: &ServerUrl,
    weights: impl FnOnce(&[&Member]) -> anyhow::Result<Vec<u32>>,
    is_dry_run: bool,
) -> anyhow::Result<bool> {
    let topology = Node::connect(node, TIMEOUT)?.topology()?;
    ensure!(topology.unserved_slots() == 0, "{} slots have no master", topology.unserved_slots());
    let members: Vec<_> =
        topology.masters().filter(|m| !m.is_failing || !m.slots.is_empty()).collect();
    let owned: Vec<_> = members.iter().map(|member| member.slots.clone()).collect();
    let moves = plan::rebalance(&owned, &weights(&members)?);
    let masters = members.into_iter().map(|member| Master::connect(member, &topology));
    let mut masters = masters.collect::<anyhow::Result<Vec<_>>>()?;
    if moves.is_empty() {
        return Ok(false);
    }
    let key_counts = show_plan(&mut masters, &moves)?;
    if !is_dry_run {
        carry_out(&mut masters, &moves, &key_counts)?;
    }
    Ok(true)
}

impl Options {
    pub fn run(self) -> anyhow::Result<()> {
        if !rebalance(&self.node, |masters| self.weights(masters), self.dry_run)? {
            println!("Each master has its share of the slots.");
        }
        Ok(())
    }

    fn weights(&self, masters: &[&Member]) -> anyhow::Result<Vec<u32>> {
        let mut weights = vec![1; masters.len()];
        for (name, weight) in &self.weight {
            let is_named =
                |master: &Member| master.address() == *name || master.id.starts_with(name);
            match (0..masters.len()).filter(|&index| is_named(masters[index])).collect::<Vec<_>>()[..]
            {
                [index] => weights[index] = *weight,
                [] => bail!("--weight: no master is {name}"),
                _ => bail!("--weight: the ids of several masters start with '{name}'"),
            }
        }
        ensure!(
            weights.iter().any(|&weight| weight > 0),
            "--weight: some master must keep the slots"
        );
        Ok(weights)
    }
}

/// Returns how many keys each move has.
fn show_plan(masters: &mut [Master], moves: &[Move]) -> anyhow::Result<Vec<u64>> {
    let mut key_counts = Vec::new();
    println!("Plan:");
    for Move { from, to, slots } in moves {
        let keys = masters[*from].key_count(slots)?;
        let source = &masters[*from];
        let target = &masters[*to];
        let way = if source.is_pinion && target.is_pinion { "atomically" } else { "key by key" };
        let source = source.member.address();
        let target = target.member.address();
        println!(
            "  {source} -> {target}  {} slots ({}), {keys} keys, {way}",
            slots.len(),
            describe(slots)
        );
        key_counts.push(keys);
    }
    Ok(key_counts)
}

fn carry_out(masters: &mut [Master], moves: &[Move], key_counts: &[u64]) -> anyhow::Result<()> {
    let slot_count = moves.iter().map(|step| step.slots.len() as u64).sum();
    let started = Instant::now();
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} slots, {eta} left")?;
    let bar = ProgressBar::new(slot_count).with_style(style);
    for (Move { from, to, slots }, &keys) in moves.iter().zip(key_counts) {
        let [source, target] = masters.get_disjoint_mut([*from, *to])?;
        let id = target.member.id.clone();
        if source.is_pinion && target.is_pinion {
            move_atomically(source, &id, slots, keys, &bar)?;
        } else {
            slots
                .iter()
                .try_for_each(|slot| move_by_key(source, target, slot).map(|()| bar.inc(1)))?;
        }
        // The next target's claim must come in a later epoch than this one's.
        for master in masters.iter_mut() {
            wait_until(&format!("{} has heard of the move", master.member.address()), || {
                let view = master.node.topology()?;
                Ok(view.member(&id).is_some_and(|owner| slots.without(&owner.slots).is_empty()))
            })?;
        }
    }
    bar.finish_and_clear();
    println!("Moved {slot_count} slots in {:.2} s.", started.elapsed().as_secs_f64());
    Ok(())
}

fn move_atomically(
    source: &mut Master,
    target_id: &str,
    slots: &SlotSet,
    keys: u64,
    bar: &ProgressBar,
) -> anyhow::Result<()> {
    type Job = HashMap<String, String>;
    let bounds: Vec<u16> =
        slots.ranges().flat_map(|range| [*range.start(), *range.end()]).collect();
    source.node.order("CLUSTER MIGRATESLOTS SLOTSRANGE", (&bounds, "NODE", target_id))?;
    let ranges: Vec<_> = bounds.chunks(2).map(|pair| format!("{}-{}", pair[0], pair[1])).collect();
    let ranges = ranges.join(" ");
    let start = bar.position();
    let count = slots.len() as u64;
    loop {
        let jobs: Vec<Job> = source.node.ask("CLUSTER GETSLOTMIGRATIONS")?;
        // The newest comes first, so an earlier move of the same slots is not taken for this one.
        let job = jobs.iter().find(|job| job.get("slot_ranges") == Some(&ranges));
        let job =
            job.with_context(|| format!("{} has forgotten the migration", source.node.url))?;
        let field = |name| job.get(name).map_or("", String::as_str);
        match field("state") {
            "success" => break,
            "failed" | "cancelled" => {
                bail!("slots {} were not moved: {}", describe(slots), field("message"))
            }
            _ => {
                let copied = field("keys_copied").parse().unwrap_or(0).min(keys);
                bar.set_position(start + count * copied / (keys + 1));
            }
        }
        sleep(POLL_PERIOD);
    }
    bar.set_position(start + count);
    Ok(())
}

/// The steps of `redis-cli --cluster reshard`, which any node understands.
fn move_by_key(source: &mut Master, target: &mut Master, slot: u16) -> anyhow::Result<()> {
    let Member { id, host, port, url, .. } = target.member;
    let login = url.0.redis_settings();
    let credentials = match (login.username(), login.password()) {
        (Some(user), Some(password)) => vec!["AUTH2", user, password],
        (None, Some(password)) => vec!["AUTH", password],
        (_, None) => Vec::new(),
    };
    target.node.order("CLUSTER SETSLOT", (slot, "IMPORTING", &source.member.id))?;
    source.node.order("CLUSTER SETSLOT", (slot, "MIGRATING", id))?;
    loop {
        let keys: Vec<Vec<u8>> =
            source.node.call("CLUSTER GETKEYSINSLOT", (slot, KEYS_PER_MIGRATE))?;
        if keys.is_empty() {
            break;
        }
        let arguments = (host, port, "", 0, MIGRATE_TIMEOUT_MS, &credentials, "KEYS", keys);
        source.node.order("MIGRATE", arguments).with_context(|| {
            format!(
                "slot {slot} is half moved; `redis-cli --cluster fix {host}:{port}` finishes it"
            )
        })?;
    }
    target.assign(slot, id)?;
    source.assign(slot, id)
}
