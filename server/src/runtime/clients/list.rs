//! The list of all clients, and the totals that INFO gives of it.
//!
//! Monitoring polls INFO, which must not cost more with ten thousand connections than with ten. Nearly
//! all of them add nothing to it but their number and a small input buffer, which are counted as they
//! change. The others are *notable*: they hold much memory, wait in a way that no shard knows of, or
//! are gone. Whoever makes a client notable adds it to a set, and a census reads only that set.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use pinion_engine::ClientId;

use super::{Activity, Client};

/// A client whose buffers hold less is not notable for them.
const NOTABLE_BYTES: usize = 16 << 10;

impl Activity {
    /// Whether it is blocked in a command that has no key, such as WAIT.
    pub fn is_blocked_without_keys(&self) -> bool {
        self.blocked && self.last_command.is_some_and(|command| command.keys.is_empty())
    }

    #[inline]
    fn is_notable(&self) -> bool {
        self.input_capacity + self.passing_bytes() >= NOTABLE_BYTES
            || self.paused
            || self.is_blocked_without_keys()
    }
}

#[derive(Default)]
struct Listed {
    all: BTreeMap<ClientId, Arc<Client>>,
    /// Every notable client, and those that have ceased to be since the last census.
    noted: BTreeSet<ClientId>,
}

/// Every client. One stays here until none of its commands can run any more.
#[derive(Default)]
pub struct Clients {
    listed: RwLock<Listed>,
    /// The sum of their [`Activity::input_capacity`].
    input_capacity: AtomicUsize,
}

/// The clients that are not gone.
pub struct Census {
    pub count: usize,
    /// It leaves out the queued commands and the output of those that are not notable.
    pub memory_bytes: usize,
    pub notable: Vec<Activity>,
}

impl Clients {
    pub fn add(&self, client: Arc<Client>) {
        self.listed.write().all.insert(client.id, client);
    }

    pub fn remove(&self, id: ClientId) {
        let mut listed = self.listed.write();
        listed.noted.remove(&id);
        if let Some(client) = listed.all.remove(&id) {
            self.input_capacity.fetch_sub(client.activity.lock().input_capacity, Relaxed);
        }
    }

    pub fn get(&self, id: ClientId) -> Option<Arc<Client>> {
        self.listed.read().all.get(&id).cloned()
    }

    /// The clients that are not gone, by rising id.
    pub fn present(&self) -> Vec<Arc<Client>> {
        let listed = self.listed.read();
        listed.all.values().filter(|client| !client.gone.load(Relaxed)).cloned().collect()
    }

    /// Replaces the activity of a client that is listed.
    #[inline]
    pub fn report(&self, client: &Client, mut new: Activity) {
        let mut activity = client.activity.lock();
        let is_news = !activity.is_noted && new.is_notable();
        let growth = new.input_capacity.wrapping_sub(activity.input_capacity);
        new.is_noted = activity.is_noted || is_news;
        *activity = new;
        // A census takes the two locks in the other order.
        drop(activity);
        if growth != 0 {
            self.input_capacity.fetch_add(growth, Relaxed);
        }
        if is_news {
            self.note(client.id);
        }
    }

    /// Has the next census look at a client. It must follow the setting of [`Client::gone`], unless
    /// the client is removed at once.
    #[cold]
    pub fn note(&self, id: ClientId) {
        let mut listed = self.listed.write();
        if listed.all.contains_key(&id) {
            listed.noted.insert(id);
        }
    }

    pub fn census(&self) -> Census {
        let Listed { all, noted } = &mut *self.listed.write();
        let mut count = all.len();
        let mut buffer_bytes = self.input_capacity.load(Relaxed);
        let mut notable = Vec::new();
        noted.retain(|id| {
            let client = &all[id];
            let mut activity = client.activity.lock();
            if client.gone.load(Relaxed) {
                count -= 1;
                buffer_bytes = buffer_bytes.saturating_sub(activity.input_capacity);
                return true;
            }
            activity.is_noted = activity.is_notable();
            if activity.is_noted {
                buffer_bytes += activity.passing_bytes();
                notable.push(*activity);
            }
            activity.is_noted
        });
        Census { count, memory_bytes: count * size_of::<Client>() + buffer_bytes, notable }
    }
}
