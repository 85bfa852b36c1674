//! The file in which a sentinel or a cluster node keeps its promises and the rosters that it stores.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use pinion_cluster::roster::Voter;

use crate::config::{read_file, replace_file};

/// Beside `sentinel.conf` or `nodes.conf`, whose formats other servers must still be able to read.
pub fn path_beside(file: &Path) -> PathBuf {
    file.with_added_extension("voter")
}

/// A voter that has lost its file is a new one. One whose file cannot be read must not pass for that,
/// since the fault may mend and bring back the old promises.
pub fn load(path: &Path, seat_name: &str) -> anyhow::Result<Voter> {
    let seed = fastrand::u64(..);
    let read = || match read_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Voter::new(seat_name, seed)),
        text => anyhow::Ok(Voter::load(str::from_utf8(&text?)?, seat_name, seed)?),
    };
    read().with_context(|| {
        format!("Cannot read {}. Without that file this becomes a new voter", path.display())
    })
}

/// Returns once the text is on disk.
pub fn save(path: &Path, text: &str) -> io::Result<()> {
    replace_file(&std::path::absolute(path)?, text.as_bytes())
}
