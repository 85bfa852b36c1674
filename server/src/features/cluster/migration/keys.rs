//! MIGRATE.
//!
//! It holds its keys' shards until the target has answered, and deletes only the keys that the target
//! has accepted. So no client sees a key on neither side, and a failure leaves it on one or both.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pinion_engine::{
    Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Group, Key, Keys,
    Search, ShardSet,
};
use pinion_persistence::rdb::{Dialect, Format, TooNew, Version, payload};
use pinion_resp::{Reply, Request};

use crate::features::cluster::Cluster;
use crate::features::replication;
use crate::os::dial::{Dialer, Peer, PeerError};
use crate::runtime::{Job, RuntimeContext};

pub const COMMANDS: &[Command] = &[MIGRATE];

const KEY_POSITION: usize = 3;
const FIRST_OPTION: usize = 6;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_IDLE_TARGETS: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(10);
const IDLE_CHECK_PERIOD: Duration = Duration::from_secs(1);
/// In the error with which a server refuses a payload of a later version than its own.
const UNREADABLE_PAYLOAD: &str = "DUMP payload version";
const NO_LEASE: Error = Error::fixed(
    "TRYAGAIN This master has not heard from its replicas, and may have been replaced",
);

const MIGRATE: Command = Command {
    name: "migrate",
    syntax: "host port <key | \"\"> destination-db timeout [COPY] [REPLACE] \
             [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
    summary: "Moves keys to another server.",
    group: Group::Generic,
    arity: Arity::AtLeast(FIRST_OPTION),
    keys: &[Keys::Custom(
        visit_keys,
        &[
            (Search::at(KEY_POSITION), Access::Pop),
            (Search::AllAfterLast { keyword: "KEYS" }, Access::Pop),
        ],
    )],
    flags: &[Flag::Write, Flag::Dangerous],
    run: migrate,
    ..Command::BASE
};

fn visit_keys(request: Request, visit: &mut dyn FnMut(usize, Access)) -> bool {
    let mut position = FIRST_OPTION;
    while let Some(word) = request.get(position) {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        if is("KEYS") {
            (position + 1..request.len()).for_each(|position| visit(position, Access::Pop));
            return true;
        }
        position += 1 + usize::from(is("AUTH")) + 2 * usize::from(is("AUTH2"));
    }
    visit(KEY_POSITION, Access::Pop);
    true
}

struct Options<'a> {
    /// `None` if it cannot be an address.
    address: Option<(String, u16)>,
    db: i64,
    timeout: Duration,
    copies: bool,
    replaces: bool,
    credentials: Option<(Option<&'a [u8]>, &'a [u8])>,
    keys: Vec<Key<'a>>,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, Error> {
        let host = String::from_utf8(args.bytes()?.into()).ok();
        let port = args.integer().ok().and_then(|port| u16::try_from(port).ok());
        let key = args.key()?;
        let db = args.integer();
        let timeout_ms = args.integer();
        let mut copies = false;
        let mut replaces = false;
        let mut credentials = None;
        let mut keys = vec![key];
        while !args.is_done() {
            if args.keyword("COPY") {
                copies = true;
            } else if args.keyword("REPLACE") {
                replaces = true;
            } else if args.keyword("AUTH") {
                credentials = Some((None, args.bytes()?));
            } else if args.keyword("AUTH2") {
                credentials = Some((Some(args.bytes()?), args.bytes()?));
            } else if !args.keyword("KEYS") {
                return Err(Error::SYNTAX);
            } else if key.name.is_empty() {
                keys = args.keys(args.len())?;
            } else {
                return Err(Error::new(
                    "When using MIGRATE KEYS option, the key argument must be set to the empty string",
                ));
            }
        }
        let timeout = match timeout_ms? {
            ..=0 => DEFAULT_TIMEOUT,
            timeout_ms => Duration::from_millis(timeout_ms.min(i32::MAX.into()) as u64),
        };
        Ok(Self { address: host.zip(port), db: db?, timeout, copies, replaces, credentials, keys })
    }
}

