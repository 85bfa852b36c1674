//! Each thread's interpreter for EVAL scripts. No script leaves state in it, so any will do.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use pinion_resp::Reply;

use super::cache::{Script, Sha};
use super::interpreter::{Interpreter, Invocation};
use super::session::MEMORY_LIMIT_BYTES;
use super::vm::Reference;
use crate::{CommandResult, Context, Error};

/// Past either limit a thread forgets what it has compiled.
const MAX_COMPILED_SCRIPTS: usize = 4096;
const MAX_COMPILED_SOURCE_BYTES: usize = MEMORY_LIMIT_BYTES / 64;

thread_local! {
    static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) };
}

/// The bytes of one thread's interpreter. It has its cache lines to itself, so that the thread can
/// write it after every script.
#[derive(Default)]
#[repr(align(128))]
pub struct Gauge(pub AtomicUsize);

#[derive(Default)]
struct Local {
    interpreter: Interpreter,
    compiled: AHashMap<Sha, Reference>,
    source_bytes: usize,
    /// The number of flushes that came before this interpreter.
    generation: u64,
    gauge: Arc<Gauge>,
}

impl Local {
    #[inline]
    fn compiled(&mut self, sha: &Sha, source: &[u8]) -> Result<Reference, Error> {
        if let Some(code) = self.compiled.get(sha) {
            return Ok(*code);
        }
        if self.compiled.len() >= MAX_COMPILED_SCRIPTS
            || self.source_bytes > MAX_COMPILED_SOURCE_BYTES
        {
            *self =
                Self { generation: self.generation, gauge: self.gauge.clone(), ..Self::default() };
        }
        let code = self.interpreter.compile_script(source)?;
        self.compiled.insert(*sha, code);
        self.source_bytes += source.len();
        Ok(code)
    }
}

/// Scripts cannot call EVAL, so this is never entered twice.
#[inline]
fn with_local<R>(cx: &mut Context, action: impl FnOnce(&mut Local, &mut Context) -> R) -> R {
    LOCAL.with_borrow_mut(|slot| {
        let generation = cx.shared().scripts.generation.load(Relaxed);
        slot.take_if(|local| local.generation != generation);
        let local = slot.get_or_insert_with(|| {
            let local = Local { generation, ..Local::default() };
            cx.shared().scripts.eval_gauges.lock().push(local.gauge.clone());
            local
        });
        let result = action(local, cx);
        local.gauge.0.store(local.interpreter.used_bytes(), Relaxed);
        result
    })
}

/// Fails unless a script compiles.
pub fn compile(cx: &mut Context, sha: &Sha, source: &[u8]) -> CommandResult {
    with_local(cx, |local, _| local.compiled(sha, source).map(drop))
}

#[inline]
pub fn run(
    cx: &mut Context,
    script: &Script,
    job: &Invocation,
    reply: &mut Reply,
) -> CommandResult {
    with_local(cx, |local, cx| {
        let code = local.compiled(&script.sha, &script.source)?;
        local.interpreter.run(cx, code, job, reply);
        Ok(())
    })
}
