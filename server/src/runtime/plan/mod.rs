//! Planning: turning a connection's input into its share of a batch.
//!
//! Planning changes nothing but the batch and the connection's cursor, so it can be taken back when the
//! epoch has moved on or a script turns busy.

mod admission;
mod commands;
mod departed;
mod intake;
mod large;
mod repeats;
mod roles;
mod routing;
mod slots;
mod transaction;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use admission::LOADING;
pub use commands::COMMANDS;
pub use intake::Intake;
use pinion_engine::{Caller, CallerFlags, Error, Flag, FlagSet, Registered, ShardSet};
use pinion_resp::{Limits, Parsed, Parser, ProtocolError};
pub use repeats::Admitted;
use roles::Role;
pub use roles::Roles;

use crate::runtime::batch::{Action, Batch, Call, Job, Join, Sender};
use crate::runtime::clients::{Modes, OneShot};
use crate::runtime::hub::{BusyScript, Runtime};
use crate::runtime::rules::{Pause, Permissions, Route, Rules};

/// A batch takes no further request once it has this many operations, or this many bytes of
/// requests or of expected replies. It then fits into a core's own cache.
pub const BATCH_OPS: usize = 1024;
pub const BATCH_BYTES: usize = 256 << 10;

/// What planning reads besides the connection.
pub struct Setting<'a> {
    pub runtime: &'static Runtime,
    pub rules: &'a Rules,
    pub roles: &'a Roles,
    pub admitted: &'a RefCell<Admitted>,
    /// The planning core's shard, which runs commands that have no key.
    pub home: usize,
    pub busy: Option<BusyScript>,
    /// The most operations that any share may have.
    pub max_ops: usize,
}

/// Why a share ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// No whole request is left.
    Drained,
    /// The share or the batch is full.
    Full,
    /// The next request is large, and must be the first of a batch.
    Large,
    /// What follows depends on the result of the last command.
    Barrier,
    /// As `Barrier`, and the last command may change the session.
    Session,
    /// The next command must wait for a pause, or a busy script, to end.
    Paused,
    /// The stream cannot be read further.
    Broken,
}

/// The planning of one share.
struct Planner<'a> {
    intake: &'a mut Intake,
    batch: &'a mut Batch,
    setting: &'a Setting<'a>,
    user: &'a dyn Permissions,
    /// The caller's flags between commands.
    flags: CallerFlags,
    /// Whether the reply to the current request is dropped.
    muted: bool,
    /// The first sender of the share.
    first_sender: usize,
    first_op: usize,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.ops.len() >= BATCH_OPS
            || self.bytes.len() >= BATCH_BYTES
            || self.raises_epoch
            || self.is_closed
    }

    /// Adds a job that belongs to no connection.
    pub fn push_job(&mut self, job: Arc<Job>, rules: &Rules) {
        self.senders.push(Sender { caller: Caller::SERVER, withdrawn: AtomicBool::new(false) });
        self.raises_epoch |= job.raises_epoch;
        self.has_jobs = true;
        // A job may touch any key of its shards.
        let linked = job.shards.iter().any(|shard| rules.links.shards.contains(shard));
        let shards = if linked { job.shards | rules.links.shards } else { job.shards };
        self.push(Action::Job(job), shards, self.ops.len() as u32, Join::Dropped, true);
    }

    /// Parses the first request of `input`. Returns its first span too.
    #[inline(always)]
    fn parse(
        &mut self,
        parser: &mut Parser,
        input: &[u8],
        limits: Limits,
    ) -> Result<(usize, Parsed), ProtocolError> {
        Ok((self.spans.len(), parser.parse(input, 0, limits, &mut self.spans, &mut self.bytes)?))
    }

    /// Copies that request into the batch, if it is whole. Returns its words, which a blank line
    /// lacks, and its length.
    #[inline(always)]
    fn keep_request(
        &mut self,
        first_span: usize,
        parsed: Parsed,
        input: &[u8],
    ) -> Option<(Range<u32>, usize)> {
        let len = match parsed {
            Parsed::Request { end } => {
                let offset = self.bytes.len() as u32;
                self.spans[first_span..].iter_mut().for_each(|span| span.start += offset);
                self.bytes.extend_from_slice(&input[..end]);
                end
            }
            Parsed::Inline { end } | Parsed::Empty { end } => end,
            Parsed::Incomplete => return None,
        };
        Some((first_span as u32..self.spans.len() as u32, len))
    }
}