fn migrate(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let mut options = Options::parse(args)?;
    options.keys.retain(|&key| cx.lookup(key).is_some());
    if options.keys.is_empty() {
        reply.simple("NOKEY");
        return Ok(());
    }
    // A master that has been replaced would write its old values over those that the target has now.
    if !replication::has_lease(Cluster::of(cx).replication) {
        return Err(NO_LEASE);
    }
    let mut accepted = Vec::new();
    let result = deliver(cx, &options, &mut accepted);
    if !options.copies && !accepted.is_empty() {
        accepted.retain(|&key| cx.remove(key, Event::DEL));
        let names = accepted.iter().map(|key| key.name);
        cx.effect(&[&b"DEL"[..]].into_iter().chain(names).collect::<Vec<_>>());
    }
    result.map_err(|error| Error::coded(error.to_string()))?;
    reply.ok();
    Ok(())
}

/// Sends the keys over a cached connection if that still works, or else over a new one.
fn deliver<'a>(
    cx: &mut Context,
    options: &Options<'a>,
    accepted: &mut Vec<Key<'a>>,
) -> Result<(), PeerError> {
    let invalid = || PeerError::Write(std::io::ErrorKind::InvalidInput.into());
    let cluster = Cluster::of(cx);
    let address = options.address.as_ref().ok_or_else(invalid)?;
    let mut cached = cluster.migrations.idle_targets.take(address);
    loop {
        let was_cached = cached.is_some();
        let mut target = match cached.take() {
            Some(target) => target,
            None => {
                let rules = cx.rules();
                let dialer = Dialer::new(&rules.config, &rules.tls.cluster);
                Target::new(Peer::open(&dialer, (&address.0, address.1), options.timeout)?)
            }
        };
        let result = target.restore(cx, options, accepted);
        match &result {
            Ok(()) | Err(PeerError::Refused(_)) => {
                IdleTargets::keep(cluster, address.clone(), target)
            }
            Err(error) if was_cached && error.is_hang_up() && accepted.is_empty() => continue,
            Err(_) => {}
        }
        return result;
    }
}

/// A connection, and what is known about its other end.
struct Target {
    peer: Peer,
    db: Option<i64>,
    /// What it loads, once that has had to be asked.
    format: Option<Format>,
    last_used: Instant,
}

impl Target {
    fn new(peer: Peer) -> Self {
        Self { peer, db: None, format: None, last_used: Instant::now() }
    }

