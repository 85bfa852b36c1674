//! Putting the node's decisions into effect.
//!
//! Routes, role and pause change together, in one epoch operation. So no command is planned as a
//! master's and run on a replica, and none writes to a slot whose keys have been dropped.

use std::sync::Arc;

use pinion_cluster::node::{Duties, Node, Peer, Ranges, Refusal, SLOT_COUNT, SlotSet};
use pinion_engine::Error;

use crate::config::MasterAddress;
use crate::features::cluster::Cluster;
use crate::features::cluster::slots::{self, ClusterRules};
use crate::features::cluster::view::port_for;
use crate::features::replication;
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Pause, RuntimeContext, after_release};

/// Changes the node from an epoch operation. On return the change is in effect. If it
/// concerns the node's own role, slots or config epoch, no reply leaves until it is on disk.
pub fn change<R>(
    cx: &mut Epoch,
    order: impl FnOnce(&mut Node) -> Result<R, Refusal>,
) -> Result<R, Error> {
    let control = Cluster::of(cx).control();
    let result = order(&mut control.lock().node).map_err(Error::new)?;
    take_up_duties(cx);
    control.waker.wake();
    if let Some(revision) = control.lock().node.awaited_revision() {
        control.file.reply_once_saved(cx, revision);
    }
    Ok(result)
}

/// Takes slots from their owners under a new config epoch, which is on disk before any reply leaves.
/// Needs an epoch operation.
pub fn claim_slots(cx: &mut Epoch, slots: &SlotSet) -> Result<(), Error> {
    change(cx, |node| node.claim_slots(&slots.ranges().collect()))
}

/// Shows the node which slots the loaded data occupies. Needs an epoch operation.
pub fn report_data(cx: &mut Epoch) {
    let occupied: Ranges =
        (0..SLOT_COUNT as u16).filter(|&slot| slots::key_count(cx, slot) > 0).collect();
    Cluster::of(cx).control().lock().node.data_loaded(&occupied);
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
    let control = Cluster::of(cx).control();
    let mut state = control.lock();
    let Some(Duties { routes, master, pauses_writes, lost_slots }) = state.node.poll_duties()
    else {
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
    follow(cx, master);
    if has_changed {
        (control.follow_routes)(cx, &old);
    }
    if !lost_slots.is_empty() {
        slots::drop_slots(cx, (&lost_slots).into());
    }
    if pauses_writes {
        pause::start(cx, Purpose::Failover, Pause::Writes, None);
    } else {
        pause::end(cx, Purpose::Failover);
    }
    // Only now does the replication offset cover every write before a pause.
    after_release(cx, move || {
        control.lock().duties_under_way -= 1;
        control.waker.wake();
    });
}
