//! The way in which commands change consumer groups, and the effects that repeat it.
//!
//! What a consumer gets depends on the clock, so its request is not the effect. XCLAIM with FORCE,
//! XACK and XGROUP state the outcome instead.

use super::replies::no_key_or_group;
use crate::types::stream::{
    Acknowledged, ConsumerGroup, Delivery, Log, Progress, StreamEntry, StreamId,
};
use crate::types::{Stream, redis_8};
use crate::{CallerFlags, Change, Context, Error, Event, Key};

/// A longer list of ids is spread over several effects.
pub const MAX_IDS_PER_EFFECT: usize = 1000;

/// The names that lead to a consumer.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub key: Key<'a>,
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

/// What a consumer has come for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Read,
    Claim,
}

/// One consumer's access to its group, for the length of a command.
pub struct Turn<'a> {
    pub log: &'a Log,
    pub now_ms: i64,
    pub consumer: &'a [u8],
    group: &'a mut ConsumerGroup,
    outcome: Outcome,
}

#[derive(Default)]
struct Outcome {
    created_consumer: bool,
    deliveries: Vec<(StreamId, Delivery)>,
    dropped: Vec<StreamId>,
    progress: Option<Progress>,
}

impl<'a> Turn<'a> {
    pub fn group(&self) -> &ConsumerGroup {
        self.group
    }

    /// The pending entries that are still in the log, from the one that has waited longest.
    pub fn oldest_first(&mut self) -> impl Iterator<Item = (StreamEntry<'a>, Delivery)> {
        let log = self.log;
        self.group.oldest_first().filter_map(move |(id, delivery)| Some((log.get(id)?, delivery)))
    }

    /// Makes an entry of the log pending for the consumer.
    pub fn deliver(&mut self, id: StreamId, time_ms: i64, count: u64) {
        // RETRYCOUNT can state no more.
        let delivery = Delivery { time_ms, count: count.min(i64::MAX as u64) };
        self.group.assign(id, self.consumer, delivery);
        self.outcome.deliveries.push((id, delivery));
    }

    /// Ends an entry's being pending, if it is.
    pub fn drop_pending(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.outcome.dropped.push(id);
        }
    }

    pub fn set_progress(&mut self, progress: Progress) {
        self.group.progress = progress;
        self.outcome.progress = Some(progress);
    }

    /// Counts the consumer as active now, if it has been given an entry.
    pub fn note_activity(&mut self) {
        if !self.outcome.deliveries.is_empty()
            && let Some(consumer) = self.group.consumer_mut(self.consumer)
        {
            consumer.active_ms = Some(self.now_ms);
        }
    }
}

