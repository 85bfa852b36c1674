//! Counters that each shard keeps, and INFO adds up.

use std::collections::{BTreeMap, HashMap};

use ahash::AHashMap;
use hdrhistogram::Histogram;

use crate::{ClientId, Error, Registered, Registry};

/// Scripts can invent error codes, so only this many are told apart.
const MAX_ERROR_CODES: usize = 128;
const MAX_LATENCY_NANOS: u64 = 1_000_000_000;

#[derive(Clone, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub nanos: u64,
    /// Refused before they ran.
    pub rejected: u64,
    /// Answered with an error.
    pub failed: u64,
    pub latency: Option<Box<Latencies>>,
}

/// Durations in nanoseconds.
pub type Latencies = Histogram<u64>;

/// What the commands on one slot's keys have cost.
#[derive(Clone, Copy, Default)]
pub struct SlotStats {
    pub nanos: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

#[derive(Clone, Default)]
pub struct Stats {
    /// By [`Registered::id`].
    pub commands: Vec<CommandStats>,
    /// Kept while `cluster-slot-stats-enabled` is set.
    pub slots: HashMap<u16, SlotStats>,
    pub errors: u64,
    pub errors_by_code: BTreeMap<Vec<u8>, u64>,
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
    /// Changes to keys since start-up. Resetting the statistics keeps it.
    pub changes: u64,
    /// The commands that each client's scripts have called, until the host takes them.
    pub script_calls: AHashMap<ClientId, u64>,
}

impl Stats {
    pub fn new(commands: &Registry) -> Self {
        Self { commands: vec![CommandStats::default(); commands.all().count()], ..Self::default() }
    }

    pub fn reset(&mut self) {
        let commands = vec![CommandStats::default(); self.commands.len()];
        let (changes, script_calls) = (self.changes, std::mem::take(&mut self.script_calls));
        *self = Self { commands, changes, script_calls, ..Self::default() };
    }

    #[inline]
    pub fn count_call(&mut self, command: &Registered, nanos: u64, with_latency: bool) {
        self.count_calls(command.id, 1, nanos, with_latency);
    }

    /// Counts calls that took `nanos` together.
    #[inline]
    pub fn count_calls(&mut self, command_id: usize, calls: u64, nanos: u64, with_latency: bool) {
        let stats = &mut self.commands[command_id];
        stats.calls += calls;
        stats.nanos += nanos;
        if with_latency {
            stats
                .latency
                .get_or_insert_with(new_histogram)
                .saturating_record_n(nanos / calls, calls);
        }
    }

    pub fn count_failure(&mut self, command: &Registered, error: &Error) {
        self.commands[command.id].failed += 1;
        self.count_error(error.text());
    }

    pub fn count_rejection(&mut self, command: Option<&Registered>, error: &Error) {
        if let Some(command) = command {
            self.commands[command.id].rejected += 1;
        }
        self.count_error(error.text());
    }

    /// Counts an error reply under its first word.
    pub fn count_error(&mut self, text: &[u8]) {
        let code = text.iter().take(32).position(|&byte| byte == b' ').map(|len| &text[..len]);
        let code = code.unwrap_or(b"ERR");
        self.errors += 1;
        if let Some(count) = self.errors_by_code.get_mut(code) {
            *count += 1;
        } else if self.errors_by_code.len() < MAX_ERROR_CODES || code == b"ERR" {
            self.errors_by_code.insert(code.into(), 1);
        }
    }
}

#[cold]
fn new_histogram() -> Box<Histogram<u64>> {
    Box::new(Histogram::new_with_max(MAX_LATENCY_NANOS, 2).expect("the bounds are valid"))
}
