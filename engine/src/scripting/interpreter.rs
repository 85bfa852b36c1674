//! A sandboxed interpreter, and running one script or library in it.

use pinion_resp::{Protocol, Reply, Request};

use super::busy::Watchdog;
use super::catalog::Function;
use super::sandbox::Sandbox;
use super::session::{self, Buffers, Load, MEMORY_LIMIT_BYTES, OUT_OF_MEMORY, Run, Session, Task};
use super::shebang::{self, ScriptFlags};
use super::to_reply::{Writer, error_text};
use super::vm::{CallError, Outcome, Position, Reference, Slot, Stack, Value, Vm};
use crate::{CallerFlags, Context, Error, Registered};

/// How much garbage a script may leave for later ones to collect.
const MAX_LEFTOVER_BYTES: usize = MEMORY_LIMIT_BYTES / 128;
/// An interpreter below this size takes so little time to collect that it is done between scripts,
/// once they have left [`MIN_COLLECTED_BYTES`].
const SMALL_BYTES: usize = 128 << 10;
const MIN_COLLECTED_BYTES: usize = 32 << 10;

/// A request to run a script or a function.
pub struct Invocation<'a> {
    pub command: &'static Registered,
    pub request: Request<'a>,
    pub keys: Request<'a>,
    pub arguments: Request<'a>,
    /// The script's digest, or the function's name.
    pub name: &'a [u8],
    pub is_function: bool,
    pub flags: ScriptFlags,
}

/// Why Lua code did not return.
struct Fault {
    text: Vec<u8>,
    position: Option<Position>,
    /// Whether the statistics have counted it, as the error of a command.
    is_counted: bool,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { text: error.text().to_vec(), position: None, is_counted: false }
    }
}

pub struct Interpreter {
    vm: Vm,
    sandbox: Sandbox,
    error_handler: Reference,
    buffers: Buffers,
    /// The memory in use after the last full collection.
    settled_bytes: usize,
}

impl Default for Interpreter {
    fn default() -> Self {
        let mut vm = Vm::new(MEMORY_LIMIT_BYTES, session::tick);
        let stack = &mut vm.stack();
        let sandbox = Sandbox::install(stack);
        stack.push_native(note_position);
        let error_handler = stack.store();
        Self { vm, sandbox, error_handler, buffers: Buffers::default(), settled_bytes: 0 }
    }
}

impl Interpreter {
    pub fn used_bytes(&self) -> usize {
        self.vm.used_bytes()
    }

    pub fn compile_script(&mut self, source: &[u8]) -> Result<Reference, Error> {
        let stack = &mut self.vm.stack();
        let compiled =
            stack.compile(shebang::body(source), b"@user_script").map(|()| stack.store());
        self.tidy();
        compiled.map_err(|problem| {
            Error::quoting("ERR Error compiling script (new function): ", &problem, "")
        })
    }

    pub fn release(&mut self, reference: Reference) {
        self.vm.stack().release(reference);
    }

    /// Runs a library's top-level code, and returns what it registered.
    pub fn load_library(&mut self, source: &[u8]) -> Result<Vec<Function>, Error> {
        let stack = &mut self.vm.stack();
        stack
            .compile(shebang::body(source), b"@user_function")
            .map_err(|problem| Error::quoting("ERR Error compiling function: ", &problem, ""))?;
        let mut load = Load::default();
        let mut session =
            Session::new(Task::Load(&mut load), &mut self.buffers, self.sandbox.views);
        self.sandbox.show_loading_globals(stack, true);
        let outcome = call(stack, &mut session, 0, None);
        self.sandbox.show_loading_globals(stack, false);
        if outcome.is_err() {
            load.functions.values().for_each(|function| stack.release(function.callback));
        }
        self.tidy();
        match outcome {
            Ok(()) if load.functions.is_empty() => Err(Error::fixed("ERR No functions registered")),
            Ok(()) => Ok(load.functions.into_values().collect()),
            Err(fault) => Err(Error::quoting("ERR Error registering functions: ", &fault.text, "")),
        }
    }

    /// Runs compiled code and writes its reply, which may be an error.
    pub fn run(&mut self, cx: &mut Context, code: Reference, job: &Invocation, reply: &mut Reply) {
        let (caller, start) = (cx.caller, reply.position());
        cx.caller.flags |= CallerFlags::IN_SCRIPT;
        let outcome = self.evaluate(cx, code, job, reply);
        cx.caller = caller;
        self.tidy();
        // Returning the error would count it a second time if it came from a command.
        let stats = &mut cx.shards[0].stats;
        let has_failed = outcome.unwrap_or_else(|fault| {
            reply.truncate(start);
            reply.error(describe(&fault, job.name));
            if !fault.is_counted {
                stats.count_error(&fault.text);
            }
            true
        });
        stats.commands[job.command.id].failed += u64::from(has_failed);
    }

