//! Planning: turning a connection's input into its share of a batch.
//!
//! Planning changes nothing but the batch and a [`Progress`], so it can be taken back when the
//! epoch has moved on or a script turns busy.

mod admission;
mod huge;
mod repeats;
mod roles;
mod routing;
mod slots;
mod transaction;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pinion_engine::{Caller, CallerFlags, Error, Flag, FlagSet, Recipient, Registered, ShardSet};
use pinion_resp::{Limits, Parsed, Parser, ProtocolError};
use repeats::Admitted;
use roles::Role;
pub use roles::Roles;
use transaction::Multi;

use crate::acl::User;
use crate::batch::{Action, Batch, Call, HUGE_BYTES, Join, Sender, Share};
use crate::client::{Modes, OneShot, Profile};
use crate::cluster::slots::Route;
use crate::departures::drop_clients;
use crate::job::Job;
use crate::rules::{Pause, Rules};
use crate::server::{BusyScript, Server};

/// A batch takes no further request once it has this many operations, or this many bytes of
/// requests or of expected replies. It then fits into a core's own cache.
pub const BATCH_OPS: usize = 1024;
pub const BATCH_BYTES: usize = 256 << 10;

/// What planning reads besides the connection.
pub struct Setting<'a> {
    pub server: &'static Server,
    pub rules: &'a Rules,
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
    /// The next request is huge, and must be the first of a batch.
    Huge,
    /// What follows depends on the result of the last command.
    Barrier,
    /// As `Barrier`, and the last command may change the session.
    Session,
    /// The next command must wait for a pause, or a busy script, to end.
    Paused,
    /// The stream cannot be read further.
    Broken,
}

/// How far a connection's input is planned, and what that has set.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Bytes of the input.
    consumed: usize,
    parser: Parser,
    pub db: usize,
    multi: Option<Multi>,
    /// Bytes of the transaction queue.
    queue_len: usize,
    /// The shards in which the client watches keys.
    pub watched: ShardSet,
    pub one_shot: OneShot,
    pub last_command: Option<&'static Registered>,
    pub commands: u64,
}

/// A connection's side of planning.
pub struct Intake {
    recipient: Recipient,
    is_local: bool,
    /// Whether the requests come from a log or a master, and are applied without question.
    replays: bool,
    /// Whether they are a master's, which go on to this server's replicas as they came.
    pub relays: bool,
    profile: Profile,
    /// The profile's user, as of an epoch.
    user: Option<(u64, Arc<User>)>,
    input: Vec<u8>,
    /// Where in the batch's bytes a huge request lies that has left the input.
    moved: Option<Range<usize>>,
    /// The commands between MULTI and EXEC, in wire form.
    queue: Vec<u8>,
    pub progress: Progress,
    /// The progress before the share that is in flight.
    committed: Progress,
    /// The most operations that the next share may have.
    pub max_ops: usize,
}

/// The planning of one share.
struct Planner<'a> {
    intake: &'a mut Intake,
    batch: &'a mut Batch,
    setting: &'a Setting<'a>,
    user: &'a User,
    /// The caller's flags between commands.
    flags: CallerFlags,
    /// Whether the reply to the current request is dropped.
    muted: bool,
    /// The first sender of the share.
    first_sender: usize,
    first_op: usize,
    admitted: Admitted,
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

    /// Copies the first request of `input` into the batch. Returns its words, which a blank line
    /// lacks, and its length.
    #[inline(always)]
    fn read_request(
        &mut self,
        parser: &mut Parser,
        input: &[u8],
        limits: Limits,
    ) -> Result<Option<(Range<u32>, usize)>, ProtocolError> {
        let first = self.spans.len();
        let len = match parser.parse(input, 0, limits, &mut self.spans, &mut self.bytes)? {
            Parsed::Request { end } => {
                let offset = self.bytes.len() as u32;
                self.spans[first..].iter_mut().for_each(|span| span.start += offset);
                self.bytes.extend_from_slice(&input[..end]);
                end
            }
            Parsed::Inline { end } | Parsed::Empty { end } => end,
            Parsed::Incomplete => return Ok(None),
        };
        Ok(Some((first as u32..self.spans.len() as u32, len)))
    }
}

