//! Refusing writes while they cannot be persisted, and taking them again afterwards.
//!
//! The disk fails on other threads, and writes are refused while they are planned, by the rules. So
//! the refusal comes a moment late. The writes of that moment get their error from the journal.

use pinion_engine::{Context, Error};
use pinion_persistence::log::Status;

use super::State;
use crate::config::Config;
use crate::host::ServerContext;
use crate::job::Job;
use crate::server::Server;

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

fn refusal(server: &Server, config: &Config) -> Option<Error> {
    let state = server.storage.state.lock();
    state.refusal(config, state.log_status())
}

/// Has the rules brought up to date, if they are not.
pub(super) fn review(server: &Server) {
    let rules = server.rules();
    if refusal(server, &rules.config) != rules.disk_error {
        server.submit(Job::epoch(server.cores.len(), update));
    }
}

/// Needs an epoch.
pub(super) fn update(cx: &mut Context) {
    let rules = cx.rules();
    let refusal = refusal(cx.server(), &rules.config);
    if refusal != rules.disk_error {
        match &refusal {
            Some(error) => log::warn!("Refusing writes: {error}"),
            None => log::warn!("The disk works again; accepting writes"),
        }
        cx.change_rules(|rules| rules.disk_error = refusal);
    }
}
