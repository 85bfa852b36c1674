//! The quoting rules of inline commands, which configuration files share.

use crate::{OwnedRequest, Span};

/// A quote is left open, or text follows a closing quote without a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits a line at white space. Double quotes take C escapes; single quotes take only `\'`.
pub fn split_words(line: &[u8]) -> Result<OwnedRequest, UnbalancedQuotes> {
    let mut bytes = Vec::new();
    let mut spans = Vec::new();
    split_into(line, &mut bytes, &mut spans)?;
    Ok(spans.iter().map(|span| span.of(&bytes)).collect())
}

/// Appends the unquoted words of `line` to `bytes`, and their places to `spans`.
pub(crate) fn split_into(
    mut line: &[u8],
    bytes: &mut Vec<u8>,
    spans: &mut Vec<Span>,
) -> Result<(), UnbalancedQuotes> {
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Ok(());
        }
        let start = bytes.len();
        line = word(line, bytes)?;
        spans.push(Span::new(start, bytes.len() - start));
    }
}

/// Copies one word and returns what follows it.
fn word<'a>(mut line: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        match line {
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Ok(line),
            [quote @ (b'"' | b'\''), rest @ ..] => return quoted(rest, *quote, out),
            [byte, rest @ ..] => {
                out.push(*byte);
                line = rest;
            }
        }
    }
}

fn quoted<'a>(
    mut line: &'a [u8],
    quote: u8,
    out: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    loop {
        let (byte, rest) = match (quote, line) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let (Some(high), Some(low)) = (digit(high), digit(low)) =>
            {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                let ends_word = rest.first().is_none_or(u8::is_ascii_whitespace);
                return if ends_word { Ok(rest) } else { Err(UnbalancedQuotes) };
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        out.push(byte);
        line = rest;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_unquoted() {
        let words = split_words(br#"  set "a\x41\n b" 'it\'s \n' x"y z" "" "#).unwrap();
        let expected = [&b"set"[..], b"aA\n b", b"it's \\n", b"xy z", b""];
        assert_eq!(words, expected.into_iter().collect());
    }

    #[test]
    fn open_or_glued_quotes_are_refused() {
        for line in [r#"set "a"#, "set 'a", r#"set "a"b"#, r#"set "a\""#] {
            assert_eq!(split_words(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }
}
