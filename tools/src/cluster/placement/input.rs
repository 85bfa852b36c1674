//! Reading a list of keys, which are bytes and need not be text.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use pinion_resp::split_words;

use crate::table::{Row, Table};
use crate::text;

const TABLE_EXTENSIONS: [&str; 2] = ["csv", "tsv"];

/// The distinct keys of a file, or of standard input. SCAN may list a key twice.
pub fn read(path: Option<&Path>, column: Option<&str>) -> anyhow::Result<Vec<Vec<u8>>> {
    let path = path.filter(|path| *path != "-");
    let name = path.map_or("standard input".into(), |path| path.display().to_string());
    let extension = path.and_then(Path::extension).unwrap_or_default();
    ensure!(
        column.is_some()
            || !TABLE_EXTENSIONS.iter().any(|table| extension.eq_ignore_ascii_case(table)),
        "{name} is a table: name the heading of its keys with --column, or pipe it in if each line is a key"
    );
    let source: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
        None => Box::new(io::stdin()),
    };
    parse(source, column).context(name)
}

fn parse(source: impl Read, column: Option<&str>) -> anyhow::Result<Vec<Vec<u8>>> {
    let (head, text) = text::open(source, None)?;
    let mut keys = match column {
        Some(heading) => cells(&head, text, heading)?,
        None => lines(text)?,
    };
    keys.sort_unstable();
    keys.dedup();
    ensure!(!keys.is_empty(), "it has no keys");
    Ok(keys)
}

/// Lines are keys as they stand, unless the first is quoted as `redis-cli` does on a terminal.
fn lines(mut text: impl Read) -> anyhow::Result<Vec<Vec<u8>>> {
    let mut bytes = Vec::new();
    text.read_to_end(&mut bytes)?;
    let separator = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines =
        bytes.split(|&byte| byte == separator).map(|line| text::without_mark(line).trim_ascii());
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty()).peekable();
    let is_quoted = lines.peek().is_some_and(|(_, line)| unquote(line).is_some());
    let key = |(number, line): (usize, &[u8])| match (is_quoted, unquote(line)) {
        (true, Some(key)) => Ok(key),
        (false, None) => Ok(line.to_vec()),
        _ => bail!(
            "line {number} is {}: quote all keys as redis-cli does, or none, and remove other lines",
            String::from_utf8_lossy(&line[..line.len().min(80)])
        ),
    };
    lines.map(key).collect()
}

/// The key in `"key"` or `12) "key"`.
fn unquote(line: &[u8]) -> Option<Vec<u8>> {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let quoted = line[digits..].strip_prefix(b") ").filter(|_| digits > 0).unwrap_or(line);
    let words = quoted.starts_with(b"\"").then(|| split_words(quoted).ok())??;
    (words.as_request().len() == 1).then(|| words.as_request().word(0).to_vec())
}

/// The cells below a heading, but for the empty ones.
fn cells(head: &[u8], text: impl BufRead, heading: &str) -> anyhow::Result<Vec<Vec<u8>>> {
    let table = Table::open(head, text, heading)?;
    let table = table.with_context(|| format!("no column has the heading '{heading}'"))?;
    let column = table.columns(heading)[0];
    let mut keys = Vec::new();
    for row in table {
        let Row { line, fields } = row?;
        let fields = fields.map_err(|problem| anyhow!("line {line}: {problem}"))?;
        let key = fields.get(column).map(<[u8]>::trim_ascii).filter(|key| !key.is_empty());
        keys.extend(key.map(<[u8]>::to_vec));
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> =
            "\u{feff}a b\r\né,1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files: [(&[u8], _); 9] = [
            ("key;tags\na b;x,key,y\né,1;z\n".as_bytes(), Some("key")),
            ("\u{feff}key;n\r\na b;1\r\n\u{feff}\"key\";n\r\né,1;2".as_bytes(), Some("key")),
            ("a b\né,1\na b".as_bytes(), None),
            ("\u{feff}a b \r\n\r\né,1\r\n".as_bytes(), None),
            (&utf16, None),
            (
                br#""a b"
                 "\xc3\xa9,1""#,
                None,
            ),
            (b" 9) \"a b\"\n10) \"\\xc3\\xa9,1\"\n", None),
            ("size,Key\n1,a b\n,\n2,\"é,1\"\n".as_bytes(), Some("key")),
            ("Export of Monday\n\nkey;size\na b;1\né,1;2\n".as_bytes(), Some("key")),
        ];
        for (file, column) in files {
            assert_eq!(parse(file, column).unwrap(), ["a b".as_bytes(), "é,1".as_bytes()]);
        }
        assert_eq!(parse(&b"a\xff\0\n"[..], None).unwrap(), [b"a\xff\0"]);
    }

    #[test]
    fn a_doubtful_list_is_refused() {
        let error = |file: &[u8], column| parse(file, column).unwrap_err().to_string();
        assert!(
            error(b"127.0.0.1:6379> keys *\n1) \"a\"\n", None).starts_with("line 2 is 1) \"a\"")
        );
        assert_eq!(error(b"name,size\na,1\n", Some("key")), "no column has the heading 'key'");
        assert_eq!(
            error(b"key,n\nk0,1\nk1,\"5 inch\nk2,1\nk3,1\n", Some("key")),
            "line 3: a quote is never closed, which spoils the lines up to 5"
        );
        assert!(error(b"k\x001\0\n\0k\x002\0\n\0", None).contains("UTF-16"));
        assert_eq!(error(b"\n\n", None), "it has no keys");
    }
}
