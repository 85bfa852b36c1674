//! Which commands a selector allows.
//!
//! Each request is checked, so the answer is one bit. ACL LIST and ACL SAVE must show categories as
//! they were given, since a later release may add commands to them, so the rules are kept as well.

use std::collections::BTreeSet;

use pinion_engine::{Registered, Registry};
use pinion_resp::Request;

use super::rule::{Problem, is_one_word};
use super::{category, lacking};

/// The default allows nothing.
#[derive(Clone, Default)]
pub struct CommandRules {
    /// Whether the rules start from `+@all`, rather than from `-@all`.
    starts_from_all: bool,
    /// A bit for each command id that differs from that start.
    exceptions: Vec<u64>,
    /// Commands that are allowed with one first argument, which is in lower case.
    first_arguments: BTreeSet<(usize, Vec<u8>)>,
    /// The rules as they are shown, in lower case, without those that a later one repeats.
    history: Vec<Vec<u8>>,
}

impl CommandRules {
    pub fn all() -> Self {
        Self { starts_from_all: true, ..Self::default() }
    }

    pub fn allows_all(&self) -> bool {
        self.starts_from_all && self.exceptions.iter().all(|&bits| bits == 0)
    }

    #[inline]
    pub fn allows(&self, command: &Registered, request: Request) -> bool {
        let bits = self.exceptions.get(command.id / 64).copied().unwrap_or(0);
        let is_exception = bits >> (command.id % 64) & 1 != 0;
        is_exception != self.starts_from_all
            || self.first_arguments.iter().any(|(id, argument)| {
                *id == command.id
                    && request.get(1).is_some_and(|word| word.eq_ignore_ascii_case(argument))
            })
    }

    /// Applies `+name` or `-name`, where `name` is in lower case.
    pub fn apply(&mut self, allow: bool, name: &[u8], commands: &Registry) -> Result<(), Problem> {
        if name == b"@all" {
            *self = if allow { Self::all() } else { Self::default() };
            return Ok(());
        }
        if let Some(category) = name.strip_prefix(b"@") {
            let category = category::named(category).ok_or(Problem::UnknownName)?;
            commands
                .all()
                .filter(|command| category.has(command))
                .for_each(|one| self.set(one.id, allow));
        } else if let Some(command) = commands.named(name) {
            self.set(command.id, allow);
            command.subcommands.iter().for_each(|sub| self.set(sub.id, allow));
        } else if lacking::is_known_elsewhere(name) {
            // There is nothing to allow or deny, but the rule is kept for a release or a server that
            // has the command.
        } else if allow {
            self.allow_first_argument(name, commands)?;
        } else {
            return Err(Problem::UnknownName);
        }
        let is_superseded =
            |rule: &[u8]| matches!(rule[1..].strip_prefix(name), Some([] | [b'|', ..]));
        self.history.retain(|rule| !is_superseded(rule));
        self.history.push([if allow { b"+" } else { b"-" }, name].concat());
        Ok(())
    }

    fn allow_first_argument(&mut self, name: &[u8], commands: &Registry) -> Result<(), Problem> {
        let bar = memchr::memrchr(b'|', name).ok_or(Problem::UnknownName)?;
        let command = commands.named(&name[..bar]).ok_or(Problem::UnknownName)?;
        let argument = &name[bar + 1..];
        if command.name_words > 1 {
            Err(Problem::FirstArgumentOfSubcommand)
        } else if argument.is_empty() || !is_one_word(argument) {
            Err(Problem::Syntax)
        } else if !command.subcommands.is_empty() {
            Err(Problem::UnknownName)
        } else {
            self.first_arguments.insert((command.id, argument.into()));
            Ok(())
        }
    }

    fn set(&mut self, id: usize, allow: bool) {
        self.exceptions.resize(self.exceptions.len().max(id / 64 + 1), 0);
        self.exceptions[id / 64] &= !(1 << (id % 64));
        self.exceptions[id / 64] |= u64::from(allow != self.starts_from_all) << (id % 64);
        self.first_arguments.retain(|(other, _)| *other != id);
    }

    pub fn rules(&self) -> Vec<Vec<u8>> {
        let start = if self.starts_from_all { b"+@all" } else { b"-@all" };
        [start.to_vec()].into_iter().chain(self.history.iter().cloned()).collect()
    }
}
