//! The incremental request parser.

use std::ops::Range;

use crate::{Span, inline, number};

/// The longest inline request, and the longest line that may declare a count or a length.
const MAX_LINE: usize = 64 * 1024;

/// What a request may declare. A declaration alone allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_bulk_len: usize,
    /// A client that has yet to authenticate may send only small requests.
    pub authenticated: bool,
}

impl Limits {
    /// For streams that the server itself, or its master, wrote.
    pub const TRUSTED: Self = Self { max_bulk_len: u32::MAX as usize, authenticated: true };
}

/// A request that cannot be read. The stream has no known boundary after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("too big bulk count string")]
    LengthTooLong,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("invalid CRLF in request")]
    MissingCrlf,
}

/// The result of one call to [`Parser::parse`]. `end` is where the next request starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed {
    /// The spans that were appended point into the input.
    Request { end: usize },
    /// The spans that were appended point into the scratch buffer.
    Inline { end: usize },
    /// A blank line or an empty array, which gets no reply.
    Empty { end: usize },
    /// More bytes are needed. Nothing was appended.
    Incomplete,
}

/// Parses the requests of one stream.
///
/// It remembers how far an incomplete request is valid, so a request that arrives in many reads is
/// scanned twice in all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parser {
    /// Bytes of the incomplete request that hold whole words.
    checked: usize,
    /// Words of that request still to come.
    words_left: usize,
}

enum Stop {
    Incomplete,
    Error(ProtocolError),
}

impl From<ProtocolError> for Stop {
    fn from(error: ProtocolError) -> Self {
        Self::Error(error)
    }
}

impl Parser {
    /// Parses the request that starts at `input[start]`; `input` is shorter than 4 GiB.
    ///
    /// After [`Parsed::Incomplete`] the next call must be for the same request, which may have moved.
    #[inline]
    pub fn parse(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        spans: &mut Vec<Span>,
        scratch: &mut Vec<u8>,
    ) -> Result<Parsed, ProtocolError> {
        let first_span = spans.len();
        let result = match input.get(start) {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => self.array(input, start, limits, spans),
            Some(_) => inline_request(input, start, spans, scratch),
        };
        result.or_else(|stop| {
            spans.truncate(first_span);
            match stop {
                Stop::Incomplete => Ok(Parsed::Incomplete),
                Stop::Error(error) => Err(error),
            }
        })
    }

    /// After [`Parsed::Incomplete`] for the request that starts `input`: where the word that is
    /// arriving will lie, if its length is known.
    pub fn awaited_word(&self, input: &[u8]) -> Option<Range<usize>> {
        let invalid = ProtocolError::InvalidLength;
        input.get(self.checked).filter(|_| self.words_left > 0)?;
        let (len, start) = line_number(input, self.checked + 1, invalid, invalid).ok()?;
        Some(start..start + len as usize)
    }

    #[inline]
    fn array(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Parsed, Stop> {
        while self.words_left > 0 {
            self.checked = bulk(input, start + self.checked, limits)?.1 - start;
            self.words_left -= 1;
        }
        let (count, mut at) = line_number(
            input,
            start + 1,
            ProtocolError::CountTooLong,
            ProtocolError::InvalidCount,
        )?;
        match count {
            ..=0 => return Ok(Parsed::Empty { end: at }),
            0x8000_0000.. => return Err(ProtocolError::InvalidCount.into()),
            11.. if !limits.authenticated => return Err(ProtocolError::UnauthenticatedCount.into()),
            _ => {}
        }
        for words_left in (1..=count as usize).rev() {
            let (span, next) = bulk(input, at, limits)
                .inspect_err(|_| *self = Self { checked: at - start, words_left })?;
            spans.push(span);
            at = next;
        }
        Ok(Parsed::Request { end: at })
    }
}

/// The word at `input[at]` and the position after it, if it is whole and valid. Otherwise a
/// [`Parser`] tells what is the matter.
#[inline(always)]
pub fn parse_word(input: &[u8], at: usize, limits: Limits) -> Option<(Span, usize)> {
    bulk(input, at, limits).ok()
}

/// Reads the bulk string at `at`, and returns it with the position after it.
#[inline(always)]
fn bulk(input: &[u8], at: usize, limits: Limits) -> Result<(Span, usize), Stop> {
    match input.get(at) {
        Some(b'$') => {}
        Some(&other) => return Err(ProtocolError::ExpectedBulk(other).into()),
        None => return Err(Stop::Incomplete),
    }
    let (len, start) =
        line_number(input, at + 1, ProtocolError::LengthTooLong, ProtocolError::InvalidLength)?;
    let len = len as usize;
    if len > limits.max_bulk_len {
        return Err(ProtocolError::InvalidLength.into());
    }
    if len > 16 * 1024 && !limits.authenticated {
        return Err(ProtocolError::UnauthenticatedLength.into());
    }
    match input.get(start + len..start + len + 2) {
        Some(b"\r\n") => Ok((Span::new(start, len), start + len + 2)),
        Some(_) => Err(ProtocolError::MissingCrlf.into()),
        None => Err(Stop::Incomplete),
    }
}

/// Reads the number that fills the line from `at`, and returns it with the next line's position.
#[inline(always)]
fn line_number(
    input: &[u8],
    at: usize,
    too_long: ProtocolError,
    invalid: ProtocolError,
) -> Result<(i64, usize), Stop> {
    match input[at..] {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok((i64::from(ones - b'0'), at + 3)),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok((i64::from((tens - b'0') * 10 + (ones - b'0')), at + 4))
        }
        _ => long_line_number(input, at, too_long, invalid),
    }
}

