//! Replaying stored files into the running server, on all of its cores.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pinion_cluster::replication::Position;
use pinion_engine::Shared;
use pinion_persistence::replay::{Cause, Reading, Target};

use super::Dataset;
use crate::features::storage::Storage;
use crate::runtime::Feed;

/// Commands go to the cores in runs of about this length.
const RUN_BYTES: usize = 256 << 10;

pub struct ServerTarget {
    storage: &'static Storage,
    feed: Option<Feed>,
    run: Vec<u8>,
    /// Where the data stands in the replication stream, if the last record says so.
    pub position: Option<Position>,
}

impl ServerTarget {
    pub fn new(storage: &'static Storage) -> Self {
        Self { storage, feed: None, run: Vec::new(), position: None }
    }

    fn send_run(&mut self) -> Result<&Feed, Cause> {
        let feed = self.feed.as_mut().expect("the replay has begun");
        self.storage.load_progress.reading.bytes.fetch_add(self.run.len() as u64, Relaxed);
        feed.send(std::mem::replace(&mut self.run, Vec::with_capacity(2 * RUN_BYTES)))?;
        Ok(feed)
    }
}

impl Target for ServerTarget {
    fn shared(&self) -> Arc<Shared> {
        self.storage.runtime.shared.clone()
    }

    fn load(&mut self, snapshot: &[u8]) -> Result<(), Cause> {
        let dataset = Dataset::read(self.storage, snapshot, false)?;
        self.storage.runtime.run_epoch(|cx| dataset.adopt(cx))?;
        Ok(())
    }

    fn begin(&mut self, reading: Reading) {
        self.feed = Some(Feed::open(self.storage.runtime, reading));
    }

    fn apply(&mut self, requests: &[u8]) -> Result<(), Cause> {
        // A clean stop writes an empty record after the position.
        if !requests.is_empty() {
            self.position = Position::from_record(requests);
        }
        self.run.extend_from_slice(requests);
        if self.run.len() >= RUN_BYTES {
            self.send_run()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Cause> {
        Ok(self.send_run()?.drain()?)
    }
}
