//! The node's part in rosters: the way from replication to the bus, and the voter's file.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use pinion_cluster::node::Node;
use pinion_cluster::roster::{Request, VoterId};

use super::Control;
use crate::features::replication::{Carrier, voter_file};
use crate::os::threads;

const RETRY_PERIOD: Duration = Duration::from_secs(1);

pub struct Voting {
    path: PathBuf,
    /// Replication's requests, which wait here since its lock is taken after the node's.
    requests: Mutex<Vec<(VoterId, Request)>>,
    saver: OnceLock<Thread>,
}

impl Voting {
    /// Gives the node its voter.
    pub fn open(nodes_file: &Path, node: &mut Node) -> anyhow::Result<Self> {
        let path = voter_file::path_beside(nodes_file);
        node.set_voter(voter_file::load(&path, node.me().id.as_str())?);
        Ok(Self { path, requests: Mutex::default(), saver: OnceLock::new() })
    }

    /// The file has a thread of its own, so that a claim never waits for `nodes.conf`.
    pub fn start_saver(&'static self, control: &'static Control) -> std::io::Result<()> {
        let saver = threads::spawn("voter-saver", move || {
            loop {
                self.run_saver(control);
            }
        })?;
        self.saver.get_or_init(|| saver.thread().clone());
        Ok(())
    }

    /// Saves once, or waits for a reason to.
    fn run_saver(&self, control: &Control) {
        let snapshot = control.lock().node.voter_snapshot();
        let Some((text, revision)) = snapshot else { return thread::park() };
        if let Err(error) = voter_file::save(&self.path, &text) {
            log::warn!("Cannot save {}, so this node does not vote: {error}", self.path.display());
            return thread::sleep(RETRY_PERIOD);
        }
        control.lock().node.voter_saved(revision);
        control.waker.wake();
    }

    /// Hands the node the requests that have come, and has its voter saved if need be.
    pub fn tend(&self, node: &mut Node) {
        let requests = std::mem::take(&mut *self.requests.lock());
        requests.into_iter().for_each(|(voter, request)| node.ask_voter(voter, request));
        if node.wants_voter_save() {
            self.saver.get().into_iter().for_each(Thread::unpark);
        }
    }
}

impl Carrier for Control {
    fn ask(&self, voter: VoterId, request: Request) {
        self.voting.requests.lock().push((voter, request));
        self.waker.wake();
    }

    fn status_changed(&self) {
        self.waker.wake();
    }
}
