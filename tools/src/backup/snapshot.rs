//! Going through a snapshot one key at a time, so that memory is needed only for the largest value.

use std::collections::BTreeSet;

use anyhow::ensure;
use pinion_cluster::node::SlotSet;
use pinion_engine::keyspace::{is_marker, slot};
use pinion_engine::{Entry, Settings};
use pinion_persistence::rdb::{Item, Reader, Record, Version};

use crate::progress;

pub enum Value {
    Known(Entry),
    /// Of a module that Pinion lacks, in a file of this version. Another server may have it.
    Opaque(Version),
}

/// What a snapshot holds.
#[derive(Default)]
pub struct Contents {
    pub keys: u64,
    pub last_db: usize,
    pub functions: BTreeSet<Vec<u8>>,
    /// The module types that have global data, such as an index.
    pub module_data: BTreeSet<String>,
}

/// Checks all of a snapshot, and passes on its keys or, if there are `slots`, the keys of those.
pub fn read(
    label: &'static str,
    file: &[u8],
    slots: Option<&SlotSet>,
    mut visit: impl FnMut(&Record, Value) -> anyhow::Result<()>,
) -> anyhow::Result<Contents> {
    const REPORT_BYTES: usize = 1 << 20;
    let mut reader = Reader::new(file)?.pass_unsupported(true);
    let (bar, settings) = (progress::of_bytes(label, file.len() as u64), Settings::default());
    let (mut contents, mut reported) = (Contents::default(), 0);
    while let Some(item) = reader.next_item()? {
        match item {
            // A node's notes on its own slots are not data, and would mislead any other node.
            Item::Key(record) if is_marker(&record.name) => {}
            Item::Key(record) if slots.is_none_or(|slots| slots.contains(slot(&record.name))) => {
                let value = match record.decode(&settings) {
                    Ok(Some(entry)) => Value::Known(entry),
                    Ok(None) => continue,
                    Err(_) if record.module_type().is_some() => Value::Opaque(reader.version()),
                    Err(error) => return Err(error.into()),
                };
                contents.keys += 1;
                contents.last_db = contents.last_db.max(record.db);
                visit(&record, value)?;
            }
            Item::Function(source) => _ = contents.functions.insert(source.to_vec()),
            Item::ModuleData(type_name) => _ = contents.module_data.insert(type_name),
            Item::Key(_) | Item::Aux { .. } | Item::SlotImport(_) => {}
        }
        if reader.offset() - reported >= REPORT_BYTES {
            reported = reader.offset();
            bar.set_position(reported as u64);
        }
    }
    let end = reader.offset();
    ensure!(
        end == file.len(),
        "at byte {end}: more follows the snapshot, as in an append-only file"
    );
    Ok(contents)
}

pub fn verify(file: &[u8], slots: Option<&SlotSet>) -> anyhow::Result<Contents> {
    read("Verifying", file, slots, |_, _| Ok(()))
}
