//! Redlock: a key with a random owner and a TTL, on a majority of independent servers.
//!
//! A holder's fencing token is above all that a majority remembers, and is stored on a majority before
//! it is used. Any two majorities share a server, so tokens rise whatever the clocks say. Once the
//! servers have forgotten the last one, their time in microseconds carries the next past it.

use std::time::{Duration, Instant};

use redis::ToRedisArgs;

use super::quorum::Quorum;
use crate::server::ServerUrl;

/// Renews the key, or takes it if it is free.
const CLAIM: &str = "\
if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and 2 or 0";
const RENEWED: i64 = 1;
const TAKEN: i64 = 2;

const RELEASE: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

/// The least token that this server would accept. The key of the last is not declared, so that a user
/// who may use only the lock's own key gets an answer.
const PROPOSE_TOKEN: &str = "\
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return -1 end
local last, now = redis.pcall('GET', ARGV[3]), redis.pcall('TIME')
if type(last) == 'table' or now.err then return 0 end
return math.max((tonumber(last) or 0) + 1, now[1] * 1000000 + now[2])";
const STORE_TOKEN: &str = "\
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return -1 end
return redis.pcall('SET', ARGV[3], ARGV[4], 'PX', ARGV[5]).ok and 1 or 0";
/// The answer of a server on which tokens cannot be kept. One that is not held answers -1.
const FORBIDDEN: i64 = 0;
const TOKEN_KEY_SUFFIX: &str = ":pinion-token";
/// How long a token is remembered after its grant, and so how far the servers' clocks may differ.
const TOKEN_MEMORY: Duration = Duration::from_secs(600);

pub struct Redlock {
    pub name: String,
    pub ttl: Duration,
    quorum: Quorum,
}

pub struct Grant {
    pub owner: String,
    pub valid_until: Instant,
    /// `None` if the user may not keep tokens.
    pub token: Option<i64>,
}

/// Why a holder has no token.
enum NoToken {
    Forbidden,
    NoMajority,
}

pub enum Attempt {
    Granted(Grant),
    Busy,
    /// So many servers failed or stayed silent that no majority is left.
    Unavailable,
}

pub enum Renewal {
    ValidUntil(Instant),
    Lost,
    Undecided,
}

impl Redlock {
    pub fn new(name: &str, ttl: Duration, servers: Vec<ServerUrl>, timeout: Duration) -> Self {
        Self { name: name.into(), ttl, quorum: Quorum::new(servers, timeout) }
    }

    /// Each attempt has its own owner, so that the late release of one cannot undo another.
    pub fn try_acquire(&self) -> Attempt {
        let owner = uuid::Uuid::new_v4().to_string();
        let valid_until = self.validity_from_now();
        let mut granted = 0;
        let mut answered = 0;
        let has_time = || Instant::now() + self.ttl / 2 < valid_until;
        for answer in self.run(CLAIM, &owner) {
            granted += usize::from(matches!(answer, Some(TAKEN | RENEWED)));
            answered += usize::from(answer.is_some());
            if granted >= self.quorum.majority() {
                let token = self.issue_token(&owner);
                if has_time() && !matches!(token, Err(NoToken::NoMajority)) {
                    return Attempt::Granted(Grant { owner, valid_until, token: token.ok() });
                }
                break;
            }
        }
        self.release(&owner);
        if answered >= self.quorum.majority() { Attempt::Busy } else { Attempt::Unavailable }
    }

    pub fn token_key(&self) -> String {
        format!("{}{TOKEN_KEY_SUFFIX}", self.name)
    }

    fn issue_token(&self, owner: &str) -> Result<i64, NoToken> {
        let key = self.token_key();
        let token = self.highest_of_majority(self.run_with(PROPOSE_TOKEN, owner, &key))?;
        let memory_ms = TOKEN_MEMORY.as_millis() as u64;
        self.highest_of_majority(self.run_with(STORE_TOKEN, owner, (&key, token, memory_ms)))?;
        Ok(token)
    }

    /// Waits for a majority of positive answers.
    fn highest_of_majority(
        &self,
        answers: impl Iterator<Item = Option<i64>>,
    ) -> Result<i64, NoToken> {
        let mut highest = 0;
        let mut count = 0;
        let mut failure = NoToken::NoMajority;
        for answer in answers.flatten() {
            if answer == FORBIDDEN {
                failure = NoToken::Forbidden;
            }
            count += usize::from(answer > 0);
            highest = highest.max(answer);
            if count >= self.quorum.majority() {
                return Ok(highest);
            }
        }
        Err(failure)
    }

    /// A server where the key was missing counts against the lock now, and for it the next time.
    /// So the lock survives the loss of servers that granted it, but not its deletion.
    pub fn renew(&self, owner: &str) -> Renewal {
        let valid_until = self.validity_from_now();
        let mut renewed = 0;
        let mut missing = 0;
        for answer in self.run(CLAIM, owner).flatten() {
            *(if answer == RENEWED { &mut renewed } else { &mut missing }) += 1;
            if renewed >= self.quorum.majority() {
                return Renewal::ValidUntil(valid_until);
            }
        }
        if self.quorum.can_spare(missing) { Renewal::Undecided } else { Renewal::Lost }
    }

    /// Asks every server, since one that did not answer may have granted the lock all the same.
    pub fn release(&self, owner: &str) {
        self.run(RELEASE, owner).for_each(drop);
    }

    /// Allows for clocks that differ in rate by 1%, and for the servers' rounding.
    fn validity_from_now(&self) -> Instant {
        Instant::now() + (self.ttl - self.ttl / 100 - Duration::from_millis(2))
    }

    fn run(&self, script: &str, owner: &str) -> impl Iterator<Item = Option<i64>> + use<> {
        self.run_with(script, owner, None::<u8>)
    }

    fn run_with<A: ToRedisArgs>(
        &self,
        script: &str,
        owner: &str,
        further: A,
    ) -> impl Iterator<Item = Option<i64>> + use<A> {
        let ttl_ms = self.ttl.as_millis() as u64;
        self.quorum.ask(redis::cmd("EVAL").arg((script, 1, &self.name, owner, ttl_ms, further)))
    }
}
