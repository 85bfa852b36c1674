//! Starting threads on the right processors, and reading the time that the cores have used.
//!
//! A thread inherits the processors of the one that starts it. So every thread is started here, or
//! one that a pinned core started would compete with that core for its single processor.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::LazyLock;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::config::host;

/// Nested scripts and patterns recurse; pages that are never touched cost nothing.
const CORE_STACK_BYTES: usize = 16 << 20;

/// The processors that the process may use. The main thread is never pinned, and reads this first.
static ALLOWED: LazyLock<CpuSet> =
    LazyLock::new(|| sched_getaffinity(None).expect("a thread can read its own affinity"));

/// The threads of the cores, by index. They run for the life of the process.
static CORES: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// Starts a thread that may run on any allowed processor, even if a pinned thread starts it.
pub fn spawn<R: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> R + Send + 'static,
) -> io::Result<JoinHandle<R>> {
    start(Builder::new().name(name.into()), *ALLOWED, work)
}

/// Starts the thread of a core. It is pinned if the cores fill the allowed processors: with fewer,
/// several servers on one host would all crowd onto the first ones.
pub fn spawn_core(
    index: usize,
    core_count: usize,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| ALLOWED.is_set(cpu)).collect();
    let mut processors = *ALLOWED;
    if core_count >= allowed.len() {
        processors.clear();
        processors.set(allowed[index % allowed.len()]);
    }
    let builder = Builder::new().name(format!("core-{index}")).stack_size(CORE_STACK_BYTES);
    let thread = start(builder, processors, work)?;
    CORES.lock().insert(index, thread);
    Ok(())
}

/// The processor time that a core has used, its system calls included. The kernel counts it
/// anyway, so it costs the core nothing.
pub fn core_cpu_time(index: usize) -> Option<Duration> {
    let thread = CORES.lock().get(index)?.as_pthread_t();
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the thread is never joined or detached, and both pointers are to local variables.
    let is_read = unsafe {
        libc::pthread_getcpuclockid(thread, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

fn start<R: Send + 'static>(
    builder: Builder,
    processors: CpuSet,
    work: impl FnOnce() -> R + Send + 'static,
) -> io::Result<JoinHandle<R>> {
    builder.spawn(move || {
        // Under a filter no thread is pinned, so each inherits all the allowed processors.
        if !host::has_system_call_filter()
            && let Err(error) = sched_setaffinity(None, &processors)
        {
            log::warn!("A thread could not choose its processors: {error}");
        }
        work()
    })
}
