//! Commands for strings.

mod access;
mod compare;
mod counters;
mod get;
mod increx;
mod lcs;
mod long_double;
mod multiple;
mod options;
mod ranges;
mod set;
#[cfg(test)]
mod tests;
mod unpacked;

pub(super) use access::text_of;
pub(super) use long_double::LongDouble;
pub(super) use ranges::clamped_range;
pub(super) use set::write as set_plainly;
pub(super) use unpacked::Unpacked;

use crate::Command;

pub const COMMANDS: &[&[Command]] = &[
    compare::COMMANDS,
    counters::COMMANDS,
    get::COMMANDS,
    increx::COMMANDS,
    lcs::COMMANDS,
    multiple::COMMANDS,
    ranges::COMMANDS,
    set::COMMANDS,
];
