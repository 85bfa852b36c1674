//! Slots whose keys are here but belong to no client: staged by an import, or being deleted.
//!
//! Such a slot is hidden from listings, and holds one *marker* key. The marker travels to the log and
//! to replicas like any key, and tells whoever takes over after a crash that the slot's keys are a
//! partial copy. A marker in a slot that the node owns may instead hold the note of an export.
//!
//! A marker is written before the first key that it covers and deleted after the last, so it is there
//! wherever the log or the stream is cut.
//!
//! Everything here holds every shard, in an epoch operation unless it says otherwise.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pinion_cluster::node::{Routes, SlotSet};
use pinion_engine::keyspace::{MARKER_PREFIX, SLOTS, ValueRef, hash, is_marker, slot};
use pinion_engine::table::SlotCursor;
use pinion_engine::{CallerFlags, Context, Deadline, Entry, Event, Key};
use pinion_resp::OwnedRequest;

use super::Routing;
use crate::features::cluster::Cluster;
use crate::features::cluster::slots::ClusterRules;
use crate::runtime::{Epoch, Job, RuntimeContext};

/// Up to this many keys are deleted on the spot.
const KEYS_AT_ONCE: usize = 4096;
/// The rest between steps of deletion, which is the clients' share of the cores.
const STEP_PAUSE: Duration = Duration::from_millis(1);
/// How soon deletion looks again whether writes are still paused.
const PAUSED_RETRY: Duration = Duration::from_millis(100);

/// For each slot, two bytes that bring [`MARKER_PREFIX`] into it.
static MARKER_SUFFIXES: LazyLock<Vec<[u8; 2]>> = LazyLock::new(|| {
    let mut suffixes = vec![[0; 2]; SLOTS];
    let mut name = [MARKER_PREFIX, &[0; 2]].concat();
    for suffix in (0..=u16::MAX).map(u16::to_be_bytes) {
        name[MARKER_PREFIX.len()..].copy_from_slice(&suffix);
        suffixes[usize::from(slot(&name))] = suffix;
    }
    suffixes
});

/// Slots that an export is about to give away. Their commands wait.
pub struct Handover {
    pub slots: SlotSet,
    /// Whether the target's answer is late, so that commands are refused instead.
    pub is_overdue: bool,
}

/// The part of the rules that is about slots on their way in or out.
#[derive(Clone, Default)]
pub struct Transit {
    pub handover: Option<Arc<Handover>>,
    /// See [`pinion_engine::Settings::hidden_slots`].
    pub hidden: Arc<[RangeInclusive<u16>]>,
    pub(super) staged: Arc<SlotSet>,
    deleting: Arc<SlotSet>,
}

fn marker(slot: u16) -> Vec<u8> {
    [MARKER_PREFIX, &MARKER_SUFFIXES[usize::from(slot)]].concat()
}

fn edit(cx: &mut Epoch, change: impl FnOnce(&mut SlotSet, &mut SlotSet)) {
    Routing::change(cx, |Routing { routes, transit }| {
        let Transit { staged, deleting, hidden, .. } = transit;
        change(Arc::make_mut(staged), Arc::make_mut(deleting));
        *hidden = match routes.master {
            // A replica is not told of its master's imports.
            Some(master) => {
                let foreign = routes.others.iter().filter(|(.., owner)| owner.id != master);
                foreign.map(|&(first, last, _)| first..=last).collect()
            }
            None => staged.with(deleting).ranges().collect(),
        };
    });
}

/// Keeps commands away from slots that an export is about to give away.
pub fn hold(cx: &mut Epoch, slots: SlotSet, is_overdue: bool) {
    let handover = Arc::new(Handover { slots, is_overdue });
    Routing::change(cx, |routing| routing.transit.handover = Some(handover));
}

/// Leaves a note for whoever takes over, in case this process dies while the slots are held.
pub fn leave_note(cx: &mut Context, slots: &SlotSet, note: &[u8]) {
    slots.iter().take(1).for_each(|first| mark(cx, first, note));
}

