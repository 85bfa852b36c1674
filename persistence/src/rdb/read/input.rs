//! The format's lengths, strings and numbers, read from a slice.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use pinion_engine::types::Element;

use crate::rdb::error::{Quoted, require};
use crate::rdb::format::prefix;
use crate::rdb::{Problem, lzf};

/// A string of a snapshot. It is borrowed, unless it was stored as a number or compressed.
#[derive(Clone)]
pub struct Bytes<'a>(Storage<'a>);

#[derive(Clone)]
enum Storage<'a> {
    Borrowed(&'a [u8]),
    Digits(Element<'static>),
    Owned(Vec<u8>),
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Borrowed(bytes) => bytes,
            Storage::Digits(digits) => digits,
            Storage::Owned(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Bytes<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Quoted(self))
    }
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Storage::Borrowed(bytes))
    }
}

impl<'a> From<Bytes<'a>> for Cow<'a, [u8]> {
    fn from(bytes: Bytes<'a>) -> Self {
        match bytes.0 {
            Storage::Borrowed(bytes) => bytes.into(),
            Storage::Digits(digits) => digits.to_vec().into(),
            Storage::Owned(bytes) => bytes.into(),
        }
    }
}

impl From<i64> for Bytes<'_> {
    fn from(value: i64) -> Self {
        Self(Storage::Digits(value.into()))
    }
}

/// A string as it is stored.
enum Stored<'a> {
    Plain(&'a [u8]),
    Integer(i64),
    Compressed { bytes: &'a [u8], len: u64 },
}

/// The bytes that are yet to be read.
#[derive(Clone, Copy)]
pub struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8], Problem> {
        let Some((taken, rest)) = self.0.split_at_checked(len as usize) else {
            return Err(Problem::Truncated);
        };
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub fn skip(&mut self, len: u64) -> Result<(), Problem> {
        self.take(len).map(drop)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        let Some((taken, rest)) = self.0.split_first_chunk() else {
            return Err(Problem::Truncated);
        };
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Problem> {
        self.array().map(|[byte]| byte)
    }

    /// Unix milliseconds.
    #[inline]
    pub fn time_ms(&mut self) -> Result<i64, Problem> {
        self.array().map(i64::from_le_bytes)
    }

    /// A time in which -1 stands for none. Any other before 1970 counts as 1970.
    #[inline]
    pub fn optional_time_ms(&mut self) -> Result<Option<i64>, Problem> {
        self.time_ms().map(|ms| (ms != -1).then_some(ms.max(0)))
    }

    /// A length, a count or any other unsigned number. It may be a lie: allocate nothing for it.
    #[inline]
    pub fn length(&mut self) -> Result<u64, Problem> {
        let first = self.byte()?;
        self.length_after(first)
    }

    /// A length whose first byte has been read.
    #[inline]
    pub fn length_after(&mut self, first: u8) -> Result<u64, Problem> {
        match first {
            ..0x40 => Ok(first.into()),
            0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            prefix::LEN_32 => Ok(u32::from_be_bytes(self.array()?).into()),
            prefix::LEN_64 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Problem::Malformed("a length is damaged")),
        }
    }

    /// The count that [`Self::repeat`] would read next.
    pub fn peek_count(&self) -> Result<usize, Problem> {
        Self(self.0).length().map(|count| count as usize)
    }

    pub fn skip_lengths(&mut self, count: usize) -> Result<(), Problem> {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    /// Reads a count, and then calls `read` that often. Each call must take at least a byte.
    #[inline]
    pub fn repeat(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        (0..self.length()?).try_for_each(|_| read(self))
    }

    #[inline(always)]
    fn stored(&mut self) -> Result<Stored<'a>, Problem> {
        Ok(match self.byte()? {
            len @ ..0x40 => Stored::Plain(self.take(len.into())?),
            prefix::INT_8 => Stored::Integer(i8::from_le_bytes(self.array()?).into()),
            prefix::INT_16 => Stored::Integer(i16::from_le_bytes(self.array()?).into()),
            prefix::INT_32 => Stored::Integer(i32::from_le_bytes(self.array()?).into()),
            prefix::LZF => {
                let (stored_len, len) = (self.length()?, self.length()?);
                Stored::Compressed { bytes: self.take(stored_len)?, len }
            }
            first => {
                let len = self.length_after(first)?;
                require(len <= u32::MAX.into(), "a string is 4 GiB or longer")?;
                Stored::Plain(self.take(len)?)
            }
        })
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Bytes<'a>, Problem> {
        Ok(match self.stored()? {
            Stored::Plain(bytes) => bytes.into(),
            Stored::Integer(value) => value.into(),
            Stored::Compressed { bytes, len } => {
                Bytes(Storage::Owned(lzf::decompress(bytes, len as usize)?))
            }
        })
    }

    #[inline(always)]
    pub fn skip_string(&mut self) -> Result<(), Problem> {
        self.stored().map(drop)
    }

    /// A score of Redis 3.2 or older, as text.
    pub fn score_text(&mut self) -> Result<&'a [u8], Problem> {
        match self.byte()? {
            253 => Ok(b"nan"),
            254 => Ok(b"inf"),
            255 => Ok(b"-inf"),
            len => self.take(len.into()),
        }
    }
}
