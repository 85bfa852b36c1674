//! Finding the boundaries in what a master sends.
//!
//! A link can break after any byte. A replica's offset must still name a place where its data is
//! whole, so the stream is applied only in frames that end outside any command and transaction.

use pinion_resp::number::parse_i64;
use pinion_resp::{Limits, Parsed, Parser, ProtocolError, Request, Span};

/// The length of the random text that ends a snapshot of unknown length.
pub const MARK_LEN: usize = 40;
/// The parser takes less than 4 GiB.
const MAX_FRAME_BYTES: usize = 4000 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error("the master announced its snapshot with: {0}")]
    Announcement(String),
    #[error("protocol error from the master: {0}")]
    Protocol(#[from] ProtocolError),
    #[error("the master sent something that is no command")]
    NotCommand,
    #[error("the master sent a command or transaction of more than 4000 MiB")]
    TooLong,
}

/// A snapshot on its way in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// With the bytes that are yet to come.
    Counted(u64),
    /// The master sends nothing after the mark until the replica has acknowledged the snapshot.
    Marked([u8; MARK_LEN]),
}

impl Transfer {
    /// Reads the line that precedes the snapshot.
    pub fn announced_by(line: &str) -> Result<Self, StreamError> {
        let transfer = match line.strip_prefix("$EOF:") {
            Some(mark) => mark.as_bytes().try_into().ok().map(Self::Marked),
            None => line.strip_prefix('$').and_then(|len| len.parse().ok()).map(Self::Counted),
        };
        transfer.ok_or_else(|| StreamError::Announcement(line.into()))
    }

    /// Returns how many bytes at the start of `input` are the snapshot's, which the caller must
    /// remove. If it ends there, it also returns how many to drop after them.
    pub fn take(&mut self, input: &[u8]) -> (usize, Option<usize>) {
        match self {
            Self::Counted(left) => {
                let len = (*left).min(input.len() as u64);
                *left -= len;
                (len as usize, (*left == 0).then_some(0))
            }
            Self::Marked(mark) => {
                (input.len().saturating_sub(MARK_LEN), input.ends_with(mark).then_some(MARK_LEN))
            }
        }
    }
}

/// Whole commands, which do not end inside a transaction.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Vec<u8>,
    /// The databases that they select, each with the stream's offset after that.
    pub selects: Vec<(u64, usize)>,
    /// Whether the master wants to hear when they have been applied.
    pub wants_ack: bool,
}

/// Cuts a master's stream into frames, and scans each byte once.
#[derive(Default)]
pub struct Framer {
    /// That of the first byte of the input.
    offset: u64,
    parser: Parser,
    spans: Vec<Span>,
    scanned: usize,
    in_transaction: bool,
    next: Frame,
}

impl Framer {
    pub fn starting_at(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }

    /// Removes the longest frame from `input`, to which the caller only ever appends.
    pub fn cut(&mut self, input: &mut Vec<u8>) -> Result<Option<Frame>, StreamError> {
        if input.len() > MAX_FRAME_BYTES {
            return Err(StreamError::TooLong);
        }
        let (mut len, mut spans, mut scratch) = (0, std::mem::take(&mut self.spans), Vec::new());
        loop {
            spans.clear();
            match self.parser.parse(
                input,
                self.scanned,
                Limits::TRUSTED,
                &mut spans,
                &mut scratch,
            )? {
                Parsed::Incomplete => break,
                Parsed::Inline { .. } => return Err(StreamError::NotCommand),
                Parsed::Empty { end } => self.scanned = end,
                Parsed::Request { end } => {
                    self.scanned = end;
                    self.note(Request::new(input, &spans));
                    len = if self.in_transaction { len } else { end };
                }
            }
        }
        self.spans = spans;
        if len == 0 {
            return Ok(None);
        }
        let rest = input.split_off(len);
        self.offset += len as u64;
        self.scanned -= len;
        Ok(Some(Frame { bytes: std::mem::replace(input, rest), ..std::mem::take(&mut self.next) }))
    }

    #[inline]
    fn note(&mut self, request: Request) {
        let is = |name: &[u8]| request.word(0).eq_ignore_ascii_case(name);
        if is(b"MULTI") || is(b"EXEC") || is(b"DISCARD") {
            self.in_transaction = is(b"MULTI");
        } else if is(b"SELECT") {
            let db = request.get(1).and_then(parse_i64).and_then(|db| usize::try_from(db).ok());
            self.next.selects.extend(db.map(|db| (self.offset + self.scanned as u64, db)));
        } else if is(b"REPLCONF") {
            self.next.wants_ack = true;
        }
    }
}
