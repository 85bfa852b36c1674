//! Replaying into an engine of one shard, with no server around it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::scripting::RestorePolicy;
use pinion_engine::{Command, Flag, Registry, Settings, Shard, Shared, Standalone};

use super::{Cause, Failures, Reading, Target, first_request, slots};
use crate::commands;
use crate::rdb::{self, LoadOptions, Progress, Unsupported};

/// Commands of the server that stored files hold, or that their scripts call, and that change no
/// data. With one thread and no clients there is nothing for them to do.
const WITHOUT_DATA: [&str; 6] =
    ["multi", "exec", "ping", "publish", "spublish", "cluster|syncslots"];

pub struct Offline {
    pub engine: Standalone,
    /// Counts the bytes of snapshots and of commands.
    pub progress: Arc<Progress>,
    /// Set it, and a snapshot's data that Pinion cannot hold is listed here instead of refused.
    pub unsupported: Option<Vec<Unsupported>>,
    shared: Arc<Shared>,
    failures: Failures,
}

impl Offline {
    /// `renames` are the server's `rename-command` lines, in order.
    pub fn new(database_count: usize, renames: &[(String, String)], now_ms: i64) -> Self {
        let idle = WITHOUT_DATA.map(|name| Command {
            name,
            flags: &[Flag::MayReplicate],
            run: |_, _, reply| {
                reply.integer(0);
                Ok(())
            },
            ..Command::BASE
        });
        let all = pinion_engine::commands::all().chain(commands::COMMANDS.iter().copied());
        let mut registry = Registry::new(all.chain(idle).chain(slots::COMMANDS));
        for (name, new_name) in renames {
            // It fails for a command that only the server has, such as CONFIG, which no file holds.
            _ = registry.rename(name, new_name);
        }
        let shared = Shared::new(Box::leak(Box::new(registry)), 1, database_count);
        Self {
            engine: Standalone::on(Shard::new(0, shared.clone(), Settings::default(), 0), now_ms),
            progress: Arc::default(),
            unsupported: None,
            shared,
            failures: Failures::new(Reading::LOG),
        }
    }
}

impl Target for Offline {
    fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    fn load(&mut self, snapshot: &[u8]) -> Result<(), Cause> {
        let options = LoadOptions {
            lists_unsupported: self.unsupported.is_some(),
            ..LoadOptions::at(self.engine.now_ms)
        };
        let shards = std::slice::from_mut(&mut self.engine.shard);
        let loaded = rdb::load(snapshot, shards, options, &self.progress)?;
        if let Some(unsupported) = &mut self.unsupported {
            *unsupported = loaded.unsupported;
        }
        if loaded.end != snapshot.len() {
            let problem = "more follows the snapshot, as in an append-only file";
            return Err(format!("at byte {}: {problem}", loaded.end).into());
        }
        Ok(self.shared.scripts.restore_libraries(&loaded.functions, RestorePolicy::Flush)?)
    }

    fn begin(&mut self, reading: Reading) {
        self.engine.caller.flags |= reading.flags;
        self.failures = Failures::new(reading);
    }

    fn apply(&mut self, mut requests: &[u8]) -> Result<(), Cause> {
        self.progress.bytes.fetch_add(requests.len() as u64, Relaxed);
        let mut spans = Vec::new();
        let mut reply = Vec::new();
        while !requests.is_empty() {
            let (request, len) = first_request(requests, &mut spans)?;
            reply.clear();
            self.engine.execute(request, &mut reply);
            self.failures.review(&reply)?;
            requests = &requests[len..];
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}
