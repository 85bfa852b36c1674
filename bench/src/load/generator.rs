//! Sends a load's requests in batches, and times their replies.
//!
//! At a fixed rate each batch has a time at which it is due, and its latency counts from then,
//! even if it had to wait for a free connection. So a stall is charged to every request that it
//! delayed, and there is no coordinated omission.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use pinion_net::{Backend, ConnId, Event, Reactor, Waker};

use super::replies::{ReplyCounter, Tally};
use super::requests::Requests;
use super::{Company, Effect, Load, Role, Target, Workload};
use crate::control::{Control, PATIENCE, wait_for};

/// The generator polls for this long before a batch is due, since a timer would be late.
const POLL_AHEAD: Duration = Duration::from_millis(2);
/// How long past its end a run goes on sending batches that were due before it.
const CATCH_UP: Duration = Duration::from_secs(1);
const MAX_SLEEP: Duration = Duration::from_millis(100);
/// Connections that are opened before waiting for their replies. More could overflow the server's
/// accept queue.
const WAVE: usize = 100;

/// When a run stops sending: at whichever of these comes first.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    duration: Duration,
    requests: u64,
    flag: Option<&'a AtomicBool>,
}

impl<'a> Limit<'a> {
    const NONE: Self = Self { duration: Duration::MAX, requests: u64::MAX, flag: None };

    pub fn duration(duration: Duration) -> Self {
        Self { duration, ..Self::NONE }
    }

    pub fn requests(requests: u64) -> Self {
        Self { requests, ..Self::NONE }
    }

    /// Until another thread sets the flag.
    pub fn flag(flag: &'a AtomicBool) -> Self {
        Self { flag: Some(flag), ..Self::NONE }
    }
}

/// What a run saw.
pub struct Outcome {
    pub requests: u64,
    pub elapsed: Duration,
    pub replies: Tally,
    /// At a fixed rate: the run ended before everything that was due had been sent.
    pub fell_behind: bool,
    latency_ns: Histogram<u64>,
}

impl Outcome {
    fn new() -> Result<Self> {
        Ok(Self {
            requests: 0,
            elapsed: Duration::ZERO,
            replies: Tally::default(),
            fell_behind: false,
            latency_ns: Histogram::new(3)?,
        })
    }

    /// Fails if any reply was an error.
    pub fn checked(self) -> Result<Self> {
        match &self.replies.first_error {
            Some(first) => bail!("{} error replies, the first: {first}", self.replies.errors),
            None => Ok(self),
        }
    }

    pub fn requests_per_second(&self) -> f64 {
        self.requests as f64 / self.elapsed.as_secs_f64()
    }

    /// The time until the last reply of a request's batch, at a percentile from 0 to 100.
    pub fn latency_us(&self, percentile: f64) -> f64 {
        self.latency_ns.value_at_percentile(percentile) as f64 / 1e3
    }
}

/// The requests that one connection has in flight.
struct Batch {
    due: Instant,
    requests: u64,
    replies_left: usize,
}

#[derive(Default)]
struct Connection {
    counter: ReplyCounter,
    /// `None` for a sender, and for any connection until its first request has been answered.
    role: Option<Role>,
    batch: Option<Batch>,
}

/// What the connections are waiting for.
#[derive(Default)]
struct Traffic {
    connections: Vec<Connection>,
    /// Senders with no batch, the longest idle first.
    idle: VecDeque<ConnId>,
    /// Messages that the company has yet to get.
    messages_owed: u64,
    /// Workers that have to send their request.
    free_workers: Vec<ConnId>,
}

