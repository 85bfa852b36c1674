//! Clients that check every reply while a cluster changes.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Client, Node};
use crate::{Value, wait_until};

/// Leaves most of the processor to the servers.
const WRITE_PERIOD: Duration = Duration::from_millis(5);

/// A thread that sets new keys, one after another.
pub struct Writer {
    written: Arc<AtomicUsize>,
    is_stopped: Arc<AtomicBool>,
    thread: JoinHandle<Client>,
    prefix: &'static str,
}

impl Writer {
    pub fn start(nodes: &[Node], prefix: &'static str) -> Self {
        let written = Arc::<AtomicUsize>::default();
        let is_stopped = Arc::<AtomicBool>::default();
        let mut client = Client::new(nodes);
        let count = written.clone();
        let stop = is_stopped.clone();
        let thread = thread::spawn(move || {
            while !stop.load(Relaxed) {
                let number = count.load(Relaxed);
                client.call(&format!("SET {prefix}:{number} {number}"));
                count.fetch_add(1, Relaxed);
                thread::sleep(WRITE_PERIOD);
            }
            client
        });
        let writer = Self { written, is_stopped, thread, prefix };
        writer.await_progress();
        writer
    }

    fn await_progress(&self) {
        let goal = self.written.load(Relaxed) + 50;
        wait_until("the writer goes on", || self.written.load(Relaxed) >= goal);
    }

    /// Expects that it got no error and that each key is there. Returns how many it wrote.
    #[track_caller]
    pub fn finish(self) -> usize {
        self.await_progress();
        self.is_stopped.store(true, Relaxed);
        let mut client = self.thread.join().expect("the writer works");
        let count = &self.written;
        assert_eq!(client.errors, [""; 0]);
        client.check_keys(self.prefix, count.load(Relaxed));
        count.load(Relaxed)
    }
}

/// [`Client::count_during`], with a new client.
pub fn under_traffic(nodes: &[Node], keys: u64, action: impl FnOnce()) -> u64 {
    Client::new(nodes).count_during(keys, action)
}

impl Client {
    /// Runs `action` while it counts in `keys` keys, and checks that it gets no error and that no count
    /// is lost or repeated. Returns how often it was sent ASK.
    pub fn count_during(self, keys: u64, action: impl FnOnce()) -> u64 {
        let mut client = self;
        let is_over = AtomicBool::new(false);
        let done = AtomicU64::new(0);
        let count = || {
            let mut last = u64::MAX;
            while done.load(Relaxed) < last {
                let step = done.load(Relaxed);
                let request = format!("INCR count:{}", step % keys);
                assert_eq!(
                    client.call(&request),
                    Value::Integer((step / keys + 1) as i64),
                    "{request}"
                );
                assert_eq!(client.errors, [""; 0]);
                done.store(step + 1, Relaxed);
                if is_over.load(Relaxed) {
                    last = last.min(step + keys);
                }
            }
            client.asks
        };
        thread::scope(|scope| {
            let counter = scope.spawn(count);
            wait_until("every key exists", || done.load(Relaxed) >= keys || counter.is_finished());
            let outcome = catch_unwind(AssertUnwindSafe(action));
            is_over.store(true, Relaxed);
            outcome.and(counter.join()).unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}
