//! The table of suites.

mod durability;
mod guard;
mod latency;
mod memory;
mod resharding;
mod scaling;
mod speed;
mod workloads;

use std::time::Duration;

use anyhow::Result;

use super::lab::Lab;

const MILLION: u64 = 1_000_000;
const MIB: f64 = (1 << 20) as f64;

#[derive(Debug)]
pub struct Suite {
    pub name: &'static str,
    pub about: &'static str,
    /// Used unless `--rounds` is given.
    pub rounds: u32,
    pub run: fn(&Lab) -> Result<()>,
}

impl Suite {
    /// The length of one timed measurement, unless `--duration` is given.
    pub fn duration(&self) -> Duration {
        Duration::from_millis(if self.name == "workloads" { 50 } else { 1000 })
    }
}

pub const SUITES: &[Suite] = &[
    Suite {
        name: "core",
        about: "GET and SET on one core: 1M keys, 32-byte values, 50 connections",
        rounds: 3,
        run: speed::core,
    },
    Suite {
        name: "threads",
        about: "Pinion on two threads: one connection, commands that span shards, and idling",
        rounds: 3,
        run: speed::threads,
    },
    Suite {
        name: "scripts",
        about: "A lock script and a BullMQ-style script",
        rounds: 3,
        run: speed::scripts,
    },
    Suite {
        name: "workloads",
        about: "Server CPU per request for each row of the table of workloads",
        rounds: 3,
        run: workloads::measure,
    },
    Suite {
        name: "scaling",
        about: "Throughput at 1, 2, 4 and more threads, with as many cores left for generators",
        rounds: 3,
        run: scaling::measure,
    },
    Suite {
        name: "keys",
        about: "The cost of a request at 10M keys against 1M",
        rounds: 3,
        run: speed::keys,
    },
    Suite {
        name: "cluster",
        about: "GET and SET on a cluster node that owns every slot, against a plain server",
        rounds: 3,
        run: speed::cluster,
    },
    Suite {
        name: "resharding",
        about: "Moving 4,096 slots that hold 250,000 keys, with no other traffic",
        rounds: 1,
        run: resharding::resharding,
    },
    Suite {
        name: "failover",
        about: "Replacing one of three masters, with a node timeout of 5 s",
        rounds: 5,
        run: resharding::failover,
    },
    Suite {
        name: "log",
        about: "SET without a log, and with one that is synced each second or always",
        rounds: 3,
        run: durability::log,
    },
    Suite {
        name: "restart",
        about: "Time from start to serving 10M keys, from a snapshot and from the log",
        rounds: 1,
        run: durability::restart,
    },
    Suite {
        name: "replica",
        about: "A master's cost per SET with a replica, and a full sync of 5M keys",
        rounds: 1,
        run: durability::replica,
    },
    Suite {
        name: "guard",
        about: "What safe failover costs a master with one replica and a log",
        rounds: 5,
        run: guard::measure,
    },
    Suite {
        name: "latency",
        about: "Latency of GET and SET at half of Valkey's top rate",
        rounds: 3,
        run: latency::at_rest,
    },
    Suite {
        name: "pauses",
        about: "Latency and added memory during a snapshot, a rewrite and mass expiry of 5M keys, \
                and growth to 20M",
        rounds: 1,
        run: latency::pauses,
    },
    Suite {
        name: "memory",
        about: "Resident memory for each row of the table of shapes",
        rounds: 1,
        run: memory::footprint,
    },
    Suite {
        name: "eviction",
        about: "Resident memory, hit ratio and the cost of SET at a maxmemory of 256 MiB",
        rounds: 1,
        run: memory::eviction,
    },
];
