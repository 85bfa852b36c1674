//! Writing: keys into chunks, and chunks into a file.

mod file;
mod output;
mod stream;
mod value;

pub use file::{FileWriter, Header, KeyCount};
pub(super) use output::Output;
use pinion_engine::Entry;
pub(super) use value::{encoding_of, has_field_deadlines};

use super::format::Encoding;
use super::{Dialect, TooNew, Usage, Version};

/// The memory of a value that takes some tens of microseconds to encode.
const LARGE_BYTES: usize = 32 << 10;
/// The elements from which that memory is estimated.
const SAMPLES: usize = 8;

/// How to write. Use the same for a file and for its chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// Matters only to hashes with field deadlines.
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

impl Format {
    /// The version to announce.
    pub(super) fn version(self, has_field_deadlines: bool) -> Version {
        match has_field_deadlines && self.holds_field_deadlines() {
            true => Version::first_with_field_deadlines(self.dialect),
            false => Version::COMMON.min(self.max_version),
        }
    }

    fn holds_field_deadlines(self) -> bool {
        Version::first_with_field_deadlines(self.dialect) <= self.max_version
    }

    /// Fails unless the receiver can load `entry`, whose [`encoding_of`] is `encoding`.
    #[inline]
    pub(super) fn admit(self, entry: &Entry, encoding: Encoding) -> Result<(), TooNew> {
        if has_field_deadlines(encoding) && !self.holds_field_deadlines() {
            let key = entry.name().to_vec();
            return Err(TooNew::FieldDeadlines { key, version: self.max_version });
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
    has_field_deadlines: bool,
    /// The first key that the format cannot hold. A data core has nobody to tell, so the writer does.
    refused: Option<TooNew>,
}

impl Chunk {
    /// A chunk that allocates nothing more for strings until it holds `capacity` bytes.
    pub fn new(db: usize, format: Format, capacity: usize) -> Self {
        let bytes = Vec::with_capacity(capacity);
        Self { db, format, bytes, has_field_deadlines: false, refused: None }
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
        self.has_field_deadlines |= has_field_deadlines(encoding);
        Output::in_memory(&mut self.bytes, self.format, |out| out.key(entry, encoding, usage));
    }

    /// Empties the chunk for keys of `db`, and keeps its memory.
    pub fn reset(&mut self, db: usize) {
        self.bytes.clear();
        self.db = db;
        self.has_field_deadlines = false;
        self.refused = None;
    }
}
