//! Decoding the files that users give to `warm` and `placement`, and printing their data.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::ensure;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How much of a file is searched for its header.
const HEAD_LEN: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The start of the text, and all of it. Bytes that claim no encoding pass as they are.
pub fn open<R: Read>(
    bytes: R,
    encoding: Option<&'static Encoding>,
) -> anyhow::Result<(Vec<u8>, impl BufRead + use<R>)> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).strip_bom(true).utf8_passthru(true);
    let mut text = decoder.build(bytes);
    let mut head = Vec::new();
    text.by_ref().take(HEAD_LEN as u64).read_to_end(&mut head)?;
    ensure!(
        !looks_like_utf16(&head),
        "this looks like UTF-16 with no byte order mark; save it as UTF-8"
    );
    Ok((head.clone(), BufReader::with_capacity(HEAD_LEN, io::Cursor::new(head).chain(text))))
}

/// Many pairs of bytes are a character beside a zero. Binary keys have few such, or runs of zeros.
fn looks_like_utf16(head: &[u8]) -> bool {
    let pairs = head.as_chunks::<2>().0;
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let narrow = pairs.iter().filter(|pair| matches!(pair, [0, byte] | [byte, 0] if is_text(byte)));
    narrow.count() > (pairs.len() / 8).max(1) && !pairs.contains(&[0, 0])
}

/// Where files were joined, each may have left its byte order mark at the start of a line.
pub fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)
}

/// Keeps a server's text from driving the terminal.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(text.as_ref()).replace(char::is_control, " ")
}

/// Prints a key or an argument as `redis-cli` would take it, so that none can drive the terminal.
pub struct Word<'a> {
    shown: &'a [u8],
    len: usize,
}

impl<'a> Word<'a> {
    pub fn shortened(word: &'a [u8], max_bytes: usize) -> Self {
        Self { shown: &word[..word.len().min(max_bytes)], len: word.len() }
    }
}

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
        match str::from_utf8(self.shown) {
            Ok(text) if !text.is_empty() && self.shown.iter().all(is_plain) => f.write_str(text)?,
            _ => write!(f, "\"{}\"", self.shown.escape_ascii())?,
        }
        if self.shown.len() < self.len { write!(f, "...({} bytes)", self.len) } else { Ok(()) }
    }
}
