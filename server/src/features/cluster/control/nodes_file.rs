//! `nodes.conf` on disk. A thread of its own saves it, so that a slow disk holds up neither the
//! bus nor a data core.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use parking_lot::Mutex;
use pinion_cluster::node::{Node, Settings};
use pinion_engine::{Context, Error};
use pinion_order::Mark;
use pinion_persistence::disk;

use super::Control;
use crate::config;
use crate::features::cluster::Cluster;
use crate::os::threads;
use crate::runtime::RuntimeContext;

const RETRY_PERIOD: Duration = Duration::from_secs(1);

pub struct NodesFile {
    pub(super) path: PathBuf,
    /// Locked against other processes for good, and against other threads during a save. It is a
    /// second file because each save replaces the first.
    lock: Mutex<File>,
    saver: OnceLock<Thread>,
    awaited: Mutex<Awaited>,
}

/// The revisions that replies wait for. Each request has a position of its own under
/// [`Mark::Saved`], since a revision whose save has failed can be asked for again.
#[derive(Default)]
struct Awaited {
    last_position: u64,
    /// Each with its position.
    revisions: VecDeque<(u64, u64)>,
}

impl NodesFile {
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let path = std::path::absolute(path).context("cluster-config-file is not a path")?;
        let lock_path = path.with_added_extension("lock");
        let cannot_lock = || format!("Cannot lock {}", lock_path.display());
        let lock = File::create(&lock_path).with_context(cannot_lock)?;
        ensure!(
            disk::try_lock(&lock).with_context(cannot_lock)?,
            "Another server uses {}. Give each node its own dir or cluster-config-file",
            path.display()
        );
        Ok(Self { path, lock: lock.into(), saver: OnceLock::new(), awaited: Mutex::default() })
    }

    /// The node that the file describes, or a new one if it is missing or empty.
    pub fn load(&self, settings: Settings, now_ms: u64) -> anyhow::Result<Node> {
        let path = self.path.display();
        let seed = fastrand::u64(..);
        let text = match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("Cannot read {path}"))?,
        };
        if text.is_empty() {
            let node = Node::new(settings, seed, now_ms);
            log::info!("No cluster configuration found, I'm {}", node.me().id);
            return Ok(node);
        }
        let node = Node::restore(&text, settings, seed, now_ms)
            .with_context(|| format!("The cluster configuration in {path} is damaged"))?;
        log::info!("Node configuration loaded, I'm {}", node.me().id);
        Ok(node)
    }

    /// Returns once the node's present state is synced to disk.
    pub fn save(&self, control: &Control) -> io::Result<()> {
        let _writing = self.lock.lock();
        let (text, revision) = control.lock().node.snapshot();
        config::replace_file(&self.path, text.as_bytes())?;
        control.lock().node.saved(revision);
        control.waker.wake();
        Ok(())
    }

    pub fn start_saver(&'static self, cluster: &'static Cluster) -> io::Result<()> {
        let saver = threads::spawn("cluster-saver", move || {
            loop {
                self.run_saver(cluster);
            }
        })?;
        self.saver.get_or_init(|| saver.thread().clone());
        Ok(())
    }

    /// Saves once, or waits for a reason to.
    fn run_saver(&self, cluster: &Cluster) {
        let control = cluster.control();
        let wants_save = control.lock().node.wants_save();
        let failure = wants_save.then(|| self.save(control).err()).flatten();
        self.pass_fences(cluster, failure.as_ref());
        match failure {
            Some(error) => {
                log::warn!("Cannot save {}: {error}", self.path.display());
                thread::sleep(RETRY_PERIOD);
            }
            None if !wants_save => thread::park(),
            None => {}
        }
    }

    /// Lets go of the replies whose revision is saved, or after a failure of all.
    fn pass_fences(&self, cluster: &Cluster, failure: Option<&io::Error>) {
        loop {
            let Some((revision, position)) = self.awaited.lock().revisions.front().copied() else {
                return;
            };
            let error = match failure {
                _ if cluster.control().lock().node.has_saved(revision) => None,
                Some(error) => {
                    Some(Error::new(format_args!("error saving the cluster node config: {error}")))
                }
                None => return,
            };
            self.awaited.lock().revisions.pop_front();
            cluster.runtime.with_journal(|journal| {
                journal.advance(cluster.runtime, Mark::Saved, position, error)
            });
        }
    }

    pub fn save_soon(&self) {
        self.saver.get().into_iter().for_each(Thread::unpark);
    }

    /// Holds the replies of this batch, and all later ones that show data, until `revision` is on
    /// disk. If the save fails, the operation that ends the batch gets an error. Needs an epoch
    /// operation.
    pub fn reply_once_saved(&'static self, cx: &mut Context, revision: u64) {
        let mut awaited = self.awaited.lock();
        awaited.last_position += 1;
        let position = awaited.last_position;
        awaited.revisions.push_back((revision, position));
        drop(awaited);
        cx.edit_outcome(|outcome| outcome.fence = outcome.fence.with(Mark::Saved, position));
        self.save_soon();
    }
}
