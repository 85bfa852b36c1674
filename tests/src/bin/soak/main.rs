//! Runs a master and a replica under mixed load for a long time, and fails if their memory or
//! descriptors grow or their data differs.

mod crowd;
mod usage;

use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use crowd::Crowd;
use pinion_tests::{Connection, Seed, Server, Setup, wait_for};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use usage::Usage;

const STEPS_PER_SECOND: u32 = 20;
const SAMPLES: u32 = 60;
/// What an empty server may keep of what it has grown, such as its backlog and its cores' buffers.
const KEPT_BYTES: u64 = 24 << 20;

/// One of these follows each sample.
const UPHEAVALS: [&str; 6] = [
    "BGREWRITEAOF",
    "CLIENT KILL TYPE replica",
    "BGSAVE SCHEDULE",
    "BGREWRITEAOF",
    "SCRIPT FLUSH",
    "CONFIG SET maxmemory-samples 5",
];

/// Soaks the server that PINION_SERVER names, which should be an optimised build.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    #[arg(long, default_value_t = 10_000)]
    connections: usize,
    /// Pipelines a second, of about three requests each.
    #[arg(long, default_value_t = 600)]
    rate: u32,
    /// The master's threads.
    #[arg(long, default_value_t = 4)]
    threads: usize,
    #[arg(long, default_value = "96mb")]
    maxmemory: String,
}

fn main() {
    let options = Options::parse();
    let seed = Seed::from_env();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).expect("it is allowed");
    let mut master = Setup::pinion(options.threads)
        .set("maxclients", options.connections + 1000)
        .set("maxmemory", &options.maxmemory)
        .set("maxmemory-policy", "allkeys-lru")
        .set("tracking-table-max-keys", 10_000)
        .without_sync_delay()
        .start();
    let mut replica = Setup::pinion(2).replica_of(&master).start();
    replica.catch_up_with(&master);
    let mut control = master.connect();
    let used_at_start = control.info_number("used_memory");

    let mut crowd = Crowd::new(master.address(), options.connections, seed.rng());
    while control.info_number("evicted_keys") == 0 {
        crowd.fill();
    }
    let samples = soak(&options, &mut crowd, &mut control, [&mut master, &mut replica]);
    for field in ["evicted_keys", "expired_keys", "aof_rewrites", "rdb_saves", "sync_partial_ok"] {
        let count = control.info_number(field);
        println!("{field}: {count}");
        assert!(count > 0, "the load was meant to cause some");
    }
    drop(crowd);
    control.wait_for_info("connected_clients", 1);
    compare_data(&master, &mut replica);

    // Eviction makes room for a leak, which therefore shows only once the keys are gone.
    control.run("FLUSHALL");
    control.wait_for_info("lazyfree_pending_objects", 0);
    let used_at_end = wait_for("the memory is freed", || {
        Some(control.info_number("used_memory")).filter(|&used| used < used_at_start + KEPT_BYTES)
    });
    println!("used_memory with no keys: {used_at_start} at first, {used_at_end} at last");
    samples.iter().for_each(|samples| usage::assert_flat(samples));
    master.stop();
    println!("Memory and descriptors were flat, and the data is equal.");
}

/// Returns the samples of each server.
fn soak(
    options: &Options,
    crowd: &mut Crowd,
    control: &mut Connection,
    mut servers: [&mut Server; 2],
) -> [Vec<Usage>; 2] {
    let start = Instant::now();
    let mut samples = [Vec::new(), Vec::new()];
    let period = Duration::from_secs(60) * options.minutes / SAMPLES;
    println!("seconds   requests  connects  master: KiB   fds    keys  replica: KiB   fds    keys");
    for (number, upheaval) in (1..=SAMPLES).zip(UPHEAVALS.iter().cycle()) {
        while start.elapsed() < period * number {
            let step = Instant::now();
            crowd.step(options.rate.div_ceil(STEPS_PER_SECOND) as usize);
            let step_len = Duration::from_secs(1) / STEPS_PER_SECOND;
            thread::sleep(step_len.saturating_sub(step.elapsed()));
        }
        print!("{:7} {:10} {:9}", start.elapsed().as_secs(), crowd.requests, crowd.connects);
        for (server, samples) in servers.iter_mut().zip(&mut samples) {
            let usage = Usage::of(server.process().id());
            let keys = server.connect().integer("DBSIZE");
            print!(" {:12} {:5} {keys:7} ", usage.resident_kib, usage.descriptors);
            samples.push(usage);
        }
        println!();
        // It is refused if the server has started a rewrite or a save by itself.
        control.call(upheaval);
    }
    samples
}

/// The replica must have the master's data, and have it again from its own log after `kill -9`.
fn compare_data(master: &Server, replica: &mut Server) {
    master.connect().run("CONFIG SET maxmemory 0");
    thread::sleep(crowd::LONGEST_SHORT_TTL);
    let data = master.dump();
    replica.catch_up_with(master);
    data.assert_same(&replica.dump());
    replica.kill();
    replica.start(&Setup::pinion(3));
    data.assert_same(&replica.dump());
    println!("{} keys are equal on the master, the replica and its log", data.0.len());
}
