//! How far a copy's identity is trusted after each kind of stop.

use super::{catalog, new_log, read, resume, rewrite, write};
use crate::log::Durability::{self, Doubtful, Synced, Written};
use crate::log::Membership;

fn member(durability: Durability) -> Option<Membership> {
    Some(Membership { durability, identity: "group 1 copy 2".into() })
}

#[test]
fn only_a_power_cut_with_unsynced_writes_casts_doubt_and_that_stays() {
    for (stored, cuts_power, found) in [
        (Written, false, Written),
        (Written, true, Doubtful),
        (Synced, true, Written),
        (Doubtful, false, Doubtful),
    ] {
        let (disk, log) = new_log(true);
        log.set_membership(member(stored)).unwrap();
        write(&log, 0..9, 100);
        rewrite(&log, log.cut(), &[]).unwrap();
        drop(log);
        if cuts_power {
            disk.machine().cut_power();
        }
        assert_eq!(resume(&disk).membership(), member(found));
        assert_eq!(resume(&disk).membership(), member(found));
    }
}

#[test]
fn a_repair_casts_doubt() {
    let (disk, log) = new_log(true);
    log.set_membership(member(Synced)).unwrap();
    log.close();
    assert!(log.set_membership(None).is_err());
    read(&disk).unwrap().unwrap().1.discard_rest(&catalog(&disk)).unwrap();
    assert_eq!(resume(&disk).membership(), member(Doubtful));
}
