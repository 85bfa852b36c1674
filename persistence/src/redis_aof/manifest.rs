//! The list of an AOF directory's files.
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.1.incr.aof seq 1 type h
//! file "my aof.2.incr.aof" seq 2 type i startoffset 0
//! ```

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use pinion_resp::number::parse_i64;
use pinion_resp::split_words;

#[derive(Default)]
struct Files {
    base: Option<OsString>,
    increments: Vec<OsString>,
    last_sequence: i64,
}

/// The names of the base and of the increments, in order. An error has a line number.
pub fn parse(text: &[u8]) -> Result<Vec<OsString>, (usize, &'static str)> {
    let mut files = Files::default();
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    // Unknown fields are passed over, so lines that ended in CR would be read as the first alone.
    let ending = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    for (line, number) in text.split(|&byte| byte == ending).map(<[u8]>::trim_ascii).zip(1..) {
        if line.contains(&b'\r') {
            return Err((number, "a line ends in CR, and others in LF"));
        } else if !line.is_empty() && !line.starts_with(b"#") {
            files.add(line).map_err(|problem| (number, problem))?;
        }
    }
    let names: Vec<_> = files.base.into_iter().chain(files.increments).collect();
    if names.is_empty() { Err((1, "the manifest lists no file")) } else { Ok(names) }
}

impl Files {
    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = split_words(line).map_err(|_| "a quote is not closed")?;
        let words: Vec<&[u8]> = words.as_request().iter().collect();
        let field = |name: &str| {
            let pair =
                words.chunks_exact(2).find(|pair| pair[0].eq_ignore_ascii_case(name.as_bytes()));
            pair.map(|pair| pair[1]).ok_or("a line needs `file`, `seq` and `type`")
        };
        let name = field("file")?;
        let sequence = field("seq")?;
        let sequence = parse_i64(sequence).ok_or("`seq` is not a number")?;
        if !is_file_name(name) {
            return Err("`file` is not a plain file name");
        }
        let name = OsString::from_vec(name.to_vec());
        match field("type")? {
            b"b" if self.base.is_some() => return Err("there is a second base"),
            b"b" => self.base = Some(name),
            b"i" if sequence <= self.last_sequence => {
                return Err("the increments are out of order");
            }
            b"i" => {
                self.increments.push(name);
                self.last_sequence = sequence;
            }
            // History, which a rewrite has replaced.
            b"h" => {}
            _ => return Err("`type` is not b, i or h"),
        }
        Ok(())
    }
}

/// Whether `name` can only mean a file in the manifest's own directory.
pub fn is_file_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&b'\\')
}

/// A manifest that lists one base.
pub fn of_base(name: &str) -> String {
    let escaped = name.as_bytes().escape_ascii().to_string();
    let quote = if escaped == name && !name.contains(' ') { "" } else { "\"" };
    format!("file {quote}{escaped}{quote} seq 1 type b\n")
}
