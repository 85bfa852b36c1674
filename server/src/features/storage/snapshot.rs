//! A point-in-time snapshot of all shards, taken without a fork while they go on serving.
//!
//! The thread that writes it asks each shard for one short step at a time, so a slow disk or replica
//! slows the walk and nothing piles up but the entries that clients change before it reaches them.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use pinion_engine::keyspace::SnapshotSink;
use pinion_engine::{Context, Entry, Lfu, ShardSet};
use pinion_persistence::rdb::{Chunk, FileWriter, Format, Header, KeyCount, Usage, is_large};

use crate::config::{Config, MaxmemoryPolicy};
use crate::features::storage::Storage;
use crate::os::memory::{self, Exemption};
use crate::runtime::{Job, RuntimeContext};

const CHUNK_BYTES: usize = 64 << 10;
/// How long one step holds a shard, and how many entries it takes between looks at the clock.
const STEP_NANOS: u64 = 250_000;
const ENTRIES_PER_LOOK: usize = 64;
/// Two, so that a shard works on one step while the thread writes the other.
const STEPS_IN_FLIGHT: usize = 2;
/// The wait before a step on a core that has clients to serve, so that steps take about half of
/// its time and most requests meet none.
const STEP_PAUSE: Duration = Duration::from_micros(750);
/// How soon a delayed snapshot notices a change of the delay.
const MAX_SLEEP: Duration = Duration::from_millis(50);

pub fn format(config: &Config) -> Format {
    Format { compression: config.rdbcompression, checksum: config.rdbchecksum, ..Format::default() }
}

/// What precedes the keys of a snapshot that starts now. Holds every shard.
pub fn header(cx: &mut Context) -> Header {
    let mut key_counts = vec![KeyCount::default(); cx.shared().database_count];
    for shard in cx.shards() {
        for (count, database) in key_counts.iter_mut().zip(shard.databases()) {
            count.keys += database.entries().len();
            count.volatile += database.volatile_count();
        }
    }
    let functions = cx.shared().scripts.library_sources();
    let used_memory_bytes = memory::used_bytes() as u64;
    Header { now_ms: cx.now_ms(), used_memory_bytes, functions, key_counts, ..Header::default() }
}

/// What a snapshot says about the use of each key.
#[derive(Clone, Copy)]
pub(super) struct UsageSource(Option<(i64, Option<Lfu>)>);

impl UsageSource {
    pub fn new(cx: &mut Context) -> Self {
        let evicts = cx.rules().config.maxmemory_policy != MaxmemoryPolicy::NoEviction;
        Self(evicts.then(|| (cx.now_ms(), cx.settings().lfu)))
    }

    #[inline]
    pub fn of(self, entry: &Entry) -> Usage {
        self.0.map_or(Usage::Unknown, |(now_ms, lfu)| Usage::of(entry, now_ms, lfu))
    }
}

/// From a shard to the thread that writes.
enum Delivery {
    /// With the number of its keys. A slow reader's queue is not paid for with keys.
    Chunk(Chunk, u32, Exemption),
    Large(usize, Entry, Usage, Exemption),
    /// A step of a shard has ended, and whether that shard has more.
    Stepped(usize, bool),
}

/// Takes a shard's entries, from the walk or from a write that is about to change one.
struct ChunkSink {
    format: Format,
    usage: UsageSource,
    chunk: Chunk,
    keys: u32,
    deliveries: mpsc::Sender<Delivery>,
    is_abandoned: Arc<AtomicBool>,
}

impl ChunkSink {
    fn flush(&mut self, next_db: usize) {
        let next = Chunk::new(next_db, self.format, CHUNK_BYTES + CHUNK_BYTES / 8);
        let chunk = std::mem::replace(&mut self.chunk, next);
        let keys = std::mem::take(&mut self.keys);
        let exemption = Exemption::of(chunk.len().max(CHUNK_BYTES));
        drop(self.deliveries.send(Delivery::Chunk(chunk, keys, exemption)));
    }
}

impl SnapshotSink for ChunkSink {
    fn save(&mut self, db: usize, entry: &Entry) {
        if self.is_abandoned.load(Relaxed) {
            return;
        }
        if is_large(entry) {
            return drop(self.deliveries.send(Delivery::Large(
                db,
                entry.copied(entry.name()),
                self.usage.of(entry),
                Exemption::of(entry.memory_usage(8)),
            )));
        }
        if self.chunk.db() != db || self.chunk.len() >= CHUNK_BYTES {
            self.flush(db);
        }
        self.chunk.push(entry, self.usage.of(entry));
        self.keys += 1;
    }

    fn finish(self: Box<Self>) {
        drop(self.deliveries.send(Delivery::Chunk(self.chunk, self.keys, Exemption::default())));
    }
}

