//! CLUSTER SYNCSLOTS, with which a Redis or Valkey master tells its replicas of its atomic moves.
//! `pinion_cluster::migration::foreign` says what a replica makes of that.
//!
//! The slots of an import get markers, as those of a Pinion master's do, so that recovery deals with
//! both alike, also after a restart. The slots of an export are still served, and DBSIZE would count
//! their markers, so they are only remembered. If that is lost, the keys stay until the next start.

use parking_lot::Mutex;
use pinion_cluster::migration::foreign::{EndedImport, Notice};
use pinion_cluster::node::{Owner, Ranges, SlotSet};
use pinion_engine::{
    Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group,
};
use pinion_resp::Reply;

use super::{ClusterRules, transit};
use crate::features::cluster::Cluster;
use crate::runtime::{Epoch, RuntimeContext};

/// A marker's note starts with this, and goes on with the name of the import.
const NOTE_PREFIX: &str = "foreign-v1 ";

const NOT_INTERNAL: Error =
    Error::fixed("ERR CLUSTER SYNCSLOTS subcommands are only allowed for internal clients");
/// Valkey shows it to the operator who started the move.
const NOT_A_TARGET: Error = Error::fixed(
    "ERR Pinion takes slots atomically only from Pinion nodes. Move them with valkey-cli --cluster \
     reshard",
);

/// The slots that the master is giving away, and has not trimmed.
#[derive(Default)]
pub struct Leaving(Mutex<Ranges>);

pub const SYNCSLOTS: Command = Command {
    name: "cluster|syncslots",
    syntax: "notice [word ...]",
    summary: "Tells a replica of the slot migrations of its Redis or Valkey master.",
    group: Group::Cluster,
    arity: Arity::AtLeast(3),
    flags: &[Flag::Admin, Flag::Stale, Flag::MayReplicate, Flag::AllShards],
    run: syncslots,
    ..Command::BASE
};

fn syncslots(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !cx.caller.is(CallerFlags::REPLAY) {
        return Err(if args.keyword("ESTABLISH") { NOT_A_TARGET } else { NOT_INTERNAL });
    }
    let words: Vec<_> = args.collect();
    if let Some(notice) = Notice::from_command(&words).map_err(Error::new)? {
        heed(cx, notice);
    }
    reply.ok();
    Ok(())
}

fn heed(cx: &mut Context, notice: Notice) {
    match notice {
        Notice::ImportBegan { name, slots } => {
            let note = note_of(&name);
            slots.iter().for_each(|slot| transit::mark(cx, slot, &note));
        }
        Notice::ImportEnded { name, has_succeeded } => end_import(cx, &name, has_succeeded),
        Notice::Leaving(slots) => *Cluster::of(cx).leaving.0.lock() = slots,
    }
}

fn note_of(import: &str) -> Vec<u8> {
    [NOTE_PREFIX, import].concat().into()
}

fn end_import(cx: &mut Context, name: &str, has_succeeded: bool) {
    let rules = cx.rules();
    let note = note_of(name);
    for (slot, _) in transit::markers(cx).into_iter().filter(|(_, found)| *found == note) {
        let import = EndedImport {
            has_succeeded,
            // One of them is the marker.
            has_keys: cx.slot_len(slot) > 1,
            is_masters: matches!(rules.routes().owner(slot), Owner::Me | Owner::MyMaster(_)),
        };
        if !import.leaves_partial_copy() {
            transit::unmark(cx, slot);
        }
    }
}

/// Runs each time that the link to a master comes up, with the fields of its snapshot if it sent one.
pub fn follow_new_link(cx: &mut Epoch, snapshot_fields: &[(Vec<u8>, Vec<u8>)]) {
    // This may be another master, or one that has restarted and will never say how its export ended.
    heed(cx, Notice::Leaving(Ranges::default()));
    if cx.rules().routes().master.is_none() {
        return;
    }
    for (field, value) in snapshot_fields {
        match Notice::from_snapshot(field, value) {
            Ok(notice) => notice.into_iter().for_each(|notice| heed(cx, notice)),
            Err(error) => log::warn!("In the snapshot, {error}"),
        }
    }
}

pub(super) fn note_trimmed(cx: &mut Context, slots: &SlotSet) {
    let mut leaving = Cluster::of(cx).leaving.0.lock();
    *leaving = leaving.without(&slots.ranges().collect());
}

/// On promotion, deletes the keys of the slots that the old master gave away.
pub fn drop_exported(cx: &mut Epoch) {
    let rules = cx.rules();
    let leaving = std::mem::take(&mut *Cluster::of(cx).leaving.0.lock());
    let is_gone = |slot: &u16| matches!(rules.routes().owner(*slot), Owner::Other(_));
    transit::drop_slots(cx, leaving.iter().filter(is_gone).collect());
}
