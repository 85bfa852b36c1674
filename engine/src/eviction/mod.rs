//! Choosing and deleting the keys that make room.
//!
//! A *hand* circles through each shard's part of each database. In one *round* the hands pass a few
//! hundred keys, each hand in proportion to the keys that it has, and those of least worth go. So
//! the choice is made among all shards alike, and every key is judged once in each circuit.

mod compaction;
mod hand;
#[cfg(test)]
mod tests;

pub use compaction::Compaction;
use hand::Hand;
use pinion_resp::OwnedRequest;

use crate::keyspace::{Database, is_marker};
use crate::table::Place;
use crate::{Context, Entry, Event, EventClasses, Key};

const EVICTED: Event = Event::of(EventClasses::EVICTED, "evicted");

/// A step takes no further round once it has deleted, or examined, this many keys.
const EVICTED_PER_STEP: usize = 2048;
const EXAMINED_PER_STEP: usize = 16_384;
/// A round has candidates for at least the first number of victims, and takes at most the second.
const ROUND_VICTIMS: (usize, usize) = (16, 64);
/// How many elements of a large value stand for the rest in an estimate of its size.
const SIZE_SAMPLES: usize = 8;

/// Which keys go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The least often used under [`crate::Settings::lfu`], and otherwise the least recently.
    LeastUsed,
    EarliestDeadline,
    Random,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub order: Order,
    /// Whether keys without a deadline are safe.
    pub only_volatile: bool,
    /// Candidates for each victim; at least one.
    pub samples: usize,
}

impl Policy {
    fn eligible_in(self, database: &Database) -> usize {
        if self.only_volatile { database.volatile_count() } else { database.entries().len() }
    }
}

/// What a step of eviction did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evicted {
    /// An estimate, which includes values that the host has yet to free.
    pub bytes: usize,
    /// Whether the policy allows any further key to go.
    pub has_victims: bool,
}

struct Candidate {
    worth: u64,
    holder: usize,
    db: usize,
    place: Place,
}

/// What eviction remembers from step to step.
#[derive(Default)]
pub struct Evictor {
    /// By shard, then by database.
    hands: Vec<Hand>,
    /// The size of the latest victim, from which the next round's are guessed.
    victim_bytes: usize,
    /// How many protected keys the hands have passed since the latest victim.
    protected_run: usize,
}

impl Evictor {
    /// Takes one bounded step towards freeing `wanted_bytes`, and ends it early once `has_room`.
    /// Needs every shard.
    pub fn step(
        &mut self,
        cx: &mut Context,
        policy: Policy,
        wanted_bytes: usize,
        has_room: impl Fn() -> bool,
    ) -> Evicted {
        self.hands.resize_with(cx.shards.len() * cx.shared().database_count, Hand::default);
        let (mut bytes, mut evicted, mut examined) = (0, 0, 0);
        let is_done = |bytes| bytes >= wanted_bytes || has_room();
        let (mut candidates, mut names) = (Vec::new(), OwnedRequest::default());
        loop {
            let databases = cx.shards.iter().flat_map(|shard| &shard.databases);
            let eligible: usize = databases.map(|database| policy.eligible_in(database)).sum();
            let is_spent = evicted >= EVICTED_PER_STEP || examined >= EXAMINED_PER_STEP;
            // Two circuits cover every key, however the hands' shares were rounded.
            let is_hopeless = |run: usize| run >= 2 * eligible;
            if is_hopeless(self.protected_run.min(examined)) || is_spent || is_done(bytes) {
                return Evicted { bytes, has_victims: !is_hopeless(self.protected_run) };
            }
            let victims = (wanted_bytes - bytes) / self.victim_bytes.max(1);
            let count = victims.clamp(ROUND_VICTIMS.0, ROUND_VICTIMS.1) * policy.samples;
            examined += self.gather(cx, policy, count.min(eligible), eligible, &mut candidates);
            let passed = candidates.len();
            candidates.retain(|candidate| !is_protected(candidate.entry(cx)));
            self.protected_run =
                if candidates.is_empty() { self.protected_run + passed } else { 0 };
            keep_victims(cx, policy, &mut candidates, &mut names);
            for (victim, name) in candidates.drain(..).zip(names.as_request().iter()) {
                self.victim_bytes = cx.in_database(victim.db, |cx| evict(cx, victim.holder, name));
                (bytes, evicted) = (bytes + self.victim_bytes, evicted + 1);
                if is_done(bytes) {
                    break;
                }
            }
        }
    }

