//! The node's ledger in the data: see `pinion_cluster::node`'s file of that name.
//!
//! The ledger must outlive `kill -9` as soon as a reply has shown it. The log sees to that. While there
//! is no sound log, it is also written, with no sync, to a file beside `nodes.conf`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use pinion_cluster::node::LedgerChange;
use pinion_engine::Context;

use crate::features::cluster::{Cluster, slots};
use crate::features::replication::after_confirmation;
use crate::runtime::{Epoch, Pause, RuntimeContext};

pub struct LedgerFile {
    path: PathBuf,
    open: Mutex<Option<File>>,
}

impl LedgerFile {
    pub fn beside(nodes_file: &Path) -> Self {
        Self { path: nodes_file.with_added_extension("ledger"), open: Mutex::default() }
    }

    /// Only the first line counts, so one write replaces the text whole.
    fn write(&self, text: &str) -> io::Result<()> {
        let mut open = self.open.lock();
        let file = match open.take() {
            Some(file) => file,
            None => File::options().write(true).create(true).truncate(false).open(&self.path)?,
        };
        open.insert(file).write_all_at(format!("{text}\n").as_bytes(), 0)
    }

    fn read(&self) -> Option<String> {
        Some(fs::read_to_string(&self.path).ok()?.split_once('\n')?.0.into())
    }

    fn remove(&self) -> io::Result<()> {
        self.open.lock().take();
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

/// Gives the node the ledger that the last process left.
pub fn restore(cx: &mut Epoch) {
    let control = Cluster::of(cx).control();
    // Data from a snapshot alone may be far older than `nodes.conf`.
    let logged = cx.rules().config.appendonly.then(|| slots::read_ledger(cx)).flatten();
    let written = control.ledger_file.read().map(String::into_bytes);
    control.lock().node.restore_ledger(logged.iter().chain(&written).map(Vec::as_slice));
}

/// Holds every shard.
pub fn show(cx: &mut Context) {
    if !cx.rules().loading {
        let text = slots::read_ledger(cx);
        Cluster::of(cx).control().lock().node.show_ledger(text.as_deref());
    }
}

/// Brings the ledger up to date. A change that must wait is asked for again after a later [`show`].
pub fn update(cx: &mut Epoch) {
    let rules = cx.rules();
    if rules.loading || rules.replication.is_replica {
        return;
    }
    let control = Cluster::of(cx).control();
    let is_paused = rules.pause != Pause::None;
    let Some(change) = control.lock().node.poll_ledger(is_paused) else { return };
    let filed = match change {
        LedgerChange::Delete => {
            slots::write_ledger(cx, None);
            control.ledger_file.remove()
        }
        LedgerChange::Write(text, receipt) => {
            slots::write_ledger(cx, Some(text.as_bytes()));
            after_confirmation(cx, move |is_confirmed| {
                if control.lock().node.ledger_settled(receipt, is_confirmed) {
                    control.waker.wake();
                }
            });
            let is_logged = rules.logs && rules.disk_error.is_none();
            if is_logged { Ok(()) } else { control.ledger_file.write(&text) }
        }
    };
    if let Err(error) = filed {
        log::warn!("Cannot update {}: {error}", control.ledger_file.path.display());
    }
}
