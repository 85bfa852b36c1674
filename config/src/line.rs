//! The text of a configuration file: its lines, their comments, and quoting.

use std::iter;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The lines of a file, each with its ending.
pub fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    // A file with CR endings would otherwise pass as one long comment.
    let ending = if text.trim_ascii_end().contains(&b'\n') { b'\n' } else { b'\r' };
    let mut rest = text;
    iter::from_fn(move || {
        let last = rest.iter().position(|&byte| byte == ending || byte == b'\n');
        let end =
            last.map_or(rest.len(), |at| at + 1 + usize::from(rest[at..].starts_with(b"\r\n")));
        rest.split_off(..end).filter(|line| !line.is_empty())
    })
}

pub(crate) fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Splits a line into its directive and its comment, either of which may be empty.
///
/// Redis has no comments after values, and a value may start with `#`. So a `#` starts a comment
/// only at the start of a word where Redis would refuse one.
pub fn split_comment(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.trim_ascii();
    let mut before = Vec::new();
    let mut rest = line;
    while !rest.is_empty() {
        let (word, after) = rest.split_at(quoted_len(rest));
        if word.starts_with(b"#") && !may_be_value(&before, word) {
            break;
        }
        before.push(word);
        rest = after.trim_ascii_start();
    }
    (line[..line.len() - rest.len()].trim_ascii_end(), rest)
}

/// Whether a word that starts with `#` can be a value after the words `before` it.
fn may_be_value(before: &[&[u8]], word: &[u8]) -> bool {
    let is = |index: usize, name: &str| {
        before.get(index).is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    match before.len() {
        0 => false,
        1 => true,
        // A mistyped password hash must fail, and not hide the rules after it.
        _ if is(0, "user") => {
            word.len() > 32 || (word.len() > 1 && word[1..].iter().all(u8::is_ascii_hexdigit))
        }
        2 => is(0, "rename-command") || is(0, "sentinel"),
        3 | 4 if is(0, "sentinel") && is(1, "rename-command") => true,
        3 => is(0, "sentinel") && (is(1, "auth-pass") || is(1, "auth-user")),
        _ => false,
    }
}

/// The length of the first word as it is written, quotes included.
fn quoted_len(text: &[u8]) -> usize {
    let mut at = 0;
    let mut quote = None;
    while let Some(&byte) = text.get(at) {
        match (quote, byte) {
            (None, _) if byte.is_ascii_whitespace() => return at,
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(b'"'), b'\\') => at += 1,
            (Some(b'\''), b'\\') if text.get(at + 1) == Some(&b'\'') => at += 1,
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
        at += 1;
    }
    text.len()
}

/// A line, without an ending, that splits into exactly these words.
pub fn join_words(keyword: &str, words: &[Vec<u8>]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\#".contains(byte);
    let mut line = keyword.as_bytes().to_vec();
    for word in words {
        line.push(b' ');
        if !word.is_empty() && word.iter().all(is_plain) {
            line.extend(word);
        } else {
            line.extend(quote(word));
        }
    }
    line
}

/// Any bytes as one word in double quotes.
pub(crate) fn quote(word: &[u8]) -> Vec<u8> {
    iter::once(b'"').chain(word.escape_ascii()).chain([b'"']).collect()
}
