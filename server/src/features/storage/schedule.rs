//! When to save and when to rewrite.
//!
//! The decision is a function of the state, the configuration and the time. Work that the log needs
//! in order to keep its promise comes first, then work that only makes it shorter, then saves.

use std::time::{Duration, Instant};

use pinion_engine::Context;
use pinion_persistence::log::Status;

use super::tasks::TaskHistory;
use super::{State, change_count, health, rewriting, saving};
use crate::config::Config;
use crate::features::storage::Storage;
use crate::runtime::{Epoch, Job, RuntimeContext};

const PERIOD: Duration = Duration::from_millis(200);
/// How long after a failure the server tries again by itself.
const RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_DOUBLINGS: u32 = 9;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Due {
    Save,
    Rewrite,
    /// With what broke the present one.
    NewLog(String),
}

/// What the decision reads besides the state.
pub(super) struct Facts<'a> {
    pub config: &'a Config,
    pub log: Option<Status>,
    /// Changes to keys since start-up.
    pub changes: u64,
    pub unix_ms: i64,
    pub now: Instant,
}

impl TaskHistory {
    fn may_retry(&self, now: Instant) -> bool {
        self.has_rested(RETRY_DELAY, now)
    }

    /// For work that can wait. Each try may fill the disk that the log needs.
    fn may_retry_with_backoff(&self, now: Instant) -> bool {
        let doublings = self.failures_in_a_row.saturating_sub(1).min(MAX_DOUBLINGS);
        self.has_rested(RETRY_DELAY * (1 << doublings), now)
    }

    fn has_rested(&self, delay: Duration, now: Instant) -> bool {
        self.failure.is_none() || self.last_ended.is_none_or(|ended| now - ended >= delay)
    }
}

impl State {
    pub(super) fn due(&self, facts: &Facts) -> Option<Due> {
        // No write is taken until a broken log is replaced, so nothing may delay that.
        if let Some(breakage) = facts.log.as_ref().and_then(|log| log.breakage.clone()) {
            return self.rewrites.may_retry(facts.now).then_some(Due::NewLog(breakage));
        }
        if self.is_rewrite_due(facts) {
            return Some(Due::Rewrite);
        }
        self.is_save_due(facts).then_some(Due::Save)
    }

    fn is_rewrite_due(&self, &Facts { config, ref log, now, .. }: &Facts) -> bool {
        let Some(log) = log else { return self.rewrites.is_scheduled };
        let percentage = u64::from(config.auto_aof_rewrite_percentage);
        let has_grown = percentage > 0
            && log.base_bytes + log.record_bytes > config.auto_aof_rewrite_min_size
            && log.record_bytes * 100 / log.base_bytes.max(1) >= percentage;
        self.rewrites.is_scheduled
            || !log.is_committed && self.rewrites.may_retry(now)
            || has_grown && self.rewrites.may_retry_with_backoff(now)
    }

    fn is_save_due(&self, facts: &Facts) -> bool {
        let rules = &facts.config.save;
        let unsaved = facts.changes - self.saved_changes;
        // If the clock has been set back, saves must not wait for it to catch up.
        let seconds = facts.unix_ms.abs_diff(self.last_save_ms) / 1000;
        let by_rule = rules.iter().any(|rule| unsaved >= rule.changes && seconds >= rule.seconds);
        // Writes may be refused until a save succeeds, so no further change will make one due.
        let is_owed = self.saves.failure.is_some() && !rules.is_empty();
        self.saves.is_scheduled || (by_rule || is_owed) && self.saves.may_retry(facts.now)
    }
}

/// Holds every shard.
fn due(cx: &mut Context) -> Option<Due> {
    let rules = cx.rules();
    let state = Storage::of(cx).state.lock();
    if state.task.is_some() || rules.loading {
        return None;
    }
    state.due(&Facts {
        config: &rules.config,
        log: state.log_status(),
        changes: change_count(cx),
        unix_ms: cx.now_ms(),
        now: Instant::now(),
    })
}

/// Looks for work, now and then, for as long as the server runs. Raising the epoch has every core
/// plan again, so it does that only once there is work.
pub(super) fn watch(storage: &'static Storage) {
    let job = Job::on(storage.runtime.all_shards(), move |cx| {
        if due(cx).is_some() && !storage.is_snapshotting() {
            storage.runtime.submit(storage.runtime.epoch_job(start_due));
        }
        health::review(storage);
        watch(storage);
    });
    storage.runtime.submit_after(PERIOD, job);
}

/// Starts what is due. Must be the last change of an epoch's batch.
pub(super) fn start_due(cx: &mut Epoch) {
    match due(cx) {
        Some(Due::Save) => _ = saving::start(cx),
        Some(Due::Rewrite) => _ = rewriting::start(cx),
        Some(Due::NewLog(breakage)) => {
            let state = &Storage::of(cx).state;
            state.lock().last_breakage = Some(breakage);
            match rewriting::start_afresh(cx) {
                Ok(()) => _ = rewriting::start(cx),
                Err(error) => {
                    state.lock().rewrites.note_end(Some(error.to_string()), Instant::now())
                }
            }
        }
        None => {}
    }
    health::update(cx);
}
