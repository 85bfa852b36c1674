//! `pinion join`: the first configuration file of a server that sentinels watch.
//!
//! A new server cannot be given a fixed master: after a failover that is a replica, and sentinels
//! never find a replica's replicas. Once the file exists the sentinels keep it up to date.
//!
//! A master that has lost its disk must not come back before it has been replaced. The sentinels
//! still send clients to it, and those would find it empty.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use pinion_config::{join_words, replace_file};

use super::node::Node;
use super::retry::keep_trying;
use crate::server::ServerUrl;

const ANSWER_TIME: Duration = Duration::from_secs(3);
/// After this the replicas are taken to have no data either, as when every volume was deleted.
const FAILOVER_TIME: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Options {
    /// The configuration file to write. If it exists, nothing is done.
    file: PathBuf,
    /// The sentinels, as HOST:PORT,HOST:PORT. Most of them must answer.
    #[arg(long, required = true, value_delimiter = ',')]
    sentinels: Vec<ServerUrl>,
    /// The name under which they watch the master.
    #[arg(long)]
    master_name: String,
    /// This server's HOST:PORT, as they would name it.
    #[arg(long = "as", value_name = "ADDRESS", value_parser = parse_address)]
    own_address: (String, u16),
    /// A file for the new one to include.
    #[arg(long)]
    include: Option<String>,
    /// Give up after this long.
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

/// An address that could never equal the master's would let a master that has lost its disk pass for
/// a new replica.
fn parse_address(text: &str) -> anyhow::Result<(String, u16)> {
    let parse = |(host, port): (&str, &str)| {
        // Sentinels name an IPv6 address without brackets.
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let is_host = !host.is_empty() && !host.contains('/');
        is_host.then_some((host.into(), port.parse().ok()?))
    };
    text.trim().rsplit_once(':').and_then(parse).context("write it as HOST:PORT")
}

/// The master as one sentinel knows it. The highest epoch has the latest failover.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Master {
    config_epoch: u64,
    has_replicas: bool,
    down_after: Duration,
    host: String,
    port: u16,
}

impl Options {
    pub fn run(self) -> anyhow::Result<()> {
        let file = self.file.display();
        if self.file.try_exists().with_context(|| format!("cannot read {file}"))? {
            println!("{file} exists, and is left as it is.");
            return Ok(());
        }
        let started = Instant::now();
        let master = keep_trying(self.timeout, || {
            let master = self.find_master()?;
            let patience = master.down_after + FAILOVER_TIME;
            let awaits_failover = self.is_own(&master) && master.has_replicas;
            ensure!(
                !awaits_failover || started.elapsed() > patience,
                "this server was the master and has lost its files, so a replica should take over"
            );
            Ok(master)
        })?;
        let Master { host, port, .. } = &master;
        let line = |keyword, words: &[&String]| {
            let words: Vec<_> = words.iter().map(|word| word.as_bytes().to_vec()).collect();
            [join_words(keyword, &words), b"\n".into()].concat()
        };
        let mut text = Vec::new();
        if let Some(path) = &self.include {
            text.extend(line("include", &[path]));
        }
        if !self.is_own(&master) {
            text.extend(line("replicaof", &[host, &port.to_string()]));
        }
        let written = replace_file(&std::path::absolute(&self.file)?, &text);
        written.with_context(|| format!("cannot write {file}"))?;
        println!("The master is {host}:{port}.");
        Ok(())
    }

    fn is_own(&self, master: &Master) -> bool {
        let (host, port) = &self.own_address;
        master.host.eq_ignore_ascii_case(host) && master.port == *port
    }

    fn find_master(&self) -> anyhow::Result<Master> {
        let mut masters = Vec::new();
        let mut failures = Vec::new();
        for sentinel in &self.sentinels {
            match self.ask(sentinel) {
                Ok(master) => masters.push(master),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        ensure!(
            masters.len() > failures.len(),
            "too few sentinels answer: {}",
            failures.join("; ")
        );
        Ok(masters.into_iter().max().expect("some have answered"))
    }

    fn ask(&self, sentinel: &ServerUrl) -> anyhow::Result<Master> {
        let mut node = Node::connect(sentinel, ANSWER_TIME)?;
        let fields: HashMap<String, String> = node.call("SENTINEL MASTER", &self.master_name)?;
        let number = |name| fields.get(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        // Unlike the fields above, this names the new master as soon as that is promoted.
        let (host, port) = node.call("SENTINEL GET-MASTER-ADDR-BY-NAME", &self.master_name)?;
        Ok(Master {
            config_epoch: number("config-epoch"),
            has_replicas: number("num-slaves") > 0,
            down_after: Duration::from_millis(number("down-after-milliseconds")),
            host,
            port,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_address_is_read_as_sentinels_give_it() {
        for (text, host) in
            [("c:6379", "c"), ("[fd00::1]:6379", "fd00::1"), ("fd00::1:6379", "fd00::1")]
        {
            assert_eq!(parse_address(text).unwrap(), (host.into(), 6379));
        }
        for text in ["c", "c:", ":6379", "redis://c:6379"] {
            assert!(parse_address(text).is_err(), "{text}");
        }
    }
}
