//! The runtime as the engine, and the server's own commands, see it from inside an operation.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use pinion_engine::blocking::Offloaded;
use pinion_engine::{
    Caller, CallerFlags, ClientId, Context, Errand, Error, Host, Outputs, Recipient, Registered,
};
use pinion_resp::Request;

use super::{BusyScript, Mail, Runtime};
use crate::os::{collation, workers};
use crate::runtime::batch::{Batch, Job, Outcome};
use crate::runtime::clients::{Client, Modes, Session};
use crate::runtime::rules::Rules;

/// One per core.
pub struct CoreHost {
    pub runtime: &'static Runtime,
    /// Gives the core's connections a turn, for a busy script that has the core's thread.
    serve_clients: Rc<dyn Fn()>,
    clock: quanta::Clock,
    clock_origin: u64,
    /// Those of the batch that is running.
    pub(super) rules: Arc<Rules>,
    pub(super) ticket: u64,
    /// What the running operations have asked of their batch's way out.
    requests: Option<Outcome>,
    /// Whether its shard is an empty one, which stands in while a script is busy.
    pub stands_in: bool,
}

impl CoreHost {
    pub fn new(runtime: &'static Runtime, serve_clients: Rc<dyn Fn()>) -> Self {
        let (clock, rules) = (quanta::Clock::new(), runtime.rules());
        Self {
            runtime,
            serve_clients,
            clock_origin: clock.raw(),
            clock,
            rules,
            ticket: 0,
            requests: None,
            stands_in: false,
        }
    }

    /// Runs some of a batch's operations.
    #[inline]
    pub fn within<R>(&mut self, batch: &Batch, run: impl FnOnce(&mut Self) -> R) -> R {
        if !Arc::ptr_eq(&self.rules, &batch.rules) {
            self.rules = batch.rules.clone();
        }
        self.ticket = batch.ticket();
        let result = run(self);
        if let Some(requests) = &mut self.requests {
            batch.add_requests(requests);
            self.requests = None;
        }
        result
    }

    /// Returns what clients have left for the script's shards meanwhile.
    fn set_busy(&self, busy: Option<BusyScript>) -> Vec<Errand> {
        let mut present = self.runtime.busy.lock();
        let errands = std::mem::take(&mut *self.runtime.errands.lock());
        let was_busy = std::mem::replace(&mut *present, busy).is_some();
        drop(present);
        if was_busy != busy.is_some() {
            self.runtime.broadcast(|| Mail::Busy);
        }
        errands
    }
}

impl Host for CoreHost {
    #[inline]
    fn nanos(&mut self) -> u64 {
        self.clock.delta_as_nanos(self.clock_origin, self.clock.raw())
    }

    fn discard(&mut self, garbage: Box<dyn Send>) {
        self.runtime.reclaimer.discard(garbage);
    }

    fn offloader(&self) -> Option<fn(&mut Context, Offloaded)> {
        Some(|cx, mut read| {
            let runtime = cx.runtime();
            workers::run(runtime.cores.len(), move || {
                let started = Instant::now();
                read.run();
                let nanos = started.elapsed().as_nanos() as u64;
                runtime.submit(Job::on(read.shards, move |cx| read.finish(cx, nanos)));
            });
        })
    }

    fn monitor(
        &mut self,
        caller: &Caller,
        command: &Registered,
        request: Request,
        out: &mut Outputs,
    ) {
        self.runtime.hooks().observer.monitor(caller, command, request, out);
    }

    fn slow(&mut self, caller: &Caller, command: &Registered, request: Request, nanos: u64) {
        self.runtime.hooks().observer.slow(&self.rules, caller, command, request, nanos);
    }

    fn permit(
        &mut self,
        caller: &Caller,
        command: &Registered,
        request: Request,
        attempted: bool,
    ) -> Result<(), Error> {
        (self.runtime.hooks().permit)(
            self.runtime,
            &self.rules,
            caller,
            command,
            request,
            attempted,
        )
    }

    fn slot_check(&self) -> pinion_engine::SlotCheck {
        self.rules.slots.router.checks().0
    }

    fn wake_check(&self) -> pinion_engine::WakeCheck {
        self.rules.slots.router.checks().1
    }

    fn write_refusal(&mut self, caller: &Caller) -> Option<Error> {
        self.rules.write_refusal().filter(|_| !caller.is(CallerFlags::REPLAY)).cloned()
    }

    fn is_stale(&mut self) -> bool {
        self.rules.replication.is_stale
    }

    fn collation(&mut self) -> Option<pinion_engine::Collation> {
        collation::named(&self.rules.config.locale_collate)
    }

