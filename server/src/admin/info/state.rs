//! INFO's sections about what the server holds now: clients, cluster, keyspace and keysizes.

use std::collections::BTreeMap;

use pinion_engine::Context;
use pinion_engine::types::Kind;

use crate::admin::Admin;
use crate::features::{pubsub, replication};
use crate::runtime::{Activity, Fields, Pause, RuntimeContext};

pub fn clients(cx: &mut Context, fields: &mut Fields) {
    let (census, rules) = (cx.runtime().clients.census(), cx.rules());
    let activities = &census.notable;
    let largest = |size: fn(&Activity) -> usize| activities.iter().map(size).max().unwrap_or(0);
    // A core reports that a client is blocked, or no longer is, some time after the fact. So those
    // that wait for keys are counted in the shards.
    let waits_otherwise = |activity: &&Activity| {
        activity.paused && rules.pause != Pause::None || activity.is_blocked_without_keys()
    };
    let (waiters, with_timeout) = cx.waiter_counts();
    let blocked = waiters + activities.iter().filter(waits_otherwise).count();
    let (watching_clients, watched_keys) = cx.watch_counts();
    let (awaited_keys, awaited_for_loss) = cx.awaited_key_counts();
    fields
        .add(
            "connected_clients",
            census.count.saturating_sub(replication::replica_count(Admin::of(cx).replication)),
        )
        .add("maxclients", rules.config.maxclients)
        .add("client_recent_max_input_buffer", largest(|activity| activity.input_capacity))
        .add("client_recent_max_output_buffer", largest(|activity| activity.unsent_bytes))
        .add("blocked_clients", blocked);
    pubsub::info_clients(cx, fields);
    fields
        .add("watching_clients", watching_clients)
        .add("clients_in_timeout_table", with_timeout)
        .add("total_watched_keys", watched_keys)
        .add("total_blocking_keys", awaited_keys)
        .add("total_blocking_keys_on_nokey", awaited_for_loss);
}

pub fn cluster(cx: &mut Context, fields: &mut Fields) {
    fields.flag("cluster_enabled", cx.rules().config.cluster_enabled);
}

pub fn keyspace(cx: &mut Context, fields: &mut Fields) {
    for db in 0..cx.shared().database_count {
        let parts = || cx.shards().iter().map(|shard| &shard.databases()[db]);
        let keys: usize = parts().map(|part| part.entries().len()).sum();
        let keys = keys - usize::from(db == 0 && cx.has_ledger());
        if keys == 0 {
            continue;
        }
        let volatile: usize = parts().map(|part| part.volatile_count()).sum();
        let deadline_sum_ms: i128 = parts().map(|part| part.deadline_sum_ms()).sum();
        let mean_deadline_ms = deadline_sum_ms.checked_div(volatile as i128).unwrap_or(0);
        let mean_ttl_ms = (mean_deadline_ms - i128::from(cx.now_ms())).max(0);
        let counts = format_args!("keys={keys},expires={volatile},avg_ttl={mean_ttl_ms}");
        fields.add(format_args!("db{db}"), counts);
    }
}

pub fn key_sizes(cx: &mut Context, fields: &mut Fields) {
    const TITLES: [(Kind, &str); 5] = [
        (Kind::Text, "strings_sizes"),
        (Kind::List, "lists_items"),
        (Kind::Set, "sets_items"),
        (Kind::SortedSet, "zsets_items"),
        (Kind::Hash, "hashes_items"),
    ];
    let has_keys =
        |db: &usize| cx.shards().iter().any(|it| !it.databases()[*db].entries().is_empty());
    for db in (0..cx.shared().database_count).filter(has_keys) {
        for (kind, title) in TITLES {
            let mut counts = BTreeMap::<_, usize>::new();
            let parts = cx.shards().iter().map(|shard| shard.databases()[db].sizes());
            for (least, count) in parts.flat_map(|sizes| sizes.of(kind)) {
                *counts.entry(least).or_default() += count;
            }
            let bins = counts.iter().map(|(&least, count)| format!("{}={count}", abridged(least)));
            if !counts.is_empty() {
                fields.add(format_args!("db{db}_distrib_{title}"), Vec::from_iter(bins).join(","));
            }
        }
    }
}

/// Zero or a power of two, as in `512` and `4K`.
fn abridged(size: usize) -> String {
    let thousands = size.checked_ilog2().unwrap_or(0) as usize / 10;
    format!("{}{}", size >> (10 * thousands), ["", "K", "M", "G", "T", "P", "E"][thousands])
}
