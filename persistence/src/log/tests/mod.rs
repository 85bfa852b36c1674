//! The log on a simulated disk. A record holds an id, and a base all the ids before it.

mod crashes;
mod damage;
mod history;
mod membership;
mod space;
mod stamps;

use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::{Appended, Base, Catalog, Cut, Error, Log, Recovered, Recovery, Stamp, StreamPosition};
use crate::disk::Disk;
use crate::disk::simulated::SimulatedDisk;

/// Headers of both lengths.
fn stamp(id: u64) -> Stamp {
    let position = StreamPosition { id: [id as u8; 20], offset: id << 33, db: id as u32 };
    Stamp { unix_micros: id as i64, position: (id % 3 == 2).then_some(position) }
}

fn append(log: &Log, id: u64, padding: usize) -> Appended {
    log.append(stamp(id), [&id.to_le_bytes(), &vec![b'x'; padding]])
}

/// Writes a base and commits it, as the server does.
fn rewrite(log: &Log, cut: Cut, ids: &[u64]) -> io::Result<()> {
    let (disk, id) = (log.catalog().disk(), log.catalog().new_id());
    let bytes: Vec<u8> = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
    let result = disk.create(&Base::name_of(id), 0).and_then(|file| {
        file.write(0, &bytes)?;
        file.sync(0..bytes.len())?;
        log.commit(cut, Some(Base { id, len: bytes.len() as u64 }), &[]).map(drop)
    });
    if result.is_err() && log.status().breakage.is_none() {
        drop(disk.remove(&Base::name_of(id)));
    }
    result
}

/// `None` if the disk holds no log.
fn read(disk: &SimulatedDisk) -> Result<Option<(Vec<u64>, Recovered)>, Error> {
    let Some(recovery) = Recovery::open(disk)? else { return Ok(None) };
    let base = recovery.manifest.base.expect("these logs have one");
    let bytes = disk.read(&Base::name_of(base.id)).expect("the base is there");
    assert_eq!(bytes.len() as u64, base.len);
    let mut ids: Vec<_> = bytes.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id)).collect();
    let recovered = recovery.replay(|payload| {
        ids.extend(payload.bytes.first_chunk().map(|&id| u64::from_le_bytes(id)));
        Ok::<_, Error>(())
    })?;
    Ok(Some((ids, recovered)))
}

fn ids(disk: &SimulatedDisk) -> Vec<u64> {
    read(disk).unwrap().unwrap().0
}

fn catalog(disk: &SimulatedDisk) -> Arc<Catalog> {
    let catalog = Catalog::open(Arc::new(disk.clone())).unwrap();
    catalog.keep_history(true);
    catalog
}

/// An empty, committed log on a disk of its own.
fn new_log(is_mapped: bool) -> (SimulatedDisk, Log) {
    let disk = SimulatedDisk::new(Rng::with_seed(0), is_mapped);
    let log = Log::tentative(catalog(&disk)).unwrap();
    rewrite(&log, log.cut(), &[]).unwrap();
    log.prepare();
    (disk, log)
}

fn resume(disk: &SimulatedDisk) -> Log {
    Log::resume(catalog(disk), read(disk).unwrap().unwrap().1).unwrap()
}

/// Appends records, and does the work of the log's threads but for syncing.
fn write(log: &Log, ids: impl IntoIterator<Item = u64>, padding: usize) {
    for id in ids {
        append(log, id, padding);
        log.drain();
        log.prepare();
    }
}
