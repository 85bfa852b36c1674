//! Filling shards from a snapshot, on all cores.
//!
//! Every thread frames the whole file, which is cheap, and decodes only the keys of its own shards.
//! So the threads share nothing but the mapping and a few counters.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread;
use std::time::Duration;

use pinion_engine::keyspace::{hash, shard_of};
use pinion_engine::{Entry, Shard};

use super::{Error, Item, Problem, Reader, Record};

/// The keys whose buckets are prefetched before the first of them is inserted.
const BATCH_KEYS: usize = 32;
/// How far a thread reads between reports of its progress.
const REPORT_BYTES: usize = 64 << 10;

/// What another thread sees of a load, and its means to stop it.
#[derive(Debug, Default)]
pub struct Progress {
    /// About how much of the file has been loaded. A load adds to it.
    pub bytes: AtomicU64,
    /// Set it, and the load soon fails with [`Problem::Cancelled`].
    pub cancel: AtomicBool,
}

#[derive(Clone, Copy, Debug)]
pub struct LoadOptions {
    /// Unix time, from which idle times count.
    pub now_ms: i64,
    /// Whether to leave out keys that have expired. Keep them on a replica, and under a log that is
    /// about to be replayed. Expired hash fields always stay, for the server to expire.
    pub drop_expired: bool,
    pub verify_checksum: bool,
    /// A pause for each key of the file, whatever the number of threads: `key-load-delay`.
    pub key_delay: Duration,
    /// Whether to leave out modules' data that Pinion cannot hold and list it in
    /// [`Loaded::unsupported`], rather than fail. A server must not: its next save would erase it.
    pub lists_unsupported: bool,
}

impl LoadOptions {
    /// Keeps expired keys, verifies the checksum and does not pause.
    pub fn at(now_ms: i64) -> Self {
        Self {
            now_ms,
            drop_expired: false,
            verify_checksum: true,
            key_delay: Duration::ZERO,
            lists_unsupported: false,
        }
    }
}

/// What a snapshot held beside its keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Loaded {
    /// Names and values, in the order of the file. Each [`Item::SlotImport`] is a `slot-import`.
    pub aux: Vec<(Vec<u8>, Vec<u8>)>,
    /// The sources of function libraries, for the caller to load.
    pub functions: Vec<Vec<u8>>,
    /// The keys that were added.
    pub keys: u64,
    /// The keys that were left out because they had expired.
    pub expired_keys: u64,
    /// The keys that were left out because they were empty collections.
    pub empty_keys: u64,
    pub unsupported: Vec<Unsupported>,
    /// The offset after the snapshot's last byte.
    pub end: usize,
}

/// Data of a module's type that Pinion cannot hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// As TYPE gives it.
    pub type_name: String,
    /// The database and the name, or `None` for the module's global data.
    pub key: Option<(usize, Vec<u8>)>,
    /// What is wrong with the value, if its type is one that Pinion has.
    pub flaw: Option<&'static str>,
}

impl Loaded {
    pub fn aux_value(&self, name: &str) -> Option<&[u8]> {
        let field = self.aux.iter().rev().find(|(stored, _)| stored == name.as_bytes());
        field.map(|(_, value)| value.as_slice())
    }
}

/// Adds the keys of the snapshot at the start of `file` to `shards`, which are all the server's, in
/// order. Values are built under each shard's settings.
///
/// The error is the one nearest the start of the file. After it the shards hold some of the keys,
/// which nobody should be served.
pub fn load(
    file: &[u8],
    shards: &mut [Box<Shard>],
    options: LoadOptions,
    progress: &Progress,
) -> Result<Loaded, Error> {
    let shard_count = shards.len();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let groups = shards.chunks_mut(shard_count.div_ceil(cores));
    let failed_at = AtomicUsize::new(usize::MAX);
    let job = &Job { file, options, progress, shard_count, thread_count: groups.len(), failed_at };
    let results: Vec<_> = thread::scope(|scope| {
        let start = |shards| {
            let worker = Worker::new(job, shards);
            let thread = thread::Builder::new().name("pinion-load".into());
            (thread.spawn_scoped(scope, move || worker.run()))
                .map_err(|error| job.fail(Problem::NoThread(error.to_string()).at(0)))
        };
        let threads: Vec<_> = groups.map(start).collect();
        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(|thread| thread.and_then(join)).collect()
    });
    results.into_iter().reduce(merge).expect("there is a shard")
}

fn merge(first: Result<Loaded, Error>, other: Result<Loaded, Error>) -> Result<Loaded, Error> {
    match (first, other) {
        (Ok(first), Ok(other)) => Ok(Loaded {
            keys: first.keys + other.keys,
            expired_keys: first.expired_keys + other.expired_keys,
            empty_keys: first.empty_keys + other.empty_keys,
            unsupported: [first.unsupported, other.unsupported].concat(),
            ..first
        }),
        (Err(first), Err(other)) => Err(std::cmp::min_by_key(first, other, |error| error.offset)),
        (Err(error), Ok(_)) | (Ok(_), Err(error)) => Err(error),
    }
}

struct Job<'a> {
    file: &'a [u8],
    options: LoadOptions,
    progress: &'a Progress,
    shard_count: usize,
    thread_count: usize,
    /// The offset of the earliest error so far. No thread need read beyond it.
    failed_at: AtomicUsize,
}

