//! The commands of an AOF, in runs that hold only whole transactions.

use std::fmt;
use std::path::{Path, PathBuf};

use pinion_resp::{Limits, Parsed, Parser, Request, Span};

use super::{Error, Part};

/// A run ends at the first boundary after this many bytes.
const RUN_LEN: usize = 256 << 10;

/// Whole commands in RESP, with no annotation and no open MULTI.
#[derive(Debug, PartialEq, Eq)]
pub struct Run<'a> {
    pub path: &'a Path,
    /// Where in that file the run starts.
    pub offset: usize,
    /// Whether these are a file's first commands, which start in database 0. Any other run goes on
    /// in the database that the one before it selected.
    pub starts_file: bool,
    pub bytes: Vec<u8>,
}

/// The end of the last file, which a crash left unfinished: part of a command, a MULTI with no EXEC,
/// or zeros. Tell the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub path: PathBuf,
    pub offset: usize,
    pub len: usize,
}

impl fmt::Display for TornTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, offset, len } = self;
        write!(f, "{}: the last {len} bytes, from byte {offset}, are unfinished", path.display())
    }
}

/// Accepts a command, or says what is wrong with it.
type Check<'a> = &'a dyn Fn(Request) -> Result<(), String>;

/// Yields the runs of all files in order, and nothing after an error.
pub struct Commands<'a> {
    /// The file that is being read, and those after it.
    parts: &'a [Part],
    /// How far that file's commands have been yielded.
    taken: usize,
    torn_tail: Option<TornTail>,
    check: Check<'a>,
}

impl<'a> Commands<'a> {
    pub(super) fn new(parts: &'a [Part]) -> Self {
        Self { parts, taken: 0, torn_tail: None, check: &|_| Ok(()) }
    }

    /// Makes a command that `check` refuses an error, which names its byte.
    pub fn checked_by(self, check: Check<'a>) -> Self {
        Self { check, ..self }
    }

    /// What was left out. It is known once the iterator has ended.
    pub fn torn_tail(&self) -> Option<&TornTail> {
        self.torn_tail.as_ref()
    }

    fn next_run(&mut self) -> Result<Option<Run<'a>>, Error> {
        while let [part, later @ ..] = self.parts {
            let path = part.path.as_path();
            let offset = part.snapshot_len + self.taken;
            let damaged = |(at, problem)| Error::Damaged { path: path.into(), offset: at, problem };
            let (bytes, end) =
                scan(&part.bytes[..part.used_len], offset, self.check).map_err(damaged)?;
            if !bytes.is_empty() {
                let starts_file = self.taken == 0;
                self.taken += end - offset;
                return Ok(Some(Run { path, offset, starts_file, bytes }));
            }
            if end < part.bytes.len() {
                if !later.is_empty() {
                    return Err(damaged((
                        end,
                        "the file is cut short, and is not the last".into(),
                    )));
                }
                let len = part.bytes.len() - end;
                self.torn_tail = Some(TornTail { path: path.into(), offset: end, len });
            }
            self.parts = later;
            self.taken = 0;
        }
        Ok(None)
    }
}

impl<'a> Iterator for Commands<'a> {
    type Item = Result<Run<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_run().inspect_err(|_| self.parts = &[]).transpose()
    }
}

/// Copies a run from `start`, and returns it with the offset after it. An error has an offset.
fn scan(file: &[u8], start: usize, check: Check) -> Result<(Vec<u8>, usize), (usize, String)> {
    let mut run = Vec::new();
    let mut spans = Vec::new();
    let mut at = start;
    let mut in_transaction = false;
    let mut whole_len = 0;
    let mut whole_end = start;
    while whole_len < RUN_LEN {
        let rest = &file[at..];
        let Some((len, command)) = piece(rest, &mut spans).map_err(|problem| (at, problem))? else {
            break;
        };
        if let Some(command) = command {
            check(command).map_err(|problem| (at, problem))?;
            let name = command.word(0);
            if name.eq_ignore_ascii_case(b"MULTI") || name.eq_ignore_ascii_case(b"EXEC") {
                if in_transaction == name.eq_ignore_ascii_case(b"MULTI") {
                    return Err((at, "MULTI and EXEC do not pair up".into()));
                }
                in_transaction = !in_transaction;
            }
            run.extend_from_slice(&rest[..len]);
        }
        at += len;
        if !in_transaction {
            whole_len = run.len();
            whole_end = at;
        }
    }
    run.truncate(whole_len);
    Ok((run, whole_end))
}

/// The length of a command with the command, or of something to pass over.
type Piece<'a> = (usize, Option<Request<'a>>);

const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];

/// The piece that `bytes` start with, if it is whole.
///
/// Whatever is not whole is left out as the work of a crash, with all that follows it. So bytes that
/// Redis cannot have written must be an error, even where more of them could still make a piece.
fn piece<'a>(bytes: &'a [u8], spans: &'a mut Vec<Span>) -> Result<Option<Piece<'a>>, String> {
    match bytes.first() {
        None => return Ok(None),
        Some(b'#') => return annotation_len(bytes).map(|len| len.map(|len| (len, None))),
        Some(b'*') => {}
        // An editor may leave blank lines at the end.
        Some(_) if bytes.trim_ascii_start().is_empty() => return Ok(Some((bytes.len(), None))),
        Some(_) => return Err(explain("no command starts here", bytes)),
    }
    let window = &bytes[..bytes.len().min(u32::MAX as usize)];
    spans.clear();
    match Parser::default().parse(window, 0, Limits::TRUSTED, spans, &mut Vec::new()) {
        Ok(Parsed::Request { end }) => Ok(Some((end, Some(Request::new(window, spans))))),
        Ok(Parsed::Incomplete) if window.len() == bytes.len() => Ok(None),
        Ok(Parsed::Incomplete) => Err("a command is 4 GiB or longer".into()),
        Ok(Parsed::Empty { .. } | Parsed::Inline { .. }) => Err("a command is empty".into()),
        Err(error) => Err(explain(error, bytes)),
    }
}

fn annotation_len(bytes: &[u8]) -> Result<Option<usize>, String> {
    let end = bytes.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(bytes.len());
    match bytes[end..] {
        [] | [b'\r'] => Ok(None),
        [b'\r', b'\n', ..] => Ok(Some(end + 2)),
        [b'\n', ..] => Ok(Some(end + 1)),
        _ => Err(explain("an annotation has no end", bytes)),
    }
}

/// Adds the cause to a problem with the piece at `bytes`, if they show that they were handled as text.
fn explain(problem: impl fmt::Display, bytes: &[u8]) -> String {
    let line_end = bytes.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(bytes.len());
    let sign = match bytes[line_end..] {
        _ if BYTE_ORDER_MARKS.iter().any(|mark| bytes.starts_with(mark)) => {
            "there is a byte order mark"
        }
        _ if bytes[..line_end].ends_with(b" ") => "a line ends in a space",
        [] | [b'\r', b'\n', ..] => return problem.to_string(),
        _ if !matches!(bytes[0], b'*' | b'#') => return problem.to_string(),
        [b'\n', ..] => "a line ends in LF, not CRLF",
        _ => "a line ends in CR, not CRLF",
    };
    format!("{sign}, as after an editor or a transfer in text mode. Use an unchanged copy")
}