/// Undoes [`hold`] and [`leave_note`]. In a slot that has gone, the note goes with the keys.
pub fn release(cx: &mut Epoch, slots: &SlotSet) {
    Routing::change(cx, |routing| routing.transit.handover = None);
    cx.wake_all(0);
    if let Some(first) = slots.iter().next().filter(|&slot| cx.rules().routes().mine.contains(slot))
    {
        unmark(cx, first);
    }
}

/// Empties slots and hides them, for an import to fill.
pub fn stage(cx: &mut Epoch, slots: &SlotSet) {
    delete_now(cx, slots);
    slots.iter().for_each(|slot| mark(cx, slot, b""));
    edit(cx, |staged, deleting| {
        *staged = staged.with(slots);
        *deleting = deleting.without(slots);
    });
}

/// Shows the keys of staged slots, which are this node's now.
pub fn show_staged(cx: &mut Epoch, slots: &SlotSet) {
    slots.iter().for_each(|slot| unmark(cx, slot));
    edit(cx, |staged, _| *staged = staged.without(slots));
}

/// Deletes the keys of an import that has failed.
pub fn discard_staged(cx: &mut Epoch, slots: &SlotSet) {
    edit(cx, |staged, _| *staged = staged.without(slots));
    drop_slots(cx, slots.clone());
}

/// Changes what is hidden when this node has become a replica or a master.
pub(super) fn follow_role(cx: &mut Epoch, old: &Routes) {
    if cx.rules().routes().master.is_some() {
        edit(cx, |staged, deleting| {
            *staged = SlotSet::EMPTY;
            *deleting = SlotSet::EMPTY;
        });
    } else if old.master.is_some() {
        edit(cx, |_, _| {});
    }
}

/// Deletes at once the old keys of slots that are wanted again, before any new key can join them.
pub fn empty_returned_slots(cx: &mut Epoch) {
    let rules = cx.rules();
    let routes = rules.routes();
    let is_back = |slot: &u16| routes.mine.contains(*slot) || routes.importing.contains_key(slot);
    finish_deleting(cx, &rules.transit().deleting.iter().filter(is_back).collect());
}

/// Each slot that has a marker, with the marker's note.
pub fn markers(cx: &mut Context) -> Vec<(u16, Vec<u8>)> {
    let mut markers = Vec::new();
    for slot in 0..SLOTS as u16 {
        if cx.slot_len(slot) > 0 {
            markers.extend(read(cx, &marker(slot)).map(|note| (slot, note)));
        }
    }
    markers
}

/// Needs no epoch operation.
pub fn read_ledger(cx: &Context) -> Option<Vec<u8>> {
    read(cx, Context::LEDGER)
}

pub fn write_ledger(cx: &mut Context, text: Option<&[u8]>) {
    match text {
        Some(text) => set(cx, Context::LEDGER, text),
        None => delete(cx, Context::LEDGER),
    }
}

fn read(cx: &Context, name: &[u8]) -> Option<Vec<u8>> {
    match cx.slot_keys(slot(name)).get(hash(name), name).map(Entry::value)? {
        ValueRef::Text(text) => Some(text.joined().into_owned()),
        ValueRef::Other(_) => None,
    }
}

pub fn unmark(cx: &mut Context, slot: u16) {
    delete(cx, &marker(slot));
}

/// Hides slots at once, and deletes their keys in steps.
pub fn drop_slots(cx: &mut Epoch, slots: SlotSet) {
    let rules = cx.rules();
    // What is being loaded gets its turn afterwards, and a replica follows its master.
    if rules.loading || rules.routes().master.is_some() {
        return;
    }
    let slots: SlotSet = slots.iter().filter(|&s| cx.slot_len(s) > 0).collect();
    if slots.iter().map(|s| cx.slot_len(s)).sum::<usize>() <= KEYS_AT_ONCE {
        return delete_now(cx, &slots);
    }
    slots.iter().for_each(|slot| mark(cx, slot, b""));
    edit(cx, |_, deleting| *deleting = deleting.with(&slots));
    delete_later(cx, slots, Deletion::default(), STEP_PAUSE);
}

