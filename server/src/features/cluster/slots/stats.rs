//! CLUSTER SLOT-STATS.

use std::cmp::Reverse;

use pinion_cluster::node::Owner;
use pinion_engine::keyspace::{SLOTS, is_marker, shard_of_slot, slot};
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group};
use pinion_resp::Reply;

use super::{key_count, slot_range};
use crate::features::cluster::slots::ClusterRules;
use crate::runtime::RuntimeContext;

/// All but the first need `cluster-slot-stats-enabled`.
const METRICS: [&str; 5] =
    ["key-count", "cpu-usec", "network-bytes-in", "network-bytes-out", "memory-bytes"];
/// No count is kept of this metric. It takes a walk over all keys, so only ORDERBY asks for it.
const MEMORY: usize = 4;
/// The elements from which a collection's memory is estimated, as by MEMORY USAGE.
const MEMORY_SAMPLES: usize = 5;

type Row = (u16, [u64; METRICS.len()]);

pub const SLOT_STATS: Command = Command {
    name: "cluster|slot-stats",
    syntax: "<SLOTSRANGE start-slot end-slot | ORDERBY metric [LIMIT limit] [ASC | DESC]>",
    summary: "Returns the key counts of this node's slots, and what their commands have cost.",
    group: Group::Cluster,
    arity: Arity::AtLeast(4),
    flags: &[Flag::Loading, Flag::Stale, Flag::AllShards],
    run: slot_stats,
    ..Command::BASE
};

fn slot_stats(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let rules = cx.rules();
    let known = if rules.config.cluster_slot_stats_enabled { &METRICS[..] } else { &METRICS[..1] };
    let mut metrics = &known[..known.len().min(MEMORY)];
    let is_served =
        |&slot: &u16| matches!(rules.routes().owner(slot), Owner::Me | Owner::MyMaster(_));
    let rows: Vec<Row> = if args.len() == 3 && args.keyword("SLOTSRANGE") {
        slot_range(&mut args)?.filter(is_served).map(|slot| row(cx, slot)).collect()
    } else if args.keyword("ORDERBY") {
        let order = Order::parse(args, known)?;
        let mut rows: Vec<_> =
            (0..SLOTS as u16).filter(is_served).map(|slot| row(cx, slot)).collect();
        if order.metric == MEMORY {
            metrics = known;
            measure_memory(cx, &mut rows);
        }
        order.apply(rows)
    } else {
        return Err(args.subcommand_syntax());
    };
    reply.array(rows.len());
    for (slot, values) in rows {
        reply.array(2);
        reply.integer(slot.into());
        reply.map(metrics.len());
        for (name, value) in metrics.iter().zip(values) {
            reply.bulk(name);
            reply.integer(value as i64);
        }
    }
    Ok(())
}

fn row(cx: &Context, slot: u16) -> Row {
    let shard = &cx.shards()[shard_of_slot(slot, cx.shards().len())];
    let stats = shard.stats.slots.get(&slot).copied().unwrap_or_default();
    let keys = key_count(cx, slot) as u64;
    (slot, [keys, stats.nanos / 1000, stats.received_bytes, stats.sent_bytes, 0])
}

fn measure_memory(cx: &Context, rows: &mut [Row]) {
    let mut bytes = vec![0; SLOTS];
    let entries = cx.shards().iter().flat_map(|shard| shard.databases()[0].entries().iter());
    for entry in entries.filter(|entry| !is_marker(entry.name())) {
        bytes[usize::from(slot(entry.name()))] += entry.memory_usage(MEMORY_SAMPLES) as u64;
    }
    rows.iter_mut().for_each(|(slot, values)| values[MEMORY] = bytes[usize::from(*slot)]);
}

struct Order {
    metric: usize,
    limit: usize,
    is_ascending: bool,
}

impl Order {
    fn parse(mut args: Args, metrics: &[&str]) -> Result<Self, Error> {
        const BAD_LIMIT: Error =
            Error::fixed("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");
        let metric = metrics.iter().position(|name| args.keyword(name));
        let metric = metric.ok_or(Error::fixed("ERR Unrecognized sort metric for ORDERBY."))?;
        let mut limit = None;
        let mut is_ascending = None;
        while !args.is_done() {
            let is_repeated = if args.len() > 1 && args.keyword("LIMIT") {
                limit.replace(args.integer_in(1..=SLOTS as i64, BAD_LIMIT)? as usize).is_some()
            } else {
                let choice = args.choice(&[("ASC", true), ("DESC", false)]);
                is_ascending.replace(choice.ok_or(Error::SYNTAX)?).is_some()
            };
            if is_repeated {
                return Err(Error::fixed("ERR Multiple filters of the same type are disallowed."));
            }
        }
        Ok(Self { metric, limit: limit.unwrap_or(16), is_ascending: is_ascending == Some(true) })
    }

    /// Equal rows stay in the order of their slots.
    fn apply(self, mut rows: Vec<Row>) -> Vec<Row> {
        match self.is_ascending {
            true => rows.sort_by_key(|(_, values)| values[self.metric]),
            false => rows.sort_by_key(|(_, values)| Reverse(values[self.metric])),
        }
        rows.truncate(self.limit);
        rows
    }
}
