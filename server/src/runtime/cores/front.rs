//! A core's connections, and the events and mail that reach them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pinion_engine::{CallerFlags, ClientId, Recipient};
use pinion_net::{Address, ConnId, Event, Flushing, Reactor, Socket};
use slab::Slab;

use super::busy::BusyMode;
use super::connection::{Connection, Departure, Link};
use super::input::Pace;
use super::moving::Gauge;
use super::timers::{Timer, Timers};
use crate::config::ClientMemoryLimit;
use crate::os::memory::Exemption;
use crate::os::{clock, tls};
use crate::runtime::batch::{Batch, Job, Replies};
use crate::runtime::clients::{Client, Entry, Flush, Modes, Profile, Seat, Session};
use crate::runtime::hub::{FeedMail, Mail, MemoryGate, Runtime};
use crate::runtime::plan::{Admitted, BATCH_BYTES, Intake, Roles, Stop};
use crate::runtime::rules::Rules;

/// How many closed connections, on all cores together, may wait for their peers to close first.
/// They use descriptors that are kept from clients.
const LINGERING_CONNECTIONS: usize = 16;

pub struct Front {
    pub(super) runtime: &'static Runtime,
    pub(super) index: usize,
    pub(super) reactor: Reactor,
    pub(super) connections: Slab<Connection>,
    /// The key in `connections` of each socket, by its index in the reactor.
    keys: Vec<usize>,
    /// Connections that have something to plan.
    pub(super) ready: VecDeque<usize>,
    /// Connections that have output behind a fence.
    pub(super) holding: Vec<usize>,
    /// Whether mail will come when a watermark rises, and all that was passed has been sent on.
    pub(super) is_watching_fences: bool,
    /// The closed connections that have output left, as they were last entered.
    pub(super) flushing: (Flushing, Entry),
    pub(super) jobs: VecDeque<Arc<Job>>,
    pub(super) published_jobs: u64,
    pub(super) gauge: Gauge,
    /// How many cores serve connections, as of the latest turn.
    pub(super) active_cores: usize,
    pub(super) rules: Arc<Rules>,
    /// Whether a later epoch has begun, whose rules are yet to arrive.
    pub(super) rules_are_stale: bool,
    pub(super) busy: Option<BusyMode>,
    /// The core's published batches, oldest first.
    pub(super) in_flight: VecDeque<Arc<Batch>>,
    pub(super) spare_batches: Vec<Arc<Batch>>,
    pub(super) gate: Box<dyn MemoryGate>,
    /// The core's large batch buffers.
    pub(super) passing_buffers: Exemption,
    pub(super) roles: Roles,
    pub(super) admitted: RefCell<Admitted>,
    pub(super) pace: Pace,
    pub(super) metering_until_ms: i64,
    pub(super) replies: Replies,
    pub(super) timers: Timers,
    /// The steady clock, as of the latest turn.
    pub(super) now_ms: i64,
    /// The replies that the next turn will send.
    pub(super) turn_bytes: usize,
    /// Requests and replies since the latest upkeep.
    pub(super) traffic_bytes: usize,
    mail: Vec<Mail>,
    /// Connections that the latest turn had news for.
    stirred: Vec<usize>,
}

impl Front {
    pub fn new(runtime: &'static Runtime, index: usize) -> io::Result<Self> {
        let mut reactor = Reactor::new(runtime.backend, runtime.cores[index].waker.clone())?;
        reactor.set_linger_limit((index..LINGERING_CONNECTIONS).step_by(runtime.cores.len()).len());
        let rules = runtime.rules();
        let pace = Pace::of(&rules.config);
        reactor.set_frugal(pace.is_frugal);
        Ok(Self {
            runtime,
            index,
            reactor,
            holding: Vec::new(),
            is_watching_fences: false,
            flushing: Default::default(),
            connections: Slab::new(),
            keys: Vec::new(),
            ready: VecDeque::new(),
            jobs: VecDeque::new(),
            published_jobs: 0,
            gauge: Gauge::new(runtime.cores.len()),
            active_cores: 1,
            rules,
            rules_are_stale: false,
            busy: None,
            in_flight: VecDeque::new(),
            spare_batches: Vec::new(),
            gate: runtime.hooks().memory.new_gate(),
            passing_buffers: Exemption::default(),
            roles: Roles::new(runtime.shared.commands),
            admitted: RefCell::default(),
            pace,
            metering_until_ms: 0,
            replies: Replies::new(runtime.cores.len()),
            timers: Timers::default(),
            now_ms: clock::steady_ms(),
            turn_bytes: 0,
            traffic_bytes: 0,
            mail: Vec::new(),
            stirred: Vec::new(),
        })
    }

