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
use procfs::FromRead;
use procfs::process::Schedstat;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::config::host;

/// Nested scripts and patterns recurse; pages that are never touched cost nothing.
const CORE_STACK_BYTES: usize = 16 << 20;

/// The processors that the process may use. The main thread is never pinned, and reads this first.
///
/// `None` if threads are to stay where the kernel puts them: a filter may kill for the call that
/// moves one, and a host may have more processors than a set can name.
static ALLOWED: LazyLock<Option<CpuSet>> =
    LazyLock::new(|| sched_getaffinity(None).ok().filter(|_| !host::has_system_call_filter()));

/// The threads of the cores, by index. They run for the life of the process.
static CORES: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// Starts a thread that may run on any allowed processor, even if a pinned thread starts it.
pub fn spawn<R: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> R + Send + 'static,
) -> io::Result<JoinHandle<R>> {
    start(Builder::new().name(name.into()), work)
}

/// Starts the thread of a core.
pub fn spawn_core(index: usize, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = Builder::new().name(format!("core-{index}")).stack_size(CORE_STACK_BYTES);
    let thread = start(builder, work)?;
    CORES.lock().insert(index, thread);
    Ok(())
}

/// Pins the calling core if the active cores fill the allowed processors, and frees it otherwise.
/// With fewer, several servers on one host would all crowd onto the first ones.
pub fn pin_core(index: usize, active_cores: usize) {
    let Some(allowed) = *ALLOWED else { return };
    let numbers: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    let mut own = CpuSet::new();
    own.set(numbers[index % numbers.len()]);
    run_on(if active_cores < numbers.len() { &allowed } else { &own });
}

fn run_on(processors: &CpuSet) {
    if let Err(error) = sched_setaffinity(None, processors) {
        log::warn!("A thread could not choose its processors: {error}");
    }
}

/// The processor time that the calling thread has used.
pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("it is not negative")
}

/// How long the calling thread has waited for a processor, where the kernel tells.
pub fn own_delay() -> Option<Duration> {
    let counts = Schedstat::from_file("/proc/thread-self/schedstat").ok()?;
    Some(Duration::from_nanos(counts.run_delay))
}

/// The processor time that a core has used, its system calls included. The kernel counts it
/// anyway, so it costs the core nothing.
pub fn core_cpu_time(index: usize) -> Option<Duration> {
    let thread = CORES.lock().get(index)?.as_pthread_t();
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the thread is never joined or detached, and both pointers are to local variables.
    let is_read = unsafe {
        libc::pthread_getcpuclockid(thread, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

fn start<R: Send + 'static>(
    builder: Builder,
    work: impl FnOnce() -> R + Send + 'static,
) -> io::Result<JoinHandle<R>> {
    let allowed = *ALLOWED;
    builder.spawn(move || {
        allowed.iter().for_each(run_on);
        work()
    })
}
