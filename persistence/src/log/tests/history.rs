//! Keeping past eras, and giving them up.

use std::time::Duration;

use super::{catalog, ids, new_log, resume, rewrite, write};
use crate::disk::Disk;
use crate::disk::simulated::SimulatedDisk;
use crate::log::{Extent, Log};

const MINUTE: Duration = Duration::from_secs(60);

/// Three eras that ended after one, two and three minutes. The data has been deleted each time.
fn sample() -> (SimulatedDisk, Log) {
    let (disk, log) = new_log(true);
    for _ in 0..3 {
        write(&log, 0..10, 100);
        disk.machine().clock += MINUTE;
        rewrite(&log, log.cut(), &[]).unwrap();
    }
    (disk, log)
}

fn count(disk: &SimulatedDisk, suffix: &str) -> usize {
    disk.list().unwrap().iter().filter(|name| name.ends_with(suffix)).count()
}

#[test]
fn history_outlives_a_power_cut_and_is_never_loaded() {
    let (disk, log) = sample();
    let extent = log.catalog().history();
    assert!(extent.since_micros == Some(0) && extent.bytes > 3000, "{extent:?}");
    disk.machine().cut_power();
    assert_eq!(resume(&disk).catalog().history().since_micros, Some(0));
    assert_eq!((count(&disk, ".past"), ids(&disk)), (3, vec![]));
}

#[test]
fn the_oldest_eras_go_by_age_and_by_size() {
    let (disk, log) = sample();
    let catalog = log.catalog();
    catalog.trim_history(2 * MINUTE, u64::MAX);
    assert_eq!(catalog.history().since_micros, Some(MINUTE.as_micros() as i64));
    catalog.trim_history(Duration::MAX, catalog.history().bytes - 1);
    assert_eq!(count(&disk, ".past"), 1);
    catalog.trim_history(Duration::ZERO, u64::MAX);
    assert_eq!(catalog.history(), Extent::default());
    assert_eq!((count(&disk, ".past"), count(&disk, ".rdb")), (0, 1));
}

#[test]
fn a_full_disk_costs_history_and_no_write() {
    let (disk, log) = sample();
    let used = disk.list().unwrap().iter().map(|name| disk.len(name).unwrap()).sum::<u64>();
    disk.machine().capacity = used as usize;
    write(&log, 0..20, 100);
    assert_eq!(log.status().shortage, None);
    assert!(ids(&disk).into_iter().eq(0..20));
    assert!(count(&disk, ".past") < 3);
}

#[test]
fn a_crash_in_a_rewrite_leaves_no_history_that_names_live_files() {
    for steps in 1..30 {
        let (disk, log) = new_log(true);
        write(&log, 0..3, 0);
        disk.machine().steps_left = steps;
        drop(rewrite(&log, log.cut(), &[0, 1, 2]));
        disk.machine().steps_left = u32::MAX;
        // Whichever base is in force, the first is still there.
        let history = catalog(&disk).history();
        let has_ended = read_base_len(&disk) > 0;
        assert_eq!(history.since_micros.is_some(), has_ended, "after {steps} steps");
        catalog(&disk).trim_history(Duration::ZERO, 0);
        assert_eq!(ids(&disk), [0, 1, 2], "after {steps} steps");
    }
}

fn read_base_len(disk: &SimulatedDisk) -> u64 {
    crate::log::Recovery::open(disk).unwrap().unwrap().manifest.base.unwrap().len
}
