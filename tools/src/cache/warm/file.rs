//! Loading a file: decoding it, choosing its reader, and reporting bad rows.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::{Context, bail};
use encoding_rs::Encoding;
use serde_json::value::RawValue;

use super::columns::Columns;
use super::json_lines;
use super::target::Target;
use crate::{progress, text};

const MAX_REPORTED_ROWS: usize = 100;

pub const NOT_UTF8: &str = "this is not UTF-8; name the encoding, as in --encoding windows-1252";

#[derive(clap::Args)]
pub struct Layout {
    /// The column or field that holds the key.
    #[arg(long, value_name = "NAME", default_value = "key")]
    pub key: String,
    /// The column or field that holds the value.
    #[arg(long, value_name = "NAME", default_value = "value")]
    pub value: String,
    /// Stores each row as a JSON object.
    #[arg(long, conflicts_with = "value")]
    pub whole_row: bool,
    /// Text to put before each key.
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    /// The encoding of a file with no byte order mark, such as windows-1252. [default: UTF-8]
    #[arg(long, value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(label.as_bytes()).ok_or("no such encoding")
}

pub struct Row {
    /// Where it starts, from 1.
    pub line: u64,
    /// The key and the value, or what is wrong.
    pub pair: Result<(String, String), String>,
}

type Rows<'a> = Box<dyn Iterator<Item = io::Result<Row>> + 'a>;

/// Returns how many rows were bad.
pub fn load(path: &Path, layout: &Layout, target: &mut Target) -> anyhow::Result<usize> {
    let name = || path.display().to_string();
    let file = File::open(path).with_context(name)?;
    let bar = progress::of_bytes("Loading", file.metadata()?.len());
    let mut bad_rows = 0;
    for row in rows(bar.wrap_read(file), layout).with_context(name)? {
        let Row { line, pair } = row.with_context(name)?;
        let problem = match pair {
            Ok((key, _)) if key.is_empty() => "the key is empty".into(),
            Ok((key, value)) => {
                target.set(&format!("{}{key}", layout.prefix), &value)?;
                continue;
            }
            Err(problem) => problem,
        };
        bad_rows += 1;
        if bad_rows <= MAX_REPORTED_ROWS {
            bar.suspend(|| eprintln!("{}:{line}: {problem}", name()));
        }
    }
    Ok(bad_rows)
}

fn rows<'a>(bytes: impl Read + 'a, layout: &'a Layout) -> anyhow::Result<Rows<'a>> {
    let (head, text) = text::open(bytes, layout.encoding)?;
    Ok(match head.split(|&byte| byte == b'\n').find_map(json_lines::content) {
        _ if head.trim_ascii().is_empty() => bail!("the file is empty"),
        Some([b'{', ..]) => Box::new(json_lines::rows(text.split(b'\n'), layout)),
        Some([b'[', ..]) if starts_json(&head) => {
            bail!("this is a JSON array; make JSON Lines of it with jq -c '.[]'")
        }
        _ => Box::new(Columns::open(&head, text, layout)?),
    })
}

/// Whether this is one JSON value, or could be the start of one.
fn starts_json(head: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(head).err().is_none_or(|error| error.is_eof())
}
