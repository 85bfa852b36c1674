//! The right to change the rules.
//!
//! A change is safe only in an operation that holds every shard and ends its batch, since any batch
//! that was planned before it must be planned again. Such an operation is given an [`Epoch`], and
//! there are just two ways to be one: [`Runtime::epoch_job`], and a command made by
//! [`crate::in_epoch`].

use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::{Arc, mpsc};

use pinion_engine::{Args, Command, CommandResult, Context, Flag};
use pinion_resp::Reply;

use super::{CoreHost, Runtime, RuntimeContext, after_release};
use crate::os::logging;
use crate::runtime::batch::{Job, LogWriter};
use crate::runtime::rules::Rules;

/// The context of an operation that raises the epoch.
pub struct Epoch<'a, 'b>(&'a mut Context<'b>);

impl Epoch<'_, '_> {
    /// Changes the rules, and the settings of every shard.
    pub fn change_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        let host = self.host_as::<CoreHost>();
        let was_replica = host.rules.replication.is_replica;
        change(Arc::make_mut(&mut host.rules));
        if host.rules.replication.is_replica != was_replica {
            logging::set_role(if was_replica { 'M' } else { 'S' });
        }
        *host.runtime.rules.write() = host.rules.clone();
        let settings = host.rules.settings();
        self.shards_mut().iter_mut().for_each(|shard| shard.settings = settings.clone());
    }

    /// Runs `action` once this batch's effects, and no later ones, are in the log.
    pub fn with_log(&mut self, action: impl FnOnce(&mut LogWriter) + Send + 'static) {
        self.edit_outcome(|outcome| outcome.log_actions.push(Box::new(action)));
    }
}

impl<'b> Deref for Epoch<'_, 'b> {
    type Target = Context<'b>;

    fn deref(&self) -> &Context<'b> {
        self.0
    }
}

impl<'b> DerefMut for Epoch<'_, 'b> {
    fn deref_mut(&mut self) -> &mut Context<'b> {
        self.0
    }
}

impl Runtime {
    /// A job that holds every shard, may change the rules, and is the last of its batch.
    pub fn epoch_job(&self, task: impl FnOnce(&mut Epoch) + Send + 'static) -> Arc<Job> {
        Job::raising_epoch(self.all_shards(), |cx| task(&mut Epoch(cx)))
    }

    /// Runs `task` as an epoch job and waits for its result. Never call it from a core.
    pub fn run_epoch<R: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Epoch) -> R + Send + 'static,
    ) -> R {
        let (sender, receiver) = mpsc::channel();
        self.submit(self.epoch_job(move |cx| drop(sender.send(task(cx)))));
        receiver.recv().expect("a submitted job runs")
    }

    /// As [`Self::run_epoch`], but returns only once the job's batch has been released.
    pub fn run_released<R: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Epoch) -> R + Send + 'static,
    ) -> R {
        let (sender, receiver) = mpsc::channel();
        self.submit(self.epoch_job(move |cx| {
            let result = task(cx);
            after_release(cx, move || drop(sender.send(result)));
        }));
        receiver.recv().expect("a batch that has run is released")
    }
}

type Handler = fn(&mut Epoch, Args, &mut Reply) -> CommandResult;

/// A handler as a type, so that a constant declaration can wrap it. See [`crate::in_epoch`].
pub trait EpochHandler {
    const RUN: Handler;
}

/// Gives `command` the handler `H`. Unless it has [`Flag::Epoch`], the build fails.
pub const fn with_epoch_handler<H: EpochHandler>(command: Command) -> Command {
    let mut flags = command.flags;
    while let [first, rest @ ..] = flags {
        if matches!(first, Flag::Epoch) {
            return Command {
                run: |cx, args, reply| H::RUN(&mut Epoch(cx), args, reply),
                ..command
            };
        }
        flags = rest;
    }
    panic!("only a command with `Flag::Epoch` may change the rules");
}

/// Declares a command whose handler takes an [`Epoch`]: `in_epoch!(handler, Command { … })`.
#[macro_export]
macro_rules! in_epoch {
    ($handler:expr, $command:expr $(,)?) => {{
        struct Handler;
        impl $crate::runtime::EpochHandler for Handler {
            const RUN: fn(
                &mut $crate::runtime::Epoch,
                pinion_engine::Args,
                &mut pinion_resp::Reply,
            ) -> pinion_engine::CommandResult = $handler;
        }
        $crate::runtime::with_epoch_handler::<Handler>($command)
    }};
}

/// A subcommand of DEBUG, which always raises the epoch. A feature may declare its own.
pub struct DebugCommand {
    pub name: &'static str,
    pub syntax: &'static str,
    pub summary: &'static str,
    /// How many arguments may follow the name.
    pub arguments: RangeInclusive<usize>,
    pub run: Handler,
}
