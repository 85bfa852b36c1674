//! Putting the node's decisions into effect.
//!
//! Routes, role and pause change together, in one epoch operation. So no command is planned as a
//! master's and run on a replica, and none writes to a slot whose keys have been dropped.

use std::sync::Arc;

use pinion_cluster::node::{Duties, Node, Peer, Ranges, Refusal, SLOT_COUNT};
use pinion_engine::Error;

use super::ledger;
use crate::config::MasterAddress;
use crate::features::cluster::Cluster;
use crate::features::cluster::slots::{self, ClusterRules};
use crate::features::cluster::view::port_for;
use crate::features::replication;
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Pause, RuntimeContext, after_release};

/// Changes the node from an epoch operation. On return the change is in effect. If it
/// concerns the node's own role, slots or config epoch, no reply leaves until it is in `nodes.conf`
/// or the ledger.
pub fn change<R>(
    cx: &mut Epoch,
    order: impl FnOnce(&mut Node) -> Result<R, Refusal>,
) -> Result<R, Error> {
    let control = Cluster::of(cx).control();
    let result = order(&mut control.lock().node).map_err(Error::new)?;
    take_up_duties(cx);
    let state = control.lock();
    let awaited = state.node.awaited_revision();
    if state.node.has_work() {
        control.waker.wake();
    }
    drop(state);
    if let Some(revision) = awaited {
        control.file.reply_once_saved(cx, revision);
    }
    Ok(result)
}

/// Shows the node what the loaded data says of its slots. Needs an epoch operation.
pub fn report_data(cx: &mut Epoch) {
    ledger::restore(cx);
    let marked: Ranges = slots::markers(cx).into_iter().map(|(slot, _)| slot).collect();
    let occupied: Ranges = (0..SLOT_COUNT as u16).filter(|&slot| cx.slot_len(slot) > 0).collect();
    let cluster = Cluster::of(cx);
    let mut state = cluster.control().lock();
    replication::drive(cluster.replication, |it| state.node.exchange(it, false));
    let partial = marked.without(&state.node.me().slots);
    state.node.data_loaded(&occupied.without(&partial));
    drop(state);
    take_up_duties(cx);
}

/// Replicates `master` at the kind of port that `tls-replication` asks for. Needs an epoch operation.
pub fn follow(cx: &mut Epoch, master: Option<Peer>) {
    let config = cx.rules().config.clone();
    let address = |peer: Peer| MasterAddress {
        port: port_for(&config, &peer, config.tls_replication),
        host: peer.ip,
    };
    replication::follow(cx, master.map(address));
}

/// Switches routes, role and pause at one point of the order. Needs an epoch operation.
pub fn take_up_duties(cx: &mut Epoch) {
    let cluster = Cluster::of(cx);
    let control = cluster.control();
    ledger::show(cx);
    let mut state = control.lock();
    replication::drive(cluster.replication, |it| state.node.exchange(it, false));
    let Some(Duties { routes, master, repoints, pauses_writes }) = state.node.poll_duties() else {
        return;
    };
    state.duties_under_way += 1;
    drop(state);

    let old = cx.rules().routes().clone();
    let has_changed = *old != routes;
    if has_changed {
        slots::Routing::change(cx, |routing| routing.routes = Arc::new(routes));
    }
    // The role comes first: only a master deletes keys, and its replicas must be sent that.
    if repoints {
        follow(cx, master);
    }
    if !pauses_writes {
        pause::end(cx, Purpose::Failover);
    }
    // The ledger goes before any deletion, so that no cut of the stream has a slot without its keys.
    ledger::update(cx);
    let rules = cx.rules();
    let may_write = !rules.loading && !rules.replication.is_replica;
    let chores = may_write.then(|| control.lock().node.poll_chores());
    let recovers = chores.as_ref().is_some_and(|chores| chores.recovers);
    if has_changed || recovers {
        (control.follow_routes)(cx, &old, recovers);
    }
    let lost_slots = chores.map(|chores| chores.lost_slots).unwrap_or_default();
    if !lost_slots.is_empty() {
        slots::drop_slots(cx, (&lost_slots).into());
    }
    // This comes last, since the steps above may begin to delete a slot that is wanted again.
    if has_changed || recovers || !lost_slots.is_empty() {
        slots::empty_returned_slots(cx);
    }
    if pauses_writes {
        pause::start(cx, Purpose::Failover, Pause::Writes, None);
    }
    // Only now does the replication offset cover every write before a pause.
    after_release(cx, move || {
        control.lock().duties_under_way -= 1;
        // A reshard makes thousands of changes a second, of which only these need the bus at once.
        if pauses_writes || repoints {
            control.waker.wake();
        }
    });
}
