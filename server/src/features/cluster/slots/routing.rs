//! Whether this node serves a request, and where it sends the client if not.
//!
//! Planning decides all that it can from the rules. Only in a slot that moves key by key does the
//! answer depend on which keys exist, and the shard checks that at the command's place in the order.

use pinion_cluster::node::{Health, Owner, Peer};
use pinion_engine::{Access, CallerFlags, Context, Error, Key, Registered};
use pinion_resp::Request;

use crate::features::cluster::slots::ClusterRules;
use crate::features::cluster::view::{endpoint, port_for};
use crate::runtime::{Demand, Route, Rules, RuntimeContext, Traits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redirect {
    CrossSlot,
    Unserved,
    Down,
    DownForWrites,
    Moved(u16),
    Ask(u16),
    /// Only some of the keys are here.
    TryAgain,
    /// The target of an atomic migration has yet to say whether it took the slot.
    ChangingHands,
}

impl Redirect {
    #[cold]
    pub fn error(self, rules: &Rules, caller: CallerFlags) -> Error {
        let to = |code: &str, slot: u16, peer: &Peer| {
            let port = port_for(&rules.config, peer, caller.contains(CallerFlags::TLS));
            Error::coded(format!("{code} {slot} {}:{port}", endpoint(&rules.config, peer)))
        };
        Error::fixed(match self {
            Self::Moved(slot) => match rules.routes().owner(slot) {
                Owner::MyMaster(peer) | Owner::Other(peer) => return to("MOVED", slot, peer),
                Owner::Me | Owner::Nobody => unreachable!("the same rules chose the redirection"),
            },
            Self::Ask(slot) => return to("ASK", slot, &rules.routes().migrating[&slot]),
            Self::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot",
            Self::Unserved => "CLUSTERDOWN Hash slot not served",
            Self::Down => "CLUSTERDOWN The cluster is down",
            Self::DownForWrites => "CLUSTERDOWN The cluster is down and only accepts read commands",
            Self::TryAgain => "TRYAGAIN Multiple keys request during rehashing of slot",
            Self::ChangingHands => "TRYAGAIN The slot is being handed over to another node",
        })
    }

    #[cold]
    fn error_in_script(self, command: &Registered) -> Error {
        let name = command.name;
        let attempt = match self {
            Self::CrossSlot => {
                return Error::new(format_args!(
                    "Command '{name}' in script attempted to access keys that don't hash to the \
                     same slot"
                ));
            }
            Self::TryAgain => {
                return Error::new(format_args!(
                    "Unable to execute command '{name}' in script because undeclared keys were \
                     accessed during rehashing of the slot"
                ));
            }
            Self::Unserved => "access a slot not served",
            Self::Down => "execute a command while the cluster is down",
            Self::DownForWrites => "execute a write command while the cluster is down and readonly",
            Self::Moved(_) | Self::Ask(_) | Self::ChangingHands => {
                "access a non local key in a cluster node"
            }
        };
        Error::new(format_args!("Script attempted to {attempt}"))
    }
}

/// The checks come in Redis's order, so the same error wins.
pub fn route(rules: &Rules, demand: Demand, caller: CallerFlags) -> Result<Route, Redirect> {
    let routes = rules.routes();
    let handover = rules.transit().handover.as_deref();
    let is_holding = routes.holds_commands || handover.is_some_and(|handover| !handover.is_overdue);
    if demand.is(Traits::IS_SCRIPT) && is_holding {
        return Ok(Route::Held);
    }
    let Some(slot) = demand.slot else { return Ok(Route::Free) };
    if demand.is(Traits::CROSSES_SLOTS) {
        return Err(Redirect::CrossSlot);
    }
    let owner = routes.owner(slot);
    if owner == Owner::Nobody {
        return Err(Redirect::Unserved);
    }
    if routes.health == Health::Down {
        check_while_down(rules, demand)?;
    }
    let moving = match demand.is(Traits::MIGRATES | Traits::IS_PUBSUB) {
        true => Route::Slot(slot),
        false => Route::Moving(slot),
    };
    let asks = caller.contains(CallerFlags::ASKING) || demand.is(Traits::ASKS | Traits::MIGRATES);
    let reads = caller.contains(CallerFlags::READS_REPLICA) || demand.is(Traits::IS_PUBSUB);
    match (owner, handover.filter(|handover| handover.slots.contains(slot))) {
        (Owner::Me, _) if routes.holds_commands => Ok(Route::Held),
        (Owner::Me, Some(handover)) if handover.is_overdue => Err(Redirect::ChangingHands),
        (Owner::Me, Some(_)) => Ok(Route::Held),
        (Owner::Me, None) if routes.migrating.contains_key(&slot) => Ok(moving),
        (Owner::Me, None) => Ok(Route::Slot(slot)),
        _ if routes.master.is_some() && (!reads || demand.is(Traits::WRITES)) => {
            Err(Redirect::Moved(slot))
        }
        (Owner::MyMaster(_), _) if routes.migrating.contains_key(&slot) => Ok(moving),
        (Owner::MyMaster(_), _) => Ok(Route::Slot(slot)),
        _ if asks && routes.importing.contains_key(&slot) => Ok(moving),
        _ => Err(Redirect::Moved(slot)),
    }
}

fn check_while_down(rules: &Rules, demand: Demand) -> Result<(), Redirect> {
    let allows_reads = match demand.is(Traits::IS_PUBSUB) {
        true => rules.config.cluster_allow_pubsubshard_when_down,
        false => rules.config.cluster_allow_reads_when_down,
    };
    match allows_reads {
        false => Err(Redirect::Down),
        true if demand.is(Traits::WRITES) => Err(Redirect::DownForWrites),
        true => Ok(()),
    }
}

/// Checks that the keys of requests on a [`Route::Moving`] are on this side of their move.
pub fn check_keys<'a>(
    cx: &Context,
    rules: &Rules,
    slot: u16,
    requests: impl IntoIterator<Item = (&'a Registered, Request<'a>)>,
) -> Result<(), Redirect> {
    let mut first = None;
    let mut has_several = false;
    let mut has_present = false;
    let mut has_missing = false;
    for (command, request) in requests {
        command.visit_keys(request, |position, access| {
            if matches!(access, Access::Channel) {
                return;
            }
            let key = Key::new(request.word(position));
            let entry = cx.slot_keys(slot).get(key.hash, key.name);
            let is_present = entry.is_some_and(|entry| !cx.is_expired(entry));
            has_present |= is_present;
            has_missing |= !is_present;
            has_several |= *first.get_or_insert(key) != key;
        });
    }
    match rules.routes().migrating.contains_key(&slot) {
        true if has_missing && !has_present => Err(Redirect::Ask(slot)),
        _ if has_missing && has_several => Err(Redirect::TryAgain),
        _ => Ok(()),
    }
}

