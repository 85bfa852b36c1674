//! WATCH: which clients' transactions a change to a key aborts.

use std::collections::{HashMap, HashSet};

use crate::keyspace::KeyMap;
use crate::{ClientId, Context, Entry, Key};

#[derive(Default)]
struct Watcher {
    keys: Vec<(usize, Box<[u8]>)>,
    touched: bool,
    /// When the first of the keys expires, which also counts as a change.
    earliest_deadline_ms: Option<i64>,
}

/// The watches on one shard's keys.
#[derive(Default)]
pub(crate) struct Watches {
    by_key: KeyMap<HashSet<ClientId>>,
    by_client: HashMap<ClientId, Watcher>,
}

impl Watches {
    /// A transaction is aborted only once, so the key's watchers are then forgotten. Otherwise every
    /// further write would cost as much as they are many.
    #[inline]
    pub fn touch(&mut self, db: usize, key: Key) {
        if !self.by_key.is_empty() {
            self.by_key.retain_key(db, key, |clients| {
                mark_touched(&mut self.by_client, clients);
                false
            });
        }
    }

    pub fn touch_where(&mut self, db: usize, condition: impl Fn(Key) -> bool) {
        for (_, _, clients) in self.by_key.iter().filter(|row| row.0 == db && condition(row.1)) {
            mark_touched(&mut self.by_client, clients);
        }
    }

    /// Ends a client's watches, and returns whether its keys are unchanged.
    fn release(&mut self, client: ClientId, now_ms: i64) -> bool {
        let Some(watcher) = self.by_client.remove(&client) else { return true };
        for (db, name) in &watcher.keys {
            self.by_key.retain_key(*db, Key::new(name), |clients| {
                clients.remove(&client);
                !clients.is_empty()
            });
        }
        !watcher.touched
            && watcher.earliest_deadline_ms.is_none_or(|deadline_ms| deadline_ms >= now_ms)
    }
}

fn mark_touched(watchers: &mut HashMap<ClientId, Watcher>, clients: &HashSet<ClientId>) {
    for client in clients {
        watchers.get_mut(client).expect("a watched key has its watchers").touched = true;
    }
}

impl Context<'_> {
    pub fn watch(&mut self, key: Key) {
        let deadline_ms = self.peek(key).and_then(Entry::deadline_ms);
        let (holder, db, client) = (self.holder(key), self.caller.db, self.caller.client.id);
        let watches = &mut self.shards[holder].watches;
        if watches.by_client.get(&client).is_some_and(|watcher| watcher.touched) {
            return;
        }
        if watches.by_key.get_or_default(db, key).insert(client) {
            let watcher = watches.by_client.entry(client).or_default();
            watcher.keys.push((db, key.name.into()));
            watcher.earliest_deadline_ms =
                watcher.earliest_deadline_ms.into_iter().chain(deadline_ms).min();
        }
    }

    /// Ends a client's watches in the held shards, and returns whether none of those keys changed.
    pub fn unwatch(&mut self, client: ClientId) -> bool {
        let now_ms = self.now_ms();
        let released = self.shards.iter_mut().map(|shard| shard.watches.release(client, now_ms));
        released.filter(|unchanged| !unchanged).count() == 0
    }

    /// How many keys a client watches in the held shards, and whether one of them has changed.
    pub fn watches_of(&self, client: ClientId) -> (usize, bool) {
        let watchers = self.shards.iter().filter_map(|shard| shard.watches.by_client.get(&client));
        watchers.fold((0, false), |(keys, touched), w| (keys + w.keys.len(), touched || w.touched))
    }

    /// How many clients watch keys of the held shards, and how many keys those are.
    pub fn watch_counts(&self) -> (usize, usize) {
        let watches = || self.shards.iter().map(|shard| &shard.watches);
        let clients: HashSet<_> = watches().flat_map(|watches| watches.by_client.keys()).collect();
        (clients.len(), watches().map(|watches| watches.by_key.len()).sum())
    }
}
