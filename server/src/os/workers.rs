//! Threads that take tasks from a queue, in the order of their arrival.
//!
//! A host may refuse a new thread at any time, as under a container's limit on processes. So work
//! that a core hands on goes to threads that exist already, and cannot fail for want of one.

use std::io;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;

use crate::os::{memory, threads};

type Task = Box<dyn FnOnce() + Send>;

/// Its threads end when it is dropped.
pub struct Pool(mpsc::Sender<Task>);

impl Pool {
    pub fn start(name: &str, thread_count: usize) -> io::Result<Self> {
        let (queue, tasks) = mpsc::channel::<Task>();
        let tasks = Arc::new(Mutex::new(tasks));
        for _ in 0..thread_count {
            let tasks = tasks.clone();
            // A function of its own, so that the lock is let go before the task runs.
            let next = move || tasks.lock().recv();
            threads::spawn(name, move || {
                while let Ok(task) = next() {
                    task();
                    memory::report();
                }
            })?;
        }
        Ok(Self(queue))
    }

    pub fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the threads live as long as the pool");
    }
}

/// Runs a long computation for a data core. The threads start with the first one, since most servers
/// never have any. While they cannot, the caller does the work itself.
pub fn run(thread_count: usize, task: impl FnOnce() + Send + 'static) {
    static POOL: Mutex<Option<Pool>> = Mutex::new(None);
    let mut pool = POOL.lock();
    if pool.is_none() {
        *pool = Pool::start("worker", thread_count).ok();
    }
    match &*pool {
        Some(pool) => pool.run(task),
        None => {
            drop(pool);
            task();
        }
    }
}
