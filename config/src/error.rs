//! What can go wrong at start-up, in CONFIG SET and in CONFIG REWRITE.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

/// The configuration cannot be loaded. The text never holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read {}: {}", path.display(), os_reason(cause))]
    Unreadable { path: PathBuf, cause: io::Error },
    /// `place` is a file and line, or the command line; `problem` quotes what it safely can.
    #[error("{place}: {problem}")]
    Line { place: String, problem: String },
    #[error("a sentinel keeps its state in a file: run pinion-server FILE --sentinel")]
    SentinelWithoutFile,
    #[error("give {0} or {0}-file, not both")]
    TwoPasswords(&'static str),
    #[error("requirepass-alternate-file needs requirepass-file")]
    AlternatePasswordAlone,
}

/// CONFIG SET is refused. The text is Redis's, without the `ERR` code.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    #[error("CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Failed { name: String, reason: String },
}

impl SetError {
    /// The directive `name` could not be set or put into effect.
    pub fn failed(name: &str, reason: impl Display) -> Self {
        Self::Failed { name: name.into(), reason: reason.to_string() }
    }
}

/// CONFIG REWRITE failed. The text has no `ERR` code.
#[derive(Debug, thiserror::Error)]
pub enum RewriteError {
    #[error("The server is running without a config file")]
    NoFile,
    #[error("Rewriting config file: {}", os_reason(.0))]
    Io(#[from] io::Error),
    /// The file, or one that it includes, no longer loads. It is left as it is.
    #[error("Rewriting config file: {0}")]
    Broken(#[from] Error),
}

/// The system's words for an error, without its number.
pub(crate) fn os_reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split_once(" (os error").map_or(text.as_str(), |(reason, _)| reason).into()
}

/// A user's bytes as part of one short line.
pub(crate) fn printable(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 200;
    let start = &bytes[..bytes.len().min(MAX_BYTES)];
    String::from_utf8_lossy(start).replace(char::is_control, " ")
}
