//! HyperLogLog: a string that estimates how many different elements were added to it.

mod counting;
mod debug;
mod dense;
mod registers;
mod sketch;
mod sparse;
#[cfg(test)]
mod tests;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_vector.rs")]
mod vector;

use crate::Command;

pub const COMMANDS: &[&[Command]] = &[counting::COMMANDS, debug::COMMANDS];