impl Traffic {
    #[inline]
    fn handle(&mut self, event: Event<'_>, outcome: &mut Outcome) -> Result<()> {
        const SURPLUS: &str = "the server sent more than was asked for";
        let Event::Received { conn: id, bytes } = event else {
            bail!("the server closed a connection");
        };
        let conn = &mut self.connections[id.index()];
        let count = conn.counter.feed(bytes, &mut outcome.replies)?;
        if let Some(role) = conn.role {
            if role != Role::Bystander {
                let owed = self.messages_owed.checked_sub(count as u64);
                self.messages_owed = owed.context(SURPLUS)?;
            }
            self.free_workers.extend((role == Role::Worker && count > 0).then_some(id));
            return Ok(());
        } else if count == 0 {
            return Ok(());
        }
        let batch = conn.batch.as_mut().context(SURPLUS)?;
        batch.replies_left = batch.replies_left.checked_sub(count).context(SURPLUS)?;
        if batch.replies_left == 0 {
            outcome.latency_ns.record_n(batch.due.elapsed().as_nanos() as u64, batch.requests)?;
            conn.batch = None;
            self.idle.push_back(id);
        }
        Ok(())
    }
}

/// What a run should do next.
enum Step {
    Send { due: Instant, requests: u64 },
    Wait(Duration),
    Finish,
}

/// Open connections to a server, on which a load can be run any number of times.
pub struct Generator<'a> {
    load: Load<'a>,
    reactor: Reactor,
    requests: Requests,
    /// What the company sends.
    company_requests: Option<Requests>,
    traffic: Traffic,
}

impl<'a> Generator<'a> {
    pub fn connect(target: impl Into<Target>, load: &Load<'a>) -> Result<Self> {
        let target = target.into();
        let mut generator = Self::unconnected(&target, load)?;
        if let Some(company) = load.workload.company {
            generator.invite(&target, company)?;
        }
        let senders = generator.open(&target, load.connections, load.workload.greeting, false)?;
        generator.traffic.idle.extend(senders);
        Ok(generator)
    }

    /// Connects the senders with no greeting, for a server that understands nothing.
    pub fn connect_silently(target: &Target, load: &Load<'a>) -> Result<Self> {
        let mut generator = Self::unconnected(target, load)?;
        for _ in 0..load.connections {
            let id = generator.attach(target)?;
            generator.traffic.idle.push_back(id);
        }
        Ok(generator)
    }

    fn unconnected(target: &Target, load: &Load<'a>) -> Result<Self> {
        Ok(Self {
            load: *load,
            reactor: Reactor::new(Backend::best(), Waker::new()?)?,
            requests: Requests::for_server(target.address, load)?,
            company_requests: None,
            traffic: Traffic::default(),
        })
    }

    fn attach(&mut self, target: &Target) -> Result<ConnId> {
        let id = self.reactor.attach(target.dial()?)?;
        self.traffic.connections.resize_with(id.index() + 1, Connection::default);
        Ok(id)
    }

    fn requests_of(&self, request: &str) -> Result<Requests> {
        Requests::new(&Load { workload: Workload::of(&[(1, request)]), ..self.load }, &[], 0)
    }

    /// Opens connections that each send `greeting`, and waits for its replies.
    fn open(
        &mut self,
        target: &Target,
        count: usize,
        greeting: &str,
        counts_pushes: bool,
    ) -> Result<Vec<ConnId>> {
        let mut greetings = self.requests_of(greeting)?;
        let mut outcome = Outcome::new()?;
        let due = Instant::now();
        for opened in 1..=count {
            let id = self.attach(target)?;
            let replies_left = greetings.append(self.reactor.output(id));
            let conn = &mut self.traffic.connections[id.index()];
            conn.counter.counts_pushes = counts_pushes;
            conn.batch = Some(Batch { due, requests: 1, replies_left });
            while (opened % WAVE == 0 || opened == count) && self.traffic.idle.len() < opened {
                self.turn(MAX_SLEEP, &mut outcome)?;
                ensure!(due.elapsed() < PATIENCE, "no reply to {greeting}");
            }
        }
        outcome.checked()?;
        Ok(self.traffic.idle.drain(..).collect())
    }

