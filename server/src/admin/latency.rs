//! LATENCY: the events that passed `latency-monitor-threshold`, and the commands' histograms.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Registered};
use pinion_resp::Reply;

use super::OPERATOR_ON_ALL_SHARDS;
use super::info;
use crate::admin::Admin;
use crate::os::clock;
use crate::runtime::RuntimeContext;

pub(super) const COMMANDS: &[Command] = &[LATEST, HISTORY, RESET, GRAPH, DOCTOR, HISTOGRAM];

const MAX_SPIKES: usize = 160;
const GRAPH_ROWS: i64 = 4;

/// The worst of an event in one second.
#[derive(Clone, Copy)]
struct Spike {
    unix_seconds: i64,
    ms: i64,
}

/// The latest spikes of one event, oldest first. There is at least one.
#[derive(Default)]
struct Series {
    spikes: VecDeque<Spike>,
    worst_ever_ms: i64,
}

impl Series {
    fn add(&mut self, spike: Spike) {
        self.worst_ever_ms = self.worst_ever_ms.max(spike.ms);
        match self.spikes.back_mut() {
            Some(last) if last.unix_seconds == spike.unix_seconds => {
                last.ms = last.ms.max(spike.ms)
            }
            _ => self.spikes.push_back(spike),
        }
        if self.spikes.len() > MAX_SPIKES {
            self.spikes.pop_front();
        }
    }

    fn latest(&self) -> Spike {
        *self.spikes.back().expect("a series starts with a spike")
    }

    fn durations_ms(&self) -> impl Iterator<Item = i64> {
        self.spikes.iter().map(|spike| spike.ms)
    }
}

