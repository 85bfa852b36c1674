//! What the rest of the server asks of the log: how much of the data a start would find.
//!
//! A log that has no base yet is not what a start loads, however much of it is synced. So every answer
//! here also depends on whether the log is committed.

use std::sync::{Arc, Weak};

use pinion_persistence::log::Status;

use super::{LogKeeper, Storage};

/// Whether a start would find all that the server has acknowledged.
pub enum LogHealth {
    /// It would, or there is no log to promise it.
    Sound,
    /// It will, once the running rewrite has given the log its base.
    Forming,
    Failed(String),
}

/// A place in the log.
pub struct LogMark {
    log: Weak<LogKeeper>,
    record: u64,
}

impl Storage {
    /// The place after every batch that has been handed back, if the log is on.
    pub fn log_mark(&self) -> Option<LogMark> {
        let keeper = self.state.lock().log.clone()?;
        // A replica notes its position after each new base. That record holds no data, and under
        // `appendfsync no` a wait for its sync would never end.
        let record = keeper.log.status().last_with_payload;
        Some(LogMark { log: Arc::downgrade(&keeper), record })
    }

    /// Whether a start after a power cut would find all that precedes `mark`.
    pub fn has_synced(&self, mark: &LogMark) -> bool {
        let Some(keeper) = self.state.lock().log.clone() else { return false };
        // A later log has all of it in its base.
        let status = keeper.log.status();
        let is_later = mark.log.as_ptr() != Arc::as_ptr(&keeper);
        status.is_committed && (is_later || status.synced >= mark.record)
    }

    pub fn hasten_sync(&self) {
        self.state.lock().log.iter().for_each(|keeper| keeper.hasten_sync());
    }

    /// Whether a start would find all that has been applied. `None` if the log is off.
    pub fn is_log_whole(&self) -> Option<bool> {
        self.state.lock().log_status().as_ref().map(is_whole)
    }

    pub fn log_health(&self) -> LogHealth {
        let state = self.state.lock();
        let Some(status) = state.log_status() else { return LogHealth::Sound };
        match (status.breakage, &state.rewrites.failure) {
            (Some(breakage), _) => LogHealth::Failed(breakage),
            (None, _) if status.is_committed => LogHealth::Sound,
            (None, Some(failure)) => LogHealth::Failed(failure.clone()),
            (None, None) => LogHealth::Forming,
        }
    }
}

pub(super) fn is_whole(log: &Status) -> bool {
    let lacks_room = log.is_stuck && log.shortage.is_some();
    log.is_committed && log.breakage.is_none() && !lacks_room
}