impl Job<'_> {
    fn fail(&self, error: Error) -> Error {
        self.failed_at.fetch_min(error.offset, Relaxed);
        error
    }
}

/// A key that waits for its bucket to reach the cache.
struct Staged {
    shard: usize,
    db: usize,
    offset: usize,
    entry: Entry,
}

struct Worker<'a> {
    job: &'a Job<'a>,
    shards: &'a mut [Box<Shard>],
    first_shard: usize,
    staged: Vec<Staged>,
    reported: usize,
    loaded: Loaded,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, shards: &'a mut [Box<Shard>]) -> Self {
        let (first_shard, staged) = (shards[0].index(), Vec::with_capacity(BATCH_KEYS));
        Self { job, shards, first_shard, staged, reported: 0, loaded: Loaded::default() }
    }

    fn run(mut self) -> Result<Loaded, Error> {
        let read = self.read();
        // A duplicate among the staged keys comes before whatever ended the reading.
        self.insert_staged().and(read).map_err(|error| self.job.fail(error))?;
        Ok(self.loaded)
    }

    /// The first thread also sees to the checksum, and to the items that are not keys.
    fn read(&mut self) -> Result<(), Error> {
        let (options, is_first) = (self.job.options, self.first_shard == 0);
        let mut reader = Reader::new(self.job.file)?
            .verify_checksum(is_first && options.verify_checksum)
            .pass_unsupported(options.lists_unsupported);
        let is_delayed = !options.key_delay.is_zero();
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Key(record) => self.stage(&record)?,
                _ if !is_first => {}
                Item::Aux { name, value } => self.loaded.aux.push((name.to_vec(), value.to_vec())),
                Item::Function(source) => self.loaded.functions.push(source.to_vec()),
                Item::SlotImport(it) => self.loaded.aux.push((b"slot-import".into(), it.into())),
                Item::ModuleData(type_name) => {
                    self.loaded.unsupported.push(Unsupported { type_name, key: None, flaw: None });
                }
            }
            if is_delayed || reader.offset() - self.reported >= REPORT_BYTES {
                self.report(reader.offset())?;
            }
        }
        self.loaded.end = reader.offset();
        self.report(reader.offset())
    }

    #[inline]
    fn stage(&mut self, record: &Record) -> Result<(), Error> {
        let LoadOptions { now_ms, drop_expired, key_delay, .. } = self.job.options;
        if !key_delay.is_zero() {
            thread::sleep(key_delay);
        }
        let index = shard_of(&record.name, self.job.shard_count).wrapping_sub(self.first_shard);
        let Some(shard) = self.shards.get(index) else { return Ok(()) };
        let Some(database) = shard.databases().get(record.db) else {
            let (number, count) = (record.db, shard.databases().len());
            return Err(Problem::NoSuchDatabase { number, count }.at(record.offset));
        };
        if drop_expired && record.deadline_ms.is_some_and(|deadline_ms| deadline_ms < now_ms) {
            self.loaded.expired_keys += 1;
            return Ok(());
        }
        database.entries().prefetch_bucket(hash(&record.name));
        let mut entry = match record.decode(&shard.settings) {
            Ok(Some(entry)) => entry,
            Ok(None) => {
                self.loaded.empty_keys += 1;
                return Ok(());
            }
            Err(error) => return self.list_unsupported(record, error),
        };
        entry.set_recency(record.usage.recency(now_ms, shard.settings.lfu));
        self.staged.push(Staged { shard: index, db: record.db, offset: record.offset, entry });
        if self.staged.len() == BATCH_KEYS { self.insert_staged() } else { Ok(()) }
    }

    /// Returns the error unless its key may be left out.
    #[cold]
    fn list_unsupported(&mut self, record: &Record, error: Error) -> Result<(), Error> {
        let type_name = record.module_type().filter(|_| self.job.options.lists_unsupported);
        let Some(type_name) = type_name else { return Err(error) };
        let flaw = if let Problem::Malformed(flaw) = error.problem { Some(flaw) } else { None };
        let key = Some((record.db, record.name.to_vec()));
        self.loaded.unsupported.push(Unsupported { type_name, key, flaw });
        Ok(())
    }

    fn insert_staged(&mut self) -> Result<(), Error> {
        self.loaded.keys += self.staged.len() as u64;
        self.staged.drain(..).try_for_each(|Staged { shard, db, offset, entry }| {
            let inserted = self.shards[shard].load(db, entry);
            inserted.map_err(|entry| Problem::DuplicateKey.at(offset).in_key(entry.name()))
        })
    }

    /// Adds this thread's share of the progress, and fails if there is no point in going on.
    fn report(&mut self, offset: usize) -> Result<(), Error> {
        let Job { progress, thread_count, failed_at, .. } = self.job;
        let share = offset / thread_count - self.reported / thread_count;
        progress.bytes.fetch_add(share as u64, Relaxed);
        self.reported = offset;
        if progress.cancel.load(Relaxed) || offset > failed_at.load(Relaxed) {
            return Err(Problem::Cancelled.at(offset));
        }
        Ok(())
    }
}
