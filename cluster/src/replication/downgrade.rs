//! Writing the stream in words that an old replica knows.
//!
//! Redis skips a command from its master that it cannot run, so sending one would lose a write in
//! silence. Nor can each replica have a wording of its own: offsets count bytes, and WAIT, failovers
//! and partial syncs compare them across servers. So while an old replica is attached, the one
//! stream is written for the oldest.
//!
//! Every effect of a command that such a server has can be put in its words. Some effects of newer
//! commands cannot. The replica is then dropped before it is sent them, and gets the result in a
//! full sync.

use pinion_resp::number::parse_i64;
use pinion_resp::{Limits, Parsed, Parser, Request, write_request};

use super::{Effects, Generation, Replicator};

/// Encodes a DUMP payload for a generation. `None` if that cannot hold the value.
pub type Repack = fn(&[u8], Generation) -> Option<Vec<u8>>;

/// The commands that are effects, by the generation that has them. The options that came later than
/// their commands are in [`Rewriter::rewrite`].
const COMMANDS: [(Generation, &str); 3] = [
    (
        Generation::Redis5_0,
        "SET DEL SELECT MULTI EXEC PEXPIREAT INCR INCRBY DECR DECRBY HSET LPUSH RPUSH LPOP RPOP \
         SADD SREM ZADD ZREM ZINCRBY XADD PUBLISH APPEND BITFIELD BITOP FLUSHALL FLUSHDB GEOADD \
         GETSET HDEL HINCRBY HMSET HSETNX LINSERT LPUSHX LREM LSET LTRIM MOVE MSET MSETNX PERSIST \
         PFADD PFCOUNT PFDEBUG PFMERGE PING RENAME RENAMENX RESTORE RESTORE-ASKING RPOPLPUSH RPUSHX \
         SDIFFSTORE SETBIT SETNX SETRANGE SINTERSTORE SMOVE SUNIONSTORE SWAPDB UNLINK XACK XCLAIM \
         XDEL XGROUP XSETID XTRIM ZINTERSTORE ZPOPMAX ZPOPMIN ZREMRANGEBYLEX ZREMRANGEBYRANK \
         ZREMRANGEBYSCORE ZUNIONSTORE",
    ),
    (Generation::Redis6_2, "COPY GETDEL LMOVE ZDIFFSTORE ZRANGESTORE"),
    (Generation::Redis7_0, "FUNCTION SPUBLISH"),
];

/// The effects that [`Generation::Redis7_2`] lacks and that have no other words. It is sent all others.
const REDIS_8_WRITES: &str =
    "ARSET ARMSET ARDEL ARDELRANGE ARINSERT ARRING ARSEEK VADD VREM VSETATTR";

const UNREADABLE: &str = "it cannot read the master's stream";

/// SET with KEEPTTL, which is also the effect of INCRBYFLOAT.
const SET_KEEPING_TTL: &[u8] = b"local t = redis.call('PTTL', KEYS[1]) \
    redis.call('SET', KEYS[1], ARGV[1]) if t > 0 then redis.call('PEXPIRE', KEYS[1], t) end";

pub(super) struct Downgrade {
    /// The oldest generation that can read the stream from `since_offset` on.
    pub oldest: Generation,
    since_offset: u64,
    /// When a replica or a master of that generation was last there.
    needed_ms: u64,
    repack: Repack,
    /// Whether the stream may have what [`Generation::Redis7_2`] cannot read.
    has_redis_8: bool,
    detect_redis_8: fn() -> bool,
}

impl Downgrade {
    pub fn new(repack: Repack) -> Self {
        Self {
            oldest: Generation::Current,
            since_offset: 0,
            needed_ms: 0,
            repack,
            has_redis_8: false,
            detect_redis_8: || false,
        }
    }

    /// The generation in whose words a reader must be written to.
    #[inline]
    pub fn words_for(&self, reader: Generation) -> Generation {
        if reader == Generation::Redis7_2 && !self.has_redis_8 {
            Generation::Current
        } else {
            reader
        }
    }

    #[inline]
    pub fn is_rewriting(&self) -> bool {
        self.words_for(self.oldest) != Generation::Current
    }

    pub fn is_readable(&self, reader: Generation, offset: u64) -> bool {
        self.words_for(reader) == Generation::Current
            || reader >= self.oldest && offset >= self.since_offset
    }
}

