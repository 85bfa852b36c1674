//! A connection, as its own core sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use pinion_engine::{CallerFlags, Flag, Recipient, Registered, ShardSet};
use pinion_net::{ConnId, Reactor};

use super::held::Held;
use super::moving::Placement;
use super::timers::{Timer, TimerId, Timers};
use crate::config::{Config, OutputLimit};
use crate::runtime::batch::Sink;
use crate::runtime::clients::{Activity, Client, Clients, Entry, Flush};
use crate::runtime::hub::FeedEnd;
use crate::runtime::plan::{Intake, Stop};

/// Where requests come from, and where replies go.
pub enum Link {
    Socket(ConnId),
    Feed(FeedEnd),
}

/// Where a connection's output goes once nothing holds it.
pub enum Outlet<'a> {
    Socket(&'a mut Reactor, ConnId),
    Feed(&'a mut Vec<u8>),
}

impl Link {
    #[inline]
    pub fn sink<'a>(&'a mut self, reactor: &'a mut Reactor) -> Outlet<'a> {
        match self {
            Self::Socket(conn) => Outlet::Socket(reactor, *conn),
            Self::Feed(feed) => Outlet::Feed(&mut feed.replies),
        }
    }
}

impl Sink for Outlet<'_> {
    #[inline]
    fn buffer(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Socket(reactor, conn) => reactor.output(*conn),
            Self::Feed(replies) => replies,
        }
    }

    fn attach(&mut self, bytes: Bytes) {
        match self {
            Self::Socket(reactor, conn) => reactor.attach_output(*conn, bytes),
            Self::Feed(replies) => replies.attach(bytes),
        }
    }
}

/// A command that has no reply yet.
pub struct Block {
    pub shards: ShardSet,
    pub timer: Option<TimerId>,
    pub muted: bool,
    pub grace: Grace,
}

/// WAIT blocks even when it need not wait, since that shows only once its batch has left. So a peer
/// that ends its input behind a command with no key gets this long for the reply.
const GRACE_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grace {
    Due,
    Running,
    Over,
    /// The command is running on another thread, and waits for nothing.
    Endless,
}

impl Grace {
    pub fn of(blocked: Option<&Registered>) -> Self {
        match blocked {
            Some(command) if command.has(Flag::Offloads) => Self::Endless,
            Some(command) if !command.keys.is_empty() => Self::Over,
            _ => Self::Due,
        }
    }
}

impl Block {
    /// For a client whose input has ended: whether it is to wait no longer.
    pub fn has_had_grace(&mut self, client: Recipient, timers: &mut Timers) -> bool {
        if self.grace == Grace::Due {
            self.grace = Grace::Running;
            timers.add(GRACE_PERIOD, Timer::Grace(client));
        }
        self.grace == Grace::Over
    }
}

/// How a connection is leaving its core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Departure {
    /// For a replica's threads.
    Asked,
    Detaching,
    /// For another core, once this one has published so many jobs.
    Moving {
        core: usize,
        after_jobs: u64,
    },
}

pub struct Connection {
    pub link: Link,
    pub client: Arc<Client>,
    pub intake: Intake,
    /// Why its latest share ended.
    pub stop: Stop,
    /// Whether its input may hold a request that is not yet planned.
    pub has_input: bool,
    pub in_flight: bool,
    /// Whether it is in the queue of connections to plan.
    pub is_ready: bool,
    pub block: Option<Block>,
    /// Whether its requests wait until it has read its replies.
    pub is_throttled: bool,
    pub is_reading: bool,
    /// Whether the peer will send no more.
    pub at_end: bool,
    /// Whether a timer is to look if it still reads, although it has ended its input.
    pub is_timed_for_stall: bool,
    /// Whether [`crate::runtime::clients::Departures`] watches it.
    pub is_watched: bool,
    /// Whether it has got a notice of the batch that is being delivered.
    pub is_notified: bool,
    pub held: Held,
    pub entry: Entry,
    /// Set when it is to be closed.
    pub closing: Option<Flush>,
    pub departure: Option<Departure>,
    pub placement: Placement,
    /// What the shards keep of its subscriptions and tracked prefixes.
    listening_bytes: usize,
    pub over_soft_limit_since: Option<Instant>,
    /// On the steady clock.
    pub last_active_ms: i64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    /// The replies to its latest share, which foretell those to the next.
    pub share_reply_bytes: usize,
    pub share_request_bytes: usize,
}