    /// Sends, waits for up to `timeout`, and takes in what has arrived.
    pub fn turn(&mut self, timeout: Duration) -> io::Result<()> {
        self.meter_all_if_filling();
        let Self { reactor, connections, keys, stirred, .. } = self;
        let (mut received_bytes, mut detached) = (0, Vec::new());
        // Other cores must not take a buffer that doubles for data, before it is entered below.
        let (mut growth_bytes, mut growth) = (0, Exemption::default());
        reactor.turn(Some(timeout), |event| {
            let conn = match event {
                Event::Received { conn, .. } | Event::Drained { conn } | Event::Closed { conn } => {
                    conn
                }
                Event::Detached { conn, socket } => {
                    return detached.push((keys[conn.index()], socket));
                }
                Event::Accepted { .. } => unreachable!("a core does not listen"),
            };
            let connection = &mut connections[keys[conn.index()]];
            stirred.push(keys[conn.index()]);
            match event {
                Event::Received { bytes, .. } => {
                    let len = connection.intake.input_len() + bytes.len();
                    if len > connection.intake.input_capacity().max(BATCH_BYTES) {
                        growth_bytes += 2 * len;
                        growth.set(growth_bytes);
                    }
                    connection.intake.receive(bytes);
                    connection.has_input = true;
                    connection.received_bytes += bytes.len() as u64;
                    received_bytes += bytes.len() as u64;
                }
                Event::Drained { .. } => connection.is_throttled = false,
                _ => connection.at_end = true,
            }
        })?;
        self.runtime.cores[self.index].received_bytes.fetch_add(received_bytes, Relaxed);
        self.traffic_bytes += received_bytes as usize + std::mem::take(&mut self.turn_bytes);
        let now = Instant::now();
        self.now_ms = clock::steady_ms_at(now);
        self.enter_flushing();
        self.follow_spread(now);
        for (key, socket) in detached {
            match self.connections[key].departure {
                Some(Departure::Moving { core, after_jobs }) => {
                    self.send_on(key, socket, core, after_jobs);
                }
                _ => self.hand_over(key, socket),
            }
        }
        let mut stirred = std::mem::take(&mut self.stirred);
        stirred.drain(..).for_each(|key| self.stir(key));
        self.stirred = stirred;
        self.fire_timers(now);
        Ok(())
    }

