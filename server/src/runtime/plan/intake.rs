//! A connection's input, and how far it has been planned.
//!
//! A share may be taken back after it is planned, so the input and the state that planning follows
//! stay as they were until [`Intake::commit`].

use std::ops::Range;
use std::sync::Arc;

use pinion_engine::{CallerFlags, Recipient, Registered, ShardSet};
use pinion_resp::{Limits, Parser};

use super::transaction::Multi;
use super::{BATCH_OPS, Planner, Setting, Stop};
use crate::runtime::batch::{Batch, Share};
use crate::runtime::clients::{Modes, OneShot, Profile};
use crate::runtime::hub::Runtime;
use crate::runtime::rules::{Permissions, Rules};

/// How far a connection's input is planned, and what that has set.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// Bytes of the input.
    pub(super) consumed: usize,
    pub(super) parser: Parser,
    pub db: usize,
    pub(super) multi: Option<Multi>,
    /// Bytes of the transaction queue.
    pub(super) queue_len: usize,
    /// The shards in which the client watches keys.
    pub watched: ShardSet,
    pub watched_bytes: usize,
    pub one_shot: OneShot,
    pub last_command: Option<&'static Registered>,
    pub commands: u64,
}

/// A connection's side of planning.
pub struct Intake {
    pub(super) recipient: Recipient,
    pub(super) is_local: bool,
    /// Whether the requests come from a log or a master, and are applied without question.
    pub(super) replays: bool,
    /// Whether they are a master's, which go on to this server's replicas as they came.
    pub relays: bool,
    pub(super) profile: Profile,
    /// Whether it has ever been logged in, which RESET does not undo.
    was_authenticated: bool,
    /// The profile's user, as of an epoch.
    pub(super) user: Option<(u64, Arc<dyn Permissions>)>,
    /// Others may only append to it.
    pub input: Vec<u8>,
    /// Where in the batch's bytes a large request lies that has left the input.
    pub(super) moved: Option<Range<usize>>,
    /// The commands between MULTI and EXEC, in wire form.
    pub(super) queue: Vec<u8>,
    pub cursor: Cursor,
    /// The cursor as it was when the share in flight was planned.
    pub(super) checkpoint: Cursor,
    /// The most operations that the next share may have.
    pub max_ops: usize,
    /// Whether replies to earlier shares wait behind a fence.
    pub has_held_replies: bool,
}

impl Intake {
    pub fn new(recipient: Recipient, profile: Profile, is_local: bool, replays: bool) -> Self {
        Self {
            recipient,
            is_local,
            replays,
            relays: false,
            was_authenticated: profile.modes.contains(Modes::AUTHENTICATED),
            profile,
            user: None,
            input: Vec::new(),
            moved: None,
            queue: Vec::new(),
            cursor: Cursor::default(),
            checkpoint: Cursor::default(),
            max_ops: BATCH_OPS / 8,
            has_held_replies: false,
        }
    }

    pub fn recipient(&self) -> Recipient {
        self.recipient
    }

    pub fn set_recipient(&mut self, recipient: Recipient) {
        self.recipient = recipient;
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn set_profile(&mut self, profile: Profile) {
        self.was_authenticated |= profile.modes.contains(Modes::AUTHENTICATED);
        self.profile = profile;
        self.user = None;
    }

    /// Whether it has yet to show any password, and so must not be able to take much memory.
    pub fn is_stranger(&self, rules: &Rules) -> bool {
        !self.was_authenticated && rules.access.requires_password()
    }

    #[inline]
    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// The bytes of input that are not yet planned.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.input.len() - self.cursor.consumed
    }

    #[inline]
    pub(super) fn unplanned(&self) -> &[u8] {
        &self.input[self.cursor.consumed..]
    }

    #[inline]
    pub(super) fn must_authenticate(&self, rules: &Rules) -> bool {
        !self.profile.modes.contains(Modes::AUTHENTICATED) && rules.access.requires_password()
    }

    #[inline]
    pub fn limits(&self, rules: &Rules) -> Limits {
        if self.replays {
            return Limits::TRUSTED;
        }
        let authenticated = !self.must_authenticate(rules);
        Limits { max_bulk_len: rules.config.max_bulk_bytes(), authenticated }
    }

    #[inline]
    pub fn input_len(&self) -> usize {
        self.input.len()
    }

    /// The length of the requests in the share that is in flight.
    #[inline]
    pub fn planned_bytes(&self) -> usize {
        self.cursor.consumed - self.checkpoint.consumed + self.moved.as_ref().map_or(0, Range::len)
    }

    #[inline]
    pub fn input_capacity(&self) -> usize {
        self.input.capacity()
    }

    /// How many commands are queued, inside MULTI, and their bytes.
    pub fn queued(&self) -> (Option<usize>, usize) {
        (self.cursor.multi.map(|multi| multi.count), self.queue.len())
    }

    /// Adds the connection's share to the batch, if it has one. Until [`Self::commit`] or
    /// [`Self::roll_back`], it must not be planned again.
    pub fn plan(&mut self, batch: &mut Batch, setting: &Setting) -> Stop {
        // Here and not in `commit`, after which the core still adds what the last share has set: the
        // database that EXEC left selected, ASKING and the like.
        self.checkpoint = self.cursor;
        let rules = setting.rules;
        let user = match self.user.take() {
            Some((epoch, user)) if epoch == rules.epoch => user,
            _ => {
                self.check_subscribed(setting.runtime);
                rules.access.permissions(&self.profile.user)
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
            user: &*user,
            flags,
            muted: false,
            first_sender,
            first_op,
        }
        .run();
        if batch.ops.len() > first_op {
            let (ops, senders) = (first_op..batch.ops.len(), first_sender..batch.senders.len());
            let planned = &self.input[self.checkpoint.consumed..self.cursor.consumed];
            let relayed = if self.relays { planned.to_vec() } else { Vec::new() };
            batch.shares.push(Share { connection, ops, senders, relayed });
        }
        self.user = Some((rules.epoch, user));
        stop
    }

    /// A change of slots, in an epoch, can end subscriptions without the client's doing.
    fn check_subscribed(&mut self, runtime: &Runtime) {
        if self.profile.flags.contains(CallerFlags::SUBSCRIBED)
            && let Some(client) = runtime.clients.get(self.recipient.id)
        {
            self.profile.flags &= client.session.lock().profile.flags | !CallerFlags::SUBSCRIBED;
        }
    }

    /// Undoes the planning of the share in `batch`.
    pub fn roll_back(&mut self, batch: &Batch) {
        self.take_back_moved(batch);
        self.cursor = self.checkpoint;
        self.queue.truncate(self.cursor.queue_len);
    }

    /// Forgets what has been planned.
    #[inline]
    pub fn commit(&mut self) {
        self.moved = None;
        let cursor = &mut self.cursor;
        if cursor.consumed * 2 >= self.input.len() {
            self.input.drain(..std::mem::take(&mut cursor.consumed));
        }
        if !self.queue.is_empty() {
            let start = cursor.multi.as_mut().map(|multi| std::mem::take(&mut multi.start));
            self.queue.drain(..start.unwrap_or(self.queue.len()));
            cursor.queue_len = self.queue.len();
        }
    }

    /// Gives back buffer memory that is not in use.
    pub fn shrink(&mut self) {
        for buffer in [&mut self.input, &mut self.queue] {
            // Few sizes, so that what one buffer frees fits the next.
            buffer.shrink_to(if buffer.is_empty() { 0 } else { buffer.len().next_power_of_two() });
        }
    }
}
