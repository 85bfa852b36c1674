//! The thread that frees large values, so that no data core pauses for it.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, mpsc};
use std::time::Duration;

const POLL_PERIOD: Duration = Duration::from_micros(100);
/// Waking the thread costs a core more than freeing a few hundred elements. So before it waits to be
/// woken, it sleeps this long and looks again.
const LINGER: Duration = Duration::from_micros(300);

pub struct Reclaimer {
    queue: mpsc::Sender<Box<dyn Send>>,
    discarded: AtomicU64,
    freed: Arc<AtomicU64>,
}

impl Reclaimer {
    pub fn start() -> io::Result<Self> {
        let (queue, garbage) = mpsc::channel();
        let reclaimer = Self { queue, discarded: AtomicU64::new(0), freed: Arc::default() };
        let freed = reclaimer.freed.clone();
        crate::os::threads::spawn("reclaimer", move || {
            while let Ok(first) = garbage.recv() {
                let mut next = Some(first);
                while let Some(value) = next {
                    drop(value);
                    crate::os::memory::report();
                    freed.fetch_add(1, Release);
                    next = garbage.try_recv().ok().or_else(|| {
                        std::thread::sleep(LINGER);
                        garbage.try_recv().ok()
                    });
                }
            }
        })?;
        Ok(reclaimer)
    }

    pub fn discard(&self, garbage: Box<dyn Send>) {
        self.discarded.fetch_add(1, Relaxed);
        self.queue.send(garbage).expect("the thread lives as long as the process");
    }

    /// How many values it has been given since start-up. They are freed in that order.
    pub fn discarded(&self) -> u64 {
        self.discarded.load(Relaxed)
    }

    /// How many of them have left [`crate::os::memory::used_bytes`].
    pub fn freed(&self) -> u64 {
        self.freed.load(Acquire)
    }

    /// Waits while `is_short` of memory, until the values that it has now are freed.
    pub fn wait_while(&self, is_short: impl Fn() -> bool) {
        let awaited = self.discarded();
        while self.freed() < awaited && is_short() {
            std::thread::sleep(POLL_PERIOD);
        }
    }

    pub fn pending(&self) -> u64 {
        self.discarded().saturating_sub(self.freed())
    }
}
