//! What planning asks about slots in cluster mode.
//!
//! Nearly every request has one key in a slot that the node simply owns, and one bit says so. For the
//! rest, planning describes the request as a [`Demand`] and asks the cluster's [`SlotRouter`].

use std::any::Any;
use std::ops::RangeInclusive;
use std::sync::Arc;

use pinion_cluster::node::SlotSet;
use pinion_engine::keyspace::slot;
use pinion_engine::{
    CallerFlags, Context, Error, Flag, Group, Registered, Shared, SlotCheck, WakeCheck,
};
use pinion_resp::Request;

use super::Rules;

/// The part of the rules that is about slots. It means nothing unless `cluster-enabled` is set.
#[derive(Clone)]
pub struct SlotRules {
    /// The slots whose requests need no further check, unless `is_handing_over`.
    pub plain: Arc<SlotSet>,
    /// Whether some slots are about to be given away, so that requests may have to wait.
    pub is_handing_over: bool,
    /// See [`pinion_engine::Settings::hidden_slots`].
    pub hidden: Arc<[RangeInclusive<u16>]>,
    /// Whether this master may have lost its data, and must not pass that on to a replica.
    pub withholds_data: bool,
    pub router: Arc<dyn SlotRouter>,
}

/// Requests, each with its command.
pub type Requests<'a, 'b> = &'b mut dyn Iterator<Item = (&'a Registered, Request<'a>)>;

/// Who serves which slot, as of one epoch. Each error is the reply that redirects the client.
pub trait SlotRouter: Any + Send + Sync {
    fn route(&self, rules: &Rules, demand: Demand, caller: CallerFlags) -> Result<Route, Error>;

    /// Checks that the keys of requests on a [`Route::Moving`] are on this side of their move.
    fn check_keys(
        &self,
        cx: &Context,
        rules: &Rules,
        slot: u16,
        requests: Requests,
    ) -> Result<(), Error>;

    /// Whether this node, or its master, owns the slot.
    fn holds(&self, slot: u16) -> bool;

    /// For the requests that planning does not see: those of scripts, and of waiters as they wake.
    fn checks(&self) -> (SlotCheck, WakeCheck);
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Traits: u8 {
        const CROSSES_SLOTS = 1;
        const WRITES = 1 << 1;
        const IS_PUBSUB = 1 << 2;
        /// It may reach keys that it does not name.
        const IS_SCRIPT = 1 << 3;
        /// RESTORE-ASKING
        const ASKS = 1 << 4;
        /// MIGRATE, which works on whatever keys are here.
        const MIGRATES = 1 << 5;
    }
}

/// What a command or a transaction asks of a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// That of the first key.
    pub slot: Option<u16>,
    traits: Traits,
}

impl Demand {
    pub fn of(shared: &Shared, command: &Registered, request: Request) -> Self {
        let mut first = None;
        let mut traits = Traits::empty();
        let makes_sense = command.visit_keys(request, |position, _| {
            let slot = slot(request.word(position));
            if *first.get_or_insert(slot) != slot {
                traits |= Traits::CROSSES_SLOTS;
            }
        });
        let is_script = command.group == Group::Scripting;
        // Only a script that has flags says whether it writes.
        let has_flags = || {
            command.name == "fcall" || command.name == "eval" && request.word(1).starts_with(b"#!")
        };
        let writes = command.has(Flag::Write)
            || is_script && has_flags() && shared.scripts.may_write(command, request);
        traits.set(Traits::WRITES, writes);
        traits.set(Traits::IS_PUBSUB, command.has(Flag::PubSub));
        traits.set(Traits::IS_SCRIPT, is_script);
        traits.set(Traits::ASKS, command.has(Flag::Asking));
        traits.set(Traits::MIGRATES, command.name == "migrate");
        // A handler refuses a request whose keys cannot be told.
        Self { slot: first.filter(|_| makes_sense), traits }
    }

    /// Adds a command to a transaction.
    pub fn add(&mut self, other: Self) {
        if self.slot.zip(other.slot).is_some_and(|(first, second)| first != second) {
            self.traits |= Traits::CROSSES_SLOTS;
        }
        self.slot = self.slot.or(other.slot);
        // A keyless PUBLISH must not exempt the transaction's keys from any check.
        let kept = if other.slot.is_some() { Traits::all() } else { !Traits::IS_PUBSUB };
        self.traits |= other.traits & (kept - Traits::ASKS - Traits::MIGRATES);
    }

    /// The slot of all its keys, if it has keys and they share one.
    pub fn only_slot(self) -> Option<u16> {
        self.slot.filter(|_| !self.is(Traits::CROSSES_SLOTS))
    }

    pub fn is(self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }
}

/// How a request that is not redirected goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// It has no key, or this is no cluster.
    Free,
    /// All its keys are in this slot.
    Slot(u16),
    /// As `Slot`, and it must pass [`SlotRouter::check_keys`].
    Moving(u16),
    /// It waits for the next rules, since a slot is changing hands.
    Held,
}

impl Route {
    pub fn slot(self) -> Option<u16> {
        match self {
            Self::Slot(slot) | Self::Moving(slot) => Some(slot),
            Self::Free | Self::Held => None,
        }
    }
}
