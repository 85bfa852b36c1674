//! Lua scripts and functions.
//!
//! | Part | Files |
//! |---|---|
//! | The commands, and what they keep | `commands/`, `cache`, `catalog`, `shebang` |
//! | Which scripts may run beside others | `confinement`, `lexer` |
//! | One run | `local`, `interpreter`, `session`, `busy`, `from_reply`, `to_reply` |
//! | What a script sees | `sandbox`, `lib/` |
//! | Lua's C API, made safe | `vm/` |

mod busy;
mod cache;
mod catalog;
mod commands;
mod confinement;
mod from_reply;
mod interpreter;
mod lexer;
mod lib;
mod local;
mod sandbox;
mod session;
mod shebang;
#[cfg(test)]
mod tests;
mod to_reply;
mod vm;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use busy::Busy;
use cache::{Cache, Lookup};
use catalog::Functions;
pub use catalog::RestorePolicy;
use parking_lot::{Mutex, RwLock};
use pinion_resp::{Reply, Request};
use shebang::ScriptFlags;

use crate::{Command, Error, Flag, Registered};

pub const COMMANDS: &[&[Command]] =
    &[commands::eval::COMMANDS, commands::function::COMMANDS, commands::script::COMMANDS];

/// The server's scripts and functions.
#[derive(Default)]
pub struct Scripts {
    cache: RwLock<Cache>,
    /// How often the cache has been flushed.
    generation: AtomicU64,
    evicted: AtomicU64,
    /// One for each thread that has run a script since the last flush.
    eval_gauges: Mutex<Vec<Arc<local::Gauge>>>,
    functions: Functions,
    busy: Busy,
    allows_no_script_commands: AtomicBool,
}

/// What INFO says about scripts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub cached_scripts: usize,
    pub evicted_scripts: u64,
    pub functions: usize,
    pub libraries: usize,
    /// The source of the cached scripts.
    pub script_bytes: usize,
    /// The source of the libraries.
    pub library_bytes: usize,
    /// The largest of the interpreters for EVAL, of which each thread has one.
    pub eval_interpreter_bytes: usize,
    pub function_interpreter_bytes: usize,
}

impl Scripts {
    /// Asks the busy script, or the busy `function`, to stop. Any thread may call this.
    pub fn kill(&self, function: bool) -> Result<(), Error> {
        self.busy.kill(function)
    }

    /// Writes the reply of FUNCTION STATS. Any thread may call this.
    pub fn write_function_stats(&self, reply: &mut Reply) {
        reply.map(2);
        reply.bulk("running_script");
        self.busy.write_running_function(reply);
        reply.bulk("engines");
        reply.map(1);
        reply.bulk("LUA");
        let catalog = self.functions.catalog.read();
        reply.map(2);
        reply.bulk("libraries_count");
        reply.count(catalog.libraries.len());
        reply.bulk("functions_count");
        reply.count(catalog.function_count());
    }

    /// Whether a request of valid arity must wait while writes are paused.
    pub fn may_write(&self, command: &Registered, request: Request) -> bool {
        let cached = |lookup| self.cache.read().get(lookup).map(|script| script.flags);
        let flags = match command.name {
            "eval" => shebang::script_flags(request.word(1)).ok(),
            "evalsha" => cached(Lookup::Sha(request.word(1))),
            "fcall" => self.functions.catalog.read().function(request.word(1)).map(|f| f.flags),
            _ => return command.has(Flag::Write) || command.has(Flag::MayReplicate),
        };
        !flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_WRITES))
    }

    /// The source of every library, in order of name.
    pub fn library_sources(&self) -> Vec<Vec<u8>> {
        let catalog = self.functions.catalog.read();
        catalog.libraries.values().map(|library| library.source.clone()).collect()
    }

    /// Loads all of the libraries, or fails and changes nothing. Every shard must be held.
    pub fn restore_libraries(
        &self,
        sources: &[Vec<u8>],
        policy: RestorePolicy,
    ) -> Result<(), Error> {
        self.functions.load(sources, policy)
    }

    pub fn summary(&self) -> Summary {
        let (cache, catalog) = (self.cache.read(), self.functions.catalog.read());
        let gauges = self.eval_gauges.lock();
        Summary {
            cached_scripts: cache.len(),
            evicted_scripts: self.evicted.load(Relaxed),
            functions: catalog.function_count(),
            libraries: catalog.libraries.len(),
            script_bytes: cache.source_bytes,
            library_bytes: catalog.libraries.values().map(|library| library.source.len()).sum(),
            eval_interpreter_bytes: gauges
                .iter()
                .map(|gauge| gauge.0.load(Relaxed))
                .max()
                .unwrap_or(0),
            function_interpreter_bytes: self.functions.interpreter_bytes.load(Relaxed),
        }
    }

    /// For CONFIG RESETSTAT.
    pub fn reset_stats(&self) {
        self.evicted.store(0, Relaxed);
    }

    /// For DEBUG SET-DISABLE-DENY-SCRIPTS: lets scripts call commands with [`Flag::NoScript`], other
    /// than those that run scripts or change how requests are planned.
    pub fn allow_no_script_commands(&self, is_allowed: bool) {
        self.allows_no_script_commands.store(is_allowed, Relaxed);
    }
}
