//! The clients that have tracking on, and their options.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use ahash::AHashMap;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::Alert;
use crate::{ClientId, NoticeKind, Outputs, Recipient};

/// Which keys a client is told about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Those that it has read.
    Reads,
    /// Those that it has read right after `CLIENT CACHING YES`.
    OptIn,
    /// Those that it has read, except right after `CLIENT CACHING NO`.
    OptOut,
    /// All that start with one of its prefixes.
    Broadcast,
}

/// Tells, cheaply and from any thread, whether a connection is still open.
pub trait Presence: Send + Sync {
    fn is_present(&self) -> bool;
}

/// Another connection, which gets a client's alerts.
pub struct Redirect {
    pub target: Recipient,
    presence: Arc<dyn Presence>,
    broken: AtomicBool,
}

impl Redirect {
    pub fn new(target: Recipient, presence: Arc<dyn Presence>) -> Self {
        Self { target, presence, broken: AtomicBool::new(false) }
    }

    /// Whether an alert has been lost because the target had gone.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }
}

pub struct Tracker {
    pub client: Recipient,
    pub mode: Mode,
    /// Whether it is spared the alerts of its own writes.
    pub no_loop: bool,
    pub redirect: Option<Redirect>,
    /// For [`Mode::Broadcast`].
    pub prefixes: BTreeSet<Box<[u8]>>,
}

impl Tracker {
    pub(super) fn hears_from(&self, author: Option<ClientId>) -> bool {
        !self.no_loop || author != Some(self.client.id)
    }

    /// Without an `alert`, says that any key may have changed.
    pub(super) fn send(&self, alert: Option<Alert>, outputs: &mut Outputs) {
        let (recipient, alert) = match &self.redirect {
            None => (self.client, alert),
            Some(redirect) if redirect.presence.is_present() => (redirect.target, alert),
            Some(redirect) => {
                redirect.broken.store(true, Relaxed);
                (self.client, Some(Alert::BrokenRedirect(redirect.target.id)))
            }
        };
        match alert {
            Some(alert) => {
                outputs.send([recipient], NoticeKind::Invalidation, |out| alert.encode(out))
            }
            None => outputs.send([recipient], NoticeKind::Flush, |_| {}),
        };
    }
}

type Listeners = AHashMap<Box<[u8]>, BTreeSet<ClientId>>;

#[derive(Default)]
pub(super) struct Roster {
    by_client: AHashMap<ClientId, Tracker>,
    /// A write costs one look-up for each length that prefixes have, however many they are.
    by_prefix_len: BTreeMap<usize, Listeners>,
}

impl Roster {
    pub fn get(&self, client: ClientId) -> Option<&Tracker> {
        self.by_client.get(&client)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tracker> {
        self.by_client.values()
    }

    /// Each tracker that has a prefix of `key`, with the length of that prefix.
    pub fn covering(&self, key: &[u8]) -> impl Iterator<Item = (usize, &Tracker)> {
        self.by_prefix_len.range(..=key.len()).flat_map(move |(&len, listeners)| {
            let clients = listeners.get(&key[..len]).into_iter().flatten();
            clients.map(move |client| (len, &self.by_client[client]))
        })
    }

    /// Replaces a client's options. Its earlier prefixes stay.
    pub fn add(&mut self, mut tracker: Tracker) {
        let id = tracker.client.id;
        for prefix in &tracker.prefixes {
            let listeners = self.by_prefix_len.entry(prefix.len()).or_default();
            listeners.entry(prefix.clone()).or_default().insert(id);
        }
        if let Some(earlier) = self.by_client.remove(&id) {
            let added = std::mem::replace(&mut tracker.prefixes, earlier.prefixes);
            tracker.prefixes.extend(added);
        }
        self.by_client.insert(id, tracker);
    }

    pub fn remove(&mut self, client: ClientId) -> Option<Tracker> {
        let tracker = self.by_client.remove(&client)?;
        for prefix in &tracker.prefixes {
            let listeners = self.by_prefix_len.entry(prefix.len()).or_default();
            if listeners.get_mut(prefix).is_some_and(|all| all.remove(&client) && all.is_empty()) {
                listeners.remove(prefix);
            }
        }
        self.by_prefix_len.retain(|_, listeners| !listeners.is_empty());
        Some(tracker)
    }
}

/// The clients that have tracking on.
#[derive(Default)]
pub struct Trackers {
    pub(super) roster: RwLock<Roster>,
    /// Unlike the rest, shards change this while others run.
    pub(super) key_count: AtomicUsize,
}

impl Trackers {
    pub fn get(&self, client: ClientId) -> Option<MappedRwLockReadGuard<'_, Tracker>> {
        RwLockReadGuard::try_map(self.roster.read(), |roster| roster.get(client)).ok()
    }

    pub fn count(&self) -> usize {
        self.roster.read().by_client.len()
    }

    pub fn prefix_count(&self) -> usize {
        self.roster.read().by_prefix_len.values().map(|listeners| listeners.len()).sum()
    }

    /// How many keys all shards track.
    pub fn key_count(&self) -> usize {
        self.key_count.load(Relaxed)
    }
}
