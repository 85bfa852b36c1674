//! What a replica says to its master before the data flows, and what the replies mean.
//!
//! The handshake is one pipeline. Masters differ in the options that they know and the commands that
//! they allow, so only a refusal that makes a sync pointless ends it.

use std::collections::VecDeque;

use pinion_resp::{Value, write_request};

use super::{MasterFacts, Position, ReplicationId, Settings};
use crate::roster::{Greeting, Offer};

/// Valkey sends hash field TTLs only to a replica that claims this version. Redis ignores it.
const VALKEY_VERSION: &str = "9.0.0";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    #[error("Unable to AUTH to PRIMARY: {0}")]
    Auth(String),
    #[error("the master answered {0} with: {1}")]
    Refused(&'static str, String),
}

#[derive(Clone, Copy)]
enum Step {
    Auth,
    Ping,
    /// An option that the master need not know.
    Option,
    Offer,
    Info,
}

pub struct Handshake {
    /// The replies that are yet to come.
    steps: VecDeque<Step>,
    greeting: Option<Greeting>,
}

impl Handshake {
    /// Writes all requests to `out`, to be sent at once.
    pub fn start(settings: &Settings, offer: Option<Offer>, out: &mut Vec<u8>) -> Self {
        let mut steps = VecDeque::new();
        if let Some(password) = settings.password.as_deref() {
            let words = [Some(&b"AUTH"[..]), settings.user.as_deref(), Some(password)];
            write_request(out, words.into_iter().flatten().collect::<Vec<_>>());
            steps.push_back(Step::Auth);
        }
        let mut ask = |step, words: &[&str]| {
            write_request(out, words);
            steps.push_back(step);
        };
        ask(Step::Ping, &["PING"]);
        ask(Step::Option, &["REPLCONF", "listening-port", &settings.announced_port.to_string()]);
        if let Some(host) = &settings.announced_host {
            ask(Step::Option, &["REPLCONF", "ip-address", host]);
        }
        ask(Step::Option, &["REPLCONF", "capa", "eof", "capa", "psync2"]);
        ask(Step::Option, &["REPLCONF", "version", VALKEY_VERSION]);
        if let Some(offer) = offer {
            ask(Step::Offer, &["REPLCONF", "roster", &offer.to_string()]);
        }
        ask(Step::Info, &["INFO"]);
        Self { steps, greeting: None }
    }

    /// Takes the next reply. After the last it returns what the master has told about itself.
    pub fn handle_reply(&mut self, reply: &Value) -> Result<Option<MasterFacts>, HandshakeError> {
        let error = reply.as_error().map(|text| String::from_utf8_lossy(text).into_owned());
        match (self.steps.pop_front(), error) {
            (Some(Step::Auth), Some(error)) => Err(HandshakeError::Auth(error)),
            (Some(Step::Ping), Some(error)) if !error.starts_with("NOPERM") => {
                Err(HandshakeError::Refused("PING", error))
            }
            // Going on would take a guarded master for one that is not.
            (Some(Step::Offer), Some(error))
                if !error.starts_with("ERR") && !error.starts_with("NOPERM") =>
            {
                Err(HandshakeError::Refused("REPLCONF", error))
            }
            (Some(Step::Offer), _) => {
                self.greeting = reply.as_str().and_then(|text| text.parse().ok());
                Ok(None)
            }
            (Some(Step::Info) | None, _) => {
                let info = String::from_utf8_lossy(reply.as_bytes().unwrap_or_default());
                Ok(Some(MasterFacts { greeting: self.greeting, ..MasterFacts::from_info(&info) }))
            }
            _ => Ok(None),
        }
    }
}

/// Asks to go on from `position`. With `hands_over` it tells a replica to become the master first.
pub fn psync_request(position: Option<Position>, hands_over: bool) -> Vec<u8> {
    let (id, next_byte) = match position {
        Some(Position { id, offset, .. }) => (id.to_string(), (offset + 1).to_string()),
        None => ("?".into(), "-1".into()),
    };
    let (words, mut request) = (["PSYNC", &id, &next_byte, "FAILOVER"], Vec::new());
    write_request(&mut request, &words[..3 + usize::from(hands_over)]);
    request
}

/// A master's answer to PSYNC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncAnswer {
    /// The stream follows, from this position, which may have a new name.
    Continue(Position),
    /// A snapshot follows. The database of its position is in the snapshot.
    Full(Position),
}

impl SyncAnswer {
    /// `asked` is the position that the request named.
    pub fn parse(line: &str, asked: Option<Position>) -> Result<Self, HandshakeError> {
        let answer = match (&*line.split(' ').collect::<Vec<_>>(), asked) {
            (["+FULLRESYNC", id, offset], _) => Position::parse(id, offset, "0").map(Self::Full),
            (["+CONTINUE"], Some(asked)) => Some(Self::Continue(asked)),
            (["+CONTINUE", id], Some(asked)) => {
                ReplicationId::parse(id).map(|id| Self::Continue(Position { id, ..asked }))
            }
            _ => None,
        };
        answer.ok_or_else(|| HandshakeError::Refused("PSYNC", line.into()))
    }

    /// The line that a master sends.
    pub fn to_line(self) -> String {
        match self {
            Self::Continue(Position { id, .. }) => format!("+CONTINUE {id}\r\n"),
            Self::Full(Position { id, offset, .. }) => format!("+FULLRESYNC {id} {offset}\r\n"),
        }
    }
}
