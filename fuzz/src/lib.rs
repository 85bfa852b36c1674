//! Fuzz targets: functions that take any bytes, and panic only if Pinion has a bug.
//!
//! Each starts from the cases in `cases/NAME.txt`, one to a line and quoted as in `redis-cli`.
//! `docs/internals/testing.md` says how to run them.

mod cluster;
mod commands;
mod configuration;
mod engine;
mod files;
mod json;
mod roster;
mod scripts;
mod sentinel;
mod snapshots;
mod tool_input;
mod transcripts;
mod vector_sets;
mod wire;

use std::fs;
use std::path::Path;

use pinion_resp::split_words;

/// Divides an input that stands for several files or messages.
const SEPARATOR: u8 = 0x1e;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Makes valid inputs that would be long to write down.
    seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "acl", run: configuration::acl, seeds: Vec::new },
    Target { name: "aof", run: files::aof, seeds: Vec::new },
    Target { name: "backup", run: files::backup_index, seeds: Vec::new },
    Target { name: "bus", run: cluster::bus, seeds: cluster::messages },
    Target { name: "notice", run: cluster::notice, seeds: cluster::notices },
    Target { name: "commands", run: commands::sequence, seeds: transcripts::sequences },
    Target { name: "config", run: configuration::config, seeds: configuration::defaults },
    Target { name: "dump", run: snapshots::payload, seeds: snapshots::payloads },
    Target { name: "glob", run: commands::glob, seeds: Vec::new },
    Target { name: "hyperloglog", run: commands::hyperloglog, seeds: commands::sketches },
    Target { name: "json", run: json::edits, seeds: Vec::new },
    Target { name: "log", run: files::log, seeds: files::logs },
    Target { name: "lua-libraries", run: scripts::libraries, seeds: Vec::new },
    Target { name: "lua-source", run: scripts::source, seeds: transcripts::scripts },
    Target { name: "nodes", run: cluster::nodes_file, seeds: Vec::new },
    Target { name: "rdb", run: snapshots::file, seeds: snapshots::files },
    Target { name: "replication", run: wire::replication, seeds: Vec::new },
    Target { name: "reply", run: wire::reply, seeds: Vec::new },
    Target { name: "request", run: wire::request, seeds: Vec::new },
    Target { name: "roster", run: roster::messages, seeds: Vec::new },
    Target { name: "sentinel", run: sentinel::watch, seeds: Vec::new },
    Target { name: "table", run: tool_input::table, seeds: Vec::new },
    Target { name: "topology", run: tool_input::topology, seeds: Vec::new },
    Target { name: "vector-filter", run: vector_sets::filter, seeds: Vec::new },
];

impl Target {
    /// The kept cases, and then the seeds.
    pub fn inputs(&self) -> Vec<Vec<u8>> {
        [cases(self.name), (self.seeds)()].concat()
    }
}

fn cases(name: &str) -> Vec<Vec<u8>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("cases/{name}.txt"));
    let text = fs::read_to_string(path).expect("each target has cases");
    let unquote = |line: &str| {
        let words = split_words(line.as_bytes()).unwrap_or_else(|_| panic!("open quote: {line}"));
        words.as_request().iter().flatten().copied().collect()
    };
    text.lines().filter(|line| line.starts_with('"')).map(unquote).collect()
}

/// The last part takes the rest, and missing parts are empty.
fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |&byte| byte == SEPARATOR);
    [(); N].map(|()| parts.next().unwrap_or_default())
}

fn lines(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == b'\n')
}
