//! Commands for Bloom filters, with RedisBloom's replies. Some of its errors have no code.

mod add;
mod read;
mod transfer;

use crate::types::Kind;
use crate::{Command, Error, Group};

pub const COMMANDS: &[&[Command]] = &[add::COMMANDS, read::COMMANDS, transfer::COMMANDS];

const GROUP: Group = Group::Extension(Kind::Bloom);
const NOT_FOUND: Error = Error::fixed("ERR not found");
