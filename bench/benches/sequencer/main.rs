//! How the engine and the sequencer scale. No client takes a core here.

mod log;
mod model;
mod rig;

use std::sync::atomic::Ordering::Relaxed;

use clap::Parser;
use model::{Cost, Model};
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

#[derive(Parser)]
struct Options {
    /// Run only the loads whose name contains this, such as "logged SET in batches of 800".
    #[arg(default_value = "")]
    filter: String,
    /// For the model: the kernel's time per request, which is the "No work" figure of `compare workloads`.
    #[arg(long, default_value_t = 0.0)]
    network_nanos: f64,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The layouts take turns, so that a machine whose speed drifts still gives true ratios.
fn compare_layouts(servers: &[&'static Runtime], command: &str, batch_len: usize, model: &Model) {
    let (inputs, count) = (rig::inputs(command, batch_len), REQUESTS_PER_ROUND / batch_len);
    let time = |(&server, (cores, _)): (&&'static Runtime, (usize, usize))| {
        let elapsed = rig::run(server, cores, &inputs, count);
        let serial_nanos = server.counters.ordered_nanos.swap(0, Relaxed) as f64;
        let requests = (cores * count * batch_len) as f64;
        Cost { nanos: elapsed.as_nanos() as f64 / requests, serial_nanos: serial_nanos / requests }
    };
    let rounds: Vec<Vec<Cost>> =
        (0..ROUNDS).map(|_| servers.iter().zip(LAYOUTS).map(time).collect()).collect();
    for (index, (cores, shards)) in LAYOUTS.into_iter().enumerate() {
        let of_rounds = |figure: &dyn Fn(Cost, Cost) -> f64| {
            median(rounds.iter().map(|round| figure(round[0], round[index])))
        };
        print!(
            "  {cores} cores, {shards:2} shards: {:4.0} ns, {:.2}× the rate of the first, {:.1} ns serial",
            of_rounds(&|_, own| own.nanos),
            of_rounds(&|alone, own| alone.nanos / own.nanos),
            of_rounds(&|_, own| own.serial_nanos),
        );
        if shards > cores {
            let modelled = of_rounds(&|alone, own| model.speed_up(shards, batch_len, alone, own));
            print!("; modelled on {shards} cores: {modelled:.0}×");
        }
        println!();
    }
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() {
    let options = Options::parse();
    let model = Model { line_nanos: model::line_nanos(), network_nanos: options.network_nanos };
    println!(
        "Medians per request. A cache line passes between cores in {:.0} ns.",
        model.line_nanos
    );
    let servers = LAYOUTS.map(|(_, shards)| rig::filled_server(shards));
    for (command, batch_len, is_logged) in LOADS {
        let name = format!(
            "{}{command} in batches of {batch_len}",
            if is_logged { "logged " } else { "" }
        );
        if !name.contains(&options.filter) {
            continue;
        }
        for server in servers.iter().filter(|_| is_logged) {
            rig::set_log(server, Some(log::ScratchLog::start()));
        }
        println!("{name}");
        compare_layouts(&servers, command, batch_len, &model);
        servers.iter().for_each(|server| rig::set_log(server, None));
    }
}
