//! The threads that do long computations for the data cores, in the order of their arrival.
//!
//! They start with the first such task, since most servers never have one.

use std::sync::{Arc, OnceLock, mpsc};

use parking_lot::Mutex;

use crate::os::{memory, threads};

type Task = Box<dyn FnOnce() + Send>;

static QUEUE: OnceLock<mpsc::Sender<Task>> = OnceLock::new();

/// `thread_count` must be the same in every call.
pub fn run(thread_count: usize, task: impl FnOnce() + Send + 'static) {
    let queue = QUEUE.get_or_init(|| start(thread_count));
    queue.send(Box::new(task)).expect("the threads live as long as the process");
}

fn start(thread_count: usize) -> mpsc::Sender<Task> {
    let (queue, tasks) = mpsc::channel::<Task>();
    let tasks = Arc::new(Mutex::new(tasks));
    for _ in 0..thread_count {
        let tasks = tasks.clone();
        let next = move || tasks.lock().recv();
        let thread = threads::spawn("worker", move || {
            while let Ok(task) = next() {
                task();
                memory::report();
            }
        });
        thread.expect("the process can start a thread");
    }
    queue
}
