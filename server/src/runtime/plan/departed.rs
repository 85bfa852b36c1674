//! Dropping the clients that have hung up before a command counts them. See
//! [`crate::runtime::clients::Departures`].

use std::collections::BTreeSet;

use pinion_engine::{CallerFlags, ClientId, Context, Flag};

use super::Planner;
use crate::runtime::batch::{Action, Job, Join};
use crate::runtime::hub::RuntimeContext;

impl Planner<'_> {
    /// Has the clients that have hung up dropped before the current request. Once for a batch is
    /// enough, since its requests were all read before it is planned.
    #[inline(never)]
    pub(super) fn drop_departed(&mut self) {
        let is_skipped = self.intake.replays || self.setting.busy.is_some();
        if is_skipped || std::mem::replace(&mut self.batch.has_dropped_departed, true) {
            return;
        }
        let mut clients = self.setting.runtime.departures.departed();
        clients.retain(|&id| id != self.intake.recipient.id);
        if !clients.is_empty() {
            let job =
                Job::on(self.setting.runtime.all_shards(), move |cx| drop_clients(cx, &clients));
            let (unit, shards) = (self.begin_unit(CallerFlags::empty()), job.shards);
            self.push(Action::Job(job), shards, unit, Join::Dropped, true);
        }
    }
}

/// Ends the waits for keys, and the subscriptions, of clients that have gone. Holds every shard.
fn drop_clients(cx: &mut Context, clients: &[ClientId]) {
    let runtime = cx.runtime();
    // These wait for nobody, and a peer that has only ended its input gets their replies.
    let running = cx.waiters().filter(|waiter| waiter.command.has(Flag::Offloads));
    let running = BTreeSet::from_iter(running.map(|waiter| waiter.caller.client.id));
    for client in
        clients.iter().filter(|id| !running.contains(id)).filter_map(|&id| runtime.clients.get(id))
    {
        // What a client has pipelined behind a wait that never ended must not run.
        if cx.unblock(client.id, None) {
            runtime.kill(&client);
        }
        if client.session.lock().profile.flags.contains(CallerFlags::SUBSCRIBED) {
            cx.stop_listening(&client);
        }
    }
}
