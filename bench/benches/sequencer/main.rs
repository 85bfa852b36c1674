//! How the engine and the sequencer scale. No client takes a core here.

mod log;
mod rig;

use std::sync::atomic::Ordering::Relaxed;

use pinion_server::runtime::Runtime;

/// Cores and shards. One core with many shards shows what each further part of a batch costs.
const LAYOUTS: [(usize, usize); 5] = [(1, 1), (2, 2), (1, 16), (1, 32), (1, 64)];
/// A command, the length of its batches, and whether it is logged. Fifty connections at pipeline 16
/// make batches of 800.
const LOADS: [(&str, usize, bool); 6] = [
    ("GET", 16, false),
    ("GET", 256, false),
    ("GET", 800, false),
    ("SET", 256, false),
    ("SET", 256, true),
    ("SET", 800, true),
];
const ROUNDS: usize = 11;
const REQUESTS_PER_ROUND: usize = 1 << 18;

/// The layouts take turns, so that a machine whose speed drifts still gives true ratios.
fn compare_layouts(servers: &[&'static Runtime], command: &str, batch_len: usize, name: &str) {
    let (inputs, count) = (rig::inputs(command, batch_len), REQUESTS_PER_ROUND / batch_len);
    let time = |(&server, (cores, _)): (&&'static Runtime, (usize, usize))| {
        let elapsed = rig::run(server, cores, &inputs, count);
        let serial_nanos = server.counters.ordered_nanos.swap(0, Relaxed) as f64;
        let batches = (cores * count) as f64;
        (elapsed.as_nanos() as f64 / batches / batch_len as f64, serial_nanos / batches)
    };
    let rounds: Vec<Vec<(f64, f64)>> =
        (0..ROUNDS).map(|_| servers.iter().zip(LAYOUTS).map(time).collect()).collect();
    for (index, (cores, shards)) in LAYOUTS.into_iter().enumerate() {
        let nanos = median(rounds.iter().map(|round| round[index].0));
        let gain = median(rounds.iter().map(|round| round[0].0 / round[index].0));
        let serial_nanos = median(rounds.iter().map(|round| round[index].1));
        println!(
            "{name:>10} in batches of {batch_len:3}, {cores} cores, {shards:2} shards: \
             {nanos:4.0} ns, {gain:.2}×, {serial_nanos:4.0} ns"
        );
    }
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() {
    let servers = LAYOUTS.map(|(_, shards)| rig::filled_server(shards));
    println!(
        "Medians: time per request, the rate as a multiple of one core's with one shard, and each \
         batch's time in the serial stages"
    );
    for (command, batch_len, is_logged) in LOADS {
        for server in servers.iter().filter(|_| is_logged) {
            rig::set_log(server, Some(log::ScratchLog::start()));
        }
        let name = if is_logged { format!("logged {command}") } else { command.into() };
        compare_layouts(&servers, command, batch_len, &name);
        servers.iter().for_each(|server| rig::set_log(server, None));
    }
}
