//! What a replica says about itself with REPLCONF and PSYNC, before it is sent anything.

use pinion_resp::number::parse_i64;

use super::ReplicationId;
use crate::is_host;
use crate::roster::{Greeting, Offer};

/// The first version of Valkey that has hash field TTLs.
const VALKEY_FIELD_TTLS_SINCE: u32 = 9;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("value is not an integer or out of range")]
    NotInteger,
    #[error("REPLCONF ip-address is no address or host name")]
    NotHost,
    #[error("Unrecognized version format")]
    NotVersion,
    #[error("REPLCONF roster is malformed, or of an unknown version")]
    NotOffer,
    #[error("Unsupported rdb-filter-only option: {0:.128}")]
    UnknownFilter(String),
    #[error("Unrecognized REPLCONF option: {0:.128}")]
    Unknown(String),
}

/// The arguments of PSYNC.
#[derive(Clone, Copy, Debug)]
pub struct SyncRequest {
    /// `None` if it names no stream, as `?` does.
    pub id: Option<ReplicationId>,
    pub next_byte: i64,
    /// Whether it comes from this server's master, which is running FAILOVER.
    pub hands_over: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Introduction {
    pub(super) host: Option<String>,
    pub(super) port: u16,
    /// Whether it can read a snapshot that ends with a mark.
    pub(super) takes_mark: bool,
    /// Whether it can follow a stream that changes its id.
    pub(super) takes_new_id: bool,
    /// Whether it has told its version, as only Valkey does.
    pub(super) is_valkey: bool,
    /// Whether it reads hash field TTLs in Valkey's encoding rather than Redis's.
    pub(super) reads_valkey: bool,
    /// Whether it leaves after the snapshot, as a backup tool does.
    pub(super) wants_only_snapshot: bool,
    /// Set if it wants no keys: whether it wants the functions.
    pub only_functions: Option<bool>,
    /// `None` if it takes no part in rosters.
    pub(super) offer: Option<Offer>,
    /// What it has been told in return, on the strength of which it asks to sync.
    pub(super) greeting: Option<Greeting>,
    /// `None` after SYNC, whose clients acknowledge nothing.
    pub request: Option<SyncRequest>,
}

impl Introduction {
    /// Takes one pair of REPLCONF's arguments.
    pub fn take_option(&mut self, name: &[u8], value: &[u8]) -> Result<(), OptionError> {
        let text = String::from_utf8_lossy(value);
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        let integer = |max| {
            parse_i64(value).filter(|it| (0..=max).contains(it)).ok_or(OptionError::NotInteger)
        };
        match &name.to_ascii_lowercase()[..] {
            b"listening-port" => self.port = integer(u16::MAX.into())? as u16,
            b"ip-address" if is_host(&text) => self.host = Some(text.into()),
            b"ip-address" => return Err(OptionError::NotHost),
            b"capa" => {
                self.takes_mark |= is("eof");
                self.takes_new_id |= is("psync2");
            }
            b"version" => {
                let major = text.split('.').next().and_then(|major| major.parse::<u32>().ok());
                let major = major.ok_or(OptionError::NotVersion)?;
                self.reads_valkey = major >= VALKEY_FIELD_TTLS_SINCE;
                self.is_valkey = true;
            }
            b"roster" => {
                self.offer = Some(text.parse().or(Err(OptionError::NotOffer))?);
                self.greeting = None;
            }
            b"rdb-only" => self.wants_only_snapshot = integer(1)? == 1,
            b"rdb-filter-only" if is("") || is("functions") => {
                self.only_functions = Some(is("functions"));
            }
            b"rdb-filter-only" => return Err(OptionError::UnknownFilter(text.into())),
            _ => return Err(OptionError::Unknown(String::from_utf8_lossy(name).into())),
        }
        Ok(())
    }

    pub(super) fn will_acknowledge(&self) -> bool {
        self.request.is_some() && !self.wants_only_snapshot
    }
}
