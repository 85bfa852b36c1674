//! Commands for streams.

mod claim;
mod delete;
mod groups;
mod idempotence;
mod ids;
mod info;
mod pending;
mod range;
mod read;
mod release;
mod replies;
#[cfg(test)]
mod tests;
mod trim;
mod turn;
mod write;

use crate::Command;

pub const COMMANDS: &[&[Command]] = &[
    claim::COMMANDS,
    delete::COMMANDS,
    groups::COMMANDS,
    idempotence::COMMANDS,
    info::COMMANDS,
    pending::COMMANDS,
    range::COMMANDS,
    read::COMMANDS,
    release::COMMANDS,
    trim::COMMANDS,
    write::COMMANDS,
];
