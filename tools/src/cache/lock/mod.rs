//! `pinion lock`: Redlock around a command.

mod family;
mod quorum;
mod redlock;
mod watchdog;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::ensure;
use family::{Family, Received};
use humantime::parse_duration;
use redlock::{Attempt, Grant, Redlock};
use rustix::process::Signal;

use crate::server::{ServerUrl, default_url, is_url};

const EXIT_BUSY: u8 = 75;
const EXIT_LOST: u8 = 76;
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

const MIN_TTL: Duration = Duration::from_millis(100);
const MAX_TTL: Duration = Duration::from_secs(86_400);
const MAX_RETRY_DELAY_MS: u64 = 200;

#[derive(clap::Args)]
#[command(after_help = "The command finds a fencing token in $PINION_LOCK_TOKEN.\n\
                        The exit status is the command's, or 75 if the lock stayed busy, \
                        or 76 if it was lost and the command was stopped.")]
pub struct Lock {
    /// The lock's key.
    name: String,
    /// A server, as redis://[user][:password@]host[:port][/db]. Repeat it for independent servers.
    #[arg(short, long = "server", value_name = "URL", default_value = default_url())]
    servers: Vec<ServerUrl>,
    /// How long the lock outlives its last renewal.
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    ttl: Duration,
    /// How long to wait for a busy lock; 0s tries once. [default: no limit]
    #[arg(long, value_parser = parse_duration)]
    wait: Option<Duration>,
    /// How long to wait for a server. [default: a tenth of the TTL]
    #[arg(long, value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The program and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// What the main thread waits for.
enum Event {
    Signal(Received),
    /// The lock now holds until this time.
    Renewed(Instant),
    /// A majority can no longer have the lock.
    Lost,
}

impl Lock {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let redlock = self.redlock()?;
        let (sender, events) = mpsc::channel();
        let signals = sender.clone();
        family::catch_signals(move |signal| _ = signals.send(Event::Signal(signal)))?;
        let grant = match self.acquire(&redlock, &events)? {
            Ok(grant) => grant,
            Err(status) => return Ok(status.into()),
        };
        if grant.token.is_none() {
            let key = redlock.token_key();
            let variable = family::TOKEN_VARIABLE;
            eprintln!(
                "pinion: {variable} is not set, as that takes TIME, and GET and SET of {key}"
            );
        }
        let status = match Family::start(&self.command, grant.token) {
            Ok(family) => watchdog::guard(&redlock, &grant, family, sender, &events),
            Err(error) => {
                eprintln!("pinion: cannot run {}: {error}", self.command[0].display());
                if error.kind() == ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_RUN }
            }
        };
        redlock.release(&grant.owner);
        Ok(status.into())
    }

    fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(self.ttl / 10)
    }

    fn redlock(&self) -> anyhow::Result<Redlock> {
        ensure!(!is_url(&self.name), "a URL is no name for a lock; put --server before it");
        ensure!((MIN_TTL..=MAX_TTL).contains(&self.ttl), "--ttl must be from 100ms to 24h");
        let timeout = self.timeout();
        let leaves_time = !timeout.is_zero() && timeout <= self.ttl / 4;
        ensure!(leaves_time, "--timeout must be above zero and at most a quarter of --ttl");
        let mut addresses = HashSet::new();
        for server in &self.servers {
            ensure!(addresses.insert(server.to_string()), "the server {server} is named twice");
        }
        Ok(Redlock::new(&self.name, self.ttl, self.servers.clone(), timeout))
    }

    /// Gives the lock, or else the status to exit with.
    fn acquire(
        &self,
        redlock: &Redlock,
        events: &Receiver<Event>,
    ) -> anyhow::Result<Result<Grant, u8>> {
        let started = Instant::now();
        let mut is_first = true;
        loop {
            match redlock.try_acquire() {
                Attempt::Granted(grant) => return Ok(Ok(grant)),
                // At first that is most likely a wrong address or password. Later it may pass.
                Attempt::Unavailable => {
                    ensure!(
                        !is_first,
                        "no majority of the servers can be used: too many fail, or give no answer within {:?}",
                        self.timeout()
                    )
                }
                Attempt::Busy => {}
            }
            is_first = false;
            let left =
                self.wait.map_or(Duration::MAX, |wait| wait.saturating_sub(started.elapsed()));
            if left.is_zero() {
                eprintln!("pinion: could not get the lock {}", self.name);
                return Ok(Err(EXIT_BUSY));
            }
            // Random, so that contenders who split the vote do not do so again.
            let delay = Duration::from_millis(fastrand::u64(1..=MAX_RETRY_DELAY_MS));
            // A process has children of its own if a script started them and then ran `exec pinion`.
            if let Ok(Event::Signal(received)) = events.recv_timeout(delay.min(left))
                && received.signal != Signal::CHILD
            {
                return Ok(Err(family::status_of_signal(received.signal.as_raw())));
            }
        }
    }
}
