//! Redis's snapshot format, RDB: files, and the payloads of DUMP and FUNCTION DUMP.
//!
//! ```text
//! file     | signature 9 | aux fields | functions | SELECTDB n | key … | SELECTDB m | … | EOF | CRC-64 |
//! key      | deadline, if any | idle time or frequency, if any | type 1 | name | value |
//! payload  | type 1 | value | version 2 | CRC-64 |
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Encode keys on a data core | [`Chunk`]; keep a copy of an entry that [`is_large`] instead |
//! | Write chunks and large entries to a file or a socket | [`FileWriter`] |
//! | Fill shards from a file, on all cores | [`MappedFile`] and [`load`] |
//! | Walk or check a file | [`Reader`] and [`Record::decode`] |
//! | Serialize one value, or function libraries | [`payload`] |
//!
//! Output is version 11, which Redis 7.2 and later and Valkey all load. No encoding of hash field
//! deadlines loads in both families, so data that has one is written in a [`Dialect`]. Arrays and
//! what Redis 8 added to streams take version 14, which Valkey does not load. For an older
//! receiver, [`Format::max_version`] goes down to 9; what that cannot hold is [`TooNew`].
//!
//! Input may come from Redis 2.0 to 8.8 or Valkey up to 9.1, and need not be trusted. Whatever is
//! loaded is saved again, so a key of a type that Pinion lacks is an error, and so is a module's global
//! data.

mod error;
mod format;
mod load;
mod lzf;
mod mapped;
mod modules;
mod packed;
pub mod payload;
mod read;
#[cfg(test)]
pub(crate) mod tests;
mod write;

pub use error::{Error, Problem, Quoted, TooNew};
pub use format::{Dialect, Usage, Version};
pub use load::{LoadOptions, Loaded, Progress, Unsupported, load};
pub use mapped::MappedFile;
pub use read::{Bytes, Item, Reader, Record};
pub use write::{Chunk, FileWriter, Format, Header, KeyCount, Needs, is_large};

/// The auxiliary fields at the start of a snapshot, as far as they can be read.
pub fn aux_fields(snapshot: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let Ok(mut reader) = Reader::new(snapshot) else { return Vec::new() };
    let next = || match reader.next_item().ok()?? {
        Item::Aux { name, value } => Some((name.to_vec(), value.to_vec())),
        _ => None,
    };
    std::iter::from_fn(next).collect()
}