impl Connection {
    pub fn new(link: Link, client: Arc<Client>, intake: Intake) -> Self {
        let placement = Placement::new(intake.recipient().core as usize);
        Self {
            link,
            last_active_ms: client.created_ms,
            client,
            intake,
            stop: Stop::Drained,
            has_input: false,
            in_flight: false,
            is_ready: false,
            block: None,
            is_throttled: false,
            is_reading: true,
            at_end: false,
            is_timed_for_stall: false,
            is_watched: false,
            is_notified: false,
            held: Held::default(),
            entry: Entry::default(),
            closing: None,
            departure: None,
            placement,
            listening_bytes: 0,
            over_soft_limit_since: None,
            received_bytes: 0,
            sent_bytes: 0,
            share_reply_bytes: 0,
            share_request_bytes: 0,
        }
    }

    /// Whether something other than the core's own pace keeps its requests from being planned.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.block.is_some() || self.is_throttled || self.stop == Stop::Paused
    }

    /// Whether it must not run further ahead of the log. A feed learns how far it has got from its
    /// replies, so it waits for each share's.
    #[inline]
    fn is_fenced(&self) -> bool {
        !self.held.is_empty() && (self.held.is_full() || matches!(self.link, Link::Feed(_)))
    }

    #[inline]
    pub fn can_plan(&self) -> bool {
        self.has_input
            && !self.in_flight
            && !self.is_waiting()
            && !self.is_fenced()
            && self.closing.is_none()
            && self.departure.is_none()
    }

    /// Tells a feed's sender how far it has got, unless replies are held.
    #[inline]
    pub fn report_to_feed(&mut self) {
        if let Link::Feed(feed) = &mut self.link
            && self.held.is_empty()
            && !feed.report(self.received_bytes - self.intake.backlog() as u64)
        {
            self.closing = Some(Flush::Nothing);
        }
    }

    pub fn output_limit(&self, config: &Config) -> OutputLimit {
        let limits = &config.client_output_buffer_limit;
        if self.intake.profile().flags.contains(CallerFlags::SUBSCRIBED) {
            limits.pubsub
        } else {
            limits.normal
        }
    }

    /// Takes over what a command has changed in the session.
    pub fn renew_profile(&mut self) {
        let session = &mut *self.client.session.lock();
        self.intake.set_profile(session.profile.clone());
        self.listening_bytes = session.subscription_bytes + session.prefix_bytes;
        let cursor = &mut self.intake.cursor;
        cursor.one_shot |= std::mem::take(&mut session.one_shot);
        cursor.db = session.selected_db.take().unwrap_or(cursor.db);
    }

    #[inline]
    pub fn report_activity(&self, clients: &Clients, unsent_bytes: usize) {
        let (cursor, (queued, queued_bytes)) = (&self.intake.cursor, self.intake.queued());
        let activity = Activity {
            last_active_ms: self.last_active_ms,
            last_command: cursor.last_command,
            db: cursor.db,
            queued,
            queued_bytes,
            name_bytes: self.listening_bytes + cursor.watched_bytes,
            input_bytes: self.intake.backlog(),
            input_capacity: self.intake.input_capacity(),
            unsent_bytes,
            paused: self.stop == Stop::Paused,
            blocked: self.block.is_some(),
            total_received_bytes: self.received_bytes,
            total_sent_bytes: self.sent_bytes,
            total_commands: cursor.commands,
            is_noted: false,
        };
        clients.report(&self.client, activity);
    }
}
