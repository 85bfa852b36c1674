//! How much of the log's history is kept.
//!
//! History is a convenience, and the data is not. So it is bounded in age and in size, and gives way
//! before the disk is too full for the next rewrite or save. A thread of its own sees to that, since
//! deleting large files is slow.

use std::time::Duration;
use std::{io, thread};

use pinion_persistence::log::{Catalog, Extent, Status};

use crate::config::Config;
use crate::features::storage::Storage;
use crate::os::threads;
use crate::runtime::Fields;

const PERIOD: Duration = Duration::from_millis(200);
/// The bound on size, unless one is configured or the data is large.
const DEFAULT_MAX_BYTES: u64 = 1 << 30;
/// This part of the file system is left free, up to [`MAX_RESERVE_BYTES`], beside room for a snapshot.
const RESERVE_DIVISOR: u64 = 10;
const MAX_RESERVE_BYTES: u64 = 1 << 30;

struct Space {
    free_bytes: u64,
    total_bytes: u64,
}

/// `log_bytes` is the size of the log in force, which a snapshot of its data seldom exceeds.
fn allowed_bytes(config: &Config, history: Extent, log_bytes: u64, space: Option<Space>) -> u64 {
    let bound = match config.aof_history_max_size {
        // A fixed bound would keep nothing at all of a larger data set.
        0 => DEFAULT_MAX_BYTES.max(2 * history.largest_era_bytes),
        bytes => bytes,
    };
    space.map_or(bound, |Space { free_bytes, total_bytes }| {
        let reserve = log_bytes + MAX_RESERVE_BYTES.min(total_bytes / RESERVE_DIVISOR);
        bound.min((history.bytes + free_bytes).saturating_sub(reserve))
    })
}

/// `None` if the file system does not say.
fn space(catalog: &Catalog) -> Option<Space> {
    let it = rustix::fs::statvfs(catalog.path()).ok().filter(|it| it.f_blocks > 0)?;
    Some(Space { free_bytes: it.f_bavail * it.f_frsize, total_bytes: it.f_blocks * it.f_frsize })
}

fn trim(storage: &Storage) {
    let config = storage.runtime.rules().config.clone();
    let state = storage.state.lock();
    let catalogs = state.catalogs.clone();
    let status = state.log_status();
    drop(state);
    let log_bytes = status.map_or(0, |status| status.base_bytes + status.record_bytes);
    for catalog in catalogs {
        let history = catalog.history();
        if history.bytes > 0 {
            let max_bytes = allowed_bytes(&config, history, log_bytes, space(&catalog));
            catalog.trim_history(Duration::from_secs(config.aof_history_seconds.into()), max_bytes);
        }
    }
}

/// Trims the history for as long as the server runs.
pub(super) fn watch(storage: &'static Storage) -> io::Result<()> {
    let work = move || {
        loop {
            trim(storage);
            thread::sleep(PERIOD);
        }
    };
    threads::spawn::<()>("log-history", work).map(drop)
}

/// Deletes all history if a snapshot has failed for want of room, as under a quota, which the free
/// space does not show.
pub(super) fn make_room(storage: &Storage, error: &io::Error) {
    let catalogs = storage.state.lock().catalogs.clone();
    catalogs.iter().for_each(|catalog| while catalog.make_room(error) {});
}

pub(super) fn info(catalog: &Catalog, status: &Status, fields: &mut Fields) {
    let history = catalog.history();
    fields.add("aof_history_size", history.bytes);
    if let Some(micros) = history.since_micros.or(status.since_micros) {
        let seconds = micros / 1_000_000;
        let fraction = micros % 1_000_000;
        fields.add("aof_earliest_restorable_time", format_args!("{seconds}.{fraction:06}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn history_has_a_bound_that_fits_the_data_and_yields_to_the_disk() {
        let allowed = |max_size, era_bytes, free_bytes| {
            let mut config = Config::default();
            config.aof_history_max_size = max_size;
            let history =
                Extent { since_micros: None, bytes: era_bytes, largest_era_bytes: era_bytes };
            allowed_bytes(
                &config,
                history,
                2 * GIB,
                Some(Space { free_bytes, total_bytes: 99 * GIB }),
            )
        };
        assert_eq!(allowed(0, 1000, 50 * GIB), GIB);
        assert_eq!(allowed(0, 4 * GIB, 50 * GIB), 8 * GIB);
        assert_eq!(allowed(GIB, 4 * GIB, 50 * GIB), GIB);
        assert_eq!(allowed(0, 4 * GIB, 2 * GIB), 3 * GIB);
        assert_eq!(allowed(0, 1000, GIB), 0);
    }
}
