//! The numbers that the format gives meaning to.

use crc_fast::CrcAlgorithm;
use pinion_engine::keyspace::Recency;
use pinion_engine::{Entry, Lfu};

use super::Problem;

pub(super) const CRC: CrcAlgorithm = CrcAlgorithm::Crc64Redis;
pub(super) const SIGNATURE_LEN: usize = 9;
/// The latest deadline that Redis lets a hash field have, in the year 10889.
pub(super) const MAX_FIELD_DEADLINE_MS: i64 = (1 << 48) - 1;

/// The first byte of an item that is not a key.
pub(super) mod opcode {
    /// Valkey's unfinished slot import, and Redis's module metadata on a key.
    pub const SLOT_IMPORT_OR_KEY_METADATA: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const PRERELEASE_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE_DB: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const EOF: u8 = 255;
}

/// The first byte of a length above 14 bits, or of a string that is not stored as it is.
pub(super) mod prefix {
    pub const LEN_32: u8 = 0x80;
    pub const LEN_64: u8 = 0x81;
    pub const INT_8: u8 = 0xc0;
    pub const INT_16: u8 = 0xc1;
    pub const INT_32: u8 = 0xc2;
    pub const LZF: u8 = 0xc3;
}

/// The type of a field in a module's data.
pub(super) mod module_tag {
    pub const END: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// What a node of a list holds.
pub(super) mod list_node {
    pub const ONE_ELEMENT: u64 = 1;
    pub const LISTPACK: u64 = 2;
}

/// The flags of a stream entry.
pub(super) mod stream_flag {
    pub const DELETED: i64 = 1;
    /// The entry stores only values, for the field names at the head of its node.
    pub const SAME_FIELDS: i64 = 2;
}

/// The form of an array's element.
pub(super) mod array_tag {
    pub const STRING: u64 = 0;
    pub const INTEGER: u64 = 1;
    pub const DOUBLE: u64 = 2;
    pub const SHORT_STRING: u64 = 3;
}

/// The two families that number their formats separately after version 11.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Redis,
    Valkey,
}

/// The version of a file or a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// The newest that both families load.
    pub const COMMON: Self = Self(11);
    /// The oldest that Pinion writes, which is that of Redis 5.0 to 6.2.
    pub const REDIS_5: Self = Self(9);
    /// As a [`super::Format::max_version`], it rules nothing out.
    pub const NEWEST: Self = Self::VALKEY_9;
    const FIRST_WITH_CHECKSUM: Self = Self(5);
    pub(super) const REDIS_7_0: Self = Self(10);
    const REDIS_7_4: Self = Self(12);
    pub(super) const REDIS_8_8: Self = Self(14);
    const VALKEY_9: Self = Self(80);

    pub(super) fn new(number: u16) -> Result<Self, Problem> {
        let version = Self(number);
        let known = version <= Self::REDIS_8_8 || version == Self::VALKEY_9;
        if known { Ok(version) } else { Err(Problem::Version(number)) }
    }

    /// The version with this number, if output can be limited to it.
    pub fn for_export(number: u16) -> Option<Self> {
        Some(Self(number)).filter(|version| (Self::REDIS_5..=Self::REDIS_8_8).contains(version))
    }

    /// The limit on what may be sent to a server whose INFO gives this `redis_version`.
    ///
    /// Valkey 9 says 7.2.4 and loads more than Redis 7.2, so that number rules nothing out.
    pub fn loaded_by(redis_version: &str) -> Self {
        let mut numbers = redis_version.trim().split('.').map(|part| part.parse::<u32>().ok());
        match (numbers.next().flatten(), numbers.next().flatten()) {
            (Some(..=6), _) => Self::REDIS_5,
            (Some(7), Some(0)) => Self::REDIS_7_0,
            (Some(7), Some(4..)) | (Some(8), Some(..8)) => Self::REDIS_7_4,
            _ => Self::NEWEST,
        }
    }

    pub(super) fn first_with_field_deadlines(dialect: Dialect) -> Self {
        match dialect {
            Dialect::Redis => Self::REDIS_7_4,
            Dialect::Valkey => Self::VALKEY_9,
        }
    }

    /// Whether `bytes` start as a snapshot of any version does.
    pub fn is_announced_by(bytes: &[u8]) -> bool {
        bytes.starts_with(b"REDIS") || bytes.starts_with(b"VALKEY")
    }

    pub(super) fn from_signature(signature: [u8; SIGNATURE_LEN]) -> Result<Self, Problem> {
        let digits = signature.strip_prefix(b"REDIS").or_else(|| signature.strip_prefix(b"VALKEY"));
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let version = Self::new(number.ok_or(Problem::NotRdb)?)?;
        let consistent = version.0 > 0 && version.signature().as_bytes() == signature;
        if consistent { Ok(version) } else { Err(Problem::Version(version.0)) }
    }

    /// The first bytes of a file, such as `REDIS0011`.
    pub fn signature(self) -> String {
        match self.dialect() {
            Dialect::Redis => format!("REDIS{:04}", self.0),
            Dialect::Valkey => format!("VALKEY{:03}", self.0),
        }
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn dialect(self) -> Dialect {
        if self >= Self::VALKEY_9 { Dialect::Valkey } else { Dialect::Redis }
    }

    pub(super) fn has_checksum(self) -> bool {
        self >= Self::FIRST_WITH_CHECKSUM
    }
}

