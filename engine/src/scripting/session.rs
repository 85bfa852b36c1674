//! The state of one run of Lua code. Whatever a script can configure lives here, and ends with it.

use std::collections::BTreeMap;

use pinion_resp::{OwnedRequest, Protocol, Request};

use super::busy::Watchdog;
use super::catalog::Function;
use super::lib::JsonOptions;
use super::shebang::ScriptFlags;
use super::vm::{Failure, INSTRUCTIONS_PER_TICK, Outcome, Position, Reference, Stack};
use crate::{Context, Error};

/// How much memory one interpreter may hold, and how long a script's reply may be.
pub const MEMORY_LIMIT_BYTES: usize = if cfg!(test) { 16 << 20 } else { 1 << 30 };
/// How deeply a reply or a MessagePack value may nest.
pub const MAX_NESTING: usize = 1000;
/// A count and not a time, so that a library that loaded once loads on every replica and restart.
const MAX_LOAD_INSTRUCTIONS: u32 = 50_000_000;
/// Larger buffers are not kept between runs.
const MAX_KEPT_BUFFER_BYTES: usize = 64 << 10;

pub const OUT_OF_MEMORY: Error = Error::fixed("ERR Script exceeded the memory limit for scripts");

/// Space that native functions reuse.
#[derive(Default)]
pub struct Buffers {
    pub request: OwnedRequest,
    pub bytes: Vec<u8>,
}

impl Buffers {
    #[inline]
    pub fn clear_request(&mut self) {
        let words = self.request.as_request().len();
        if self.request.byte_len() + words * size_of::<u64>() > MAX_KEPT_BUFFER_BYTES {
            self.request = OwnedRequest::default();
        }
        self.request.clear();
    }

    #[inline]
    pub fn trim(&mut self) {
        self.clear_request();
        self.bytes.clear();
        self.bytes.shrink_to(MAX_KEPT_BUFFER_BYTES);
    }
}

/// A script or function at work for a client.
pub struct Run<'s, 'c> {
    pub cx: &'s mut Context<'c>,
    pub flags: ScriptFlags,
    /// The keys that the request named, unless every shard is held.
    pub only_keys: Option<Request<'s>>,
    /// In cluster mode, the slot of the first key that was named or used.
    pub slot: Option<u16>,
    /// The protocol that `redis.setresp` chose.
    pub protocol: Protocol,
    /// Whether `redis.set_repl` chose `REPL_NONE`.
    pub mutes_effects: bool,
    pub watchdog: Watchdog<'s>,
    /// How many commands it has run.
    pub calls: u64,
}

/// A library's top-level code.
#[derive(Default)]
pub struct Load {
    /// By name in lower case.
    pub functions: BTreeMap<Vec<u8>, Function>,
    pub copied_bytes: usize,
    instructions: u32,
}

pub enum Task<'s, 'c> {
    Run(Run<'s, 'c>),
    Load(&'s mut Load),
}

impl<'s, 'c> Task<'s, 'c> {
    #[inline]
    pub fn run(&mut self) -> Result<&mut Run<'s, 'c>, Failure> {
        match self {
            Self::Run(run) => Ok(run),
            Self::Load(_) => Err(Failure::located("not available while a library loads")),
        }
    }
}

pub struct Session<'s, 'c> {
    pub task: Task<'s, 'c>,
    pub buffers: &'s mut Buffers,
    /// A table from each read-only view to the table that it shows.
    pub views: Reference,
    pub json: JsonOptions,
    /// The state of `math.random`, once it is seeded.
    pub random: Option<u64>,
    /// Where the script failed.
    pub position: Option<Position>,
    /// Why the script must stop, whatever it catches.
    pub stop: Option<Error>,
}

impl<'s, 'c> Session<'s, 'c> {
    #[inline]
    pub fn new(task: Task<'s, 'c>, buffers: &'s mut Buffers, views: Reference) -> Self {
        let json = JsonOptions::DEFAULT;
        Self { task, buffers, views, json, random: None, position: None, stop: None }
    }

    #[cold]
    pub fn stop_with(&mut self, stack: &Stack, reason: Error) -> Failure {
        self.position = stack.position();
        self.stop = Some(reason);
        Failure::Unwind
    }
}

/// Stops a script that has been killed or has passed a limit.
pub fn tick(stack: &mut Stack, session: &mut Session) -> Outcome {
    if session.stop.is_some() {
        return Err(Failure::Unwind);
    }
    let verdict = check_memory(stack).and_then(|()| match &mut session.task {
        Task::Run(run) => run.watchdog.tick(run.cx),
        Task::Load(load) => {
            load.instructions += INSTRUCTIONS_PER_TICK;
            let is_in_time = load.instructions <= MAX_LOAD_INSTRUCTIONS;
            if is_in_time { Ok(()) } else { Err(Error::fixed("ERR FUNCTION LOAD timeout")) }
        }
    });
    verdict.map(|()| 0).map_err(|reason| session.stop_with(stack, reason))
}

fn check_memory(stack: &mut Stack) -> Result<(), Error> {
    if stack.check_memory(0).is_ok() {
        return Ok(());
    }
    stack.collect_garbage();
    // With less room than this the script would do little but collect.
    stack.check_memory(stack.used_bytes() / 8).map_err(|_| OUT_OF_MEMORY)
}