    /// Connects the company, and returns once it has subscribed or is blocked.
    fn invite(&mut self, target: &Target, Company { role, count, request }: Company) -> Result<()> {
        let blocks = matches!(role, Role::Blocked | Role::Worker);
        let mut requests = self.requests_of(request)?;
        for id in self.open(target, count, if blocks { "PING" } else { request }, true)? {
            self.traffic.connections[id.index()].role = Some(role);
            if blocks {
                requests.append(self.reactor.output(id));
            }
        }
        self.company_requests = Some(requests);
        if blocks {
            let mut control = Control::connect(target.address)?;
            wait_for("clients to block", || {
                self.turn(Duration::ZERO, &mut Outcome::new()?)?;
                Ok(control.info("clients", "blocked_clients")?.parse::<usize>()? >= count)
            })?;
        }
        Ok(())
    }

    /// Sends until the limit, and then waits for the replies.
    pub fn run(&mut self, mut limit: Limit) -> Result<Outcome> {
        if self.load.workload.effect == Effect::Consumes {
            limit.requests = limit.requests.min(self.load.keys);
        }
        let mut outcome = Outcome::new()?;
        let start = Instant::now();
        let mut last_progress = Duration::ZERO;
        loop {
            outcome.elapsed = start.elapsed();
            if limit.flag.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
                limit.duration = limit.duration.min(outcome.elapsed);
            }
            let timeout = loop {
                match self.next_step(start, &limit, &mut outcome) {
                    Step::Send { due, requests } => {
                        self.send(due, requests);
                        outcome.requests += requests;
                    }
                    Step::Wait(timeout) => break timeout,
                    Step::Finish if self.is_quiet() => return Ok(outcome),
                    Step::Finish => break MAX_SLEEP,
                }
            };
            if self.turn(timeout, &mut outcome)? || self.is_quiet() {
                last_progress = outcome.elapsed;
            }
            ensure!(outcome.elapsed - last_progress < PATIENCE, "the server has stopped replying");
        }
    }

    #[inline]
    fn next_step(&self, start: Instant, limit: &Limit, outcome: &mut Outcome) -> Step {
        let now = outcome.elapsed;
        let due = self.load.rate.map_or(now, |rate| {
            Duration::try_from_secs_f64(outcome.requests as f64 / rate).unwrap_or(Duration::MAX)
        });
        let requests = (limit.requests - outcome.requests).min(self.load.pipeline as u64);
        if requests == 0 || due.min(now) >= limit.duration {
            Step::Finish
        } else if now > limit.duration.saturating_add(CATCH_UP) {
            outcome.fell_behind = true;
            Step::Finish
        } else if due > now {
            Step::Wait((due.min(limit.duration) - now).saturating_sub(POLL_AHEAD).min(MAX_SLEEP))
        } else if self.traffic.idle.is_empty() || self.company_lags() {
            Step::Wait(MAX_SLEEP)
        } else {
            Step::Send { due: start + due, requests }
        }
    }

    /// Senders wait for subscribers and workers, or the server would only be filling buffers.
    fn company_lags(&self) -> bool {
        let Load { connections, pipeline, workload, .. } = self.load;
        self.traffic.messages_owed
            > (connections * pipeline) as u64 * workload.messages_per_request()
    }

    fn is_quiet(&self) -> bool {
        self.traffic.idle.len() == self.load.connections && self.traffic.messages_owed == 0
    }

    #[inline]
    fn send(&mut self, due: Instant, requests: u64) {
        let id = self.traffic.idle.pop_front().expect("a batch is sent only on an idle connection");
        let output = self.reactor.output(id);
        let replies_left = (0..requests).map(|_| self.requests.append(output)).sum();
        self.traffic.connections[id.index()].batch = Some(Batch { due, requests, replies_left });
        self.traffic.messages_owed += requests * self.load.workload.messages_per_request();
    }

    /// Returns whether anything arrived.
    fn turn(&mut self, timeout: Duration, outcome: &mut Outcome) -> Result<bool> {
        let mut result = Ok(false);
        self.reactor.turn(Some(timeout), |event| {
            if result.is_ok() {
                result = self.traffic.handle(event, outcome).map(|()| true);
            }
        })?;
        if let Some(requests) = &mut self.company_requests {
            for worker in self.traffic.free_workers.drain(..) {
                requests.append(self.reactor.output(worker));
            }
        }
        result
    }
}