    /// Sends the keys in the format that current servers share. Only if that does not do is the
    /// target asked what it loads, so the usual MIGRATE needs neither INFO nor the right to it.
    fn restore<'a>(
        &mut self,
        cx: &mut Context,
        options: &Options<'a>,
        accepted: &mut Vec<Key<'a>>,
    ) -> Result<(), PeerError> {
        self.prepare(options)?;
        let is_first_try = self.format.is_none();
        let mut refusals = self.send_keys(cx, options, &options.keys, accepted)?;
        let is_too_new = |(_, text): &mut (Key, String)| text.contains(UNREADABLE_PAYLOAD);
        if is_first_try && refusals.iter_mut().any(is_too_new) {
            self.ask_for_format(Version::REDIS_5)?;
            let again: Vec<_> = refusals.extract_if(.., is_too_new).map(|(key, _)| key).collect();
            refusals.extend(self.send_keys(cx, options, &again, accepted)?);
        }
        refusals.into_iter().next().map_or(Ok(()), |(_, text)| Err(PeerError::Refused(text)))
    }

    /// Returns the keys that the target cannot take, each with the reason.
    fn send_keys<'a>(
        &mut self,
        cx: &mut Context,
        options: &Options,
        keys: &[Key<'a>],
        accepted: &mut Vec<Key<'a>>,
    ) -> Result<Vec<(Key<'a>, String)>, PeerError> {
        // All are serialized first, since that may take a round trip of its own.
        let payloads = keys.iter().map(|&key| self.serialize(cx, key));
        let payloads = payloads.collect::<Result<Vec<_>, _>>()?;
        let verb = if cx.settings().in_cluster { "RESTORE-ASKING" } else { "RESTORE" };
        let mut refusals = Vec::new();
        let mut sent = Vec::new();
        for (&key, payload) in keys.iter().zip(payloads) {
            match payload {
                Ok(payload) => {
                    let ttl_ms = ttl_ms(cx, key).to_string();
                    let words =
                        [verb.as_bytes(), key.name, ttl_ms.as_bytes(), &payload, b"REPLACE"];
                    self.peer.queue(&words[..4 + usize::from(options.replaces)]);
                    sent.push(key);
                }
                Err(too_new) => refusals.push((key, format!("ERR {too_new}"))),
            }
        }
        for key in sent {
            match self.peer.receive() {
                Ok(_) => accepted.push(key),
                Err(PeerError::Refused(text)) => refusals.push((key, text)),
                Err(error) => return Err(error),
            }
        }
        Ok(refusals)
    }

    /// Takes its own round trips, so that no key can land in the wrong database.
    fn prepare(&mut self, options: &Options) -> Result<(), PeerError> {
        self.peer.set_timeout(options.timeout)?;
        if let Some((user, password)) = options.credentials {
            self.peer.authenticate(user, password)?;
        }
        if self.db != Some(options.db) {
            self.peer.call(&["SELECT", &options.db.to_string()])?;
            self.db = Some(options.db);
        }
        Ok(())
    }

    /// A key's value in a form that the target loads, as far as is known.
    fn serialize(
        &mut self,
        cx: &mut Context,
        key: Key,
    ) -> Result<Result<Vec<u8>, TooNew>, PeerError> {
        let entry = cx.peek(key).expect("the key was just found");
        let format = match self.format {
            Some(format) => format,
            None => {
                if payload::is_common(entry) {
                    return Ok(Ok(payload::dump(entry, Format::default())));
                }
                // Redis and Valkey each have their own encoding of what is newer.
                self.ask_for_format(Version::NEWEST)?
            }
        };
        Ok(payload::dump_for(entry, format))
    }

    /// `guess` stands in for the version of a target that will not tell.
    fn ask_for_format(&mut self, guess: Version) -> Result<Format, PeerError> {
        let info = match self.peer.info("server") {
            Err(PeerError::Refused(_)) => {
                return Ok(*self.format.insert(Format { max_version: guess, ..Format::default() }));
            }
            answer => answer?,
        };
        let is_valkey = info.has("valkey_version");
        let format = Format {
            dialect: if is_valkey { Dialect::Valkey } else { Dialect::Redis },
            max_version: match info.text("redis_version") {
                _ if info.has("pinion_version") => Version::NEWEST,
                version => version.map_or(guess, Version::loaded_by),
            },
            ..Format::default()
        };
        Ok(*self.format.insert(format))
    }
}

/// Zero if the key has no deadline.
fn ttl_ms(cx: &mut Context, key: Key) -> i64 {
    let now_ms = cx.now_ms();
    let entry = cx.peek(key).expect("the key was just found");
    entry.deadline_ms().map_or(0, |deadline_ms| (deadline_ms - now_ms).max(1))
}

/// Idle connections, by address.
#[derive(Default)]
pub struct IdleTargets(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    targets: HashMap<(String, u16), Target>,
    is_watched: bool,
}

impl IdleTargets {
    pub fn count(&self) -> usize {
        self.0.lock().targets.len()
    }

    fn take(&self, address: &(String, u16)) -> Option<Target> {
        self.0.lock().targets.remove(address)
    }

    fn keep(cluster: &'static Cluster, address: (String, u16), target: Target) {
        let idle = &mut *cluster.migrations.idle_targets.0.lock();
        if idle.targets.len() < MAX_IDLE_TARGETS {
            idle.targets.insert(address, Target { last_used: Instant::now(), ..target });
        }
        if !std::mem::replace(&mut idle.is_watched, true) {
            Self::watch(cluster);
        }
    }

    fn watch(cluster: &'static Cluster) {
        let check = Job::on(ShardSet::one(0), move |_| {
            let idle = &mut *cluster.migrations.idle_targets.0.lock();
            idle.targets.retain(|_, target| target.last_used.elapsed() < MAX_IDLE);
            idle.is_watched = !idle.targets.is_empty();
            if idle.is_watched {
                Self::watch(cluster);
            }
        });
        cluster.runtime.submit_after(IDLE_CHECK_PERIOD, check);
    }
}