impl Context<'_> {
    /// Changes a stream's groups or history, if the key exists. As in Redis, that neither fails a
    /// WATCH, nor invalidates a cache, nor wakes a client: no entry has come or gone. The caller
    /// records the change.
    pub(super) fn update_bookkeeping<R>(
        &mut self,
        key: Key,
        change: impl FnOnce(&mut Stream) -> Result<R, Error>,
    ) -> Result<Option<R>, Error> {
        let result = self.update(key, Event::SILENT, |stream| change(stream).map(Change::None))?;
        self.stamp_modification(key);
        Ok(result)
    }

    /// Counts and announces a change that [`Self::update_bookkeeping`] made.
    pub(super) fn record_bookkeeping(&mut self, event: &'static str, key: Key) {
        self.mark_changed();
        self.notify(Event::stream(event), key);
    }

    /// Makes the clients that wait for a key try again.
    pub(super) fn wake_stream_readers(&mut self, key: Key) {
        let holder = self.holder(key);
        self.shards[holder].waiters.signal(self.caller.db, key);
    }

    /// Reads a group, and fails if it or its key is missing.
    pub(super) fn consumer_group(
        &mut self,
        key: Key,
        name: &[u8],
    ) -> Result<&ConsumerGroup, Error> {
        let group = self.read::<Stream>(key)?.and_then(|stream| stream.group(name));
        group.ok_or_else(|| no_key_or_group(key, name, ""))
    }

    /// Lets a consumer, who is created if need be, act on its group, and records what it did.
    pub(super) fn consumer_turn<R>(
        &mut self,
        member: Member,
        purpose: Purpose,
        action: impl FnOnce(&mut Turn) -> R,
    ) -> Result<R, Error> {
        let (now_ms, Member { key, consumer, .. }) = (self.now_ms(), member);
        let done = self.update_bookkeeping(key, |stream| {
            Ok(stream.group_mut(member.group).map(|(group, log)| {
                let mut outcome = Outcome::default();
                match group.consumer_mut(consumer) {
                    Some(known) => known.seen_ms = now_ms,
                    None => outcome.created_consumer = group.add_consumer(consumer, now_ms, None),
                }
                let mut turn = Turn { log, now_ms, consumer, group, outcome };
                (action(&mut turn), turn.outcome)
            }))
        })?;
        let (result, outcome) =
            done.flatten().ok_or_else(|| no_key_or_group(key, member.group, ""))?;
        self.record_turn(member, &outcome);
        let advances = usize::from(outcome.progress.is_some());
        let changes = match purpose {
            Purpose::Read => advances,
            Purpose::Claim => advances.max(outcome.deliveries.len() + outcome.dropped.len()),
        };
        if changes > 0 {
            self.mark_changed();
            self.recount_change(member.key, changes);
        }
        Ok(result)
    }

    fn record_turn(&mut self, member: Member, outcome: &Outcome) {
        let Member { key, group, consumer } = member;
        if outcome.created_consumer {
            self.record_bookkeeping("xgroup-createconsumer", key);
            self.effect(&[b"XGROUP", b"CREATECONSUMER", key.name, group, consumer]);
        }
        let runs = outcome.deliveries.chunk_by(|a, b| a.1 == b.1);
        for run in runs.flat_map(|run| run.chunks(MAX_IDS_PER_EFFECT)) {
            let (Delivery { time_ms, count }, mut digits) = (run[0].1, [itoa::Buffer::new(); 2]);
            let [time, retries] = &mut digits;
            self.effect_on_ids(
                &[b"XCLAIM", key.name, group, consumer, b"0"],
                run.iter().map(|(id, _)| *id),
                &[
                    "TIME",
                    time.format(time_ms),
                    "RETRYCOUNT",
                    retries.format(count),
                    "FORCE",
                    "JUSTID",
                ],
            );
        }
        self.effects_on_ids(&[b"XACK", key.name, group], &outcome.dropped);
        if let Some(progress) = outcome.progress {
            self.progress_effect(b"SETID", key, group, progress, &[]);
        }
    }

    /// For a command of Redis 8 whose own effects would be in older words. A replica passes on its
    /// master's, which its own replicas may not know.
    pub(super) fn note_replay_of_redis_8(&self) {
        if self.caller.is(CallerFlags::REPLAY) {
            redis_8::note_use();
        }
    }

    pub(super) fn acknowledgement_effects(&mut self, key: Key, acknowledged: &Acknowledged) {
        for (group, ids) in acknowledged {
            self.effects_on_ids(&[b"XACK", key.name, group], ids);
        }
    }

    /// Records a command that ends in `ids`, unless there are none.
    pub(super) fn effects_on_ids(&mut self, before: &[&[u8]], ids: &[StreamId]) {
        for ids in ids.chunks(MAX_IDS_PER_EFFECT) {
            self.effect_on_ids(before, ids.iter().copied(), &[]);
        }
    }

    pub(super) fn effect_on_ids(
        &mut self,
        before: &[&[u8]],
        ids: impl ExactSizeIterator<Item = StreamId>,
        after: &[&str],
    ) {
        self.effect_with(|effect| {
            effect.array(before.len() + ids.len() + after.len());
            before.iter().for_each(|word| effect.bulk(word));
            ids.for_each(|id| effect.bulk(id.text()));
            after.iter().for_each(|word| effect.bulk(word));
        });
    }

    /// Records the XGROUP `subcommand` that gives a group exactly this `progress`.
    pub(super) fn progress_effect(
        &mut self,
        subcommand: &[u8],
        key: Key,
        group: &[u8],
        progress: Progress,
        options: &[&str],
    ) {
        self.effect_with(|effect| {
            effect.array(7 + options.len());
            for word in [b"XGROUP", subcommand, key.name, group, &progress.last_id.text()] {
                effect.bulk(word);
            }
            options.iter().for_each(|option| effect.bulk(option));
            effect.bulk("ENTRIESREAD");
            let entries_read = progress.entries_read.and_then(|count| i64::try_from(count).ok());
            effect.bulk_integer(entries_read.unwrap_or(-1));
        });
    }
}