impl Replicator {
    /// `is_in_use` must turn true before any effect that only Redis 8.8 has is handled, and stay so.
    pub fn detect_redis_8_with(mut self, is_in_use: fn() -> bool) -> Self {
        self.downgrade.detect_redis_8 = is_in_use;
        self
    }

    /// Makes what is added to the stream from now on readable by `reader`, or returns false.
    pub(super) fn cater_for(&mut self, reader: Generation) -> bool {
        if self.downgrade.words_for(reader) < self.downgrade.oldest {
            // A replica passes its master's bytes on as they are.
            if self.upstream.is_some() {
                return false;
            }
            self.downgrade.oldest = reader;
            self.downgrade.since_offset = self.history.written_offset();
        }
        true
    }

    /// Precedes every addition to the stream, so that the first which needs other words gets them.
    #[inline]
    pub(super) fn watch_for_redis_8(&mut self) {
        if !self.downgrade.has_redis_8 && (self.downgrade.detect_redis_8)() {
            self.downgrade.has_redis_8 = true;
            let is_old = |generation| generation == Generation::Redis7_2;
            if self.replicas.iter().any(|it| is_old(it.generation))
                && !self.cater_for(Generation::Redis7_2)
            {
                self.drop_replicas(UNREADABLE, |it| is_old(it.generation));
            }
        }
    }

    /// The stream goes on as a master of this generation writes it. After a promotion it stays so
    /// for a while, which lets that master and its other replicas resume.
    pub(super) fn adopt_generation(&mut self, master: Generation) {
        self.downgrade.oldest = master;
        self.downgrade.since_offset = self.history.offset();
        let oldest_reader = master.min(match self.downgrade.has_redis_8 {
            true => Generation::Current,
            false => Generation::Redis7_2,
        });
        self.drop_replicas(UNREADABLE, |it| it.generation < oldest_reader);
    }

    /// Ends the rewriting once no replica has needed it for `repl-timeout`.
    pub(super) fn review_downgrade(&mut self) {
        let oldest = self.replicas.iter().map(|replica| replica.generation).min();
        let oldest = oldest.unwrap_or(Generation::Current);
        if self.upstream.is_some() || oldest <= self.downgrade.oldest {
            self.downgrade.needed_ms = self.now_ms;
        } else if self.now_ms - self.downgrade.needed_ms > self.settings.timeout_ms() {
            self.downgrade.oldest = oldest;
        }
    }

    #[cold]
    pub(super) fn write_downgraded(&mut self, effects: Effects) {
        let Downgrade { oldest, repack, .. } = self.downgrade;
        match rewrite(effects.bytes, oldest, repack) {
            Ok(bytes) => self.history.write(&bytes, effects.first_db, effects.last_db),
            Err(name) => {
                let is_old = |generation| generation <= oldest;
                let reason = format!("{oldest} cannot run this {name}, and needs a full sync");
                self.drop_replicas(&reason, |replica| is_old(replica.generation));
                // Those that are left may be old too, and the next round is for them.
                let left = self.replicas.iter().map(|replica| replica.generation).min();
                self.downgrade.oldest = left.unwrap_or(Generation::Current);
                self.handle_effects(effects);
            }
        }
    }
}

/// Puts whole commands in the words of `reader`, or names the first for which it has none.
pub(super) fn rewrite(bytes: &[u8], reader: Generation, repack: Repack) -> Result<Vec<u8>, String> {
    let out = Vec::with_capacity(bytes.len());
    let mut rewriter = Rewriter { reader, repack, in_transaction: false, out };
    let (mut start, mut spans) = (0, Vec::new());
    while start < bytes.len() {
        spans.clear();
        let parsed =
            Parser::default().parse(bytes, start, Limits::TRUSTED, &mut spans, &mut vec![]);
        let Ok(Parsed::Request { end }) = parsed else { return Err("request".into()) };
        start = end;
        let words: Vec<_> = Request::new(bytes, &spans).iter().collect();
        let name = String::from_utf8_lossy(words[0]).to_ascii_uppercase();
        rewriter.rewrite(&name, &words).ok_or(name)?;
    }
    Ok(rewriter.out)
}

struct Rewriter {
    reader: Generation,
    repack: Repack,
    in_transaction: bool,
    out: Vec<u8>,
}

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

