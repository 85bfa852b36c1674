//! Commands for sets.

mod algebra;
mod members;
mod random;
#[cfg(test)]
mod tests;

use pinion_resp::Reply;

use crate::types::Set;
use crate::{Command, Group};

pub const COMMANDS: &[&[Command]] = &[members::COMMANDS, random::COMMANDS, algebra::COMMANDS];

const SET: Command = Command { group: Group::Set, ..Command::BASE };

fn reply_members(reply: &mut Reply, set: Option<&Set>) {
    reply.set(set.map_or(0, Set::len));
    if let Some(set) = set {
        set.members().for_each(|member| member.reply(reply));
    }
}
