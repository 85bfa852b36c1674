//! Opening the snapshots that users name.

use std::path::Path;

use anyhow::{Context, ensure};
use pinion_persistence::rdb::MappedFile;

/// A snapshot is mapped, and a pipe cannot be.
pub fn refuse_pipe(path: &Path) -> anyhow::Result<()> {
    let is_pipe = path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    ensure!(!is_pipe, "{} is a device or a pipe; save its data in a file first", path.display());
    Ok(())
}

pub fn open_snapshot(path: &Path) -> anyhow::Result<MappedFile> {
    refuse_pipe(path)?;
    MappedFile::open(path).with_context(|| path.display().to_string())
}
