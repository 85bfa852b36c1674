//! Refusing writes while they cannot be persisted, and taking them again afterwards.
//!
//! The disk fails on other threads, and writes are refused while they are planned, by the rules. So
//! the refusal comes a moment late. The writes of that moment get their error from the journal.

use pinion_engine::Error;
use pinion_persistence::log::Status;

use super::State;
use crate::config::Config;
use crate::features::storage::Storage;
use crate::runtime::{Epoch, RuntimeContext};

impl State {
    /// Why a log with this status cannot take writes.
    pub(super) fn log_failure(&self, status: Status) -> Option<String> {
        let inherited = self.last_breakage.clone().filter(|_| !status.is_committed);
        status.breakage.or(status.shortage).or(inherited)
    }

    pub(super) fn refusal(&self, config: &Config, log: Option<Status>) -> Option<Error> {
        let stops_writes = config.stop_writes_on_bgsave_error && !config.save.is_empty();
        let text = match (log.and_then(|status| self.log_failure(status)), &self.saves.failure) {
            (Some(failure), _) => format!("MISCONF Errors writing to the AOF file: {failure}"),
            (None, Some(failure)) if stops_writes => format!(
                "MISCONF Redis is configured to save RDB snapshots, but the last one failed: {failure}. \
                 Writes are refused until one succeeds (see stop-writes-on-bgsave-error)."
            ),
            _ => return None,
        };
        Some(Error::coded(text))
    }
}

fn refusal(storage: &Storage, config: &Config) -> Option<Error> {
    let state = storage.state.lock();
    state.refusal(config, state.log_status())
}

/// Has the rules brought up to date, if they are not.
pub(super) fn review(storage: &Storage) {
    let rules = storage.runtime.rules();
    if refusal(storage, &rules.config) != rules.disk_error {
        storage.runtime.submit(storage.runtime.epoch_job(update));
    }
}

pub(super) fn update(cx: &mut Epoch) {
    let rules = cx.rules();
    let refusal = refusal(Storage::of(cx), &rules.config);
    if refusal != rules.disk_error {
        match &refusal {
            Some(error) => log::warn!("Refusing writes: {error}"),
            None => log::warn!("The disk works again; accepting writes"),
        }
        cx.change_rules(|rules| rules.disk_error = refusal);
    }
}