    /// Adds about `count` of the `eligible` keys to `candidates`. Returns how many keys it examined.
    fn gather(
        &mut self,
        cx: &mut Context,
        policy: Policy,
        count: usize,
        eligible: usize,
        candidates: &mut Vec<Candidate>,
    ) -> usize {
        // Starting the remainder at random gives a hand with a small share its fair chance.
        let (mut remainder, mut examined) = (cx.rng().usize(..eligible), 0);
        let mut hands = self.hands.iter_mut();
        for (holder, shard) in cx.shards.iter_mut().enumerate() {
            for ((db, database), hand) in shard.databases.iter_mut().enumerate().zip(&mut hands) {
                remainder += policy.eligible_in(database) * count;
                if remainder < eligible {
                    continue;
                }
                let share = remainder / eligible;
                remainder %= eligible;
                let add = |place| candidates.push(Candidate { worth: 0, holder, db, place });
                examined += match policy.only_volatile {
                    true => {
                        hand.pass_volatile(database, share, EXAMINED_PER_STEP * share / count, add)
                    }
                    false => hand.pass(database, share, add),
                };
            }
        }
        examined
    }
}

impl Candidate {
    fn entry<'a>(&self, cx: &'a Context) -> &'a Entry {
        cx.shards[self.holder].databases[self.db].entries.at(self.place)
    }
}

/// Whether the server's own guarantees depend on the key.
fn is_protected(entry: &Entry) -> bool {
    is_marker(entry.name()) || entry.is_lock()
}

/// Keeps the candidates that are to go, in that order, and lists their names.
fn keep_victims(
    cx: &mut Context,
    policy: Policy,
    candidates: &mut Vec<Candidate>,
    names: &mut OwnedRequest,
) {
    let (mut rng, now_ms, lfu) = (cx.rng(), cx.now_ms(), cx.settings().lfu);
    for candidate in candidates.iter_mut() {
        let entry = candidate.entry(cx);
        candidate.worth = match policy.order {
            _ if cx.is_expired(entry) => 0,
            Order::LeastUsed => entry.recency().worth(now_ms, lfu),
            Order::EarliestDeadline => entry.deadline_ms().map_or(u64::MAX, |ms| ms as u64),
            Order::Random => rng.u64(..),
        };
    }
    let victims = candidates.len().div_ceil(policy.samples).min(ROUND_VICTIMS.1);
    if victims < candidates.len() {
        candidates.select_nth_unstable_by_key(victims, |candidate| candidate.worth);
        candidates.truncate(victims);
    }
    candidates.sort_unstable_by_key(|candidate| candidate.worth);
    names.clear();
    candidates.iter().for_each(|victim| names.push(victim.entry(cx).name()));
}

/// Deletes a key as a write of its own, and returns its size. A round may list a key twice.
fn evict(cx: &mut Context, holder: usize, name: &[u8]) -> usize {
    let (key, database) = (Key::new(name), &cx.shards[holder].databases[cx.caller.db]);
    let Some(place) = database.find(key) else { return 0 };
    let entry = database.entries.at(place);
    let bytes = entry.memory_usage(SIZE_SAMPLES);
    if cx.is_expired(entry) {
        cx.expire_due(key, 0);
    } else {
        cx.shards[holder].stats.evicted_keys += 1;
        cx.remove_at(holder, key, place, EVICTED);
        cx.recount_change(key, 0);
        cx.effect(&[b"DEL", name]);
    }
    cx.end_unit();
    bytes
}
