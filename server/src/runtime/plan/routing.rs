//! Which shards a command needs, and splitting it where it can be split.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use pinion_engine::keyspace::{hash, shard_of_slot, slot, with_slot_hint};
use pinion_engine::{CallerFlags, Flag, Group, Keys, Registered, ShardSet, Split};
use pinion_resp::Request;

use super::Planner;
use crate::runtime::batch::steps::{Shape, Target};
use crate::runtime::batch::{Action, Call, Join};
use crate::runtime::rules::Route;
use crate::runtime::rules::links::Linkage;

/// Whether a request can end up waiting.
pub fn may_block(command: &Registered, request: Request) -> bool {
    let optional = command.group == Group::Stream;
    command.has(Flag::Offloads)
        || command.has(Flag::Blocking)
            && (!optional || request.iter().any(|word| word.eq_ignore_ascii_case(b"block")))
}

impl Planner<'_> {
    /// Plans a command outside a transaction.
    #[inline]
    pub(super) fn command(
        &mut self,
        command: &'static Registered,
        words: Range<u32>,
        route: Route,
    ) {
        let is_script = command.group == Group::Scripting;
        let extra = if is_script { self.flag_unreleased_writes() } else { CallerFlags::empty() };
        if self.needs_guard(route) || self.may_reveal_slot(command) {
            return self.guarded(command, words, route, extra);
        }
        let (unit, slot) = (self.begin_unit(extra), route.slot());
        self.intake.cursor.last_command = Some(command);
        let call = self.resolved(command, words, slot);
        if self.batch.is_past_ceiling() && command.has(Flag::DenyOom) {
            // It may be refused as it runs, which only a whole command can be.
            let shards = self.shards_of(&call, slot);
            return self.push(Action::Call(call), shards, unit, Join::Whole, true);
        }
        self.dispatch(call, slot, unit, true);
    }

    /// Here and below, `slot` is that of all the keys, if cluster mode has worked it out.
    #[inline]
    pub(super) fn resolved(
        &self,
        command: &'static Registered,
        words: Range<u32>,
        slot: Option<u16>,
    ) -> Call {
        let hash = is_on_one_key(command, words.len())
            .then(|| key_hash(self.batch.request(&words).word(1), slot));
        Call { command, words, hash }
    }

    /// Adds the operations of a call.
    #[inline]
    pub(super) fn dispatch(&mut self, call: Call, slot: Option<u16>, unit: u32, settles: bool) {
        if let Some(split) = split_of(&call) {
            return self.split(&call, split, slot, unit, settles);
        }
        let shards = self.shards_of(&call, slot);
        self.push(Action::Call(call), shards, unit, Join::Whole, settles);
    }

    /// The shards that a call needs if it is not split.
    #[inline]
    pub(super) fn shards_of(&self, call: &Call, slot: Option<u16>) -> ShardSet {
        if self.setting.runtime.shared.shard_count == 1 || self.setting.busy.is_some() {
            return self.home();
        }
        let (command, request) = (call.command, self.batch.request(&call.words));
        if call.hash.is_some() {
            return self.shards_of_key(request.word(1), slot);
        }
        let mut shards = ShardSet::EMPTY;
        let everywhere = command.has(Flag::AllShards)
            || command
                .needs_all_shards
                .is_some_and(|needs| needs(request, &self.setting.runtime.shared))
            || !command.visit_keys(request, |position, _| {
                shards |= self.shards_of_key(request.word(position), slot)
            });
        match shards {
            _ if everywhere => self.setting.runtime.all_shards(),
            ShardSet::EMPTY => self.home(),
            shards => shards,
        }
    }

    #[inline]
    fn shards_of_key(&self, name: &[u8], known_slot: Option<u16>) -> ShardSet {
        if self.setting.runtime.shared.shard_count == 1 {
            return self.home();
        }
        let own = self.shards_of_slot(known_slot.unwrap_or_else(|| slot(name)));
        own | self.setting.rules.links.shards_of(name)
    }

    /// In a cluster a waiter's keys have one slot, so no link leads out of it.
    #[inline]
    pub(super) fn shards_of_slot(&self, slot: u16) -> ShardSet {
        ShardSet::one(shard_of_slot(slot, self.setting.runtime.shared.shard_count))
    }

    /// Whether a call can run as operations that each need one shard.
    pub(super) fn needs_no_loan(&self, call: &Call) -> bool {
        let Some((_, step)) = split_of(call) else {
            return !self.shards_of(call, None).has_several();
        };
        let mut keys = self.batch.request(&call.words).iter().skip(1).step_by(step);
        keys.all(|key| !self.setting.rules.links.shards_of(key).has_several())
    }

    fn split(
        &mut self,
        call: &Call,
        (split, step): (Split, usize),
        known_slot: Option<u16>,
        unit: u32,
        settles: bool,
    ) {
        let (name, end) = (call.words.start as usize, call.words.end as usize);
        let mut whole = call.words.clone();
        let (shard_count, links) =
            (self.setting.runtime.shared.shard_count, &*self.setting.rules.links);
        let (shape, db) = (Shape::new(call.command, 1 + step), self.intake.cursor.db);
        if split == Split::Concatenate {
            self.canned(unit, |reply| reply.array((end - name - 1) / step));
        }
        for key in (name + 1..end).step_by(step) {
            let spans = &mut self.batch.spans;
            let first_span = spans.len();
            once(name).chain(key..key + step).for_each(|word| spans.push(spans[word]));
            let key_name = spans[key].of(&self.batch.bytes);
            let slot = known_slot.or_else(|| (shard_count > 1).then(|| slot(key_name)));
            let (hash, whole) = (key_hash(key_name, slot), std::mem::take(&mut whole));
            let join = match (split, key + step == end) {
                (Split::Concatenate, _) => Join::Element,
                (Split::Sum, false) => Join::Addend,
                (Split::Sum, true) => Join::Total,
                (Split::AllOk, false) => Join::Dropped,
                (Split::AllOk, true) => Join::Whole,
            };
            if links.may_span(hash) || self.muted || self.setting.busy.is_some() {
                let words = first_span as u32..spans.len() as u32;
                let call = Call { command: call.command, words, hash: Some(hash) };
                let shards = self.shards_of(&call, slot);
                self.push(Action::Piece { call, whole }, shards, unit, join, settles);
            } else {
                let shard = slot.map_or(0, |slot| shard_of_slot(slot, shard_count));
                let target = Target::new(hash, db, shard);
                self.batch.push_piece((shape, first_span, whole), target, unit, join, settles);
            }
        }
    }

    /// If a request may block on keys that are not linked and need to be, plans the linking in its
    /// place, and returns true.
    pub(super) fn link_first(&mut self, command: &Registered, words: &Range<u32>) -> bool {
        let (request, shard_count) =
            (self.batch.request(words), self.setting.runtime.shared.shard_count);
        if self.intake.replays
            || self.setting.rules.config.cluster_enabled
            || !may_block(command, request)
        {
            return false;
        }
        let linkage = Linkage::of(command, request, shard_count);
        let Some(linkage) = linkage.filter(|linkage| !self.setting.rules.links.has(linkage)) else {
            return false;
        };
        let job = self.setting.runtime.epoch_job(move |cx| {
            cx.change_rules(|rules| Arc::make_mut(&mut rules.links).add(&linkage));
        });
        let (unit, shards) = (self.begin_unit(CallerFlags::empty()), job.shards);
        self.push(Action::Job(job), shards, unit, Join::Dropped, false);
        self.batch.raises_epoch = true;
        true
    }
}

#[inline(always)]
fn key_hash(name: &[u8], slot: Option<u16>) -> u64 {
    let hash = hash(name);
    slot.map_or(hash, |slot| with_slot_hint(hash, slot))
}

/// Whether word 1 is the only key of a request with this many words.
#[inline]
pub(super) fn is_on_one_key(command: &Registered, word_count: usize) -> bool {
    command.has_single_key || words_per_key(command).is_some_and(|step| word_count == 1 + step)
}

#[inline]
fn words_per_key(command: &Registered) -> Option<usize> {
    let (Some(_), &[Keys::Range { step, .. }]) = (command.split, command.keys) else { return None };
    Some(step)
}

/// How to split a call, and how many words each key has, if it has several keys and its words come
/// out even.
#[inline]
fn split_of(call: &Call) -> Option<(Split, usize)> {
    let step = words_per_key(call.command).filter(|_| call.hash.is_none())?;
    call.command.split.zip((call.words.len() - 1).is_multiple_of(step).then_some(step))
}
