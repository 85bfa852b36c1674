//! The commands that need nothing but the keyspace, by family.

mod arrays;
mod bitmaps;
mod geo;
mod hashes;
mod hyperloglog;
pub(crate) mod keys;
mod leases;
mod lists;
mod locks;
pub(crate) mod picks;
mod sets;
mod sorted_sets;
mod streams;
mod strings;
pub mod support;
#[cfg(test)]
mod testing;

use crate::types::Kind;
use crate::{Command, scripting};

/// Every command of the engine.
pub fn all() -> impl Iterator<Item = Command> {
    let families = [
        arrays::COMMANDS,
        bitmaps::COMMANDS,
        geo::COMMANDS,
        hashes::COMMANDS,
        hyperloglog::COMMANDS,
        keys::COMMANDS,
        leases::COMMANDS,
        lists::COMMANDS,
        locks::COMMANDS,
        scripting::COMMANDS,
        sets::COMMANDS,
        sorted_sets::COMMANDS,
        streams::COMMANDS,
        strings::COMMANDS,
    ];
    let extensions = Kind::EXTENSIONS.iter().map(|kind| kind.about().commands);
    families.into_iter().chain(extensions).flatten().copied().flatten().copied()
}
