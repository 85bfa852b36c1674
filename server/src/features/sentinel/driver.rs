//! The thread that runs the sentinel's state machine: it carries out the machine's actions, and
//! tells it what its connections bring. It never waits for one peer, since the machine judges
//! every peer by how soon it answers.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use pinion_cluster::sentinel::{Action, Event, LinkEvent, LinkId, Sentinel as Machine};
use pinion_engine::ShardSet;
use pinion_resp::{Value, write_request};

use super::{Shared, save_failure};
use crate::os::dial::{self, ConnectionEvent, Connections, Dialer, Errands};
use crate::runtime::Job;

/// Far more than any INFO. A peer that sends a longer reply is dropped.
const MAX_REPLY_BYTES: usize = 1 << 20;
const SAVE_RETRY_MS: u64 = 1000;
/// The exit status after SENTINEL SIMULATE-FAILURE, as in Redis.
const SIMULATED_CRASH: i32 = 99;

struct Driver {
    shared: &'static Shared,
    connections: Connections<LinkId>,
    lookups: Errands<String, IpAddr>,
    next_save_ms: u64,
}

pub fn run(shared: &'static Shared) -> io::Result<()> {
    let mut driver = Driver {
        shared,
        connections: Connections::new(shared.waker.clone())?,
        lookups: Errands::new(shared.waker.clone()),
        next_save_ms: 0,
    };
    let mut wake_ms = 0;
    loop {
        driver.wait(wake_ms)?;
        wake_ms = driver.work()?;
    }
}

fn parse_reply(input: &[u8]) -> Result<Option<(Value, usize)>, ()> {
    let reply = Value::parse(input).map_err(drop)?;
    if reply.is_none() && input.len() > MAX_REPLY_BYTES { Err(()) } else { Ok(reply) }
}

impl Driver {
    /// Sends what is queued, waits, and gives the machine what has happened.
    fn wait(&mut self, wake_ms: u64) -> io::Result<()> {
        let timeout = Duration::from_millis(wake_ms.saturating_sub(self.shared.now_ms()));
        let events = self.connections.wait(timeout, parse_reply)?;
        let mut machine = self.shared.lock();
        for event in events {
            let (link, event) = match event {
                ConnectionEvent::Connected(link, local_ip) => {
                    (link, LinkEvent::Connected { local_ip })
                }
                ConnectionEvent::Received(link, reply) => (link, LinkEvent::Reply(reply)),
                ConnectionEvent::Closed(link) => (link, LinkEvent::Closed),
                ConnectionEvent::Accepted(_) => unreachable!("the cores take a sentinel's clients"),
            };
            machine.handle(link, event);
        }
        while let Some((name, ip)) = self.lookups.next_outcome() {
            let ip = ip.inspect_err(|error| log::debug!("Cannot resolve {name}: {error}"));
            machine.resolved(&name, ip.ok());
        }
        Ok(())
    }

    /// Does what is due, and returns when more will be.
    fn work(&mut self) -> io::Result<u64> {
        let mut machine = self.shared.machine.lock();
        let mut wake_ms = machine.advance();
        for action in machine.take_actions() {
            self.carry_out(&mut machine, action);
        }
        let (timing, must_save) = (machine.timing(), machine.needs_saving());
        drop(machine);
        let (now_ms, mut events) = (self.shared.now_ms(), Vec::new());
        wake_ms = wake_ms.min(self.shared.scripts.lock().advance(now_ms, &timing, &mut events));
        events.into_iter().for_each(|event| self.publish(event));
        if must_save && now_ms >= self.next_save_ms {
            // Requests for votes go out first: others can save theirs while this one is saved.
            self.wait(0)?;
            if self.shared.save(&mut self.shared.machine.lock()).map_err(save_failure).is_err() {
                self.next_save_ms = now_ms + SAVE_RETRY_MS;
            }
            return Ok(0);
        }
        Ok(wake_ms)
    }

    fn carry_out(&mut self, machine: &mut Machine, action: Action) {
        match action {
            Action::Connect(link, address) => {
                let rules = self.shared.runtime.rules();
                let dialer = Dialer::new(&rules.config, &rules.tls.replication);
                self.connections.dial(link, dialer, address.ip().to_string(), address.port());
            }
            Action::Send(link, words) => {
                if let Some(output) = self.connections.output(link) {
                    write_request(output, &words);
                }
            }
            Action::Close(link) => self.connections.close(link, true),
            Action::Resolve(name) => self.lookups.start(name.clone(), move || dial::look_up(&name)),
            Action::Publish(event) => self.publish(event),
            Action::RunScript(words) => self.shared.scripts.lock().queue(words),
            Action::Crash => {
                let _ = self.shared.save(machine).map_err(save_failure);
                log::warn!("Exiting because of SENTINEL SIMULATE-FAILURE");
                std::process::exit(SIMULATED_CRASH);
            }
        }
    }

    fn publish(&self, Event { kind, text, is_warning }: Event) {
        log::log!(if is_warning { log::Level::Warn } else { log::Level::Info }, "{kind} {text}");
        self.shared.runtime.submit(Job::on(ShardSet::one(0), move |cx| {
            cx.publish(kind.as_bytes(), text.as_bytes());
        }));
    }
}
