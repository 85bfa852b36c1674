//! A snapshot of all shards, which is taken while they go on serving.
//!
//! The engine hands keys over in the order of a hash that differs between processes. So that a seed
//! replays, they are sorted before they are written, and nothing depends on how far a walk has got.

use std::sync::mpsc::{self, Receiver, Sender};

use pinion_engine::Entry;
use pinion_engine::keyspace::SnapshotSink;
use pinion_persistence::rdb::{FileWriter, Format, Header, Usage};

use super::cores::Running;
use super::process::Process;

struct Sink(Sender<(usize, Entry)>);

impl SnapshotSink for Sink {
    fn save(&mut self, db: usize, entry: &Entry) {
        self.0.send((db, entry.copied(entry.name()))).expect("a snapshot outlives its walk");
    }

    fn finish(self: Box<Self>) {}
}

type Recipient = Box<dyn FnOnce(&mut Process, &[u8])>;

pub struct Snapshot {
    entries: Receiver<(usize, Entry)>,
    header: Header,
    /// When the walk is to end, and who gets the file.
    end: Option<(u64, Recipient)>,
}

impl Snapshot {
    fn into_file(self) -> std::io::Result<Vec<u8>> {
        let mut entries: Vec<_> = self.entries.try_iter().collect();
        entries.sort_by_key(|(db, entry)| (*db, entry.name().to_vec()));
        let mut writer = FileWriter::new(Vec::new(), &self.header, Format::default())?;
        for (db, entry) in &entries {
            writer.write_entry(*db, entry, Usage::Unknown)?;
        }
        writer.finish()
    }
}

impl Process {
    /// Returns false if one is running. Otherwise [`Self::finish_snapshot`] must follow.
    pub fn start_snapshot(&mut self, job: &mut Running) -> bool {
        if self.snapshot.is_some() {
            return false;
        }
        let (sender, entries) = mpsc::channel();
        job.shards
            .iter_mut()
            .for_each(|shard| shard.start_snapshot(Box::new(Sink(sender.clone()))));
        self.snapshot = Some(Snapshot { entries, header: Header::default(), end: None });
        true
    }

    /// Some time from now, gives `recipient` the file, which has these aux fields.
    pub fn finish_snapshot(
        &mut self,
        aux: Vec<(String, String)>,
        recipient: impl FnOnce(&mut Process, &[u8]) + 'static,
    ) {
        let end_ms = self.clock.now_ms + self.disk_delay_ms() + self.rng.u64(..50);
        let snapshot = self.snapshot.as_mut().expect("it has been started");
        snapshot.header.aux = aux;
        snapshot.end = Some((end_ms, Box::new(recipient)));
    }

    pub fn tend_snapshot(&mut self) -> bool {
        let is_due = |(end_ms, _): &mut (u64, Recipient)| self.clock.has_reached(*end_ms);
        let end = self.snapshot.as_mut().and_then(|snapshot| snapshot.end.take_if(is_due));
        let Some((_, recipient)) = end else { return false };
        self.submit(|_, job| {
            job.shards
                .iter_mut()
                .for_each(|shard| while shard.advance_snapshot(usize::from(u8::MAX), drop) {});
            job.on_release(|process| {
                let snapshot = process.snapshot.take().expect("it was running");
                recipient(process, &snapshot.into_file().expect("memory takes any write"));
            });
        });
        true
    }
}
