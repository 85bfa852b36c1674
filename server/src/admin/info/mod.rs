//! INFO. It holds every shard, so its counts are those of one point in the order.

mod commands;
mod process;
mod samples;
mod state;
mod stats;

use std::time::Duration;

pub(super) use commands::latency;
use pinion_engine::{Args, Command, CommandResult, Context, Flag};
use pinion_resp::Reply;
pub(super) use samples::{Samples, keep_sampling};
pub(super) use stats::reset_stats;

use super::{Admin, about};
use crate::features::{replication, sentinel, storage};
use crate::runtime::{Fields, RuntimeContext};

pub const COMMANDS: &[Command] = &[INFO];

/// About the length of a plain INFO.
const USUAL_BYTES: usize = 4096;

struct Section {
    title: &'static str,
    /// Whether a plain INFO shows it.
    is_default: bool,
    fill: fn(&mut Context, &mut Fields),
}

const SECTIONS: &[Section] = &[
    Section { title: "Server", is_default: true, fill: process::server_section },
    Section { title: "Clients", is_default: true, fill: state::clients },
    Section { title: "Memory", is_default: true, fill: process::memory },
    Section { title: "Persistence", is_default: true, fill: storage::info },
    Section { title: "Stats", is_default: true, fill: stats::stats },
    Section { title: "Replication", is_default: true, fill: replication_section },
    Section { title: "CPU", is_default: true, fill: process::cpu },
    Section { title: "Cores", is_default: false, fill: stats::cores },
    Section { title: "Modules", is_default: true, fill: about::modules_section },
    Section { title: "Commandstats", is_default: false, fill: commands::calls },
    Section { title: "Errorstats", is_default: true, fill: commands::errors },
    Section { title: "Latencystats", is_default: false, fill: commands::latencies },
    Section { title: "Cluster", is_default: true, fill: state::cluster },
    Section { title: "Keyspace", is_default: true, fill: state::keyspace },
    Section { title: "Keysizes", is_default: true, fill: state::key_sizes },
    Section { title: "Sentinel", is_default: true, fill: sentinel::info },
];

impl Section {
    /// A sentinel has no data to report on.
    fn exists(&self, sentinel_mode: bool) -> bool {
        ["Server", "Clients", "Stats", "CPU"].contains(&self.title)
            || sentinel_mode == (self.title == "Sentinel")
    }
}

const INFO: Command = Command {
    name: "info",
    syntax: "[section [section ...]]",
    summary: "Reports the server's state and statistics.",
    flags: &[Flag::Loading, Flag::Stale, Flag::Dangerous, Flag::AllShards],
    run: info,
    ..Command::BASE
};

fn info(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let names = |name: &str| args.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, defaults) = (names("all") || names("everything"), args.is_done() || names("default"));
    reply.verbatim(b"txt", report(cx, |s| all || defaults && s.is_default || names(s.title)));
    Ok(())
}

/// Replication's own fields, and how long a shutdown will still wait for replicas.
fn replication_section(cx: &mut Context, fields: &mut Fields) {
    replication::info(cx, fields);
    if let Some(waited) = Admin::of(cx).lifecycle.time_waited() {
        let left = Duration::from_secs(cx.rules().config.shutdown_timeout).saturating_sub(waited);
        fields.add("shutdown_in_milliseconds", left.as_millis());
    }
}

fn report(cx: &mut Context, is_wanted: impl Fn(&Section) -> bool) -> Vec<u8> {
    let sentinel_mode = cx.rules().config.sentinel_mode;
    let sections = SECTIONS.iter().filter(|section| section.exists(sentinel_mode));
    let mut fields = Fields::with_capacity(USUAL_BYTES);
    for section in sections.filter(|section| is_wanted(section)) {
        fields.start_section(section.title);
        (section.fill)(cx, &mut fields);
    }
    fields.into_text()
}
