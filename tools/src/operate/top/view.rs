//! The lines that `top` shows, from two readings of INFO. They fit 80 columns.

use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use pinion_resp::{Info, InfoRecord};

use super::nodes::NodeSample;
use crate::text::printable;

const BAR_COLUMNS: usize = 30;
const BUSIEST_COMMANDS: usize = 10;

pub struct Sample {
    pub report: Info,
    pub taken: Instant,
    /// Of a PING.
    pub round_trip: Duration,
    /// Those of its cluster, itself included.
    pub nodes: Vec<NodeSample>,
}

struct Interval<'a> {
    before: &'a Info,
    now: &'a Info,
    seconds: f64,
}

pub fn lines(before: &Sample, now: &Sample) -> Vec<String> {
    let seconds = (now.taken - before.taken).as_secs_f64();
    let interval = Interval { before: &before.report, now: &now.report, seconds };
    let summary = [interval.summary(now.round_trip), interval.replication()].concat();
    let nodes = nodes(&before.nodes, &now.nodes, seconds);
    let blocks = [summary, interval.masters(), nodes, interval.cores(), interval.commands()];
    let blocks: Vec<_> = blocks.into_iter().filter(|block| !block.is_empty()).collect();
    blocks.join(&String::new()).iter().map(printable).collect()
}

fn count(value: f64) -> String {
    HumanCount(value.round() as u64).to_string()
}

fn size(bytes: f64) -> HumanBytes {
    HumanBytes(bytes as u64)
}

/// A counter that was reset has not grown.
fn growth(before: Option<f64>, now: Option<f64>) -> f64 {
    (now.unwrap_or(0.0) - before.unwrap_or(0.0)).max(0.0)
}

fn key_count(report: &Info) -> f64 {
    report.numbered("db").filter_map(|database| database.number("keys")).sum()
}

fn nodes(before: &[NodeSample], now: &[NodeSample], seconds: f64) -> Vec<String> {
    let rows = now.iter().map(|node| {
        let role = match node.is_replica {
            true => "replica".into(),
            false => format!("master, {} slots", node.slot_count),
        };
        let name = format!("{:21} {role}", node.address);
        let Some(now) = node.report.as_ref().filter(|_| !node.is_failing) else {
            let state = if node.is_failing { "FAILING" } else { "NO ANSWER" };
            return [name, state.into(), "-".into(), "-".into()];
        };
        let before = before.iter().find(|old| old.address == node.address);
        let before = before.and_then(|old| old.report.as_ref()).unwrap_or(now);
        let interval = Interval { before, now, seconds };
        [
            name,
            count(interval.rate("total_commands_processed")),
            size(interval.level("used_memory")).to_string(),
            count(key_count(now)),
        ]
    });
    table(["NODE", "COMMANDS/S", "MEMORY", "KEYS"], rows)
}

fn find<'a>(report: &'a Info, prefix: &'a str, id: &str) -> Option<InfoRecord<'a>> {
    report.records(prefix).find(|record| record.id == id)
}