#[derive(Default)]
pub(super) struct Events(BTreeMap<&'static [u8], Series>);

/// Notes that `event` took `duration`, if that reaches the threshold. Any thread may call it.
pub fn record(admin: &Admin, event: &'static str, duration: Duration) {
    let ms = duration.as_millis() as u64;
    if (1..=ms).contains(&admin.runtime.rules().config.latency_monitor_threshold) {
        let spike = Spike { unix_seconds: clock::unix_ms() / 1000, ms: ms as i64 };
        admin.latency.lock().0.entry(event.as_bytes()).or_default().add(spike);
    }
}

const LATEST: Command = Command {
    name: "latency|latest",
    summary: "Returns the latest and the worst latency of each event.",
    arity: Arity::Exactly(2),
    flags: OPERATOR_ON_ALL_SHARDS,
    run: latest,
    ..Command::BASE
};

fn latest(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let events = &Admin::of(cx).latency.lock().0;
    reply.array(events.len());
    for (name, series) in events {
        reply.array(4);
        reply.bulk(name);
        reply.integer(series.latest().unix_seconds);
        reply.integer(series.latest().ms);
        reply.integer(series.worst_ever_ms);
    }
    Ok(())
}

const HISTORY: Command = Command {
    name: "latency|history",
    syntax: "event",
    summary: "Returns the times and latencies of an event's last 160 spikes.",
    arity: Arity::Exactly(3),
    run: history,
    ..LATEST
};

fn history(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (events, none) = (&Admin::of(cx).latency.lock().0, VecDeque::new());
    let spikes = events.get(args.bytes()?).map_or(&none, |series| &series.spikes);
    reply.array(spikes.len());
    for spike in spikes {
        reply.array(2);
        reply.integer(spike.unix_seconds);
        reply.integer(spike.ms);
    }
    Ok(())
}

const RESET: Command = Command {
    name: "latency|reset",
    syntax: "[event [event ...]]",
    summary: "Forgets the named events, or all.",
    arity: Arity::AtLeast(2),
    run: reset,
    ..LATEST
};

fn reset(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let events = &mut Admin::of(cx).latency.lock().0;
    let earlier_len = events.len();
    events.retain(|event, _| !args.is_done() && args.clone().all(|name| name != *event));
    reply.count(earlier_len - events.len());
    Ok(())
}

const GRAPH: Command = Command {
    name: "latency|graph",
    summary: "Draws an event's spikes as text.",
    run: graph,
    ..HISTORY
};

fn graph(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (events, name) = (&Admin::of(cx).latency.lock().0, args.bytes()?);
    let unknown = || Error::quoting("ERR No samples available for event '", name, "'");
    let series = events.get(name).ok_or_else(unknown)?;
    let (low, high) =
        series.durations_ms().fold((i64::MAX, 0), |(low, high), ms| (low.min(ms), high.max(ms)));
    let (name, worst_ms) = (name.escape_ascii(), series.worst_ever_ms);
    let mut text = format!("{name} - high {high} ms, low {low} ms (all time high {worst_ms} ms)\n");
    for row in (0..GRAPH_ROWS).rev() {
        let cell = |ms: i64| if ms * GRAPH_ROWS > row * high { '#' } else { ' ' };
        text.extend(series.durations_ms().map(cell).chain(['\n']));
    }
    let age = |spike: Spike| (cx.now_ms() / 1000 - spike.unix_seconds).max(0);
    text += &format!("From {} to {} seconds ago\n", age(series.spikes[0]), age(series.latest()));
    reply.verbatim(b"txt", text);
    Ok(())
}

const DOCTOR: Command = Command {
    name: "latency|doctor",
    summary: "Sums up the recorded spikes for a person to read.",
    run: doctor,
    ..LATEST
};

fn doctor(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let threshold_ms = cx.rules().config.latency_monitor_threshold;
    let events = &Admin::of(cx).latency.lock().0;
    let mut text = String::new();
    for (name, series) in events {
        let (name, count) = (name.escape_ascii(), series.spikes.len());
        let mean_ms = series.durations_ms().sum::<i64>() / count as i64;
        let worst_ms = series.worst_ever_ms;
        text += &format!("{name}: spikes {count}, mean {mean_ms} ms, worst {worst_ms} ms.\n");
    }
    if events.keys().any(|name| name.ends_with(b"command")) {
        text += "SLOWLOG GET shows which commands were slow.\n";
    }
    if threshold_ms == 0 {
        text += "Latency monitoring is off. To turn it on, use CONFIG SET \
                 latency-monitor-threshold <milliseconds>.\n";
    } else if events.is_empty() {
        text += &format!("No event has taken {threshold_ms} ms or more.\n");
    }
    reply.verbatim(b"txt", text);
    Ok(())
}

const HISTOGRAM: Command = Command {
    name: "latency|histogram",
    syntax: "[command [command ...]]",
    summary: "Returns cumulative latency histograms of the named commands, or of all.",
    run: histogram,
    ..RESET
};

fn histogram(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let named: BTreeSet<_> =
        args.clone().filter_map(|name| Some(cx.commands().named(name)?.name)).collect();
    let is_wanted = |command: &&Registered| {
        args.is_done() || named.contains(command.name) || named.contains(command.parent_name())
    };
    let (map, mut count) = (reply.defer(), 0);
    for command in cx.commands().all().filter(is_wanted) {
        let Some(nanos) = info::latency(cx, command) else { continue };
        count += 1;
        reply.bulk(command.name);
        reply.map(2);
        reply.bulk("calls");
        reply.integer(nanos.len() as i64);
        reply.bulk("histogram_usec");
        // Each bucket ends before a power of two, from 1,024 ns on. `iter_log` takes ten times as long.
        let (buckets, mut bucket_count) = (reply.defer(), 0);
        let (mut calls, mut lowest) = (0, 0);
        while lowest <= nanos.max() {
            let highest = (2 * lowest).max(1024) - 1;
            let in_bucket = nanos.count_between(lowest, highest);
            if in_bucket > 0 {
                bucket_count += 1;
                calls += in_bucket;
                reply.integer(highest as i64 / 1000);
                reply.integer(calls as i64);
            }
            lowest = highest + 1;
        }
        reply.close_map(buckets, bucket_count);
    }
    reply.close_map(map, count);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_keeps_the_worst_of_each_recent_second() {
        let mut series = Series::default();
        for (unix_seconds, ms) in [(0, 5), (0, 900), (0, 7)] {
            series.add(Spike { unix_seconds, ms });
        }
        assert!(series.durations_ms().eq([900]));
        (1..=200).for_each(|second| series.add(Spike { unix_seconds: second, ms: second }));
        assert!(series.durations_ms().eq(41..=200));
        assert_eq!(series.worst_ever_ms, 900);
    }
}
