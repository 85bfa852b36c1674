//! Writing keys in pipelines, to a server or a cluster.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Context;
use redis::{Cmd, Value};

use crate::destination::{Destination, Pipeline};
use crate::progress;
use crate::server::{ServerUrl, explain};

const MAX_REPORTED_KEYS: usize = 100;

/// Answers as SET NX does, or with the text of a refusal.
const RESTORE: &str = "\
if ARGV[3] ~= '1' and redis.call('EXISTS', KEYS[1]) == 1 then return false end
local reply = redis.pcall('RESTORE', KEYS[1], ARGV[1], ARGV[2], 'REPLACE')
return reply.err or reply";

pub struct Target {
    server: ServerUrl,
    destination: Destination,
    max_ttl_ms: Option<u64>,
    jitter_percent: u64,
    replaces: bool,
    pipeline: Pipeline,
    pub written: usize,
    pub kept: usize,
    pub refused: usize,
}

impl Target {
    pub fn connect(
        server: ServerUrl,
        max_ttl: Option<Duration>,
        jitter_percent: u64,
        replaces: bool,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            destination: Destination::open(&server)
                .with_context(|| format!("cannot use {server}"))?,
            server,
            max_ttl_ms: max_ttl.map(|ttl| ttl.as_millis() as u64),
            jitter_percent,
            replaces,
            pipeline: Pipeline::default(),
            written: 0,
            kept: 0,
            refused: 0,
        })
    }

    pub fn set(&mut self, key: &str, value: &str) -> anyhow::Result<()> {
        let mut command = redis::cmd("SET");
        let expiry = self.ttl_ms(None).map(|ms| ("PX", ms));
        command.arg((key, value, expiry, (!self.replaces).then_some("NX")));
        self.push(key.as_bytes(), command, value.len())
    }

    /// `payload` is from DUMP, and `left_ms` is the TTL of the original.
    pub fn restore(
        &mut self,
        key: &[u8],
        payload: &[u8],
        left_ms: Option<u64>,
    ) -> anyhow::Result<()> {
        let mut command = redis::cmd("EVAL");
        let ttl_ms = self.ttl_ms(left_ms).unwrap_or(0);
        command.arg((RESTORE, 1, key, ttl_ms, payload, self.replaces));
        self.push(key, command, payload.len())
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        let pipeline = std::mem::take(&mut self.pipeline);
        let failure = || format!("{} failed after at least {} keys", self.server, self.written);
        let replies = self.destination.run(&pipeline).map_err(explain).with_context(failure)?;
        for ((key, _), reply) in pipeline.commands.iter().zip(replies) {
            match reply.extract_error() {
                Ok(Value::Nil) => self.kept += 1,
                Ok(Value::BulkString(text)) => self.report_refusal(key, text.escape_ascii()),
                Ok(_) => self.written += 1,
                Err(error) => self.report_refusal(key, explain(error)),
            }
        }
        Ok(())
    }

    fn report_refusal(&mut self, key: &[u8], reason: impl Display) {
        self.refused += 1;
        if self.refused <= MAX_REPORTED_KEYS {
            let key = String::from_utf8_lossy(key);
            progress::report(&format!("{} refused {key:?}: {reason}", self.server));
        }
    }

    fn push(&mut self, key: &[u8], command: Cmd, value_len: usize) -> anyhow::Result<()> {
        let is_full = self.pipeline.push(key, command, value_len);
        if is_full { self.flush() } else { Ok(()) }
    }

    fn ttl_ms(&self, left_ms: Option<u64>) -> Option<u64> {
        let longest_ms = left_ms.into_iter().chain(self.max_ttl_ms).min()?.max(1);
        let spread_ms = (longest_ms - 1).saturating_mul(self.jitter_percent) / 100;
        Some(longest_ms - fastrand::u64(0..=spread_ms))
    }
}
