//! Writing: keys into chunks, and chunks into a file.

mod array;
mod file;
mod output;
mod stream;
mod value;

pub use file::{FileWriter, Header, KeyCount};
pub(super) use output::Output;
use pinion_engine::Entry;
pub(super) use value::encoding_of;

use super::format::Encoding;
use super::{Dialect, TooNew, Usage, Version};

/// The memory of a value that takes some tens of microseconds to encode.
const LARGE_BYTES: usize = 32 << 10;
/// The elements from which that memory is estimated.
const SAMPLES: usize = 8;

/// How to write. Use the same for a file and for its chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// Matters only to data that version 11 cannot hold.
    pub dialect: Dialect,
    /// The newest version that the receiver loads.
    pub max_version: Version,
    /// `rdbcompression`
    pub compression: bool,
    /// `rdbchecksum`
    pub checksum: bool,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            dialect: Dialect::Redis,
            max_version: Version::NEWEST,
            compression: true,
            checksum: true,
        }
    }
}

/// What some data has that version 11 cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub field_deadlines: bool,
    /// Arrays, or streams that [`pinion_engine::types::Stream::needs_redis_8`].
    pub redis_8_types: bool,
}

impl Needs {
    #[inline]
    pub(super) fn of(encoding: Encoding) -> Self {
        Self {
            field_deadlines: matches!(encoding, Encoding::TimedHash | Encoding::TimedHashValkey),
            redis_8_types: matches!(encoding, Encoding::Stream5 | Encoding::Array),
        }
    }

    #[inline]
    fn add(&mut self, other: Self) {
        self.field_deadlines |= other.field_deadlines;
        self.redis_8_types |= other.redis_8_types;
    }
}

impl Format {
    /// The version to announce.
    pub(super) fn version(self, needs: Needs) -> Version {
        if needs.redis_8_types && self.holds_redis_8_types() {
            Version::REDIS_8_8
        } else if needs.field_deadlines && self.holds_field_deadlines() {
            Version::first_with_field_deadlines(self.dialect)
        } else {
            Version::COMMON.min(self.max_version)
        }
    }

    fn holds_field_deadlines(self) -> bool {
        Version::first_with_field_deadlines(self.dialect) <= self.max_version
    }

    fn holds_redis_8_types(self) -> bool {
        self.dialect == Dialect::Redis && self.max_version >= Version::REDIS_8_8
    }

    /// Fails unless the receiver can load `entry`, whose [`encoding_of`] is `encoding`.
    #[inline]
    pub(super) fn admit(self, entry: &Entry, encoding: Encoding) -> Result<(), TooNew> {
        if Needs::of(encoding).field_deadlines && !self.holds_field_deadlines() {
            let key = entry.name().to_vec();
            return Err(TooNew::FieldDeadlines { key, version: self.max_version });
        }
        if encoding == Encoding::Array && !self.holds_redis_8_types() {
            return Err(TooNew::Array(entry.name().to_vec()));
        }
        Ok(())
    }
}

/// Whether an entry takes too long to encode on a data core. If so, hand an [`Entry::copied`] to the
/// thread that has the [`FileWriter`].
#[inline]
pub fn is_large(entry: &Entry) -> bool {
    entry.boxed_value().is_some_and(|value| value.is_slow_to_free())
        || entry.memory_usage(SAMPLES) > LARGE_BYTES
}

/// Encoded keys of one database, on their way to a [`FileWriter`].
#[derive(Clone, Debug)]
pub struct Chunk {
    db: usize,
    format: Format,
    bytes: Vec<u8>,
    needs: Needs,
    /// The first key that the format cannot hold. A data core has nobody to tell, so the writer does.
    refused: Option<TooNew>,
}

impl Chunk {
    /// A chunk that allocates nothing more for strings until it holds `capacity` bytes.
    pub fn new(db: usize, format: Format, capacity: usize) -> Self {
        let bytes = Vec::with_capacity(capacity);
        Self { db, format, bytes, needs: Needs::default(), refused: None }
    }

    #[inline]
    pub fn db(&self) -> usize {
        self.db
    }

    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn push(&mut self, entry: &Entry, usage: Usage) {
        let encoding = encoding_of(entry, self.format);
        if let Err(too_new) = self.format.admit(entry, encoding) {
            self.refused.get_or_insert(too_new);
        }
        self.needs.add(Needs::of(encoding));
        Output::in_memory(&mut self.bytes, self.format, |out| out.key(entry, encoding, usage));
    }

    /// Empties the chunk for keys of `db`, and keeps its memory.
    pub fn reset(&mut self, db: usize) {
        self.bytes.clear();
        self.db = db;
        self.needs = Needs::default();
        self.refused = None;
    }
}
