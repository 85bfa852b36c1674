//! Clients in every zone, and the ledger of all that they were told.
//!
//! Each prefers what it can reach from its own zone, so one that is cut off with a master stays with
//! it. No key is ever deleted or expires, so whatever a client has seen must be there in the end.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use pinion_resp::Client as Wire;
use pinion_tests::{Value, wait_for};

use super::site::{Shape, Site};

/// All keys are in this slot, which the first group has at the start.
pub const SLOT: u16 = 3300;
const TAG: &str = "{b}";
/// Leaves most of the processor to the servers.
const PAUSE: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_millis(700);
const PIPELINE: usize = 4;
/// A new lock comes up this often. Every writer tries each, and nobody gives one back.
const LOCK_PERIOD_MS: u128 = 100;

type Link = Wire<std::net::TcpStream>;

fn open(address: SocketAddr) -> io::Result<Link> {
    let stream = std::net::TcpStream::connect_timeout(&address, PATIENCE / 4)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(Wire::new(stream))
}

fn ask(link: &mut Link, request: &str) -> io::Result<Value> {
    link.send(&Vec::from_iter(request.split(' ')));
    link.receive()
}

/// Finds the master as real clients do.
struct Client {
    shape: Shape,
    /// Sentinels or cluster nodes, its own zone's first.
    seeds: Vec<SocketAddr>,
    next_seed: usize,
    link: Option<(SocketAddr, Link)>,
}

impl Client {
    fn new(site: &Site, zone: usize) -> Self {
        let nodes = if site.shape == Shape::Sentinel { &site.sentinels } else { &site.servers };
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(|node| node.zone != zone);
        let seeds = nodes.iter().map(|node| node.address).collect();
        Self { shape: site.shape, seeds, next_seed: 0, link: None }
    }

    fn connect(&mut self) -> io::Result<(SocketAddr, Link)> {
        let seed = self.seeds[self.next_seed % self.seeds.len()];
        self.next_seed += 1;
        let mut link = open(seed)?;
        if self.shape != Shape::Sentinel {
            return Ok((seed, link));
        }
        let reply = ask(&mut link, "SENTINEL GET-MASTER-ADDR-BY-NAME m")?;
        let words = reply.as_items().into_iter().flatten().filter_map(Value::as_str);
        let master = Vec::from_iter(words).join(":").parse().map_err(io::Error::other)?;
        Ok((master, open(master)?))
    }

    /// Sends a pipeline once, and returns who answered and the replies that came before any failure.
    fn pipeline(&mut self, requests: &[String]) -> Option<(SocketAddr, Vec<Value>)> {
        let (address, mut link) = self.link.take().or_else(|| self.connect().ok())?;
        requests.iter().for_each(|request| link.send(&Vec::from_iter(request.split(' '))));
        let mut replies = Vec::from_iter(requests.iter().map_while(|_| link.receive().ok()));
        let mut is_sound = replies.len() == requests.len();
        let mut moved_to = None;
        for (reply, request) in replies.iter_mut().zip(requests) {
            let Some(error) = reply.as_error().map(String::from_utf8_lossy) else { continue };
            match error.split(' ').collect::<Vec<_>>()[..] {
                ["MOVED", _, to] => moved_to = to.parse().ok(),
                ["ASK", _, to] => {
                    let asked = open(to.parse().unwrap()).and_then(|mut target| {
                        ask(&mut target, "ASKING")?;
                        ask(&mut target, request)
                    });
                    asked.into_iter().for_each(|answer| *reply = answer);
                }
                _ => is_sound = false,
            }
        }
        self.link = match moved_to {
            Some(to) => open(to).ok().map(|link| (to, link)),
            None => is_sound.then_some((address, link)),
        };
        if self.link.is_some() {
            self.next_seed = 0;
        }
        Some((address, replies))
    }

    /// Whether each key exists, if a master says.
    fn look(&mut self, keys: &[String]) -> Option<Vec<bool>> {
        let mut requests = Vec::from_iter(keys.iter().map(|key| format!("EXISTS {key}")));
        requests.push("ROLE".into());
        let (_, replies) = self.pipeline(&requests)?;
        // A read on a replica is promised nothing.
        if replies.get(keys.len())?.as_items()?[0].as_str() != Some("master") {
            self.link = self.link.take().filter(|_| self.shape != Shape::Sentinel);
            return None;
        }
        replies[..keys.len()].iter().map(|reply| Some(reply.as_integer()? == 1)).collect()
    }
}

#[derive(Default)]
struct Ledger {
    acknowledged: Vec<String>,
    /// The key that each writer has last sent.
    attempted: BTreeMap<usize, String>,
    seen: BTreeSet<String>,
    grants: BTreeMap<u128, usize>,
    stale_reads: usize,
    /// For each server, when the latest write that it acknowledged was sent.
    served: BTreeMap<SocketAddr, Instant>,
}

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    is_over: AtomicBool,
}

