//! The bytes of a segment.
//!
//! ```text
//! segment   | "PINIONLG" | version u32 | record | record | … | end mark, or zeros |
//! record    | length u64 | number u64 | synced u64 | time i64 | position, if any |
//!           | payload CRC u32 | header CRC u32 | payload |
//! position  | stream id, 20 bytes | database u32 | offset u64 |
//! ```
//!
//! Integers are little-endian, and checksums are CRC-32C. The header's covers the log's salt, so no
//! client can write a value that passes for a record. The length's top bit says whether there is a
//! position. A record of version 1 has neither that nor a time.

use std::ops::Deref;

pub const SEGMENT_HEADER: &[u8; 12] = b"PINIONLG\x02\0\0\0";
const FIRST_SEGMENT_HEADER: &[u8; 12] = b"PINIONLG\x01\0\0\0";
/// Of a header with no position, such as an end mark.
pub const HEADER_LEN: usize = 40;
const TIME_AT: usize = 24;
const POSITION_AT: usize = 32;
const POSITION_LEN: usize = 32;
const CHECKSUMS_LEN: usize = 8;
/// The length in an end mark, which says that the log goes on in the next segment.
const END_MARK: u64 = u64::MAX;
const HAS_POSITION: u64 = 1 << 63;

/// The layout of a segment's records. A log that has been upgraded has segments of both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Untimed,
    Timed,
}

impl Version {
    /// `None` if the bytes are no segment.
    pub fn of(segment: &[u8]) -> Option<Self> {
        match segment.first_chunk()? {
            SEGMENT_HEADER => Some(Self::Timed),
            FIRST_SEGMENT_HEADER => Some(Self::Untimed),
            _ => None,
        }
    }
}

/// A place in a replication stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamPosition {
    pub id: [u8; 20],
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: u32,
}

/// What a record says of its payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// When the writes were made, by the wall clock, which may have been set back since earlier ones.
    pub unix_micros: i64,
    /// Where the data stands after them.
    pub position: Option<StreamPosition>,
}

impl Stamp {
    pub fn at(unix_micros: i64) -> Self {
        Self { unix_micros, position: None }
    }

    #[inline]
    pub(super) fn header_len(&self) -> usize {
        HEADER_LEN + self.position.map_or(0, |_| POSITION_LEN)
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    /// One more than that of the record before. An end mark has the number of the record after it.
    pub number: u64,
    /// Every record up to this one was durable when this was written.
    pub synced: u64,
    /// The default in an end mark and in a record of version 1.
    pub stamp: Stamp,
}

/// A header's bytes.
pub struct Encoded {
    bytes: [u8; HEADER_LEN + POSITION_LEN],
    len: usize,
}

impl Deref for Encoded {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Encoded {
    /// Fills in the header's own checksum.
    #[inline]
    fn seal(mut self, salt: u32) -> Self {
        let field = self.len - size_of::<u32>()..self.len;
        self.bytes[field.clone()].copy_from_slice(&salt.to_le_bytes());
        let crc = checksum(&[&self]);
        self.bytes[field].copy_from_slice(&crc.to_le_bytes());
        self
    }
}

pub struct Record<'a> {
    pub header: Header,
    header_len: usize,
    /// `None` in an end mark.
    pub payload: Option<&'a [u8]>,
}

pub fn checksum(parts: &[&[u8]]) -> u32 {
    match parts {
        [[], whole] | [whole] => crc_fast::crc32_iscsi(whole),
        _ => {
            let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
            parts.iter().for_each(|part| digest.update(part));
            digest.finalize() as u32
        }
    }
}

impl Header {
    /// The header for a payload in parts or, with `None`, an end mark.
    #[inline]
    pub fn encode(self, payload: Option<&[&[u8]]>, salt: u32) -> Encoded {
        let mut length =
            payload.map_or(END_MARK, |parts| parts.iter().map(|part| part.len() as u64).sum());
        let mut bytes = [0; HEADER_LEN + POSITION_LEN];
        if let Some(position) = self.stamp.position {
            length |= HAS_POSITION;
            bytes[POSITION_AT..][..20].copy_from_slice(&position.id);
            bytes[POSITION_AT + 20..][..4].copy_from_slice(&position.db.to_le_bytes());
            bytes[POSITION_AT + 24..][..8].copy_from_slice(&position.offset.to_le_bytes());
        }
        let words = [length, self.number, self.synced, self.stamp.unix_micros as u64];
        bytes[..POSITION_AT].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        let len = self.stamp.header_len();
        let crc = payload.map_or(0, checksum);
        bytes[len - CHECKSUMS_LEN..][..4].copy_from_slice(&crc.to_le_bytes());
        Encoded { bytes, len }.seal(salt)
    }
}

/// The lengths of the header and, unless it is an end mark, of the payload that start `bytes`.
fn lengths(bytes: &[u8], version: Version) -> Option<(usize, Option<usize>)> {
    let length = u64::from_le_bytes(*bytes.first_chunk()?);
    let (header_len, payload_len) = match (version, length) {
        (Version::Untimed, _) => (TIME_AT + CHECKSUMS_LEN, length),
        (Version::Timed, ..HAS_POSITION | END_MARK) => (HEADER_LEN, length),
        (Version::Timed, _) => (HEADER_LEN + POSITION_LEN, length - HAS_POSITION),
    };
    let payload_len = if length == END_MARK { None } else { Some(payload_len.try_into().ok()?) };
    Some((header_len, payload_len))
}

/// The records of a run that this process encoded.
pub fn split(mut run: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let (header_len, payload_len) = lengths(run, Version::Timed)?;
        run.split_off(..header_len + payload_len?)
    };
    std::iter::from_fn(next).collect()
}

impl<'a> Record<'a> {
    /// The record at the start of `bytes`, if a whole and valid one is there.
    pub fn read(bytes: &'a [u8], version: Version, salt: u32) -> Option<Self> {
        let (header_len, payload_len) = lengths(bytes, version)?;
        let (head, rest) = bytes.split_at_checked(header_len)?;
        let payload = match payload_len {
            Some(len) => Some(rest.get(..len)?),
            None => None,
        };
        let word = |at: usize| u64::from_le_bytes(head[at..].as_chunks().0[0]);
        let number = word(8);
        let synced = word(16);
        let mut copy = Encoded { bytes: [0; _], len: header_len };
        copy.bytes[..header_len].copy_from_slice(head);
        let payload_crc = word(header_len - CHECKSUMS_LEN) as u32;
        let is_valid = number != 0
            && *copy.seal(salt) == *head
            && payload.is_none_or(|payload| checksum(&[payload]) == payload_crc);
        if !is_valid {
            return None;
        }
        let stamp = Stamp {
            unix_micros: if version == Version::Timed { word(TIME_AT) as i64 } else { 0 },
            position: (header_len > HEADER_LEN).then(|| StreamPosition {
                id: head[POSITION_AT..].as_chunks().0[0],
                db: word(POSITION_AT + 20) as u32,
                offset: word(POSITION_AT + 24),
            }),
        };
        Some(Self { header: Header { number, synced, stamp }, header_len, payload })
    }

    pub fn byte_len(&self) -> usize {
        self.header_len + self.payload.map_or(0, <[u8]>::len)
    }
}
