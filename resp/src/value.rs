//! Replies, as a client reads them.

use std::fmt;

use crate::number::parse_i64;

/// How deeply aggregates may nest.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reply is not valid RESP")]
pub struct MalformedReply;

/// One reply of either protocol. Attributes are dropped.
#[derive(Clone, PartialEq)]
pub enum Value {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    /// RESP3's null, or RESP2's null bulk string.
    Null,
    /// RESP2's null array.
    NullArray,
    Array(Vec<Value>),
    Map(Vec<(Value, Value)>),
    Set(Vec<Value>),
    Push(Vec<Value>),
    Double(f64),
    Boolean(bool),
    BigNumber(Vec<u8>),
    Verbatim {
        format: [u8; 3],
        text: Vec<u8>,
    },
}

/// One line, with the payload that follows it if it starts a string.
struct Token<'a> {
    marker: u8,
    text: &'a [u8],
    /// The replies nested directly in this one, or `None` for a null.
    children: Option<usize>,
}

/// Takes one token off `input`, unless it has yet to arrive whole.
#[inline]
fn token<'a>(input: &mut &'a [u8]) -> Result<Option<Token<'a>>, MalformedReply> {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
    let [marker, ref line @ .., b'\r'] = input[..end] else { return Err(MalformedReply) };
    let mut rest = &input[end + 1..];
    let mut text = line;
    let len = || parse_i64(line).and_then(|len| u32::try_from(len).ok()).ok_or(MalformedReply);
    let children = match marker {
        b'$' | b'*' if line == b"-1" => None,
        b'$' | b'=' | b'!' => {
            let Some(payload) = rest.split_off(..len()? as usize + 2) else { return Ok(None) };
            text = payload.strip_suffix(b"\r\n").ok_or(MalformedReply)?;
            Some(0)
        }
        b'*' | b'~' | b'>' => Some(len()? as usize),
        b'%' => Some(len()? as usize * 2),
        b'|' => Some(len()? as usize * 2 + 1),
        b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => Some(0),
        _ => return Err(MalformedReply),
    };
    *input = rest;
    Ok(Some(Token { marker, text, children }))
}

/// The length of the first reply in `input`, once it is whole. Allocates nothing.
#[inline]
pub fn frame_len(input: &[u8]) -> Result<Option<usize>, MalformedReply> {
    let mut scan = Scan::default();
    Ok(scan.advance(input)?.then_some(scan.len))
}

/// The search for the end of a reply, which resumes when more of it has arrived.
pub(crate) struct Scan {
    len: usize,
    missing: usize,
}

impl Default for Scan {
    fn default() -> Self {
        Self { len: 0, missing: 1 }
    }
}

impl Scan {
    /// Whether the reply that starts `input` is whole.
    #[inline]
    pub(crate) fn advance(&mut self, input: &[u8]) -> Result<bool, MalformedReply> {
        let mut rest = &input[self.len..];
        while self.missing > 0 {
            let Some(token) = token(&mut rest)? else { return Ok(false) };
            self.missing = self.missing - 1 + token.children.unwrap_or(0);
            self.len = input.len() - rest.len();
        }
        Ok(true)
    }
}

impl Value {
    /// Reads the first reply in `input` and returns it with its length, once it is whole.
    pub fn parse(input: &[u8]) -> Result<Option<(Self, usize)>, MalformedReply> {
        let Some(len) = frame_len(input)? else { return Ok(None) };
        Ok(Some((Self::build(&mut &input[..len], 0)?, len)))
    }

    fn build(input: &mut &[u8], depth: usize) -> Result<Self, MalformedReply> {
        let Token { marker, text, children } =
            token(input)?.filter(|_| depth < MAX_DEPTH).ok_or(MalformedReply)?;
        let Some(children) = children else {
            return Ok(if marker == b'*' { Self::NullArray } else { Self::Null });
        };
        let mut items =
            (0..children).map(|_| Self::build(input, depth + 1)).collect::<Result<Vec<_>, _>>()?;
        let value = match (marker, text) {
            (b'+', _) => Some(Self::Simple(text.into())),
            (b'-' | b'!', _) => Some(Self::Error(text.into())),
            (b':', _) => parse_i64(text).map(Self::Integer),
            (b'$', _) => Some(Self::Bulk(text.into())),
            (b'_', _) => Some(Self::Null),
            (b'*', _) => Some(Self::Array(items)),
            (b'~', _) => Some(Self::Set(items)),
            (b'>', _) => Some(Self::Push(items)),
            (b'%', _) => {
                let mut items = items.into_iter();
                Some(Self::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect()))
            }
            (b'|', _) => items.pop(),
            (b',', _) => str::from_utf8(text).ok().and_then(|t| t.parse().ok()).map(Self::Double),
            (b'#', b"t" | b"f") => Some(Self::Boolean(text == b"t")),
            (b'(', _) => Some(Self::BigNumber(text.into())),
            (b'=', &[a, b, c, b':', ref text @ ..]) => {
                Some(Self::Verbatim { format: [a, b, c], text: text.into() })
            }
            _ => None,
        };
        value.ok_or(MalformedReply)
    }

    /// The bytes of a string of any kind other than an error.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Simple(text) | Self::Bulk(text) | Self::Verbatim { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// An integer, or a string that holds one.
    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            other => parse_i64(other.as_bytes()?),
        }
    }

    /// The elements of an array, set or push.
    pub fn as_items(&self) -> Option<&[Value]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_error(&self) -> Option<&[u8]> {
        if let Self::Error(text) = self { Some(text) } else { None }
    }
}

/// One line, in which every type looks different: `[+OK, 3, "text", nil, {"key": ,1.5}]`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |text: &[u8]| String::from_utf8_lossy(text).into_owned();
        match self {
            Self::Simple(text) => write!(f, "+{}", plain(text)),
            Self::Error(text) => write!(f, "-{}", plain(text)),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bulk(text) => write!(f, "\"{}\"", text.escape_ascii()),
            Self::Null => f.write_str("nil"),
            Self::NullArray => f.write_str("nil[]"),
            Self::Array(items) => write!(f, "{items:?}"),
            Self::Set(items) => write!(f, "~{items:?}"),
            Self::Push(items) => write!(f, ">{items:?}"),
            Self::Map(pairs) => f.debug_map().entries(pairs.iter().map(|(k, v)| (k, v))).finish(),
            Self::Double(value) => write!(f, ",{value}"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::BigNumber(digits) => write!(f, "({}", plain(digits)),
            Self::Verbatim { format, text } => {
                write!(f, "={}:\"{}\"", plain(format), text.escape_ascii())
            }
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_only_when_whole() {
        let bytes = b"*5\r\n+OK\r\n$2\r\n\r\n\r\n%1\r\n:1\r\n,1.5\r\n|1\r\n_\r\n_\r\n#t\r\n*-1\r\n";
        for len in 0..bytes.len() {
            assert_eq!(Value::parse(&bytes[..len]), Ok(None));
        }
        let (value, len) = Value::parse(bytes).unwrap().unwrap();
        assert_eq!(value.to_string(), r#"[+OK, "\r\n", {1: ,1.5}, true, nil[]]"#);
        assert_eq!(len, bytes.len());
    }

    #[test]
    fn malformed_and_deep_replies_are_refused() {
        let deep = "*1\r\n".repeat(100_000) + ":1\r\n";
        for text in ["?\r\n", "$-2\r\n", "$1\r\nabc", ":x\r\n", "\n", &deep] {
            assert_eq!(Value::parse(text.as_bytes()), Err(MalformedReply));
        }
    }
}