    /// Acts on news from a connection's peer.
    #[inline]
    fn stir(&mut self, key: usize) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        connection.last_active_ms = self.now_ms;
        let is_ordinary =
            connection.can_plan() && connection.intake.backlog() <= self.pace.burst_bytes;
        if !self.keeps_query_limit(key) {
            return;
        }
        if is_ordinary {
            self.make_ready(key);
        } else {
            self.review(key);
        }
    }

    #[inline]
    fn make_ready(&mut self, key: usize) {
        if !std::mem::replace(&mut self.connections[key].is_ready, true) {
            self.ready.push_back(key);
        }
    }

    /// Decides what comes next for a connection whose state has changed.
    pub(super) fn review(&mut self, key: usize) {
        let unsent_bytes = self.review_buffers(key);
        let Some(connection) = self.connections.get_mut(key) else { return };
        let quits = connection.intake.profile().modes.contains(Modes::QUITTING)
            || connection.stop == Stop::Broken;
        // What a peer sent before it ended its input runs, unless it is behind a blocked command.
        let ended = connection.at_end
            && match &mut connection.block {
                Some(block) => block.has_had_grace(connection.intake.recipient(), &mut self.timers),
                None => !connection.has_input || connection.stop == Stop::Paused,
            };
        if !connection.in_flight && (connection.closing.is_some() || quits || ended) {
            return self.close(key, Flush::All);
        }
        if let Link::Socket(conn) = connection.link {
            if let Some(departure) = &mut connection.departure {
                let is_done = !connection.in_flight && connection.held.is_empty();
                if is_done && *departure == Departure::Asked {
                    *departure = Departure::Detaching;
                    self.reactor.detach(conn);
                }
                return;
            }
            // One that waits is read on, so that its hang-up is seen, unless anyone could be at it.
            let behind = connection.intake.backlog() > self.pace.burst_bytes
                && (connection.stop != Stop::Drained
                    || connection.in_flight
                    || connection.is_ready)
                && (!connection.is_waiting() || connection.intake.is_stranger(&self.rules));
            if std::mem::replace(&mut connection.is_reading, !behind) == behind {
                self.reactor.set_reading(conn, !behind);
            }
        }
        connection.report_activity(&self.runtime.clients, unsent_bytes);
        let config = &self.rules.config;
        if config.maxmemory_clients != ClientMemoryLimit::Unlimited
            && self.runtime.hooks().memory.evicts_client(config, &connection.client)
        {
            return self.close(key, Flush::Nothing);
        }
        if connection.can_plan() {
            self.make_ready(key);
        }
    }

    /// Acts on the mail, and returns whether the core is to run its home shard.
    pub fn read_mail(&mut self) -> bool {
        let mut mail = std::mem::take(&mut self.mail);
        let has_part = self.runtime.cores[self.index].inbox.collect(&mut mail);
        for message in mail.drain(..) {
            match message {
                Mail::HandedBack(batch, bulletin, fences) => {
                    self.take_back(batch, bulletin.as_deref(), fences)
                }
                Mail::Notices(bulletin, fences) => self.deliver_notices(&bulletin, fences),
                Mail::FencePassed => self.is_watching_fences = false,
                Mail::Rules(rules) => self.adopt(rules),
                Mail::Busy => self.follow_busy_script(),
                Mail::Job(job, Duration::ZERO) => self.jobs.push_back(job),
                Mail::Job(job, delay) => _ = self.timers.add(delay, Timer::Job(job)),
                Mail::Connect(socket, id) => self.connect(socket, id),
                Mail::Arrive(socket, connection) => self.take_in(socket, connection),
                Mail::Close(client, flush) => self.close_by_mail(client, flush),
                Mail::AbortFlushing => self.reactor.abort_flushing(),
                Mail::Detach(client) => {
                    if let Some(key) = self.key_of(client) {
                        self.connections[key].departure = Some(Departure::Asked);
                    }
                }
                Mail::Feed(id, mail) => self.feed(id, mail),
            }
        }
        self.mail = mail;
        if !self.holding.is_empty() && !self.is_watching_fences {
            self.pass_fences();
        }
        has_part
    }

    #[inline]
    pub(super) fn key_of(&self, client: Recipient) -> Option<usize> {
        let at = |key: u32| {
            let connection = self.connections.get(key as usize)?;
            (connection.intake.recipient().id == client.id).then_some(key as usize)
        };
        // Its seat may have been read while it was on its way here.
        at(client.connection)
            .or_else(|| at(self.runtime.clients.get(client.id)?.seat.recipient().connection))
    }

    /// Follows the attaching of a connection's socket.
    pub(super) fn register(&mut self, conn: ConnId, key: usize) {
        if self.meters_all() {
            self.reactor.meter(conn);
        }
        self.keys.resize(self.keys.len().max(conn.index() + 1), 0);
        self.keys[conn.index()] = key;
    }

    fn adopt(&mut self, rules: Arc<Rules>) {
        if rules.epoch <= self.rules.epoch {
            return;
        }
        let may_resume = rules.pause != self.rules.pause || self.rules.slots.is_handing_over;
        self.pace = Pace::of(&rules.config);
        self.reactor.set_frugal(self.pace.is_frugal);
        self.rules = rules;
        self.rules_are_stale = false;
        if may_resume {
            self.resume_paused();
        }
    }

    /// Lets every paused connection try again.
    pub(super) fn resume_paused(&mut self) {
        let paused =
            self.connections.iter().filter(|(_, connection)| connection.stop == Stop::Paused);
        for key in paused.map(|(key, _)| key).collect::<Vec<_>>() {
            self.connections[key].stop = Stop::Barrier;
            self.review(key);
        }
    }

    fn connect(&mut self, socket: Socket, id: ClientId) {
        let descriptor = socket.as_raw_fd();
        let addresses = socket.peer_address().and_then(|peer| Ok((peer, socket.local_address()?)));
        match addresses.and_then(|addresses| Ok((self.reactor.attach(socket)?, addresses))) {
            Ok((conn, addresses)) => {
                let key = self.add(id, Link::Socket(conn), Some(addresses));
                *self.connections[key].client.descriptor.lock() = Some(descriptor);
                self.register(conn, key);
            }
            Err(error) => {
                log::debug!("A new connection failed: {error}");
                self.runtime.cores[self.index].connections.fetch_sub(1, Relaxed);
            }
        }
    }

    fn add(&mut self, id: ClientId, link: Link, addresses: Option<(Address, Address)>) -> usize {
        let entry = self.connections.vacant_entry();
        let (key, replays) = (entry.key(), matches!(link, Link::Feed(_)));
        let recipient = Recipient { id, core: self.index as u32, connection: key as u32 };
        let flags = match &link {
            Link::Socket(conn) if self.reactor.socket(*conn).session().is_some() => {
                CallerFlags::TLS
            }
            Link::Socket(_) => CallerFlags::empty(),
            Link::Feed(end) => end.flags,
        };
        let mut profile = Profile { flags, ..Profile::default() };
        profile.modes.set(Modes::AUTHENTICATED, replays || !self.rules.access.requires_password());
        if let Link::Socket(conn) = &link {
            let names = tls::certified_names(&self.rules.config, self.reactor.socket(*conn));
            if let Some(user) = names.iter().find_map(|name| self.rules.access.enabled_user(name)) {
                profile.user = user.clone();
                profile.modes |= Modes::AUTHENTICATED;
            }
        }
        // The replay of stored files is nobody's connection. Listed, it could be killed, which would
        // end the start.
        let is_hidden =
            self.rules.loading && matches!(&link, Link::Feed(end) if end.relay_db.is_none());
        let client = Arc::new(Client {
            id,
            seat: Seat::new(recipient),
            addresses,
            created_ms: clock::steady_ms(),
            session: Session { profile: profile.clone(), ..Session::default() }.into(),
            activity: Default::default(),
            descriptor: None.into(),
            gone: is_hidden.into(),
        });
        let intake = Intake::new(recipient, profile, client.is_local(), replays);
        entry
            .insert(Connection::new(link, client.clone(), intake))
            .report_activity(&self.runtime.clients, 0);
        self.runtime.clients.add(client);
        if is_hidden {
            self.runtime.clients.note(id);
        }
        key
    }

    fn feed(&mut self, id: ClientId, mail: FeedMail) {
        let key =
            || self.runtime.clients.get(id).and_then(|client| self.key_of(client.seat.recipient()));
        match mail {
            FeedMail::Open(end) => {
                let relay_db = end.relay_db;
                let key = self.add(id, Link::Feed(end), None);
                let intake = &mut self.connections[key].intake;
                intake.relays = relay_db.is_some();
                intake.cursor.db = relay_db.unwrap_or(0);
            }
            FeedMail::Requests(bytes) => {
                let Some(key) = key() else { return };
                let connection = &mut self.connections[key];
                connection.intake.receive(&bytes);
                connection.received_bytes += bytes.len() as u64;
                connection.has_input = true;
                connection.last_active_ms = self.now_ms;
                self.review(key);
            }
            FeedMail::Close => key().into_iter().for_each(|key| self.close(key, Flush::Nothing)),
        }
    }
}
