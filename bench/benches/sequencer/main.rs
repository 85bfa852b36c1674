//! How the engine and the sequencer scale. No client takes a core here.

mod rig;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use pinion_server::runtime::Runtime;

/// Cores and shards. One core with many shards shows what each further part of a batch costs.
const LAYOUTS: [(usize, usize); 4] = [(1, 1), (2, 2), (1, 16), (1, 64)];
const LOADS: [(&str, usize); 4] = [("GET", 1), ("GET", 16), ("GET", 256), ("SET", 256)];
const ROUNDS: usize = 15;
const REQUESTS_PER_ROUND: usize = 1 << 19;

fn time_each(criterion: &mut Criterion, servers: &[&'static Runtime]) {
    let mut group = criterion.benchmark_group("sequencer");
    group.sample_size(10).warm_up_time(Duration::from_millis(500));
    for (command, batch_len) in LOADS {
        let inputs = rig::inputs(command, batch_len);
        for (&server, cores) in servers.iter().zip([1, 2]) {
            let id = BenchmarkId::new(format!("{command} in batches of {batch_len}"), cores);
            group.throughput(Throughput::Elements((cores * batch_len) as u64));
            group.bench_function(id, |bencher| {
                bencher.iter_custom(|count| rig::run(server, cores, &inputs, count as usize))
            });
        }
    }
}

/// The layouts take turns, so that a machine whose speed drifts still gives true ratios.
fn compare_layouts(servers: &[&'static Runtime]) {
    println!("Median ns per request, and the rate as a multiple of one core's with one shard");
    for (command, batch_len) in LOADS.into_iter().rev() {
        let (inputs, count) = (rig::inputs(command, batch_len), REQUESTS_PER_ROUND / batch_len);
        let time = |(&server, (cores, _)): (&&'static Runtime, (usize, usize))| {
            let elapsed = rig::run(server, cores, &inputs, count);
            elapsed.as_nanos() as f64 / (cores * REQUESTS_PER_ROUND) as f64
        };
        let rounds: Vec<Vec<f64>> =
            (0..ROUNDS).map(|_| servers.iter().zip(LAYOUTS).map(time).collect()).collect();
        for (index, (cores, shards)) in LAYOUTS.into_iter().enumerate() {
            let nanos = median(rounds.iter().map(|round| round[index]));
            let gain = median(rounds.iter().map(|round| round[0] / round[index]));
            println!(
                "{command} in batches of {batch_len:3}, {cores} cores, {shards:2} shards: \
                 {nanos:4.0} ns, {gain:.2}×"
            );
        }
    }
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() {
    let servers = LAYOUTS.map(|(_, shards)| rig::filled_server(shards));
    time_each(&mut Criterion::default().configure_from_args(), &servers);
    compare_layouts(&servers);
}
