//! Work other than a client's command that needs a place in the order.

use std::sync::Arc;

use parking_lot::Mutex;
use pinion_engine::{Context, ShardSet};
use pinion_resp::Reply;

type Task = Box<dyn FnOnce(&mut Context, &mut Reply) + Send>;

/// A closure to run once with some shards held. [`crate::runtime::Runtime::submit`] takes one.
pub struct Job {
    pub shards: ShardSet,
    pub raises_epoch: bool,
    /// Whether its reply may tell something of the keys.
    pub shows_data: bool,
    task: Mutex<Option<Task>>,
}

impl Job {
    pub fn on(shards: ShardSet, task: impl FnOnce(&mut Context) + Send + 'static) -> Arc<Self> {
        Self::replying(shards, |cx, _| task(cx))
    }

    /// A job that stands in for a client's command, and writes its reply.
    pub fn replying(
        shards: ShardSet,
        task: impl FnOnce(&mut Context, &mut Reply) + Send + 'static,
    ) -> Arc<Self> {
        Self::refusing(shards, true, task)
    }

    /// As [`Self::replying`], for an error that need not depend on any key.
    pub(in crate::runtime) fn refusing(
        shards: ShardSet,
        shows_data: bool,
        task: impl FnOnce(&mut Context, &mut Reply) + Send + 'static,
    ) -> Arc<Self> {
        let task = Mutex::new(Some(Box::new(task) as Task));
        Arc::new(Self { shards, raises_epoch: false, shows_data, task })
    }

    /// A job that holds every shard and is the last of its batch.
    pub(in crate::runtime) fn raising_epoch(
        shards: ShardSet,
        task: impl FnOnce(&mut Context) + Send + 'static,
    ) -> Arc<Self> {
        let task = Mutex::new(Some(Box::new(|cx: &mut Context, _: &mut Reply| task(cx)) as Task));
        Arc::new(Self { shards, raises_epoch: true, shows_data: true, task })
    }

    pub fn run(&self, cx: &mut Context, reply: &mut Reply) {
        let task = self.task.lock().take().expect("a job is in one published batch");
        task(cx, reply);
    }
}