impl Interval<'_> {
    fn text(&self, field: &str) -> &str {
        self.now.text(field).unwrap_or("-")
    }

    fn level(&self, field: &str) -> f64 {
        self.now.number(field).unwrap_or(0.0)
    }

    fn rate(&self, field: &str) -> f64 {
        growth(self.before.number(field), self.now.number(field)) / self.seconds
    }

    fn record_rate(&self, prefix: &str, record: InfoRecord, field: &str) -> f64 {
        let before = find(self.before, prefix, record.id).and_then(|old| old.number(field));
        growth(before, record.number(field)) / self.seconds
    }

    fn summary(&self, round_trip: Duration) -> Vec<String> {
        let hits = self.rate("keyspace_hits");
        let misses = self.rate("keyspace_misses");
        let hit_ratio = match hits + misses {
            0.0 => "-".into(),
            lookups => format!("{:.1}%", 100.0 * hits / lookups),
        };
        let limit = match self.level("maxmemory") {
            0.0 => "no limit".into(),
            bytes => format!("limit {} ({})", size(bytes), self.text("maxmemory_policy")),
        };
        let uptime = Duration::from_secs(self.level("uptime_in_seconds") as u64);
        let mut lines = vec![
            format!(
                "Server    {}, {}, up {}, CPU {:.0}%{}",
                self.text("redis_mode"),
                self.text("multiplexing_api"),
                humantime::format_duration(uptime),
                100.0 * (self.rate("used_cpu_sys") + self.rate("used_cpu_user")),
                if self.level("loading") > 0.0 { ", loading" } else { "" },
            ),
            format!(
                "Clients   {} connected, {} blocked, {} new/s",
                count(self.level("connected_clients")),
                count(self.level("blocked_clients")),
                count(self.rate("total_connections_received")),
            ),
            format!(
                "Commands  {}/s, {} errors/s, round trip {round_trip:.1?}",
                count(self.rate("total_commands_processed")),
                count(self.rate("total_error_replies")),
            ),
            format!(
                "Network   {}/s in, {}/s out",
                size(self.rate("total_net_input_bytes")),
                size(self.rate("total_net_output_bytes")),
            ),
            format!(
                "Memory    {} used, {} resident, {limit}",
                size(self.level("used_memory")),
                size(self.level("used_memory_rss")),
            ),
            format!(
                "Keys      {}, hit ratio {hit_ratio}, {} expired/s, {} evicted/s",
                count(key_count(self.now)),
                count(self.rate("expired_keys")),
                count(self.rate("evicted_keys")),
            ),
        ];
        // A sentinel has no data.
        if self.now.is("redis_mode", "sentinel") {
            lines.retain(|line| !line.starts_with("Memory") && !line.starts_with("Keys"));
        }
        lines
    }

    /// Those that a sentinel watches.
    fn masters(&self) -> Vec<String> {
        let rows = self.now.numbered("master").map(|master| {
            let [name, address, status, replicas, sentinels] =
                ["name", "address", "status", "slaves", "sentinels"]
                    .map(|field| master.text(field).unwrap_or("-"));
            [format!("{name:20} {address}"), status.into(), replicas.into(), sentinels.into()]
        });
        table(["MASTER", "STATUS", "REPLICAS", "SENTINELS"], rows)
    }

    fn replication(&self) -> Vec<String> {
        let master = self.now.text("master_host").map(|host| {
            let port = self.text("master_port");
            let link = self.text("master_link_status");
            let silence = self.now.number("master_last_io_seconds_ago").filter(|&age| age >= 0.0);
            let silence = silence.map(|age| format!(", heard {age} s ago")).unwrap_or_default();
            format!("Master    {host}:{port}, link {link}{silence}")
        });
        let replicas = self.now.numbered("slave").map(|replica| {
            let [ip, port, state, lag] =
                ["ip", "port", "state", "lag"].map(|field| replica.text(field).unwrap_or("-"));
            let behind = growth(replica.number("offset"), self.now.number("master_repl_offset"));
            format!("Replica   {ip}:{port}, {state}, {} behind, heard {lag} s ago", size(behind))
        });
        master.into_iter().chain(replicas).collect()
    }

    fn cores(&self) -> Vec<String> {
        let rows = self.now.numbered("core").map(|core| {
            let load = self.record_rate("core", core, "cpu_seconds").min(1.0);
            let bar = "|".repeat((load * BAR_COLUMNS as f64).round() as usize);
            let level = |field| count(core.number(field).unwrap_or(0.0));
            [
                format!("{:>4} [{bar:BAR_COLUMNS$}] {:>3.0}%", core.id, 100.0 * load),
                count(self.record_rate("core", core, "commands")),
                level("connections"),
                level("keys"),
            ]
        });
        table(["CORE  LOAD", "COMMANDS/S", "CLIENTS", "KEYS"], rows)
    }

    /// Means are those of the interval, and percentiles those since the statistics were reset.
    fn commands(&self) -> Vec<String> {
        let rate = |command, field| self.record_rate("cmdstat_", command, field);
        let commands =
            self.now.records("cmdstat_").map(|command| (rate(command, "calls"), command));
        let mut busiest: Vec<_> = commands.filter(|(calls, _)| *calls > 0.0).collect();
        busiest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let rows = busiest.into_iter().take(BUSIEST_COMMANDS).map(|(calls, command)| {
            let latency = find(self.now, "latency_percentiles_usec_", command.id);
            let p99 = latency.and_then(|percentiles| percentiles.number("p99"));
            [
                command.id.into(),
                count(calls),
                format!("{:.1}", rate(command, "usec") / calls),
                p99.map_or("-".into(), |micros| format!("{micros:.1}")),
            ]
        });
        table(["COMMAND", "CALLS/S", "MEAN µs", "P99 µs"], rows)
    }
}

/// Without rows there is no heading either.
fn table(heading: [&str; 4], rows: impl Iterator<Item = [String; 4]>) -> Vec<String> {
    let rows = [heading.map(String::from)].into_iter().chain(rows);
    let lines: Vec<_> =
        rows.map(|[a, b, c, d]| format!("{a:42} {b:>11} {c:>10} {d:>13}")).collect();
    if lines.len() > 1 { lines } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_load_and_lag_come_from_the_difference() {
        let start = Instant::now();
        let sample = |seconds, text: &str| Sample {
            report: Info::new(text.replace(' ', "\r\n")),
            taken: start + Duration::from_secs(seconds),
            round_trip: Duration::ZERO,
            nodes: Vec::new(),
        };
        let before = "keyspace_hits:10 keyspace_misses:10 total_commands_processed:9000 \
            core0:cpu_seconds=1,commands=0 cmdstat_get:calls=10,usec=10";
        let now = "keyspace_hits:40 keyspace_misses:20 total_commands_processed:5 \
            core0:cpu_seconds=2,commands=4000,connections=3,keys=7 cmdstat_get:calls=50,usec=110 \
            master_repl_offset:2148 slave0:ip=\x1bh,port=1,state=online,offset=100,lag=1";
        let lines = lines(&sample(0, before), &sample(2, now));
        let text = lines.join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
        for part in [
            "Commands 0/s",
            "hit ratio 75.0%",
            "Replica h:1, online, 2.00 KiB behind",
            "] 50% 2,000 3 7",
            "get 20 2.5 -",
        ] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
    }
}
