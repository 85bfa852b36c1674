//! Telling whether files have changed, without reading them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Changes whenever one of the files is written, replaced, made or removed. Links are followed, so
/// it also sees Kubernetes swap the directory of a mounted Secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stamps(Vec<Option<Stamp>>);

#[derive(Clone, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    len: u64,
    changed_at: (i64, i64),
}

impl Stamps {
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let stamp = |path: &Path| {
            let file = path.metadata().ok()?;
            let changed_at = (file.ctime(), file.ctime_nsec());
            Some(Stamp { inode: file.ino(), len: file.len(), changed_at })
        };
        Self(paths.into_iter().map(|path| stamp(path.as_ref())).collect())
    }
}
