//! Damage to a record that was safe is never taken for a crash.

use super::{catalog, ids, new_log, read, resume, write};
use crate::disk::Disk;
use crate::disk::simulated::SimulatedDisk;
use crate::log::{Ending, Error, Log};

const COUNT: u64 = 19;
const PADDING: usize = 60;

/// A log with a sealed segment, an ended one, a tail of two records, and a spare.
fn sample() -> (SimulatedDisk, Log) {
    let (disk, log) = new_log(true);
    write(&log, 0..3, PADDING);
    let log = resume(&disk);
    write(&log, 3..COUNT - 2, PADDING);
    log.cut();
    write(&log, COUNT - 2..COUNT, PADDING);
    (disk, log)
}

fn segments(disk: &SimulatedDisk) -> Vec<String> {
    disk.list().unwrap().into_iter().filter(|name| name.ends_with(".log")).collect()
}

/// Flips bytes all over the segments, one at a time. Only `unproven` records may go unreported.
fn flip_bytes(disk: &SimulatedDisk, unproven: u64) {
    let mut reported = 0;
    for name in segments(disk) {
        let len = disk.machine().contents(&name).len();
        for at in (0..len).step_by(7) {
            disk.machine().contents(&name)[at] ^= 0x10;
            let (ids, recovered) = read(disk).unwrap().unwrap();
            disk.machine().contents(&name)[at] ^= 0x10;
            assert!(ids.iter().copied().eq(0..ids.len() as u64));
            if let Ending::Damaged { path, offset } = recovered.ending {
                assert!(path == *name && offset <= at, "{name} at {at}: {path:?} at {offset}");
                reported += 1;
            } else {
                assert!(ids.len() as u64 >= COUNT - unproven, "{name} at {at} went unnoticed");
            }
        }
    }
    assert!(reported > 200, "{reported}");
}

#[test]
fn after_a_close_every_record_is_protected_even_on_another_boot() {
    let (disk, log) = sample();
    log.close();
    disk.machine().cut_power();
    flip_bytes(&disk, 0);
}

#[test]
fn after_a_kill_every_record_but_the_last_is_protected() {
    flip_bytes(&sample().0, 1);
}

#[test]
fn after_a_start_every_record_is_protected() {
    let (disk, _) = sample();
    resume(&disk);
    disk.machine().cut_power();
    flip_bytes(&disk, 0);
}

#[test]
fn a_lost_end_mark_is_damage_even_if_one_record_follows() {
    let (disk, log) = new_log(true);
    write(&log, [0], 0);
    let name = segments(&disk).remove(0);
    log.cut();
    write(&log, [1], 0);
    disk.machine().contents(&name)[60..].fill(0);
    let ending = read(&disk).unwrap().unwrap().1.ending;
    assert_eq!(ending, Ending::Damaged { path: name.into(), offset: 60 });
}

#[test]
fn a_missing_segment_is_damage_and_what_precedes_it_can_be_kept() {
    let (whole, _) = sample();
    for name in segments(&whole) {
        let disk = whole.copy();
        disk.remove(&name).unwrap();
        let (mut prefix, recovered) = read(&disk).unwrap().unwrap();
        assert_eq!(recovered.ending, Ending::Damaged { path: name.into(), offset: 0 });
        recovered.discard_rest(&catalog(&disk)).unwrap();
        write(&resume(&disk), [99], 0);
        prefix.push(99);
        assert_eq!(ids(&disk), prefix);
    }
}

#[test]
fn a_damaged_or_missing_manifest_is_an_error() {
    let (disk, _) = sample();
    let len = disk.machine().contents("manifest").len();
    for at in 0..len {
        disk.machine().contents("manifest")[at] ^= 0x10;
        assert!(matches!(read(&disk), Err(Error::Manifest { .. })), "byte {at}");
        disk.machine().contents("manifest")[at] ^= 0x10;
    }
    disk.remove("manifest").unwrap();
    assert!(matches!(read(&disk), Err(Error::Manifest { .. })));
}
