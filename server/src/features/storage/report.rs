//! INFO's persistence section.

use pinion_engine::Context;

use super::tasks::{TaskHistory, TaskKind};
use super::{change_count, history};
use crate::features::storage::Storage;
use crate::runtime::{Fields, RuntimeContext};

/// Holds every shard.
pub fn info(cx: &mut Context, fields: &mut Fields) {
    let storage = Storage::of(cx);
    let rules = cx.rules();
    let loading = rules.loading || rules.replication.is_loading;
    let is_syncing = storage.follower().is_syncing();
    let state = storage.state.lock();
    let word = |failed: bool| if failed { "err" } else { "ok" };
    let last_seconds =
        |history: &TaskHistory| history.last_duration.map_or(-1, |d| d.as_secs() as i64);
    let current_seconds =
        |kind| state.running(kind).map_or(-1, |task| task.started.elapsed().as_secs() as i64);
    let log_failure = state.log_status().and_then(|status| state.log_failure(status));
    fields
        .flag("loading", loading)
        .flag("async_loading", is_syncing && !loading)
        .add("rdb_changes_since_last_save", change_count(cx) - state.saved_changes)
        .flag("rdb_bgsave_in_progress", state.is_running(TaskKind::Save))
        .add("rdb_last_save_time", state.last_save_ms / 1000)
        .add("rdb_last_bgsave_status", word(state.saves.failure.is_some()))
        .add("rdb_last_bgsave_time_sec", last_seconds(&state.saves))
        .add("rdb_current_bgsave_time_sec", current_seconds(TaskKind::Save))
        .add("rdb_saves", state.saves.count);
    storage.load_progress.info_of_last(fields);
    fields
        .flag("aof_enabled", state.log.is_some())
        .flag("aof_rewrite_in_progress", state.is_running(TaskKind::Rewrite))
        .flag("aof_rewrite_scheduled", state.rewrites.is_scheduled)
        .add("aof_last_rewrite_time_sec", last_seconds(&state.rewrites))
        .add("aof_current_rewrite_time_sec", current_seconds(TaskKind::Rewrite))
        .add("aof_last_bgrewrite_status", word(state.rewrites.failure.is_some()))
        .add("aof_rewrites", state.rewrites.count)
        .add("aof_last_write_status", word(log_failure.is_some()));
    if let Some(keeper) = &state.log {
        let status = keeper.log.status();
        fields
            .add("aof_current_size", status.base_bytes + status.record_bytes)
            .add("aof_base_size", status.base_bytes)
            .add("aof_unsynced_records", status.appended - status.synced);
        history::info(keeper.log.catalog(), &status, fields);
    }
    if loading {
        storage.load_progress.info_of_running(cx.now_ms(), fields);
    }
}
