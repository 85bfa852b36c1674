//! INFO's sections with a line for each command or error: commandstats, errorstats and latencystats.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use pinion_engine::stats::{CommandStats, Latencies};
use pinion_engine::{Context, Registered};

use super::process::{decimals, two_decimals};
use crate::runtime::{Fields, RuntimeContext};

/// A command's statistics over all shards, without the latencies.
fn counts(cx: &Context, command: &Registered) -> CommandStats {
    let mut total = CommandStats::default();
    for stats in cx.shards().iter().map(|shard| &shard.stats.commands[command.id]) {
        total.calls += stats.calls;
        total.nanos += stats.nanos;
        total.rejected += stats.rejected;
        total.failed += stats.failed;
    }
    total
}

/// A command's latencies over all shards.
pub fn latency<'a>(cx: &'a Context, command: &Registered) -> Option<Cow<'a, Latencies>> {
    let mut parts =
        cx.shards().iter().filter_map(|it| it.stats.commands[command.id].latency.as_deref());
    let mut total = Cow::Borrowed(parts.next()?);
    parts.for_each(|part| *total.to_mut() += part);
    Some(total)
}

pub fn calls(cx: &mut Context, fields: &mut Fields) {
    for command in cx.commands().all() {
        let CommandStats { calls, nanos, rejected, failed, .. } = counts(cx, command);
        if calls + rejected + failed > 0 {
            let (micros, mean_micros) =
                (nanos / 1000, two_decimals(nanos as f64 / 1e3 / calls.max(1) as f64));
            let counts = format_args!(
                "calls={calls},usec={micros},usec_per_call={mean_micros},\
                 rejected_calls={rejected},failed_calls={failed}"
            );
            fields.add(format_args!("cmdstat_{}", command.name), counts);
        }
    }
}

pub fn errors(cx: &mut Context, fields: &mut Fields) {
    let mut counts = BTreeMap::<_, u64>::new();
    for (code, count) in cx.shards().iter().flat_map(|shard| &shard.stats.errors_by_code) {
        *counts.entry(code).or_default() += count;
    }
    for (code, count) in counts {
        let mut line = b"errorstat_".to_vec();
        line.extend(code.iter().map(|&byte| if b"#:".contains(&byte) { b'_' } else { byte }));
        line.extend(format!(":count={count}").bytes());
        fields.add_line(&line);
    }
}

pub fn latencies(cx: &mut Context, fields: &mut Fields) {
    let config = &cx.rules().config;
    let percentiles = config.latency_tracking_info_percentiles.iter();
    let labelled: Vec<_> =
        percentiles.map(|&percentile| (format!("p{percentile}="), percentile)).collect();
    for command in cx.commands().all().filter(|_| config.latency_tracking) {
        let Some(histogram) = latency(cx, command) else { continue };
        let values = fmt::from_fn(|f| {
            labelled.iter().enumerate().try_for_each(|(index, (label, percentile))| {
                let micros = decimals::<3>(histogram.value_at_percentile(*percentile));
                write!(f, "{}{label}{micros}", if index > 0 { "," } else { "" })
            })
        });
        fields.add(format_args!("latency_percentiles_usec_{}", command.name), values);
    }
}