    fn is_connected(&mut self, client: Recipient) -> bool {
        self.runtime.clients.get(client.id).is_some_and(|client| client.is_connected())
    }

    fn script_is_busy(&mut self, caller: &Caller, is_function: bool) -> Vec<Errand> {
        let client = caller.client.id;
        let errands = self.set_busy(Some(BusyScript { ticket: self.ticket, client, is_function }));
        (self.serve_clients)();
        errands
    }

    fn script_ended(&mut self) -> Vec<Errand> {
        self.set_busy(None)
    }
}

/// What the server's commands and jobs can do beyond the keyspace.
pub trait RuntimeContext {
    fn runtime(&mut self) -> &'static Runtime;

    /// The rules at this point of the order.
    fn rules(&mut self) -> Arc<Rules>;

    /// See [`Runtime::feature`].
    fn feature<F: Any>(&mut self) -> &'static F {
        self.runtime().feature()
    }

    /// The caller, which must be a client rather than a job.
    fn client(&mut self) -> Arc<Client>;

    /// Changes the caller's session. To change its profile, a command needs
    /// [`pinion_engine::Flag::Session`].
    fn edit_session<R>(&mut self, change: impl FnOnce(&mut Session) -> R) -> R;

    /// Asks for something on this batch's way out.
    fn edit_outcome(&mut self, change: impl FnOnce(&mut Outcome));

    /// Ends a client's wait as a timeout does, or with `error`, and returns whether it was waiting.
    /// Needs the shards that its `Blocked` notice named.
    fn end_wait(&mut self, client: ClientId, error: Option<&Error>) -> bool;

    /// [`Runtime::kill`], except that the caller itself first gets its reply.
    fn kill(&mut self, client: &Client);

    /// Ends the subscriptions, tracking and monitoring of a client. Needs every shard.
    fn stop_listening(&mut self, client: &Client);

    /// Runs `task` for the caller on the real shards: now, or if a busy script has those, as soon as
    /// it lets others in. Either way that is before the caller's next command with data.
    fn on_real_shards(&mut self, task: impl FnOnce(&mut Context) + Send + 'static);
}

impl RuntimeContext for Context<'_> {
    fn runtime(&mut self) -> &'static Runtime {
        self.host_as::<CoreHost>().runtime
    }

    fn rules(&mut self) -> Arc<Rules> {
        self.host_as::<CoreHost>().rules.clone()
    }

    fn end_wait(&mut self, client: ClientId, error: Option<&Error>) -> bool {
        self.unblock(client, error)
            || self.runtime().hooks().clients.iter().any(|hook| hook.end_wait(self, client, error))
    }

    fn kill(&mut self, client: &Client) {
        if client.id == self.caller.client.id {
            self.edit_session(|session| session.profile.modes |= Modes::QUITTING);
        } else {
            self.runtime().kill(client);
        }
    }

    fn stop_listening(&mut self, client: &Client) {
        self.runtime().hooks().clients.iter().for_each(|hook| hook.stop_listening(self, client));
    }

    fn client(&mut self) -> Arc<Client> {
        let id = self.caller.client.id;
        self.runtime().clients.get(id).expect("a client is listed while its commands can run")
    }

    fn edit_session<R>(&mut self, change: impl FnOnce(&mut Session) -> R) -> R {
        let client = self.client();
        let session = &mut *client.session.lock();
        let earlier = session.profile.clone();
        let result = change(session);
        // The rest of a transaction runs with the changed profile.
        self.caller.protocol = session.profile.protocol;
        self.caller.flags = (self.caller.flags - earlier.flags) | session.profile.flags;
        if session.profile.user != earlier.user {
            self.caller.flags -= CallerFlags::UNRESTRICTED;
        }
        result
    }

    fn edit_outcome(&mut self, change: impl FnOnce(&mut Outcome)) {
        change(self.host_as::<CoreHost>().requests.get_or_insert_default());
    }

    fn on_real_shards(&mut self, task: impl FnOnce(&mut Context) + Send + 'static) {
        if !self.host_as::<CoreHost>().stands_in {
            return task(self);
        }
        let (runtime, caller) = (self.runtime(), self.caller);
        let errand = move |cx: &mut Context| {
            let interrupted = std::mem::replace(&mut cx.caller, caller);
            task(cx);
            cx.caller = interrupted;
        };
        // The lock keeps the script from ending without the errand.
        match *runtime.busy.lock() {
            Some(_) => runtime.errands.lock().push(Box::new(errand)),
            None => {
                let job = Mail::Job(Job::on(runtime.all_shards(), errand), Default::default());
                runtime.post(caller.client.core as usize, job);
            }
        }
    }
}