    /// Returns whether the reply has an error in it.
    fn evaluate(
        &mut self,
        cx: &mut Context,
        code: Reference,
        job: &Invocation,
        reply: &mut Reply,
    ) -> Result<bool, Fault> {
        let stack = &mut self.vm.stack();
        let handler = stack.push_stored(self.error_handler);
        stack.push_stored(code);
        push_words(stack, job.keys)?;
        push_words(stack, job.arguments)?;
        if !job.is_function {
            self.sandbox.set_keys_and_arguments(stack);
        }
        let run = Run {
            watchdog: Watchdog::start(cx, job.request, job.is_function.then_some(job.name)),
            only_keys: (!cx.holds_all_shards()).then_some(job.keys),
            slot: job.keys.get(0).filter(|_| cx.settings().in_cluster).map(crate::keyspace::slot),
            flags: job.flags,
            protocol: Protocol::Resp2,
            mutes_effects: false,
            calls: 0,
            cx,
        };
        let mut session = Session::new(Task::Run(run), &mut self.buffers, self.sandbox.views);
        let outcome = call(stack, &mut session, stack.top() - handler - 1, Some(handler));
        let Task::Run(run) = session.task else { unreachable!("a session keeps its task") };
        run.watchdog.finish(run.cx);
        run.cx.script_slot = run.slot;
        *run.cx.shards[0].stats.script_calls.entry(run.cx.caller.client.id).or_default() +=
            run.calls;
        outcome?;
        let mut writer = Writer::new(reply, &mut run.cx.shards[0].stats, run.protocol);
        writer.write(stack, stack.top(), 0).map_err(|_| OUT_OF_MEMORY)?;
        Ok(writer.has_error)
    }

    /// Frees what a large script left behind, since the collector runs only while scripts do.
    #[inline]
    fn tidy(&mut self) {
        self.buffers.trim();
        let used_bytes = self.vm.used_bytes();
        self.settled_bytes = self.settled_bytes.min(used_bytes);
        if used_bytes > (2 * self.settled_bytes + MAX_LEFTOVER_BYTES).min(MEMORY_LIMIT_BYTES) {
            let stack = &mut self.vm.stack();
            self.sandbox.clear_keys_and_arguments(stack);
            // A collection only halves Lua's buffer, stack and table of strings.
            self.settled_bytes = usize::MAX;
            while stack.used_bytes() < self.settled_bytes - self.settled_bytes / 8 {
                self.settled_bytes = stack.used_bytes();
                stack.collect_garbage();
            }
        } else if self.settled_bytes < SMALL_BYTES
            && used_bytes > self.settled_bytes + MIN_COLLECTED_BYTES.max(self.settled_bytes / 2)
        {
            // Left alone, Lua lets a heap grow to well over twice its size between collections, and
            // `used_memory_lua` would swing that much under a script that leaks nothing.
            self.vm.stack().collect_garbage();
            self.settled_bytes = self.vm.used_bytes();
        }
    }
}

#[inline]
fn push_words(stack: &mut Stack, words: Request) -> Result<(), Error> {
    let array = stack.push_table(words.len(), 0);
    for (index, word) in words.iter().enumerate() {
        stack.check_memory(word.len()).map_err(|_| OUT_OF_MEMORY)?;
        stack.push_string(word);
        stack.set_element(array, index + 1);
    }
    Ok(())
}

fn note_position(stack: &mut Stack, session: &mut Session) -> Outcome {
    if session.stop.is_none() {
        session.position = stack.position();
    }
    Ok(stack.argument_count())
}

#[inline]
fn call(
    stack: &mut Stack,
    session: &mut Session,
    argument_count: Slot,
    handler: Option<Slot>,
) -> Result<(), Fault> {
    let fault = match (stack.call(session, argument_count, handler), session.stop.take()) {
        (Ok(()), None) => return Ok(()),
        (_, Some(reason)) => reason.into(),
        (Err(CallError::OutOfMemory), None) => OUT_OF_MEMORY.into(),
        (Err(CallError::Thrown), None) => thrown_fault(stack),
    };
    Err(Fault { position: session.position.take(), ..fault })
}

/// Reads the error value on top of the stack.
#[cold]
fn thrown_fault(stack: &mut Stack) -> Fault {
    match stack.last() {
        Value::Table => {
            let (text, is_counted) = error_text(stack, stack.top());
            let text = text.unwrap_or_else(|| b"ERR unknown error".into());
            Fault { text, position: None, is_counted }
        }
        Value::Boolean(value) => Error::new(value).into(),
        value => {
            let text = value.to_text().unwrap_or(value.type_name().as_bytes().into());
            Error::quoting("ERR ", &text, "").into()
        }
    }
}

fn describe(fault: &Fault, script_name: &[u8]) -> Vec<u8> {
    let Some(Position { source, line }) = &fault.position else { return fault.text.clone() };
    let line = format!(":{line}.");
    [&fault.text[..], b" script: ", script_name, b", on ", source, line.as_bytes()].concat()
}