impl Planner<'_> {
    fn run(mut self) -> Stop {
        // A feed waits as a whole, so that none of its transactions is cut in two.
        if self.intake.replays
            && (self.setting.busy.is_some() || self.setting.rules.pause != Pause::None)
        {
            return Stop::Paused;
        }
        let limits = self.intake.limits(self.setting.rules);
        let end_op = self.batch.ops.len() + self.intake.max_ops.min(self.setting.max_ops);
        loop {
            if !self.batch.is_full() {
                self.plan_repeats(end_op, limits);
            }
            if self.intake.backlog() == 0 {
                return Stop::Drained;
            }
            // A master's transaction stays in one batch, with its bytes.
            let may_stop = !self.intake.replays || self.intake.cursor.multi.is_none();
            if may_stop && (self.batch.ops.len() >= end_op || self.batch.is_full()) {
                return Stop::Full;
            }
            let Intake { input, cursor, .. } = &mut *self.intake;
            let unplanned = &input[cursor.consumed..];
            let (first_span, parsed) = match self.batch.parse(&mut cursor.parser, unplanned, limits)
            {
                Ok((first_span, Parsed::Request { end })) if self.intake.is_large(end) => {
                    return self.plan_large(first_span, end);
                }
                Ok(parsed) => parsed,
                Err(error) => return self.break_off(error),
            };
            let Some((words, len)) =
                self.batch.keep_request(first_span, parsed, self.intake.unplanned())
            else {
                return Stop::Drained;
            };
            if words.is_empty() {
                self.intake.cursor.consumed += len;
            } else if let Some(stop) = self.request(words, len) {
                return stop;
            }
        }
    }

    /// Plans one request of `len` bytes, unless it must wait.
    #[inline]
    fn request(&mut self, words: Range<u32>, len: usize) -> Option<Stop> {
        const ENDS_SHARE: FlagSet = FlagSet::of(&[Flag::Session, Flag::Blocking, Flag::Offloads]);
        let request = self.batch.request(&words);
        let resolved = self.setting.runtime.shared.commands.resolve_as(self.flags, request);
        if resolved.as_ref().is_ok_and(|command| self.setting.roles.counts_clients(command)) {
            self.drop_departed();
        }
        let request = self.batch.request(&words);
        let role = resolved.as_ref().map_or(Role::Plain, |command| self.setting.roles.of(command));
        let one_shot = self.intake.cursor.one_shot;
        self.muted = (self.intake.profile.modes.contains(Modes::REPLY_OFF)
            || one_shot.contains(OneShot::SKIP_REPLY))
            && !role.always_replies();

        // CLIENT CACHING waits for the next command that is no CLIENT command, unless tracking changes.
        let keeps_caching_choice = !one_shot.is_empty()
            && resolved.as_ref().is_ok_and(|command| {
                command.parent_name() == "client" && command.name != "client|tracking"
            });

        let stop = match resolved {
            Err(_) if is_http(request.word(0)) => return Some(Stop::Broken),
            Err(rejection) => self.reject(rejection.command, rejection.error.into()),
            Ok(command) if self.awaits_memory_verdict(command, role) => return Some(Stop::Barrier),
            Ok(command) => match self.admit(command, role, request) {
                Err(refusal) => self.reject(Some(command), refusal),
                Ok(_) if self.is_paused(command, role, request) => return Some(Stop::Paused),
                Ok(Route::Held) => return Some(Stop::Paused),
                Ok(route) if self.intake.cursor.multi.is_some() && role.is_queued() => {
                    self.enqueue(command, role, words, route)
                }
                Ok(route) if role != Role::Plain => self.special(command, role, words, route),
                Ok(route) if !command.flag_set.has_any(ENDS_SHARE) => {
                    self.command(command, words, route);
                    self.remember(command);
                    None
                }
                Ok(_) if self.link_first(command, &words) => return Some(Stop::Barrier),
                Ok(route) => self.last_command(command, words, route),
            },
        };
        let cursor = &mut self.intake.cursor;
        cursor.consumed += len;
        cursor.commands += 1;
        cursor.one_shot = if cursor.multi.is_some() {
            one_shot - OneShot::SKIP_REPLY
        } else if keeps_caching_choice {
            one_shot & OneShot::INVERT_TRACKING
        } else {
            OneShot::empty()
        };
        stop
    }

    /// Plans a command that may end the share.
    fn last_command(
        &mut self,
        command: &'static Registered,
        words: Range<u32>,
        route: Route,
    ) -> Option<Stop> {
        let may_block = routing::may_block(command, self.batch.request(&words));
        self.command(command, words, route);
        self.stop_after(command.flag_set).or(may_block.then_some(Stop::Barrier))
    }

    fn stop_after(&mut self, flags: FlagSet) -> Option<Stop> {
        self.batch.raises_epoch |= flags.has(Flag::Epoch);
        flags.has(Flag::Session).then_some(Stop::Session)
    }

    /// The caller's flags for the current request.
    #[inline]
    fn caller_flags(&self) -> CallerFlags {
        let (mut flags, one_shot) = (self.flags, self.intake.cursor.one_shot);
        if !one_shot.is_empty() {
            if one_shot.contains(OneShot::INVERT_TRACKING) {
                flags ^= CallerFlags::TRACKS_READS;
            }
            flags.set(CallerFlags::ASKING, one_shot.contains(OneShot::ASKING));
        }
        flags
    }

    /// Makes the caller, with `extra` flags, the sender of the operations that follow.
    #[inline]
    fn begin_unit(&mut self, extra: CallerFlags) -> u32 {
        let Intake { recipient, cursor, profile, .. } = &*self.intake;
        let flags = self.caller_flags() | extra;
        let senders = &mut self.batch.senders;
        let same = |last: &Sender| last.caller.flags == flags && last.caller.db == cursor.db;
        if !senders[self.first_sender..].last().is_some_and(same) {
            let caller =
                Caller { client: *recipient, db: cursor.db, protocol: profile.protocol, flags };
            senders.push(Sender { caller, withdrawn: AtomicBool::new(false) });
        }
        self.batch.ops.len() as u32
    }

    #[inline]
    fn push(&mut self, action: Action, shards: ShardSet, unit: u32, join: Join, settles: bool) {
        self.batch.push(
            action,
            shards,
            unit,
            if self.muted { Join::Dropped } else { join },
            settles,
        );
    }

    /// Adds a reply that needs no shard.
    fn canned(&mut self, unit: u32, write: impl FnOnce(&mut pinion_resp::Reply)) {
        let start = self.batch.bytes.len() as u32;
        write(&mut pinion_resp::Reply::new(&mut self.batch.bytes, self.intake.profile.protocol));
        let bytes = start..self.batch.bytes.len() as u32;
        self.push(Action::Canned(bytes), ShardSet::EMPTY, unit, Join::Whole, false);
    }

    /// Adds a call that runs on the home shard and those in `shards`.
    fn call_on(
        &mut self,
        command: &'static Registered,
        words: Range<u32>,
        shards: ShardSet,
        extra: CallerFlags,
    ) {
        let unit = self.begin_unit(extra);
        let shards = if shards.is_empty() { self.home() } else { shards };
        self.intake.cursor.last_command = Some(command);
        self.push(
            Action::Call(Call { command, words, hash: None }),
            shards,
            unit,
            Join::Whole,
            true,
        );
    }

    fn home(&self) -> ShardSet {
        ShardSet::one(self.setting.home)
    }

    fn break_off(&mut self, error: ProtocolError) -> Stop {
        log::debug!("Protocol error ({error}) from client {}", self.intake.recipient.id);
        self.muted = false;
        self.reject(None, Error::new(format_args!("Protocol error: {error}")).into());
        Stop::Broken
    }
}

/// A web page can make a browser send commands inside an HTTP request.
#[cold]
fn is_http(name: &[u8]) -> bool {
    let found = name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:");
    if found {
        log::debug!("Closing a connection that speaks HTTP, which may be a cross-protocol attack");
    }
    found
}
