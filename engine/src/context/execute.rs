//! Running a command: its effect, its statistics and its error.

use pinion_resp::{Reply, Request};

use super::{CallerFlags, Context, Running};
use crate::{Args, Error, Flag, Registered};

/// Quick operations that follow each other, and are timed together.
#[derive(Default)]
pub struct Run {
    /// Their commands.
    ids: [u16; Self::CAPACITY],
    len: usize,
    /// A bit for each that is a later piece of a split command, and so no call.
    later_pieces: u32,
}

impl Run {
    pub const CAPACITY: usize = u32::BITS as usize;

    #[inline(always)]
    pub fn add(&mut self, command: &Registered, is_later_piece: bool) {
        self.ids[self.len % Self::CAPACITY] = command.id as u16;
        self.later_pieces |= u32::from(is_later_piece) << self.len;
        self.len += 1;
    }

    /// The id of each command, with a bit for each of its operations.
    #[inline]
    fn by_command(&self) -> impl Iterator<Item = (usize, u32)> {
        let mut left = ((1u64 << self.len) - 1) as u32;
        std::iter::from_fn(move || {
            let id = *self.ids.get(left.trailing_zeros() as usize)?;
            let ids = self.ids[..self.len].iter().rev();
            let same = ids.fold(0, |same, &other| same << 1 | u32::from(other == id));
            left &= !same;
            Some((usize::from(id), same))
        })
    }
}

