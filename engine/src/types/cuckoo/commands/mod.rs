//! Commands for cuckoo filters.

mod add;
mod read;
mod remove;
mod transfer;

use crate::types::Kind;
use crate::{Command, Error, Group};

pub const COMMANDS: &[&[Command]] =
    &[add::COMMANDS, read::COMMANDS, remove::COMMANDS, transfer::COMMANDS];

const GROUP: Group = Group::Extension(Kind::Cuckoo);
const NOT_FOUND: Error = Error::fixed("ERR not found");
const EXISTS_ALREADY: Error = Error::fixed("ERR item exists");
