//! ROSTER, and the way between the roster's machine and whatever carries its messages.
//!
//! Sentinels come and ask, in `polls`. In a cluster the bus is the [`Carrier`].

use pinion_cluster::replication::Replicator;
use pinion_cluster::roster::{Request, Standing, Status, VoterId};
use pinion_engine::{
    Args, Arity, Command, CommandResult, Context, Error, Flag, NoticeKind, ShardSet,
};
use pinion_resp::Reply;

use super::driver::{drive, drive_in_epoch, drive_state_in_epoch};
use super::{Replication, State};
use crate::in_epoch;
use crate::runtime::{Epoch, Job, Mail, RuntimeContext};

pub const COMMANDS: &[Command] = &[POLL, CLAIM, RESET, LEAVE];

/// Its methods are called under replication's lock, so they may only queue and wake.
pub trait Carrier: Send + Sync {
    fn ask(&self, voter: VoterId, request: Request);

    /// [`roster_status`] may have changed.
    fn status_changed(&self);
}

pub fn set_carrier(replication: &Replication, carrier: &'static dyn Carrier) {
    replication.carrier.get_or_init(|| carrier);
}

/// Keeps the stream from growing by itself, so that it ends where a shutdown records it.
pub fn hush(replication: &Replication, is_hushed: bool) {
    drive(replication, |replicator| replicator.hush(is_hushed));
}

pub fn roster_status(replication: &Replication) -> Status {
    replication.lock().replicator.roster_status()
}

/// Says why a server that clients take for a master serves no data, and for whom it waits.
pub(super) fn outage_error(replication: &Replication) -> Error {
    let Status { state, reason, .. } = roster_status(replication);
    let code = match state {
        Standing::Deposed => "NOTMEMBER",
        Standing::On | Standing::Alone if !reason.is_empty() => "NOREPLICAS",
        _ if replication.runtime.rules().config.cluster_enabled => "CLUSTERDOWN",
        _ => "LOADING",
    };
    // The outage may have ended since the request was planned.
    let reason = if reason.is_empty() { "This server is changing its role" } else { &reason };
    Error::coded(format!("{code} {reason}"))
}

impl Replication {
    /// Tells the operator and the carrier of a change. The machine asks for a tick after each.
    pub(super) fn follow_standing(&self) {
        let state = &mut *self.state.lock();
        let Status { state: standing, reason, .. } = state.replicator.roster_status();
        if (standing, &reason) == (state.standing.0, &state.standing.1) {
            return;
        }
        match standing {
            // These reasons keep no client waiting.
            Standing::Off | Standing::Following if standing == state.standing.0 => {
                log::debug!("Safe failover is {}: {reason}", standing.name());
            }
            Standing::Following => log::info!("Safe failover is on"),
            _ if reason.is_empty() => log::info!("Safe failover is {}", standing.name()),
            _ => log::warn!("Safe failover is {}: {reason}", standing.name()),
        }
        state.standing = (standing, reason);
        self.carrier.get().into_iter().for_each(|carrier| carrier.status_changed());
    }
}

impl State {
    /// Answers the clients that have waited for a claim.
    pub(super) fn end_claim(&mut self, replication: &Replication, outcome: Result<(), String>) {
        replication.carrier.get().iter().for_each(|carrier| carrier.status_changed());
        let clients = std::mem::take(&mut self.claimants);
        replication.runtime.submit(Job::on(ShardSet::one(0), move |cx| {
            cx.outputs.send(
                clients,
                NoticeKind::Unblocked { wrote: false },
                |reply| match &outcome {
                    Ok(()) => reply.ok(),
                    Err(error) => reply.error(error),
                },
            );
        }));
    }
}

/// Gives an order that may begin a claim. If it does, and the caller can wait, the caller hears how
/// that ends, and this returns `None`.
pub(super) fn order_claim<R>(
    cx: &mut Epoch,
    order: impl FnOnce(&mut Replicator) -> R,
) -> Option<R> {
    let (client, may_block) = (cx.caller.client, cx.caller.may_block());
    let result = drive_state_in_epoch(cx, |state| {
        let result = order(&mut state.replicator);
        let waits = may_block && state.replicator.is_claiming();
        state.claimants.extend(waits.then_some(client));
        (!waits).then_some(result)
    });
    if result.is_none() {
        let notice = NoticeKind::Blocked { deadline_ms: None, shards: ShardSet::one(0) };
        cx.outputs.send([client], notice, |_| {});
    }
    result
}

const POLL: Command = Command {
    name: "roster|poll",
    syntax: "answer",
    summary: "Makes this connection a sentinel's, on which the server asks for promises and stores its roster.",
    arity: Arity::Exactly(3),
    flags: &[
        Flag::Admin,
        Flag::NoScript,
        Flag::NoMulti,
        Flag::Loading,
        Flag::Stale,
        Flag::AllowBusy,
        Flag::Session,
    ],
    run: poll,
    ..Command::BASE
};

fn poll(cx: &mut Context, mut args: Args, _: &mut Reply) -> CommandResult {
    if cx.rules().config.cluster_enabled {
        return Err(Error::fixed("ERR ROSTER POLL not allowed in cluster mode."));
    }
    let text = str::from_utf8(args.bytes()?).map_err(|_| Error::SYNTAX)?;
    let (replication, client) = (Replication::of(cx), cx.caller.client);
    replication.state.lock().first_polls.insert(client.id, text.into());
    replication.runtime.post(client.core as usize, Mail::Detach(client));
    Ok(())
}

const CLAIM: Command = in_epoch!(
    |cx, _, reply| {
        drive_in_epoch(cx, Replicator::claim);
        reply.ok();
        Ok(())
    },
    Command {
        name: "roster|claim",
        summary: "Has the server try to become its group's master, without waiting for the outcome.",
        arity: Arity::Exactly(2),
        flags: &[Flag::Admin, Flag::NoScript, Flag::Stale, Flag::Epoch],
        ..Command::BASE
    }
);

const RESET: Command = in_epoch!(
    |cx, _, reply| {
        order_claim(cx, Replicator::reset_roster).into_iter().for_each(|()| reply.ok());
        Ok(())
    },
    Command {
        name: "roster|reset",
        summary: "Makes the server the master of a new roster, and gives up the writes that it lacks.",
        ..CLAIM
    }
);

const LEAVE: Command = in_epoch!(
    |cx, _, reply| {
        drive_in_epoch(cx, Replicator::leave_roster);
        reply.ok();
        Ok(())
    },
    Command {
        name: "roster|leave",
        summary: "Takes this copy out of its group, so that it may follow any master or none.",
        ..CLAIM
    }
);
