//! Why a snapshot or a payload cannot be read, or written.

use std::{fmt, io};

use pinion_engine::types::stream::Inconsistent;

use super::Version;

/// The bytes of a key's name that a message shows.
const SHOWN_NAME_LEN: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("RDB version {0} is not supported")]
    Version(u16),
    #[error("the data ends too early")]
    Truncated,
    #[error("the checksum does not match the contents")]
    Checksum,
    #[error("{0}")]
    Malformed(&'static str),
    #[error(transparent)]
    Stream(#[from] Inconsistent),
    #[error("Pinion does not support {0}")]
    Unsupported(String),
    #[error(
        "the module type {0} has global data, such as an index, which Pinion cannot keep; \
         remove that data on the server that wrote the snapshot, and save again"
    )]
    ModuleData(String),
    #[error("database {number} is in use, but `databases` is {count}")]
    NoSuchDatabase { number: usize, count: usize },
    #[error("the key appears twice")]
    DuplicateKey,
    #[error("loading was cancelled")]
    Cancelled,
    #[error("cannot start a thread: {0}")]
    NoThread(String),
}

impl Problem {
    #[cold]
    pub(super) fn at(self, offset: usize) -> Error {
        Error { problem: self, offset, key: None }
    }
}

/// A problem and its place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    pub problem: Problem,
    /// Where the key or other item that has the problem starts.
    pub offset: usize,
    pub key: Option<Vec<u8>>,
}

impl Error {
    #[cold]
    pub(super) fn in_key(self, name: &[u8]) -> Self {
        Self { key: Some(name.to_vec()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at byte {}", self.offset)?;
        if let Some(name) = &self.key {
            write!(f, ", key {}", Quoted(name))?;
        }
        write!(f, ": {}", self.problem)
    }
}

/// Data that the version which was asked for cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooNew {
    #[error(
        "key {} has hash field TTLs, which RDB version {} cannot hold",
        Quoted(.key), .version.number()
    )]
    FieldDeadlines { key: Vec<u8>, version: Version },
    #[error("key {} is an array, which only Redis 8.8 and later can load", Quoted(.0))]
    Array(Vec<u8>),
    #[error("there are function libraries, which RDB version {} cannot hold", .0.number())]
    Functions(Version),
}

impl From<TooNew> for io::Error {
    fn from(too_new: TooNew) -> Self {
        Self::new(io::ErrorKind::InvalidData, too_new)
    }
}

/// Shows a name on one line of bounded length.
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.len().min(SHOWN_NAME_LEN));
        match str::from_utf8(shown) {
            Ok(text) => write!(f, "{text:?}")?,
            Err(_) => write!(f, "\"{}\"", shown.escape_ascii())?,
        }
        f.write_str(if rest.is_empty() { "" } else { "..." })
    }
}

/// Fails with [`Problem::Malformed`] unless `holds`.
#[inline]
pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::Malformed(otherwise)) }
}