impl Rewriter {
    fn rewrite(&mut self, name: &str, words: &[&[u8]]) -> Option<()> {
        let before_6_2 = self.reader < Generation::Redis6_2;
        let before_7_0 = self.reader < Generation::Redis7_0;
        match (name, &words[1..]) {
            ("MULTI" | "EXEC", _) => {
                self.in_transaction = name == "MULTI";
                self.write(words);
            }
            ("RESTORE" | "RESTORE-ASKING", &[key, ttl, payload, ref options @ ..]) => {
                let payload = (self.repack)(payload, self.reader)?;
                self.write(&[&[words[0], key, ttl, &payload], options].concat());
            }

            // It does not know repeats among messages, but gets every entry that was added.
            ("XCFGSET" | "XIDMPRECORD", _) => {}
            // The XDEL that follows removes the same entries.
            ("XTRIM", [.., option]) if is(option, "ACKED") => {}
            // The entries go to a consumer with an empty name, as idle as they can be.
            (
                "XNACK",
                &[key, group, _mode, _keyword, _len, ref ids @ .., option, count, _force],
            ) => {
                let claim: &[&[u8]] = &[b"XCLAIM", key, group, b"", b"0"];
                self.write(
                    &[claim, ids, &[b"TIME", b"0", option, count, b"FORCE", b"JUSTID"]].concat(),
                );
            }
            _ if REDIS_8_WRITES.split(' ').any(|write| write == name) => return None,
            _ if self.reader == Generation::Redis7_2 => self.write(words),

            // Such a server has no subscriber to it.
            ("SPUBLISH", _) if before_7_0 => {}
            // It does not count a stream's entries, nor a group's reads.
            ("XSETID", [_, _, ..]) if before_7_0 => self.write(&words[..3]),
            ("XGROUP", [_, _, _, _, .., option, _]) if before_7_0 && is(option, "ENTRIESREAD") => {
                self.write(&words[..words.len() - 2]);
            }

            ("SET", &[key, value, option, deadline]) if before_6_2 && is(option, "PXAT") => {
                self.write_atomically(&[&[b"SET", key, value], &[b"PEXPIREAT", key, deadline]]);
            }
            ("SET", &[key, value, option]) if before_6_2 && is(option, "KEEPTTL") => {
                self.write(&[b"EVAL", SET_KEEPING_TTL, b"1", key, value]);
            }
            ("SET", [_, _, _, ..]) if before_6_2 => return None,
            ("GETDEL", &[key]) if before_6_2 => self.write(&[b"DEL", key]),
            ("LMOVE", &[from, to, pop, push])
                if before_6_2 && is(pop, "RIGHT") && is(push, "LEFT") =>
            {
                self.write(&[b"RPOPLPUSH", from, to]);
            }
            ("LPOP", &[key, count]) if before_6_2 => self.write(&[b"LTRIM", key, count, b"-1"]),
            ("RPOP", &[key, count]) if before_6_2 => {
                let last = (-1 - parse_i64(count)?).to_string();
                self.write(&[b"LTRIM", key, b"0", last.as_bytes()]);
            }
            ("FLUSHALL" | "FLUSHDB", [how]) if before_6_2 && is(how, "SYNC") => {
                self.write(&words[..1]);
            }
            // The XCLAIM of the consumer's first entry creates it.
            ("XGROUP", [action, ..]) if before_6_2 && is(action, "CREATECONSUMER") => {}
            ("ZADD", [_, rest @ ..]) if before_6_2 && has_option(rest, &["GT", "LT"]) => {
                return None;
            }
            ("GEOADD", [_, rest @ ..]) if before_6_2 && has_option(rest, &["NX", "XX", "CH"]) => {
                return None;
            }

            // A module's command depends on the modules that a server has, not on its age.
            _ if name.contains('.') => self.write(words),
            _ => {
                let known = COMMANDS.iter().filter(|(since, _)| *since <= self.reader);
                known.flat_map(|(_, names)| names.split(' ')).find(|known| *known == name)?;
                self.write(words);
            }
        }
        Some(())
    }

    fn write(&mut self, words: &[&[u8]]) {
        write_request(&mut self.out, words);
    }

    fn write_atomically(&mut self, commands: &[&[&[u8]]]) {
        if !self.in_transaction {
            self.write(&[b"MULTI"]);
        }
        commands.iter().for_each(|words| self.write(words));
        if !self.in_transaction {
            self.write(&[b"EXEC"]);
        }
    }
}

/// Whether one of `names` is among the options that precede the first number.
fn has_option(words: &[&[u8]], names: &[&str]) -> bool {
    let mut options = words.iter().take_while(|word| word.iter().all(u8::is_ascii_alphabetic));
    options.any(|word| names.iter().any(|name| is(word, name)))
}
