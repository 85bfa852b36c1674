//! MULTI, EXEC and WATCH, and the other commands whose effect planning follows itself.

use std::ops::Range;

use pinion_engine::{CallerFlags, Error, Flag, FlagSet, Registered, ShardSet};
use pinion_resp::number::parse_i64;
use pinion_resp::{Limits, Parser};

use super::{Planner, Role, Stop};
use crate::runtime::batch::{Action, Call, Job, Join};
use crate::runtime::clients::{OneShot, kept_bytes};
use crate::runtime::hub::RuntimeContext;
use crate::runtime::rules::{Demand, Route};

const ABORTED: Error = Error::fixed("EXECABORT Transaction discarded because of previous errors.");

/// An open transaction.
#[derive(Clone, Copy, Default)]
pub struct Multi {
    /// Where its commands start in the queue.
    pub start: usize,
    pub count: usize,
    /// Whether a command was refused, so that EXEC will be too.
    pub has_error: bool,
    /// The flags that any of its commands has.
    pub any_flags: FlagSet,
    /// The flags that any of them lacks.
    pub lacked_flags: FlagSet,
    pub may_write: bool,
    /// Kept in cluster mode.
    pub demand: Demand,
}

impl Planner<'_> {
    pub(super) fn enqueue(
        &mut self,
        command: &'static Registered,
        role: Role,
        words: Range<u32>,
        route: Route,
    ) -> Option<Stop> {
        let request = self.batch.request(&words);
        let may_write = self.may_write(command, request);
        let (queue, cursor) = (&mut self.intake.queue, &mut self.intake.cursor);
        let multi = cursor.multi.as_mut().expect("only an open transaction queues");
        multi.has_error |= cursor.one_shot.contains(OneShot::REDIRECTED);
        if !multi.has_error {
            request.write_to(queue);
            multi.count += 1;
            multi.any_flags = multi.any_flags.union(command.flag_set);
            if role == Role::Select {
                multi.any_flags = multi.any_flags.union(FlagSet::of(&[Flag::Session]));
            }
            multi.lacked_flags = multi.lacked_flags.union(command.flag_set.complement());
            multi.may_write |= may_write;
            if self.setting.rules.config.cluster_enabled && !self.intake.replays {
                multi.demand.add(Demand::of(&self.setting.runtime.shared, command, request));
            }
        }
        cursor.queue_len = queue.len();
        cursor.last_command = Some(command);
        if let Route::Moving(slot) = route {
            return Some(self.confirm_queued(command, &words, slot));
        }
        // The words are in the queue now, and will come back with EXEC.
        self.batch.bytes.truncate(self.batch.spans[words.start as usize].start as usize);
        self.batch.spans.truncate(words.start as usize);
        let unit = self.begin_unit(CallerFlags::empty());
        self.canned(unit, |reply| reply.raw(b"+QUEUED\r\n"));
        None
    }

    /// Plans a command that has a role and is not queued.
    pub(super) fn special(
        &mut self,
        command: &'static Registered,
        role: Role,
        words: Range<u32>,
        route: Route,
    ) -> Option<Stop> {
        let multi = self.intake.cursor.multi;
        // The handlers of MULTI, EXEC, DISCARD and WATCH answer by this flag.
        let extra =
            if multi.is_some() { CallerFlags::IN_TRANSACTION } else { CallerFlags::empty() };
        let call = self.resolved(command, words.clone(), None);
        let shards = self.shards_of(&call, None);
        if let (Role::Exec, Some(multi)) = (role, multi) {
            return self.exec(multi, call, route);
        }
        match self.needs_guard(route) {
            true => self.guarded(command, words.clone(), route, extra),
            false => self.call_on(command, words.clone(), shards, extra),
        }
        let cursor = &mut self.intake.cursor;
        if role == Role::Watch && multi.is_none() {
            let names = self.batch.request(&words).iter().skip(1);
            cursor.watched_bytes += names.map(kept_bytes).sum::<usize>();
        }
        match (role, multi) {
            (Role::Multi, None) => {
                cursor.multi = Some(Multi { start: cursor.queue_len, ..Multi::default() })
            }
            // Planning knows no key's shard while a script is busy.
            (Role::Watch, None) if self.setting.busy.is_some() => {
                cursor.watched = self.setting.runtime.all_shards();
            }
            (Role::Watch, None) => cursor.watched |= shards,
            (Role::Discard, Some(_)) | (Role::Unwatch | Role::Reset, _) => self.end_transaction(),
            (Role::Select, _) => {
                let db = parse_i64(self.batch.request(&words).word(1))
                    .and_then(|db| usize::try_from(db).ok());
                cursor.db = db
                    .filter(|&db| db < self.setting.runtime.shared.database_count)
                    .unwrap_or(cursor.db);
            }
            _ => {}
        }
        self.stop_after(command.flag_set)
    }

    /// Closes any open transaction and ends the client's watches.
    pub(super) fn end_transaction(&mut self) {
        self.intake.cursor.multi = None;
        let mut watched = self.take_watches();
        if watched.is_empty() {
            return;
        } else if self.setting.busy.is_some() {
            watched = self.home();
        }
        let unit = self.begin_unit(CallerFlags::empty());
        for shard in watched.iter().map(ShardSet::one) {
            let job =
                Job::on(shard, |cx| cx.on_real_shards(|cx| _ = cx.unwatch(cx.caller.client.id)));
            self.push(Action::Job(job), shard, unit, Join::Dropped, false);
        }
    }

    /// The shards in which the client has watched keys, and is about to stop.
    fn take_watches(&mut self) -> ShardSet {
        self.intake.cursor.watched_bytes = 0;
        std::mem::take(&mut self.intake.cursor.watched)
    }

    fn exec(&mut self, multi: Multi, exec: Call, route: Route) -> Option<Stop> {
        let unit = self.begin_unit(CallerFlags::IN_TRANSACTION | self.flag_unreleased_writes());
        self.intake.cursor.last_command = Some(exec.command);
        if multi.has_error || self.intake.cursor.one_shot.contains(OneShot::REDIRECTED) {
            let request = self.batch.request(&exec.words).to_owned();
            let job = Job::replying(self.home(), move |cx, reply| {
                cx.fail(exec.command, request.as_request(), &ABORTED, reply)
            });
            self.push(Action::Job(job), self.home(), unit, Join::Whole, false);
            self.end_transaction();
            return None;
        }
        self.intake.cursor.multi = None;
        let watched = self.take_watches();
        let calls = self.dequeue(multi, route.slot());
        let shards = self.batch.queued[calls.clone()]
            .iter()
            .fold(watched, |all, call| all | self.shards_of(call, route.slot()));
        let divisible = shards.has_several()
            && watched.is_empty()
            && !self.needs_guard(route)
            && !self.batch.is_past_ceiling()
            && !multi.any_flags.has(Flag::Session)
            && self.flags.contains(CallerFlags::UNRESTRICTED)
            && self.batch.queued[calls.clone()].iter().all(|call| self.needs_no_loan(call));
        if divisible {
            self.divide(calls, exec, shards, unit);
            return None;
        }
        self.batch.queued.push(exec);
        let calls = calls.start as u32..calls.end as u32 + 1;
        let action = Action::Transaction(calls, self.needs_guard(route).then_some(route));
        self.push(
            action,
            if shards.is_empty() { self.home() } else { shards },
            unit,
            Join::Whole,
            true,
        );
        self.stop_after(multi.any_flags)
    }

    /// Moves a transaction's commands into the batch's `queued`.
    fn dequeue(&mut self, multi: Multi, slot: Option<u16>) -> Range<usize> {
        let (first, commands) = (self.batch.queued.len(), self.setting.runtime.shared.commands);
        let mut rest = &self.intake.queue[multi.start..];
        while let Ok((first_span, parsed)) =
            self.batch.parse(&mut Parser::default(), rest, Limits::TRUSTED)
            && let Some((words, len)) = self.batch.keep_request(first_span, parsed, rest)
        {
            let request = self.batch.request(&words);
            let resolved = commands.resolve_as(self.flags, request);
            let call =
                self.resolved(resolved.ok().expect("it resolved when it was queued"), words, slot);
            self.batch.queued.push(call);
            rest = &rest[len..];
        }
        first..self.batch.queued.len()
    }

    /// Plans a transaction as separate operations, which shards run in parallel. It is atomic all
    /// the same, since they follow each other in one batch and waiters are served only after them.
    fn divide(&mut self, calls: Range<usize>, exec: Call, shards: ShardSet, unit: u32) {
        self.canned(unit, |reply| reply.array(calls.len()));
        for index in calls.clone() {
            self.dispatch(self.batch.queued[index].clone(), None, unit, false);
        }
        self.batch.queued.truncate(calls.start);
        let mut exec = Some(exec);
        for shard in shards.iter().map(ShardSet::one) {
            self.push(
                exec.take().map_or(Action::Settle, Action::Call),
                shard,
                unit,
                Join::Dropped,
                true,
            );
        }
    }
}