macro_rules! encodings {
    ($($name:ident = $code:literal in $dialects:pat,)*) => {
        /// A type, and the way in which its value is stored.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Encoding {
            $($name,)*
        }

        impl Encoding {
            #[inline]
            pub fn from_code(code: u8, dialect: Dialect) -> Option<Self> {
                match (code, dialect) {
                    $(($code, $dialects) => Some(Self::$name),)*
                    _ => None,
                }
            }

            #[inline]
            pub fn code(self) -> u8 {
                match self { $(Self::$name => $code,)* }
            }
        }
    };
}

encodings! {
    Text = 0 in _,
    List = 1 in _,
    Set = 2 in _,
    SortedSetTextScores = 3 in _,
    Hash = 4 in _,
    SortedSet = 5 in _,
    Module = 7 in _,
    HashZipmap = 9 in _,
    ListZiplist = 10 in _,
    SetIntset = 11 in _,
    SortedSetZiplist = 12 in _,
    HashZiplist = 13 in _,
    ListOfZiplists = 14 in _,
    Stream1 = 15 in _,
    HashListpack = 16 in _,
    SortedSetListpack = 17 in _,
    ListOfListpacks = 18 in _,
    Stream2 = 19 in _,
    SetListpack = 20 in _,
    Stream3 = 21 in _,
    TimedHashValkey = 22 in Dialect::Valkey,
    TimedHashPrerelease = 22 in Dialect::Redis,
    TimedHashListpackPrerelease = 23 in Dialect::Redis,
    TimedHash = 24 in Dialect::Redis,
    TimedHashListpack = 25 in Dialect::Redis,
    Stream4 = 26 in Dialect::Redis,
    Stream5 = 27 in Dialect::Redis,
    Array = 28 in Dialect::Redis,
}

/// What a snapshot says about the use of a key, for eviction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Usage {
    #[default]
    Unknown,
    IdleSeconds(u64),
    Frequency(u8),
}

impl Usage {
    /// An entry's frequency under an LFU policy, and otherwise its idle time. Redis saves this only
    /// under an LRU or LFU policy; under the others, pass [`Usage::Unknown`] and save the bytes.
    #[inline]
    pub fn of(entry: &Entry, now_ms: i64, lfu: Option<Lfu>) -> Self {
        match lfu {
            Some(lfu) => Self::Frequency(entry.recency().frequency(now_ms, lfu)),
            None => Self::IdleSeconds(entry.recency().idle_seconds(now_ms)),
        }
    }

    /// The record for a key that is loaded now. What the policy has no use for is ignored.
    #[inline]
    pub fn recency(self, now_ms: i64, lfu: Option<Lfu>) -> Recency {
        match (self, lfu) {
            (Self::IdleSeconds(seconds), None) => Recency::idle_for(seconds, now_ms),
            (Self::Frequency(count), Some(_)) => Recency::with_frequency(count, now_ms),
            _ => Recency::new(now_ms, lfu),
        }
    }
}
