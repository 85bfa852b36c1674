//! A stream of effects that the server applies: its own log at start-up, or a master's.
//!
//! A feed is planned like a connection, so it runs on all cores and routes by key. Its requests pass
//! no checks, and nothing expires for them. Planning ends a feed at a request that it cannot plan, so
//! nothing after that is applied. Of the commands that run and fail, [`Failures`] says which end it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pinion_engine::{CallerFlags, ClientId};
use pinion_persistence::replay::{Failures, Reading};

use super::{Mail, Runtime};

/// The core that plans every feed. Its commands run on all.
const CORE: usize = 0;

pub enum FeedMail {
    Open(FeedEnd),
    Requests(Vec<u8>),
    Close,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum FeedError {
    #[error("a command failed: {0}")]
    Failed(String),
    #[error("the stream was closed")]
    Closed,
}

#[derive(Default)]
struct FeedStatus {
    applied_bytes: u64,
    error: Option<FeedError>,
}

/// What the core tells the sender.
#[derive(Default)]
struct SharedStatus {
    status: Mutex<FeedStatus>,
    changed: Condvar,
}

/// The sending end, for a thread that is not a core. Dropping it drops what is not yet applied.
pub struct Feed {
    runtime: &'static Runtime,
    pub client: ClientId,
    sent_bytes: u64,
    shared: Arc<SharedStatus>,
}

impl Feed {
    /// [`Self::send`] waits while more than this is yet to be applied.
    pub const MAX_PENDING_BYTES: u64 = 4 << 20;

    pub fn open(runtime: &'static Runtime, reading: Reading) -> Self {
        Self::new(runtime, None, reading, Box::new(|| {}))
    }

    /// A master's feed, which starts with `db` selected. Its bytes go on to this server's stream.
    /// `on_failure` runs on the feed's core, before any later job there.
    pub fn relay(
        runtime: &'static Runtime,
        db: usize,
        reading: Reading,
        on_failure: impl Fn() + Send + 'static,
    ) -> Self {
        Self::new(runtime, Some(db), reading, Box::new(on_failure))
    }

    /// From an operation that raises the epoch, nothing more of that feed is applied.
    pub fn close(runtime: &Runtime, client: ClientId) {
        runtime.post(CORE, Mail::Feed(client, FeedMail::Close));
    }

    fn new(
        runtime: &'static Runtime,
        relay_db: Option<usize>,
        reading: Reading,
        on_failure: Box<dyn Fn() + Send>,
    ) -> Self {
        let feed = Self {
            runtime,
            client: runtime.new_client_id(),
            sent_bytes: 0,
            shared: Arc::default(),
        };
        let shared = feed.shared.clone();
        feed.post(FeedMail::Open(FeedEnd {
            on_failure,
            relay_db,
            flags: reading.flags,
            replies: Vec::new(),
            failures: Failures::new(reading),
            shared,
        }));
        feed
    }

    /// Queues whole requests, which must not end inside a transaction.
    pub fn send(&mut self, requests: Vec<u8>) -> Result<(), FeedError> {
        self.catch_up(Self::MAX_PENDING_BYTES, Duration::MAX)?;
        self.sent_bytes += requests.len() as u64;
        self.post(FeedMail::Requests(requests));
        Ok(())
    }

    /// Waits until everything that was sent has been applied and handed back.
    pub fn drain(&self) -> Result<(), FeedError> {
        self.catch_up(0, Duration::MAX).map(drop)
    }

    pub fn applied_bytes(&self) -> Result<u64, FeedError> {
        let status = self.shared.status.lock();
        status.error.clone().map_or(Ok(status.applied_bytes), Err)
    }

    /// Waits until at most `pending_bytes` are yet to be applied. Returns false after `timeout`.
    pub fn catch_up(&self, pending_bytes: u64, timeout: Duration) -> Result<bool, FeedError> {
        let bytes = self.sent_bytes.saturating_sub(pending_bytes);
        let mut status = self.shared.status.lock();
        let pending =
            |status: &mut FeedStatus| status.error.is_none() && status.applied_bytes < bytes;
        self.shared.changed.wait_while_for(&mut status, pending, timeout);
        status.error.clone().map_or(Ok(status.applied_bytes >= bytes), Err)
    }

    fn post(&self, mail: FeedMail) {
        self.runtime.post(CORE, Mail::Feed(self.client, mail));
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        Self::close(self.runtime, self.client);
    }
}

/// The end that a core holds.
pub struct FeedEnd {
    on_failure: Box<dyn Fn() + Send>,
    /// For a master's feed, the database that it starts in.
    pub relay_db: Option<usize>,
    /// Those that all its requests have.
    pub flags: CallerFlags,
    /// Those of the latest share.
    pub replies: Vec<u8>,
    failures: Failures,
    shared: Arc<SharedStatus>,
}

impl FeedEnd {
    /// Tells the sender how far it has got, and returns whether the feed goes on.
    pub fn report(&mut self, applied_bytes: u64) -> bool {
        let error = self.failures.review(&self.replies).err();
        self.replies.clear();
        // The bytes have gone on to the backlog, which no longer leads to this server's data.
        if error.is_some() {
            (self.on_failure)();
        }
        let mut status = self.shared.status.lock();
        *status = FeedStatus { applied_bytes, error: error.map(FeedError::Failed) };
        self.shared.changed.notify_all();
        status.error.is_none()
    }
}

impl Drop for FeedEnd {
    fn drop(&mut self) {
        self.shared.status.lock().error.get_or_insert(FeedError::Closed);
        self.shared.changed.notify_all();
    }
}