impl Shared {
    fn write(&self, mut client: Client, zone: usize, started: Instant) {
        let mut lock = 0;
        for round in (0..).take_while(|_| !self.is_over.load(Relaxed)) {
            let mut keys =
                Vec::from_iter((0..PIPELINE).map(|n| format!("{TAG}{zone}:{round}:{n}")));
            self.ledger.lock().unwrap().attempted.insert(zone, keys[0].clone());
            if lock < started.elapsed().as_millis() / LOCK_PERIOD_MS {
                keys.push(format!("{TAG}lock:{lock}"));
            }
            let requests = Vec::from_iter(keys.iter().map(|key| format!("SET {key} {zone} NX")));
            let sent = Instant::now();
            if let Some((server, replies)) = client.pipeline(&requests) {
                let ledger = &mut *self.ledger.lock().unwrap();
                let is_ok = |reply: &Value| reply.as_str() == Some("OK");
                for (key, _) in keys.into_iter().zip(&replies).filter(|(_, reply)| is_ok(reply)) {
                    ledger.acknowledged.push(key);
                    let served = ledger.served.entry(server).or_insert(sent);
                    *served = sent.max(*served);
                }
                if let Some(reply) = replies.get(PIPELINE).filter(|it| it.as_error().is_none()) {
                    *ledger.grants.entry(lock).or_default() += usize::from(is_ok(reply));
                    lock += 1;
                }
            }
            thread::sleep(PAUSE);
        }
    }

    /// Reads what its zone's writer is writing, and the latest write that anyone was told of.
    fn read(&self, mut client: Client, zone: usize) {
        while !self.is_over.load(Relaxed) {
            thread::sleep(PAUSE);
            let ledger = self.ledger.lock().unwrap();
            let (attempted, told) = (ledger.attempted.get(&zone), ledger.acknowledged.last());
            let (attempted, told) = (attempted.cloned(), told.cloned());
            drop(ledger);
            // Apart, since a read that waits holds up the rest of its pipeline.
            if let Some(key) = told
                && client.look(&[key]) == Some(vec![false])
            {
                self.ledger.lock().unwrap().stale_reads += 1;
            }
            if let Some(key) = attempted
                && client.look(std::slice::from_ref(&key)) == Some(vec![true])
            {
                self.ledger.lock().unwrap().seen.insert(key);
            }
        }
    }
}

pub struct Clients {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Clients {
    pub fn start(site: &Site) -> Self {
        let (shared, started) = (Arc::<Shared>::default(), Instant::now());
        let mut threads = Vec::new();
        for (zone, machine) in site.zones.iter().enumerate() {
            let (writer, client) = (shared.clone(), Client::new(site, zone));
            threads.push(machine.spawn(move || writer.write(client, zone, started)));
            let (reader, client) = (shared.clone(), Client::new(site, zone));
            threads.push(machine.spawn(move || reader.read(client, zone)));
        }
        Self { shared, threads }
    }

    /// A server other than `shunned` that has acknowledged a write sent after `since`.
    pub fn served_since(&self, since: Instant, shunned: Option<SocketAddr>) -> Option<SocketAddr> {
        let ledger = self.shared.ledger.lock().unwrap();
        let mut servers = ledger.served.iter().filter(|(server, _)| Some(**server) != shunned);
        servers.find(|(_, sent)| **sent > since).map(|(server, _)| *server)
    }

    /// Stops the clients, and compares what they were told with what the site has.
    pub fn finish(mut self, site: &Site) -> Tally {
        self.shared.is_over.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| thread.join().expect("the client works"));
        let ledger = self.shared.ledger.lock().unwrap();
        let mut client = Client::new(site, 0);
        let mut count_missing = |keys: &[String]| {
            let mut look = |keys| wait_for("a master answers", || client.look(keys));
            keys.chunks(500).flat_map(&mut look).filter(|exists| !exists).count()
        };
        Tally {
            acknowledged: ledger.acknowledged.len(),
            lost: count_missing(&ledger.acknowledged),
            locks_held_twice: ledger.grants.values().filter(|&&grants| grants > 1).count(),
            read_and_gone: count_missing(&Vec::from_iter(ledger.seen.iter().cloned())),
            stale_reads: ledger.stale_reads,
        }
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
    }
}

#[derive(Debug)]
pub struct Tally {
    pub acknowledged: usize,
    pub lost: usize,
    pub locks_held_twice: usize,
    pub read_and_gone: usize,
    /// A master denied a key that had been acknowledged before the read was sent.
    pub stale_reads: usize,
}

impl Tally {
    pub fn is_clean(&self) -> bool {
        self.lost + self.locks_held_twice + self.read_and_gone + self.stale_reads == 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { acknowledged, lost, locks_held_twice, read_and_gone, stale_reads } = self;
        write!(
            f,
            "{lost} of {acknowledged} acknowledged writes lost, {locks_held_twice} locks held \
             twice, {read_and_gone} values read and later gone, {stale_reads} stale reads"
        )
    }
}
