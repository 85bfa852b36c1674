//! The server as the engine, and the server's own commands, see it from inside an operation.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use pinion_engine::{
    Caller, CallerFlags, Context, Errand, Error, Host, Outputs, Recipient, Registered,
};
use pinion_resp::Request;

use crate::batch::{Batch, Outcome};
use crate::client::{Client, Session};
use crate::cores::Front;
use crate::job::Job;
use crate::journal::Journal;
use crate::rules::Rules;
use crate::server::{BusyScript, Mail, Server};
use crate::{acl, admin};

/// One per core.
pub struct CoreHost {
    pub server: &'static Server,
    /// The core's connections, which a busy script goes on serving.
    front: Option<Rc<RefCell<Front>>>,
    clock: quanta::Clock,
    clock_origin: u64,
    /// Those of the batch that is running.
    rules: Arc<Rules>,
    ticket: u64,
    /// What the running operations have asked of their batch's way out.
    requests: Option<Outcome>,
    /// Whether its shard is an empty one, which stands in while a script is busy.
    pub stands_in: bool,
}

impl CoreHost {
    pub fn new(server: &'static Server, front: Option<Rc<RefCell<Front>>>) -> Self {
        let (clock, rules) = (quanta::Clock::new(), server.rules());
        Self {
            server,
            front,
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
        let mut present = self.server.busy.lock();
        let errands = std::mem::take(&mut *self.server.errands.lock());
        let was_busy = std::mem::replace(&mut *present, busy).is_some();
        drop(present);
        if was_busy != busy.is_some() {
            self.server.broadcast(|| Mail::Busy);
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
        self.server.reclaimer.discard(garbage);
    }

    fn monitor(
        &mut self,
        caller: &Caller,
        command: &Registered,
        request: Request,
        out: &mut Outputs,
    ) {
        admin::monitor(self.server, caller, command, request, out);
    }

    fn slow(&mut self, caller: &Caller, command: &Registered, request: Request, nanos: u64) {
        admin::slow(self.server, &self.rules, caller, command, request, nanos);
    }

    fn permit(
        &mut self,
        caller: &Caller,
        command: &Registered,
        request: Request,
        attempted: bool,
    ) -> Result<(), Error> {
        acl::permit(self.server, &self.rules, caller, command, request, attempted)
    }

    fn slot_check(&self) -> pinion_engine::SlotCheck {
        crate::cluster::slots::check_script_request
    }

    fn wake_check(&self) -> pinion_engine::WakeCheck {
        crate::cluster::slots::check_waiter_request
    }

    fn write_refusal(&mut self, caller: &Caller) -> Option<Error> {
        self.rules.write_refusal().filter(|_| !caller.is(CallerFlags::REPLAY)).cloned()
    }

    fn is_stale(&mut self) -> bool {
        self.rules.replication.is_stale
    }

    fn collation(&mut self) -> Option<pinion_engine::Collation> {
        crate::collation::named(&self.rules.config.locale_collate)
    }

    fn is_connected(&mut self, client: Recipient) -> bool {
        self.server.clients.get(client.id).is_some_and(|client| client.is_connected())
    }

    fn script_is_busy(&mut self, caller: &Caller, is_function: bool) -> Vec<Errand> {
        let client = caller.client.id;
        let errands = self.set_busy(Some(BusyScript { ticket: self.ticket, client, is_function }));
        if let Some(front) = &self.front {
            front.borrow_mut().serve_while_busy();
        }
        errands
    }

    fn script_ended(&mut self) -> Vec<Errand> {
        self.set_busy(None)
    }
}

/// What the server's commands and jobs can do beyond the keyspace.
pub trait ServerContext {
    fn server(&mut self) -> &'static Server;

    /// The rules at this point of the order.
    fn rules(&mut self) -> Arc<Rules>;

    /// Changes the rules, and the settings of every shard. Only for a command with
    /// [`pinion_engine::Flag::Epoch`] or a [`crate::job::Job::epoch`].
    fn change_rules(&mut self, change: impl FnOnce(&mut Rules));

    /// The caller, which must be a client rather than a job.
    fn client(&mut self) -> Arc<Client>;

    /// Changes the caller's session. To change its profile, a command needs
    /// [`pinion_engine::Flag::Session`].
    fn edit_session<R>(&mut self, change: impl FnOnce(&mut Session) -> R) -> R;

    /// Asks for something on this batch's way out.
    fn edit_outcome(&mut self, change: impl FnOnce(&mut Outcome));

    /// Runs `action` once this batch's effects, and no later ones, are in the journal. Needs an epoch.
    fn after_retiring(&mut self, action: impl FnOnce(&mut Journal) + Send + 'static) {
        self.edit_outcome(|outcome| outcome.journal_actions.push(Box::new(action)));
    }

    /// Runs `task` for the caller on the real shards: now, or if a busy script has those, as soon as
    /// it lets others in. Either way that is before the caller's next command with data.
    fn on_real_shards(&mut self, task: impl FnOnce(&mut Context) + Send + 'static);
}

impl ServerContext for Context<'_> {
    fn server(&mut self) -> &'static Server {
        self.host_as::<CoreHost>().server
    }

    fn rules(&mut self) -> Arc<Rules> {
        self.host_as::<CoreHost>().rules.clone()
    }

    fn change_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        assert!(self.holds_all_shards(), "rules change only with every shard held");
        let host = self.host_as::<CoreHost>();
        change(Arc::make_mut(&mut host.rules));
        *host.server.rules.write() = host.rules.clone();
        let settings = host.rules.settings();
        self.shards_mut().iter_mut().for_each(|shard| shard.settings = settings.clone());
    }

    fn client(&mut self) -> Arc<Client> {
        let id = self.caller.client.id;
        self.server().clients.get(id).expect("a client is listed while its commands can run")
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
        let (server, caller) = (self.server(), self.caller);
        let errand = move |cx: &mut Context| {
            let interrupted = std::mem::replace(&mut cx.caller, caller);
            task(cx);
            cx.caller = interrupted;
        };
        // The lock keeps the script from ending without the errand.
        match *server.busy.lock() {
            Some(_) => server.errands.lock().push(Box::new(errand)),
            None => {
                let job = Mail::Job(Job::on(server.all_shards(), errand), Default::default());
                server.post(caller.client.core as usize, job);
            }
        }
    }
}
