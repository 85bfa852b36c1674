//! INFO's stats and cores sections, and resetting what they count.

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::Context;
use pinion_engine::stats::Stats;

use super::Samples;
use super::process::two_decimals;
use crate::admin::Admin;
use crate::features::{acl, cluster, eviction, pubsub, replication};
use crate::os::threads;
use crate::runtime::{Fields, RuntimeContext};

/// The totals of which INFO also shows rates.
pub struct Traffic {
    commands: u64,
    received_bytes: u64,
    sent_bytes: u64,
}

impl Traffic {
    pub fn count(cx: &mut Context) -> Self {
        let cores = &cx.runtime().cores;
        Self {
            commands: total(cx, call_count),
            received_bytes: cores.iter().map(|core| core.received_bytes.load(Relaxed)).sum(),
            sent_bytes: cores.iter().map(|core| core.sent_bytes.load(Relaxed)).sum(),
        }
    }
}

fn call_count(stats: &Stats) -> u64 {
    stats.commands.iter().map(|command| command.calls).sum()
}

fn total(cx: &Context, count: fn(&Stats) -> u64) -> u64 {
    cx.shards().iter().map(|shard| count(&shard.stats)).sum()
}

pub fn stats(cx: &mut Context, fields: &mut Fields) {
    let (admin, traffic) = (Admin::of(cx), Traffic::count(cx));
    let counters = &admin.runtime.counters;
    let rate = |count| admin.samples.lock().rate(count);
    let kib_rate = |count| two_decimals(rate(count) / 1024.0);
    fields
        .add("total_connections_received", counters.connections_received.load(Relaxed))
        .add("total_commands_processed", traffic.commands)
        .add("instantaneous_ops_per_sec", rate(|traffic| traffic.commands) as u64)
        .add("total_net_input_bytes", traffic.received_bytes)
        .add("total_net_output_bytes", traffic.sent_bytes)
        .add("instantaneous_input_kbps", kib_rate(|traffic| traffic.received_bytes))
        .add("instantaneous_output_kbps", kib_rate(|traffic| traffic.sent_bytes))
        .add("rejected_connections", counters.connections_rejected.load(Relaxed))
        .add("expired_subkeys", total(cx, |stats| stats.expired_fields))
        .add("expired_keys", total(cx, |stats| stats.expired_keys))
        .add("evicted_keys", total(cx, |stats| stats.evicted_keys))
        .add("evicted_scripts", cx.shared().scripts.summary().evicted_scripts)
        .add("keyspace_hits", total(cx, |stats| stats.hits))
        .add("keyspace_misses", total(cx, |stats| stats.misses));
    eviction::info_stats(admin.eviction, fields);
    replication::info_stats(admin.replication, fields);
    pubsub::info_stats(cx, fields);
    cluster::migration::info_stats(admin.cluster, fields);
    let (query, output) =
        (&counters.query_limit_disconnections, &counters.output_limit_disconnections);
    fields
        .add("total_serial_usec", counters.ordered_nanos.load(Relaxed) / 1000)
        .add("total_error_replies", total(cx, |stats| stats.errors))
        .add("client_query_buffer_limit_disconnections", query.load(Relaxed))
        .add("client_output_buffer_limit_disconnections", output.load(Relaxed));
    acl::info_stats(admin.runtime, fields);
}

/// Commands and keys are those of the core's shard, whichever core ran them.
pub fn cores(cx: &mut Context, fields: &mut Fields) {
    let cores = &cx.runtime().cores;
    for (index, (shard, core)) in cx.shards().iter().zip(cores).enumerate() {
        let cpu_seconds = threads::core_cpu_time(index).unwrap_or_default().as_secs_f64();
        let (commands, connections) = (call_count(&shard.stats), core.connections.load(Relaxed));
        let keys: usize = shard.databases().iter().map(|part| part.entries().len()).sum();
        let counts = format_args!(
            "cpu_seconds={cpu_seconds:.6},commands={commands},connections={connections},keys={keys}"
        );
        fields.add(format_args!("core{index}"), counts);
    }
}

/// Holds every shard.
pub fn reset_stats(cx: &mut Context) {
    cx.shards_mut().iter_mut().for_each(|shard| shard.stats.reset());
    let admin = Admin::of(cx);
    let counters = &admin.runtime.counters;
    let rare = [
        &counters.ordered_nanos,
        &counters.connections_received,
        &counters.connections_rejected,
        &counters.query_limit_disconnections,
        &counters.output_limit_disconnections,
    ];
    let by_core =
        admin.runtime.cores.iter().flat_map(|core| [&core.received_bytes, &core.sent_bytes]);
    by_core.chain(rare).for_each(|counter| counter.store(0, Relaxed));
    *admin.samples.lock() = Samples::default();
    acl::reset_stats(admin.runtime);
    eviction::reset_stats(admin.eviction);
    replication::reset_stats(admin.replication);
    cx.shared().scripts.reset_stats();
}
