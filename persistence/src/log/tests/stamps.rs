//! The times and positions of records.

use bytes::Bytes;

use super::{new_log, read, resume, stamp, write};
use crate::log::{Error, Recovery, Stamp};

#[test]
fn stamps_come_back_however_records_were_written() {
    for is_mapped in [true, false] {
        let (disk, log) = new_log(is_mapped);
        write(&log, 0..9, 100);
        for (id, len) in (9..15).zip([10, 10, 10, 2000, 2000, 2000]) {
            let reservation = log.place(stamp(id), 8 + len);
            log.commit_record(reservation.copy(id.to_le_bytes().into(), Bytes::from(vec![1; len])));
            log.drain();
            log.prepare();
        }
        let mut stamps = Vec::new();
        let recovered = Recovery::open(&disk).unwrap().unwrap().replay(|payload| {
            stamps.extend(payload.stamp);
            Ok::<_, Error>(())
        });
        assert_eq!(stamps, Vec::from_iter((0..15).map(stamp)));
        assert_eq!(recovered.unwrap().position, stamp(14).position);
    }
}

#[test]
fn a_position_holds_until_the_data_changes() {
    let (disk, log) = new_log(true);
    let position = || read(&disk).unwrap().unwrap().1.position;
    write(&log, [2], 0);
    log.close();
    assert_eq!(position(), stamp(2).position);

    let log = resume(&disk);
    log.append(stamp(5), [&[], &[]]);
    log.drain();
    assert_eq!(position(), stamp(5).position);
    log.append(Stamp::at(6), [b"a write", &[]]);
    log.drain();
    assert_eq!(position(), None);
}