impl Intake {
    pub fn new(recipient: Recipient, profile: Profile, is_local: bool, replays: bool) -> Self {
        Self {
            recipient,
            is_local,
            replays,
            relays: false,
            profile,
            user: None,
            input: Vec::new(),
            moved: None,
            queue: Vec::new(),
            progress: Progress::default(),
            committed: Progress::default(),
            max_ops: BATCH_OPS / 8,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn set_profile(&mut self, profile: Profile) {
        (self.profile, self.user) = (profile, None);
    }

    #[inline]
    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// The bytes of input that are not yet planned.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.input.len() - self.progress.consumed
    }

    #[inline]
    pub fn input_len(&self) -> usize {
        self.input.len()
    }

    /// The length of the requests in the share that is in flight.
    #[inline]
    pub fn planned_bytes(&self) -> usize {
        self.progress.consumed - self.committed.consumed + self.moved.as_ref().map_or(0, Range::len)
    }

    #[inline]
    pub fn input_capacity(&self) -> usize {
        self.input.capacity()
    }

    /// How many commands are queued, inside MULTI, and their bytes.
    pub fn queued(&self) -> (Option<usize>, usize) {
        (self.progress.multi.map(|multi| multi.count), self.queue.len())
    }

    /// Adds the connection's share to the batch, if it has one. Until [`Self::commit`] or
    /// [`Self::roll_back`], it must not be planned again.
    pub fn plan(&mut self, batch: &mut Batch, setting: &Setting) -> Stop {
        let rules = setting.rules;
        let user = match self.user.take() {
            Some((epoch, user)) if epoch == rules.epoch => user,
            _ => {
                self.check_subscribed(setting.server);
                rules.acl.user(&self.profile.user)
            }
        };
        let mut flags = self.profile.flags;
        flags.set(CallerFlags::REPLAY, self.replays);
        flags.set(CallerFlags::UNRESTRICTED, self.replays || user.is_unrestricted());
        let (first_op, first_sender) = (batch.ops.len(), batch.senders.len());
        let connection = self.recipient.connection as usize;
        let stop = Planner {
            intake: self,
            batch,
            setting,
            user: &user,
            flags,
            muted: false,
            first_sender,
            first_op,
            admitted: Admitted::default(),
        }
        .run();
        if batch.ops.len() > first_op {
            let (ops, senders) = (first_op..batch.ops.len(), first_sender..batch.senders.len());
            let planned = &self.input[self.committed.consumed..self.progress.consumed];
            let relayed = if self.relays { planned.to_vec() } else { Vec::new() };
            batch.shares.push(Share { connection, ops, senders, relayed });
        }
        self.user = Some((rules.epoch, user));
        stop
    }

    /// A change of slots, in an epoch, can end subscriptions without the client's doing.
    fn check_subscribed(&mut self, server: &Server) {
        if self.profile.flags.contains(CallerFlags::SUBSCRIBED)
            && let Some(client) = server.clients.get(self.recipient.id)
        {
            self.profile.flags &= client.session.lock().profile.flags | !CallerFlags::SUBSCRIBED;
        }
    }

    /// Undoes the planning of the share in `batch`.
    pub fn roll_back(&mut self, batch: &Batch) {
        self.take_back_moved(batch);
        self.progress = self.committed;
        self.queue.truncate(self.progress.queue_len);
    }

    /// Forgets what has been planned.
    #[inline]
    pub fn commit(&mut self) {
        self.moved = None;
        let progress = &mut self.progress;
        if progress.consumed * 2 >= self.input.len() {
            self.input.drain(..std::mem::take(&mut progress.consumed));
        }
        if !self.queue.is_empty() {
            let start = progress.multi.as_mut().map(|multi| std::mem::take(&mut multi.start));
            self.queue.drain(..start.unwrap_or(self.queue.len()));
            progress.queue_len = self.queue.len();
        }
        self.committed = *progress;
    }

    /// Gives back buffer memory that is not in use.
    pub fn shrink(&mut self) {
        for buffer in [&mut self.input, &mut self.queue] {
            buffer.shrink_to(buffer.len() * 2);
        }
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
        let authenticated = !self.must_authenticate();
        let limits = match self.intake.replays {
            true => Limits::TRUSTED,
            false => {
                Limits { max_bulk_len: self.setting.rules.config.max_bulk_bytes(), authenticated }
            }
        };
        let end_op = self.batch.ops.len() + self.intake.max_ops.min(self.setting.max_ops);
        loop {
            // A master's transaction stays in one batch, with its bytes.
            let may_stop = !self.intake.replays || self.intake.progress.multi.is_none();
            if may_stop && (self.batch.ops.len() >= end_op || self.batch.is_full()) {
                return Stop::Full;
            }
            if self.intake.backlog() >= HUGE_BYTES
                && let Some(stop) = self.plan_huge(limits)
            {
                return stop;
            }
            let Intake { input, progress, .. } = &mut *self.intake;
            let (words, len) = match self.batch.read_request(
                &mut progress.parser,
                &input[progress.consumed..],
                limits,
            ) {
                Ok(Some(request)) => request,
                Ok(None) => return Stop::Drained,
                Err(error) => return self.break_off(error),
            };
            if words.is_empty() {
                progress.consumed += len;
            } else if let Some(stop) = self.request(words, len) {
                return stop;
            } else if self.intake.progress.last_command.is_some_and(|last| self.admitted.has(last))
            {
                self.plan_repeats(end_op, limits);
            }
        }
    }

    /// Plans one request of `len` bytes, unless it must wait.
    #[inline]
    fn request(&mut self, words: Range<u32>, len: usize) -> Option<Stop> {
        const ENDS_SHARE: FlagSet = FlagSet::of(&[Flag::Session, Flag::Blocking]);
        let request = self.batch.request(&words);
        let resolved = self.setting.server.shared.commands.resolve_as(self.flags, request);
        if resolved.as_ref().is_ok_and(|command| self.setting.server.roles.counts_clients(command))
        {
            self.drop_departed();
        }
        let request = self.batch.request(&words);
        let admitted = std::mem::take(&mut self.admitted);
        let role =
            resolved.as_ref().map_or(Role::Plain, |command| self.setting.server.roles.of(command));
        let one_shot = self.intake.progress.one_shot;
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
                Ok(route) if self.intake.progress.multi.is_some() && role.is_queued() => {
                    self.enqueue(command, role, words, route)
                }
                Ok(route) if role != Role::Plain => self.special(command, role, words, route),
                Ok(route) if !command.flag_set.has_any(ENDS_SHARE) => {
                    self.command(command, words, route);
                    if one_shot.is_empty() {
                        self.admitted = admitted;
                        self.remember(command);
                    }
                    None
                }
                Ok(_) if self.link_first(command, &words) => return Some(Stop::Barrier),
                Ok(route) => self.last_command(command, words, route),
            },
        };
        let progress = &mut self.intake.progress;
        progress.consumed += len;
        progress.commands += 1;
        progress.one_shot = if progress.multi.is_some() {
            one_shot - OneShot::SKIP_REPLY
        } else if keeps_caching_choice {
            one_shot & OneShot::INVERT_TRACKING
        } else {
            OneShot::empty()
        };
        stop
    }

    /// Has the clients that have hung up dropped before the current request. Once for a batch is
    /// enough, since its requests were all read before it is planned.
    #[inline(never)]
    fn drop_departed(&mut self) {
        let is_skipped = self.intake.replays || self.setting.busy.is_some();
        if is_skipped || std::mem::replace(&mut self.batch.has_dropped_departed, true) {
            return;
        }
        let mut clients = self.setting.server.departures.departed();
        clients.retain(|&id| id != self.intake.recipient.id);
        if !clients.is_empty() {
            let job =
                Job::on(self.setting.server.all_shards(), move |cx| drop_clients(cx, &clients));
            let (unit, shards) = (self.begin_unit(CallerFlags::empty()), job.shards);
            self.push(Action::Job(job), shards, unit, Join::Dropped, true);
        }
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
        let (mut flags, one_shot) = (self.flags, self.intake.progress.one_shot);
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
        let Intake { recipient, progress, profile, .. } = &*self.intake;
        let flags = self.caller_flags() | extra;
        let senders = &mut self.batch.senders;
        let same = |last: &Sender| last.caller.flags == flags && last.caller.db == progress.db;
        if !senders[self.first_sender..].last().is_some_and(same) {
            let caller =
                Caller { client: *recipient, db: progress.db, protocol: profile.protocol, flags };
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
        self.intake.progress.last_command = Some(command);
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