impl Context<'_> {
    /// Runs a request that has been resolved and permitted, and writes its reply unless it blocks.
    /// `first_hash` is the hash of word 1, if known. Returns whether it succeeded.
    #[inline(always)]
    pub fn execute(
        &mut self,
        command: &'static Registered,
        request: Request,
        first_hash: Option<u64>,
        reply: &mut Reply,
    ) -> bool {
        self.execute_piece(command, request, first_hash, Some(request), reply)
    }

    /// Runs a command for one of its keys; see [`crate::Split`]. The first piece comes with the
    /// `whole` request, and stands for it in statistics.
    #[inline(always)]
    pub fn execute_piece(
        &mut self,
        command: &'static Registered,
        request: Request,
        first_hash: Option<u64>,
        whole: Option<Request>,
        reply: &mut Reply,
    ) -> bool {
        let started_nanos = self.clock_nanos;
        if self.settings().monitored
            && let Some(whole) = whole
        {
            self.host.monitor(&self.caller, command, whole, self.outputs);
        }
        let reply_start = reply.position();
        let outcome = self.run(command, request, first_hash, false, reply);
        self.clock_nanos = self.host.nanos();
        let nanos = self.clock_nanos.saturating_sub(started_nanos);
        if self.shards[0].hot_keys.is_some() {
            self.count_for_hot_keys(command, request, nanos, reply.len_since(reply_start));
        }
        match whole {
            Some(whole) if outcome.is_some() => self.count_call(command, whole, nanos),
            // A call that blocks is counted when its wait ends.
            Some(_) => {}
            None => self.shards[0].stats.commands[command.id].nanos += nanos,
        }
        outcome.unwrap_or(true)
    }

    /// Whether nothing needs the time of each fast command on its own, so that
    /// [`Self::execute_untimed`] may be used.
    #[inline]
    pub fn may_time_in_runs(&self) -> bool {
        const COARSE_NANOS: u64 = 1_000_000;
        let settings = self.settings();
        !settings.monitored
            && settings.slow_nanos >= COARSE_NANOS
            && self.shards[0].hot_keys.is_none()
    }

    /// [`Self::execute`] of a command that cannot block, without reading the clock, which costs as
    /// much as a look-up. [`Self::count_run`] must follow a run of these.
    #[inline(always)]
    pub fn execute_untimed(
        &mut self,
        command: &'static Registered,
        request: Request,
        first_hash: Option<u64>,
        reply: &mut Reply,
    ) {
        self.run(command, request, first_hash, false, reply);
    }

    /// Counts untimed operations, each with their mean time. If together they were slow, the `last`
    /// takes the blame.
    pub fn count_run(&mut self, run: &Run, command: &Registered, last: Request) {
        let started_nanos = std::mem::replace(&mut self.clock_nanos, self.host.nanos());
        let (nanos, shard) = (self.clock_nanos.saturating_sub(started_nanos), &mut *self.shards[0]);
        for (id, operations) in run.by_command() {
            let calls = u64::from((operations & !run.later_pieces).count_ones());
            let share = nanos * u64::from(operations.count_ones()) / run.len as u64;
            shard.stats.count_calls(id, calls, share, shard.settings.latency_tracking && calls > 0);
        }
        if nanos >= shard.settings.slow_nanos {
            self.host.slow(&self.caller, command, last, nanos);
        }
    }

    /// [`Self::execute`] from inside another command, as a script does.
    pub fn call(
        &mut self,
        command: &'static Registered,
        request: Request,
        reply: &mut Reply,
    ) -> bool {
        self.clock_nanos = self.host.nanos();
        self.execute(command, request, None, reply)
    }

    /// Answers a request with an error in place of running it.
    pub fn reject(&mut self, command: Option<&Registered>, error: &Error, reply: &mut Reply) {
        self.shards[0].stats.count_rejection(command, error);
        reply.error(error.text());
    }

    /// Answers for a command that counts as having run and failed.
    pub fn fail(
        &mut self,
        command: &Registered,
        request: Request,
        error: &Error,
        reply: &mut Reply,
    ) {
        if self.settings().monitored {
            self.host.monitor(&self.caller, command, request, self.outputs);
        }
        self.shards[0].stats.count_call(command, 0, false);
        self.shards[0].stats.count_failure(command, error);
        reply.error(error.text());
    }

    /// Returns whether the handler succeeded, or `None` if it blocked.
    #[inline(always)]
    pub(crate) fn run(
        &mut self,
        command: &'static Registered,
        request: Request,
        first_hash: Option<u64>,
        retrying: bool,
        reply: &mut Reply,
    ) -> Option<bool> {
        let start = reply.position();
        let running = Running { writes: command.has(Flag::Write), retrying, ..Running::default() };
        let outer = std::mem::replace(&mut self.running, running);
        let result = (command.run)(self, Args::new(command, request, first_hash), reply);
        // Passing `request` itself would keep it in memory, and copying it from there to `Args` stalls.
        let copy = || request.slice(0, request.len());
        if self.running.changed && !self.running.effect_replaced && self.records_effects() {
            self.record_request(command, copy());
        }
        if self.caller.is(CallerFlags::TRACKS_READS) && command.has(Flag::ReadOnly) {
            self.track_reads(command, copy());
        }
        if let Err(error) = &result {
            self.replace_reply(command, copy(), error, start, reply);
        }
        let running = std::mem::replace(&mut self.running, outer);
        (!running.blocked).then_some(result.is_ok())
    }

    #[inline(never)]
    fn record_request(&mut self, command: &Registered, request: Request) {
        self.effect_with(|effect| {
            effect.array(request.len());
            effect.bulk(command.logged_name(request));
            effect.words(request.slice(1, request.len()));
        });
    }

    #[cold]
    fn replace_reply(
        &mut self,
        command: &Registered,
        request: Request,
        error: &Error,
        start: usize,
        reply: &mut Reply,
    ) {
        // A script is passed on whole, with the calls that failed where it first ran.
        let has_succeeded_before = command.has(Flag::Write)
            && self.caller.is(CallerFlags::REPLAY)
            && !self.caller.is(CallerFlags::IN_SCRIPT);
        let fatal = has_succeeded_before.then(|| error.of_replayed(command, request)).flatten();
        reply.truncate(start);
        reply.error(fatal.as_ref().unwrap_or(error).text());
        self.shards[0].stats.count_failure(command, error);
    }

    #[inline(always)]
    pub(crate) fn count_call(&mut self, command: &Registered, request: Request, nanos: u64) {
        let shard = &mut *self.shards[0];
        shard.stats.count_call(command, nanos, shard.settings.latency_tracking);
        if nanos >= shard.settings.slow_nanos {
            self.host.slow(&self.caller, command, request, nanos);
        }
    }

    /// Whether anything wants effects. If not, building one can be skipped.
    #[inline]
    pub fn records_effects(&self) -> bool {
        self.settings().records_effects
    }

    /// Records a deterministic command that repeats what the handler did, in place of the request.
    /// May be called several times. Without it, a request that changed a key is its own effect.
    /// The first word is a declared name or [`Registered::logged_name`], never the client's.
    #[inline]
    pub fn effect(&mut self, words: &[&[u8]]) {
        self.effect_with(|effect| effect.bulks(words));
    }

    /// [`Self::effect`], written as one array of bulk strings. `write` runs only if it is wanted.
    #[inline]
    pub fn effect_with(&mut self, write: impl FnOnce(&mut Reply)) {
        self.running.effect_replaced = true;
        if self.records_effects() {
            self.outputs.add_effect(self.caller.db, write);
        }
    }

    /// Makes the request its own effect, although it changed no key.
    pub fn mark_changed(&mut self) {
        self.running.changed = true;
        self.shards[0].stats.changes += 1;
    }

    /// Says that the effects which follow need not be atomic with the earlier ones.
    pub fn end_unit(&mut self) {
        self.outputs.start_sequel();
    }
}