/// See [`pinion_engine::SlotCheck`].
pub fn check_script_request(
    cx: &mut Context,
    command: &Registered,
    request: Request,
) -> Result<Option<u16>, Error> {
    if cx.caller.is(CallerFlags::REPLAY) {
        return Ok(None);
    }
    let rules = cx.rules();
    let checked = match route(&rules, Demand::of(cx.shared(), command, request), cx.caller.flags) {
        Ok(Route::Held) => Err(Redirect::ChangingHands),
        // A script that may touch only its own keys is refused any other next.
        Ok(Route::Moving(slot)) if cx.holds_slot(slot) => {
            check_keys(cx, &rules, slot, [(command, request)]).map(|()| Some(slot))
        }
        other => other.map(Route::slot),
    };
    checked.map_err(|redirect| redirect.error_in_script(command))
}

/// See [`pinion_engine::WakeCheck`]. Moving a key away wakes its waiters, who must not take it for
/// a deleted one. A slot that is held gets no write, since its last changes have been sent.
pub fn check_waiter_request(
    cx: &mut Context,
    command: &Registered,
    request: Request,
) -> Result<bool, Error> {
    let rules = cx.rules();
    let flags = cx.caller.flags | CallerFlags::ASKING;
    let checked = match route(&rules, Demand::of(cx.shared(), command, request), flags) {
        Ok(Route::Moving(slot)) => {
            check_keys(cx, &rules, slot, [(command, request)]).map(|()| true)
        }
        other => other.map(|route| route != Route::Held),
    };
    checked.map_err(|redirect| redirect.error(&rules, flags))
}
