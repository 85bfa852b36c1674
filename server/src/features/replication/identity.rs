//! Keeping this copy's identity where a restart finds it, and telling the machine how the log fares.
//!
//! The identity is in the log's manifest, and is lost with the data. So a second mark, which is not,
//! tells a server with an empty directory that it must not take itself for a new one.

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, thread};

use pinion_cluster::roster::{Identity, LogState, Restored};
use pinion_persistence::log::Durability;

use super::Replication;
use super::driver::drive;
use crate::config::{Config, RewriteError, replace_file};
use crate::os::threads;

const RETRY_PERIOD: Duration = Duration::from_millis(20);
/// After a full sync it takes a moment for the log to be whole.
const SILENT_TRIES: u64 = 100;

/// The nodes of a cluster often share one configuration file, so each has a file of its own.
fn mark_file(config: &Config) -> Option<PathBuf> {
    let nodes_file = config.dir.join(&config.cluster_config_file);
    config.cluster_enabled.then(|| nodes_file.with_added_extension("guarded"))
}

fn set_mark(config: &Config, is_guarded: bool) -> Result<(), RewriteError> {
    match mark_file(config) {
        None => config.set_guarded_mark(is_guarded),
        Some(path) if path.exists() == is_guarded => Ok(()),
        Some(path) if is_guarded => Ok(replace_file(&path, b"")?),
        Some(path) => Ok(fs::remove_file(path)?),
    }
}

/// What the start has found.
pub(super) fn restored(replication: &Replication, config: &Config) -> Restored {
    let membership = replication.storage.membership();
    let identity = membership.as_ref().map(|membership| membership.identity.parse::<Identity>());
    if matches!(identity, Some(Err(_))) {
        log::warn!(
            "The log's manifest has a copy id that this version cannot read; it gets a new one"
        );
    }
    Restored {
        is_marked: identity.is_some()
            || mark_file(config).map_or_else(|| config.has_guarded_mark(), |path| path.exists()),
        identity: identity.and_then(Result::ok),
        may_have_lost_data: membership.is_some_and(|it| it.durability == Durability::Doubtful),
    }
}

/// Stores the identity on a thread of its own, however long the disk takes to allow it.
pub(super) fn save(replication: &'static Replication, identity: Option<Identity>) {
    let line = identity.map(|identity| identity.to_string());
    let store = move || {
        let mut tries = 0;
        while let Err(error) = replication.storage.store_identity(line.clone()) {
            tries += 1;
            if tries == SILENT_TRIES {
                log::warn!("This copy's term and id cannot be saved yet: {error}");
            }
            thread::sleep(RETRY_PERIOD);
        }
        if let Err(error) = set_mark(&replication.runtime.rules().config, line.is_some())
            && !replication.has_warned_of_mark.swap(true, SeqCst)
        {
            log::warn!(
                "Cannot note in the configuration file that this server is guarded ({error}). If it \
                 restarts with an empty directory it takes writes until a sentinel reaches it, \
                 unless safe-failover is `required`"
            );
        }
        drive(replication, |replicator| replicator.handle_identity_saved());
    };
    threads::spawn("roster-saver", store).expect("the process can start a thread");
}

/// Tells the machine of a change in the log's state. `has_failed` overrules what the log says, which
/// may have recovered since.
pub(super) fn follow_log(replication: &Replication, has_failed: bool) {
    // Looking under the lock keeps an older finding from replacing a newer one.
    let mut state = replication.lock();
    let log = match replication.storage.is_log_whole() {
        None => LogState::Off,
        Some(true) if !has_failed => LogState::Whole,
        Some(_) => LogState::Broken,
    };
    if state.log.replace(log) != Some(log) {
        state.replicator.handle_log(log);
        state.carry_out(replication);
    }
}
