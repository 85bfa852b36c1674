//! Taking over migrations that another process left unfinished.
//!
//! All that a restarted master or a promoted replica knows of them is the markers in its data. By the
//! time that it serves a client, each marked slot is either whole and its own, held until its target
//! has answered, or hidden and being deleted.

use pinion_cluster::node::{Owner, SlotSet};

use super::export;
use super::jobs::Plan;
use crate::features::cluster::Cluster;
use crate::features::cluster::slots::{self, ClusterRules};
use crate::runtime::{Epoch, RuntimeContext};

/// Acts on the markers, after loading or on promotion. Needs an epoch operation.
pub fn recover(cx: &mut Epoch) {
    let rules = cx.rules();
    let mut is_frozen = false;
    let is_elsewhere = |slot: &u16| rules.routes().owner(*slot) != Owner::Me;
    let mut stale = SlotSet::EMPTY;
    for (slot, note) in slots::markers(cx) {
        let plan = Plan::from_note(cx, &note);
        if is_elsewhere(&slot) {
            // A partial copy, or what an export left behind. Only the first of its slots has the note.
            let exported = plan.map(|plan| plan.slots).unwrap_or_default();
            stale = stale.with(&exported.iter().filter(is_elsewhere).collect());
            stale.insert(slot);
        } else if let Some(plan) = plan {
            is_frozen = true;
            export::resume(cx, plan);
        } else {
            // An import was complete, and only the marker's deletion was lost.
            slots::unmark(cx, slot);
        }
    }
    if !is_frozen {
        Cluster::of(cx).control().lock().node.thaw();
    }
    slots::drop_slots(cx, stale);
}