fn delete_later(cx: &mut Context, slots: SlotSet, mut deletion: Deletion, delay: Duration) {
    let cluster = Cluster::of(cx);
    let step = Job::on(cluster.runtime.all_shards(), move |cx| {
        let slots = slots.shared_with(&cx.rules().transit().deleting);
        if slots.is_empty() {
            return;
        }
        // Deleting is writing, which a pause forbids: a failover may be waiting for a final offset.
        if !cx.settings().deletes_expired {
            delete_later(cx, slots, deletion, PAUSED_RETRY);
        } else if deletion.step(cx, &slots) {
            delete_later(cx, slots, deletion, STEP_PAUSE);
        } else {
            cluster.runtime.submit(cluster.runtime.epoch_job(move |cx| {
                match cx.settings().deletes_expired {
                    true => finish_deleting(cx, &slots),
                    false => delete_later(cx, slots, deletion, PAUSED_RETRY),
                }
            }));
        }
    });
    cluster.runtime.submit_after(delay, step);
}

/// Empties and shows those of `slots` that are still being deleted.
fn finish_deleting(cx: &mut Epoch, slots: &SlotSet) {
    let slots = slots.shared_with(&cx.rules().transit().deleting);
    if !slots.is_empty() {
        delete_now(cx, &slots);
        edit(cx, |_, deleting| *deleting = deleting.without(&slots));
    }
}

pub(super) fn delete_now(cx: &mut Context, slots: &SlotSet) {
    let mut deletion = Deletion::default();
    while deletion.step(cx, slots) {}
    for slot in slots.iter() {
        if cx.slot_len(slot) > 0 {
            unmark(cx, slot);
        }
    }
}

/// A walk that deletes every key of some slots but their markers. It needs no epoch operation.
#[derive(Clone, Copy, Default)]
struct Deletion {
    shard: usize,
    cursor: SlotCursor,
}

impl Deletion {
    /// Returns whether there may be more.
    fn step(&mut self, cx: &mut Context, slots: &SlotSet) -> bool {
        let Some(shard) = cx.shards().get(self.shard) else { return false };
        let entries = shard.databases()[0].entries();
        let mut names = OwnedRequest::default();
        let next = entries.walk_slots(
            self.cursor,
            |slot| slots.contains(slot),
            |entry| {
                names.push(entry.name());
                ControlFlow::Continue(())
            },
        );
        self.shard += usize::from(next.is_none());
        self.cursor = next.unwrap_or_default();
        let is_kept = |name: &[u8]| {
            is_marker(name) && (name == Context::LEDGER || name == marker(slot(name)))
        };
        names.as_request().iter().filter(|name| !is_kept(name)).for_each(|name| delete(cx, name));
        true
    }
}

pub(super) fn mark(cx: &mut Context, slot: u16, note: &[u8]) {
    set(cx, &marker(slot), note);
}

fn set(cx: &mut Context, name: &[u8], text: &[u8]) {
    end_unit(cx);
    cx.set_text(Key::new(name), text, Deadline::Never, Event::SILENT);
    cx.effect(&[b"SET", name, text]);
}

/// Keeps each write out of a MULTI in the stream, unless a client's transaction has caused it.
fn end_unit(cx: &mut Context) {
    if !cx.caller.is(CallerFlags::IN_TRANSACTION | CallerFlags::IN_SCRIPT) {
        cx.end_unit();
    }
}

fn delete(cx: &mut Context, name: &[u8]) {
    end_unit(cx);
    if cx.remove(Key::new(name), Event::SILENT) {
        cx.effect(&[b"DEL", name]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_has_a_marker() {
        assert!((0..SLOTS as u16).all(|number| slot(&marker(number)) == number));
        assert!(is_marker(&marker(7)) && !is_marker(MARKER_PREFIX));
        assert!(is_marker(Context::LEDGER) && marker(slot(Context::LEDGER)) != Context::LEDGER);
    }
}
