//! Commands for t-digests.

mod read;
mod write;

use crate::types::Kind;
use crate::{Command, Error, Group};

pub const COMMANDS: &[&[Command]] = &[write::COMMANDS, read::COMMANDS];

const GROUP: Group = Group::Extension(Kind::TDigest);
const NOT_FOUND: Error = Error::fixed("ERR T-Digest: key does not exist");

#[cold]
fn error(problem: &str) -> Error {
    Error::new(format_args!("T-Digest: {problem}"))
}