/// A running snapshot. Dropping it waits for the shards, so it belongs on a thread that is no core.
pub struct Snapshot {
    storage: &'static Storage,
    pub header: Header,
    pub format: Format,
    sender: mpsc::Sender<Delivery>,
    deliveries: mpsc::Receiver<Delivery>,
    /// `None` until the first steps are asked for.
    steps_in_flight: Option<usize>,
    /// What each core had received when its latest step was asked for.
    received_bytes: Vec<u64>,
    /// Set it, and [`Self::write`] soon fails.
    pub is_abandoned: Arc<AtomicBool>,
}

impl Snapshot {
    /// Starts a snapshot of the data as it is now, unless one is running. Holds every shard.
    pub fn start(cx: &mut Context, format: Format) -> Option<Self> {
        let storage = Storage::of(cx);
        if storage.has_snapshot.swap(true, Relaxed) {
            return None;
        }
        let (sender, deliveries) = mpsc::channel();
        let is_abandoned = Arc::<AtomicBool>::default();
        let usage = UsageSource::new(cx);
        let header = header(cx);
        for shard in cx.shards_mut() {
            let chunk = Chunk::new(0, format, 0);
            let deliveries = sender.clone();
            let is_abandoned = is_abandoned.clone();
            shard.start_snapshot(Box::new(ChunkSink {
                format,
                usage,
                chunk,
                keys: 0,
                deliveries,
                is_abandoned,
            }));
        }
        let (steps_in_flight, received_bytes) = (None, vec![0; storage.runtime.cores.len()]);
        Some(Self {
            storage,
            header,
            format,
            sender,
            deliveries,
            steps_in_flight,
            received_bytes,
            is_abandoned,
        })
    }

    /// Writes all but the end of the snapshot, which is the caller's to choose.
    pub fn write<W: Write>(mut self, out: W) -> io::Result<FileWriter<W>> {
        let mut writer = FileWriter::new(out, &self.header, self.format)?;
        while let Some(delivery) = self.next_delivery() {
            let keys = match delivery {
                Delivery::Chunk(chunk, keys, _exemption) => {
                    writer.write_chunk(&chunk).map(|()| keys)?
                }
                Delivery::Large(db, entry, usage, _exemption) => {
                    writer.write_entry(db, &entry, usage).map(|()| 1)?
                }
                Delivery::Stepped(..) => 0,
            };
            self.delay(keys);
        }
        match self.is_abandoned.load(Relaxed) {
            true => Err(io::Error::new(io::ErrorKind::Interrupted, "the snapshot was abandoned")),
            false => Ok(writer),
        }
    }

    /// Obeys `rdb-key-save-delay`.
    fn delay(&self, keys: u32) {
        let started = Instant::now();
        while keys > 0 && !self.is_abandoned.load(Relaxed) {
            let micros = self.storage.runtime.rules().config.rdb_key_save_delay.max(0) as u64;
            match (Duration::from_micros(micros) * keys).saturating_sub(started.elapsed()) {
                Duration::ZERO => break,
                left => std::thread::sleep(left.min(MAX_SLEEP)),
            }
        }
    }

    fn next_delivery(&mut self) -> Option<Delivery> {
        let shard_count = self.storage.runtime.cores.len();
        let in_flight = self.steps_in_flight.unwrap_or_else(|| {
            (0..shard_count * STEPS_IN_FLIGHT)
                .map(|step| self.ask_for_step(step % shard_count))
                .count()
        });
        let delivery = (in_flight > 0)
            .then(|| self.deliveries.recv().expect("the snapshot holds a sender"))?;
        if let Delivery::Stepped(shard, true) = delivery {
            self.ask_for_step(shard);
        }
        self.steps_in_flight =
            Some(in_flight - usize::from(matches!(delivery, Delivery::Stepped(_, false))));
        Some(delivery)
    }

    fn ask_for_step(&mut self, index: usize) {
        let storage = self.storage;
        let deliveries = self.sender.clone();
        let received_bytes = storage.runtime.cores[index].received_bytes.load(Relaxed);
        let is_idle =
            std::mem::replace(&mut self.received_bytes[index], received_bytes) == received_bytes;
        let delay = if is_idle { Duration::ZERO } else { STEP_PAUSE };
        storage.runtime.submit_after(
            delay,
            Job::on(ShardSet::one(index), move |cx| {
                let end_nanos = cx.host.nanos() + STEP_NANOS;
                let mut has_more = true;
                while has_more && cx.host.nanos() < end_nanos {
                    let discard = |database| storage.runtime.reclaimer.discard(Box::new(database));
                    has_more = cx.shard_mut(index).advance_snapshot(ENTRIES_PER_LOOK, discard);
                }
                drop(deliveries.send(Delivery::Stepped(index, has_more)));
            }),
        );
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if self.steps_in_flight != Some(0) {
            self.is_abandoned.store(true, Relaxed);
        }
        while self.next_delivery().is_some() {}
        self.storage.has_snapshot.store(false, Relaxed);
    }
}