fn long_line_number(
    input: &[u8],
    at: usize,
    too_long: ProtocolError,
    invalid: ProtocolError,
) -> Result<(i64, usize), Stop> {
    let rest = &input[at..];
    // A line that ends in a bare LF is wrong already. Waiting for a CR would make it look unfinished.
    let Some(len) = memchr::memchr2(b'\r', b'\n', rest) else {
        return Err(if rest.len() > MAX_LINE { too_long.into() } else { Stop::Incomplete });
    };
    match (rest.get(len + 1), number::parse_i64(&rest[..len])) {
        _ if rest[len] == b'\n' => Err(invalid.into()),
        (None, _) => Err(Stop::Incomplete),
        (Some(b'\n'), Some(number)) => Ok((number, at + len + 2)),
        _ => Err(invalid.into()),
    }
}

fn inline_request(
    input: &[u8],
    start: usize,
    spans: &mut Vec<Span>,
    scratch: &mut Vec<u8>,
) -> Result<Parsed, Stop> {
    let rest = &input[start..];
    let Some(len) = memchr::memchr(b'\n', rest) else {
        let too_long = rest.len() > MAX_LINE;
        return Err(if too_long { ProtocolError::InlineTooLong.into() } else { Stop::Incomplete });
    };
    let first_span = spans.len();
    let end = start + len + 1;
    inline::split_into(&rest[..len], scratch, spans)
        .map_err(|_| ProtocolError::UnbalancedQuotes)?;
    Ok(if spans.len() == first_span { Parsed::Empty { end } } else { Parsed::Inline { end } })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OwnedRequest, Request, write_request};

    const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, authenticated: true };

    /// Feeds `stream` in pieces of the sizes that `next_len` gives.
    fn parse_all(
        mut stream: &[u8],
        mut next_len: impl FnMut() -> usize,
    ) -> Result<Vec<OwnedRequest>, ProtocolError> {
        let (mut parser, mut input, mut requests) = (Parser::default(), Vec::new(), Vec::new());
        while !stream.is_empty() {
            input.extend(stream.split_off(..next_len().min(stream.len())).unwrap());
            loop {
                let (mut spans, mut scratch) = (Vec::new(), Vec::new());
                let (bytes, end) =
                    match parser.parse(&input, 0, LIMITS, &mut spans, &mut scratch)? {
                        Parsed::Request { end } => (Some(&input), end),
                        Parsed::Inline { end } => (Some(&scratch), end),
                        Parsed::Empty { end } => (None, end),
                        Parsed::Incomplete => break,
                    };
                requests.extend(bytes.map(|bytes| Request::new(bytes, &spans).to_owned()));
                input.drain(..end);
            }
        }
        Ok(requests)
    }

    #[test]
    fn requests_survive_any_fragmentation() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..10 {
                let words: Vec<Vec<u8>> = (0..rng.usize(1..14))
                    .map(|_| (0..rng.usize(..130)).map(|_| rng.u8(..)).collect())
                    .collect();
                write_request(&mut stream, &words);
                stream.extend(b"\r\n*0\r\n*-1\r\nECHO 'a b'\n");
                expected.extend([words.iter().collect(), ["ECHO", "a b"].iter().collect()]);
            }
            assert_eq!(parse_all(&stream, || rng.usize(1..50)), Ok(expected), "seed {seed}");
        }
    }

    #[test]
    fn malformed_requests_name_their_fault() {
        let long = "1".repeat(MAX_LINE + 1);
        for (stream, error) in [
            ("*x\r\n".into(), ProtocolError::InvalidCount),
            ("*1\n$1\na\n".into(), ProtocolError::InvalidCount),
            ("*1\r\n$1\n".into(), ProtocolError::InvalidLength),
            ("*3000000000\r\n".into(), ProtocolError::InvalidCount),
            ("*1\r\n$-1\r\n".into(), ProtocolError::InvalidLength),
            ("*1\r\n$2000000\r\n".into(), ProtocolError::InvalidLength),
            ("*1\r\n+a\r\n".into(), ProtocolError::ExpectedBulk(b'+')),
            ("*1\r\n$1\r\nabc".into(), ProtocolError::MissingCrlf),
            ("get \"a\r\n".into(), ProtocolError::UnbalancedQuotes),
            (format!("*{long}"), ProtocolError::CountTooLong),
            (format!("*1\r\n${long}"), ProtocolError::LengthTooLong),
            (long, ProtocolError::InlineTooLong),
        ] {
            assert_eq!(parse_all(stream.as_bytes(), || 4096), Err(error));
        }
    }

    #[test]
    fn an_arriving_word_is_known_once_its_length_is() {
        let stream = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500\r\nabc";
        for (len, expected) in [(20, None), (24, None), (26, Some(26..526)), (29, Some(26..526))] {
            let (mut parser, input) = (Parser::default(), &stream[..len]);
            let parsed = parser.parse(input, 0, LIMITS, &mut vec![], &mut vec![]);
            assert_eq!((parsed, parser.awaited_word(input)), (Ok(Parsed::Incomplete), expected));
        }
    }

    #[test]
    fn a_declared_count_allocates_nothing() {
        let mut spans = Vec::new();
        let parsed =
            Parser::default().parse(b"*2000000000\r\n", 0, LIMITS, &mut spans, &mut vec![]);
        assert_eq!((parsed, spans.capacity()), (Ok(Parsed::Incomplete), 0));
    }
}
