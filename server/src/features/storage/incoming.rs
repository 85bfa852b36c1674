//! A master's snapshot on its way in.
//!
//! It is received into a file in the directory where it will stay. That file already is what a start
//! needs, so [`Dataset::install`] has only to rename it, and the replica is never without its data
//! on disk, not even if it is promoted at once.

use std::io::{self, Write};

use pinion_persistence::rdb::MappedFile;
use tempfile::NamedTempFile;

use super::{Dataset, layout, new_draft};
use crate::features::storage::Storage;

pub struct Incoming(Place);

enum Place {
    File(NamedTempFile),
    /// For a server that cannot write to its `dir`.
    Memory(Vec<u8>),
}

impl Incoming {
    pub fn new(storage: &Storage) -> Self {
        let rules = storage.runtime.rules();
        let directory = if rules.logs { &layout(&rules.config).log } else { &rules.config.dir };
        Self(new_draft(directory).map(Place::File).unwrap_or_else(|error| {
            log::info!("Receiving the master's snapshot in memory: {error}");
            Place::Memory(Vec::new())
        }))
    }

    /// Reads all that has been written. The server's data is not touched.
    pub fn read(self, storage: &Storage) -> anyhow::Result<Dataset> {
        let read = |snapshot: &[u8]| {
            storage.load_progress.begin(snapshot.len() as u64);
            Dataset::read(storage, snapshot, false)
        };
        let draft = match self.0 {
            Place::Memory(snapshot) => return Ok(read(&snapshot)?),
            Place::File(draft) => draft,
        };
        let mut dataset = read(&MappedFile::open(draft.path())?)?;
        let rules = storage.runtime.rules();
        if rules.logs || !rules.config.save.is_empty() {
            draft.as_file().set_len(dataset.loaded.end as u64)?;
            draft.as_file().sync_data()?;
            dataset.file = Some(draft);
        }
        Ok(dataset)
    }
}

impl Write for Incoming {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Place::File(draft) => draft.write(bytes),
            Place::Memory(snapshot) => {
                snapshot.try_reserve(bytes.len())?;
                snapshot.write(bytes)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
