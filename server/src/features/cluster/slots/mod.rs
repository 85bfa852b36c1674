//! Serving requests by slot.
//!
//! A node runs a request only while it is the one place where the request's keys can change. So when a
//! slot leaves, whatever waits on it here ends too: blocked clients, leases and shard subscriptions.

mod commands;
mod foreign;
mod listing;
mod routing;
mod rules;
mod stats;
mod transit;
mod trim;

use pinion_cluster::node::{Health, Owner, Routes};
use pinion_engine::keyspace::slot;
use pinion_engine::pubsub::Topic;
use pinion_engine::{CallerFlags, Context, NoticeKind, Recipient};

pub use self::commands::{COMMANDS, read_ranges, read_single_slots, read_slot, slot_range};
pub(super) use self::foreign::{Leaving, drop_exported, follow_new_link};
pub use self::listing::{COMMANDS as LISTING_COMMANDS, Listings, key_count};
pub use self::routing::{Redirect, check_keys, route};
pub use self::rules::{ClusterRules, Routing};
pub(super) use self::transit::{
    discard_staged, drop_slots, empty_returned_slots, hold, leave_note, markers, read_ledger,
    release, show_staged, stage, unmark, write_ledger,
};
use crate::features::cluster::Cluster;
use crate::runtime::{Demand, Epoch, RuntimeContext};

/// Must follow each change of the routes, in its epoch operation.
pub fn follow_routes(cx: &mut Epoch, old: &Routes) {
    let rules = cx.rules();
    redirect_waiters(cx);
    void_moved_leases(cx, old, rules.routes());
    end_subscriptions(cx, rules.routes());
    for shard in cx.shards_mut() {
        shard.stats.slots.retain(|&slot, _| is_served(rules.routes(), slot));
    }
    transit::follow_role(cx, old);
}

fn void_moved_leases(cx: &mut Context, old: &Routes, new: &Routes) {
    // Most changes are of other nodes' slots, and need no walk over the leases.
    if (&old.mine, &old.migrating, &old.importing) != (&new.mine, &new.migrating, &new.importing) {
        cx.void_leases_where(|_, name| {
            let slot = slot(name);
            standing(old, slot) != standing(new, slot)
        });
    }
}

/// While this stays the same, the node sees every write that would void a lease in the slot.
fn standing(routes: &Routes, slot: u16) -> [bool; 3] {
    let marks = [&routes.migrating, &routes.importing].map(|marks| marks.contains_key(&slot));
    [routes.mine.contains(slot), marks[0], marks[1]]
}

fn is_served(routes: &Routes, slot: u16) -> bool {
    matches!(routes.owner(slot), Owner::Me | Owner::MyMaster(_))
        || routes.importing.contains_key(&slot)
}

/// Ends the waits that no write on this node could end.
fn redirect_waiters(cx: &mut Context) {
    let rules = cx.rules();
    let mut refused = Vec::new();
    for waiter in cx.waiters() {
        let demand = Demand::of(cx.shared(), waiter.command, waiter.request.as_request());
        let redirect = match route(&rules, demand, waiter.caller.flags | CallerFlags::ASKING) {
            _ if rules.routes().health == Health::Down => Redirect::Down,
            Ok(_) | Err(Redirect::ChangingHands) => continue,
            Err(redirect) => redirect,
        };
        refused.push((waiter.caller.client.id, redirect.error(&rules, waiter.caller.flags)));
    }
    refused.iter().for_each(|(client, error)| _ = cx.unblock(*client, Some(error)));
}

/// Unsubscribes clients from the shard channels of slots that are served elsewhere.
fn end_subscriptions(cx: &mut Context, routes: &Routes) {
    const TOPIC: Topic = Topic::ShardChannel;
    let cluster = Cluster::of(cx);
    let subscriptions = &mut *cluster.runtime.shared.subscriptions.write();
    let index = subscriptions.of(TOPIC);
    let ended: Vec<(Recipient, Vec<u8>)> = (index.names())
        .filter(|name| !is_served(routes, slot(name)))
        .flat_map(|name| index.subscribers(name).map(|client| (client, name.to_vec())))
        .collect();
    for (client, name) in ended {
        subscriptions.of_mut(TOPIC).remove(client, &name);
        cx.outputs.send([client], NoticeKind::Push, |push| {
            push.push(3);
            push.bulk("sunsubscribe");
            push.bulk(&name);
            push.count(subscriptions.count_with(TOPIC, client.id));
        });
        if let Some(idle) = cluster.runtime.clients.get(client.id)
            && !subscriptions.has_client(client.id)
        {
            idle.session.lock().profile.flags -= CallerFlags::SUBSCRIBED;
        }
    }
}
