//! How the roster and the slot map are kept in agreement.
//!
//! The roster says who has a shard's writes, and gossip says who has its slots. **The roster leads**:
//! a replica first wins its office, by a claim, and only then asks for the votes that give it a config
//! epoch. A master that has lost its office serves nothing, and reports its own failure until gossip has
//! caught up.
//!
//! ```text
//! master fails ─▶ claim ─▶ in office ─▶ bid ─▶ votes ─▶ slots
//!                 └── `crate::roster` ──┘└──── `election` ────┘
//! ```

use super::wire::{Body, Header, Tenure};
use super::{Member, Node, NodeId, ReplicationStatus};
use crate::replication::{LinkState, Replicator};
use crate::roster::{Answer, Electorate, Standing};

/// How long a deposed master waits for its successor's claim to the slots, and between its reports.
const REPORT_PERIOD_MS: u64 = 1000;

/// Something for the replicator, which gets it with the next [`Node::exchange`].
pub(super) enum Order {
    Claim,
    Reset,
    SwitchOff,
    Leave,
    Elect(Electorate),
    Take(Box<Answer>),
}

pub(super) struct Office {
    pub standing: Standing,
    /// Whether no other master can have its place, as far as any roster says.
    pub has_lease: bool,
    /// The ids of the roster's members, if this node is its master.
    pub members: Vec<String>,
    /// Whether a voter has said that this replica's shard has a roster, of which it knew nothing.
    pub must_claim: bool,
    pub orders: Vec<Order>,
    /// When a deposed master next reports its failure.
    report_ms: Option<u64>,
}

impl Default for Office {
    fn default() -> Self {
        Self {
            standing: Standing::Off,
            has_lease: false,
            members: Vec::new(),
            must_claim: false,
            orders: Vec::new(),
            report_ms: None,
        }
    }
}

impl Member {
    /// Whether it is a master that is guarded, and not its roster's master.
    pub(super) fn is_out_of_office(&self) -> bool {
        self.is_master() && self.tenure.is_guarded() && !self.tenure.is_in_office
    }
}

impl Node {
    /// Gives the replicator this node's orders. Call it before [`Node::poll_duties`], and whenever
    /// either machine has had an input.
    ///
    /// If the host `is_settled`, the latest duties are in effect and all writes before them are in the
    /// stream. Only then does the replicator describe this node's present role, so that it is asked.
    pub fn exchange(&mut self, replicator: &mut Replicator, is_settled: bool) {
        self.give_orders(replicator);
        let mut roster = replicator.roster_status();
        // A master that is switching on takes office without ever ceasing to serve.
        if (self.office.standing, roster.state) == (Standing::Off, Standing::Claiming)
            && self.me().is_master()
            && replicator.status().master.is_none()
            && replicator.has_lease()
        {
            roster.state = Standing::Off;
        }
        let confirmed = replicator.confirmed();
        let is_in_office = matches!(roster.state, Standing::Alone | Standing::On);
        // Until its data is loaded, a replicator does not know that it is guarded.
        let is_unguarded = roster.state == Standing::Off && !self.is_loading();
        self.office.has_lease = replicator.has_lease() && (is_in_office || is_unguarded);
        self.office.members = roster.members;
        let tenure = Tenure {
            term: if roster.state == Standing::Off { 0 } else { roster.term.max(1) },
            is_in_office,
            is_outsider: !self.me().is_master() && roster.is_member == Some(false),
            members: if is_in_office {
                self.office.members.len().try_into().unwrap_or(u8::MAX)
            } else {
                0
            },
        };
        self.take_standing(roster.state, tenure);
        if is_settled && !self.has_new_duties {
            let status = replicator.status();
            let has_master = status.master.is_some();
            let is_linked = has_master && status.link == LinkState::Connected;
            self.set_replication_status(ReplicationStatus { offset: status.offset, is_linked });
            // Otherwise a client whose reply is still held would be cut off when the replica claims.
            if confirmed.offset >= replicator.history().written_offset() {
                self.writes_paused(status.offset);
            }
            if !has_master {
                self.tend_claimant();
            } else if self.me().is_master()
                && self.office.standing == Standing::Off
                && !replicator.is_claiming()
            {
                // It won its votes and then failed to claim a roster, which no longer binds it.
                self.followed = None;
                self.has_new_duties = true;
            }
        }
        self.give_orders(replicator);
    }

    /// A node with no voter takes no part in rosters.
    pub(super) fn order_replicator(&mut self, order: Order) {
        if self.carrier.is_some() {
            self.office.orders.push(order);
        }
    }

    fn give_orders(&mut self, replicator: &mut Replicator) {
        for order in self.office.orders.drain(..) {
            match order {
                Order::Claim => replicator.claim(),
                Order::Reset => replicator.reset_roster(),
                Order::SwitchOff => _ = replicator.switch_off(),
                Order::Leave => replicator.quit_roster(),
                Order::Elect(electorate) => replicator.set_electorate(electorate),
                Order::Take(answer) => replicator.handle_answer(*answer),
            }
        }
    }

    pub(super) fn take_standing(&mut self, standing: Standing, tenure: Tenure) {
        let old = std::mem::replace(&mut self.me_mut().tenure, tenure);
        self.owes_announcement |= old != tenure;
        if std::mem::replace(&mut self.office.standing, standing) == standing {
            return;
        }
        self.office.report_ms = None;
        // The chores of a master wait for its office.
        self.has_new_duties |= self.me().is_master();
    }

    /// For a replica that has stopped following its master, as it does in a claim.
    fn tend_claimant(&mut self) {
        if self.me().is_master() || self.won_epoch.is_some() {
            return;
        }
        match self.office.standing {
            Standing::Claiming => {}
            Standing::Alone | Standing::On => self.bid_after_claim(),
            // The claim has found that the shard is not guarded, so it is the votes that decide.
            Standing::Off if self.election.is_some() => self.bid_after_claim(),
            _ if self.me().master().is_some() => {
                self.followed = None;
                self.has_new_duties = true;
            }
            _ => {}
        }
    }

    /// The roster's master may have failed since it won, before it had the slots. Then nothing else
    /// would make a replica stand.
    pub(super) fn report_deposal(&mut self) {
        // One that won its votes just as the shard switched on, and is no member, is still following.
        let is_deposed = self.me().is_master()
            && matches!(self.office.standing, Standing::Deposed | Standing::Following);
        if !is_deposed || self.pauses_writes() {
            return;
        }
        let next_ms = self.now_ms + REPORT_PERIOD_MS;
        if *self.office.report_ms.get_or_insert(next_ms) <= self.now_ms {
            self.office.report_ms = Some(next_ms);
            self.send_where(Body::Fail(self.id), |_| true);
        }
    }

    /// Follows a master of this shard that holds a later term than this node's own master does,
    /// whatever their slots and config epochs.
    pub(super) fn follow_later_term(&mut self, header: &Header) {
        let leader = self.my_leader();
        let sender = &self.members[header.sender];
        // A deposed master may have saved its successor's term, and died before it saved its new role.
        let is_deposed = leader.id == self.id && self.office.standing == Standing::Deposed;
        let is_successor = sender.is_master()
            && sender.shard == leader.shard
            && sender.id != leader.id
            && header.tenure.is_in_office
            && leader.tenure.is_guarded()
            && (header.tenure.term > leader.tenure.term || is_deposed)
            && header.tenure.term >= self.me().tenure.term;
        if is_successor {
            let left = leader.slots.clone();
            self.reassign(&left, Some(header.sender));
            let sender = &mut self.members[header.sender];
            sender.unclaimed = sender.slots.without(&header.slots);
            self.follow(header.sender);
        }
    }

    /// Whether this guarded replica's master says that it follows this replica. Two masters of a shard
    /// can each give way to the other, if one goes by config epochs and the other by terms.
    pub(super) fn shows_ring(&self, header: &Header) -> bool {
        let me = self.me();
        me.tenure.is_guarded()
            && me.master() == Some(header.sender)
            && header.master == Some(self.id)
    }

    /// Takes the master for failed, so that the roster chooses between the two. It keeps its slots in
    /// this node's map, or the winner would inherit none.
    pub(super) fn break_ring(&mut self, header: &Header) {
        let master = &self.members[header.sender];
        // A late header may be from before its sender's election, or from the middle of it.
        let is_recent = header.current_epoch >= master.config_epoch && !header.tenure.is_in_office;
        if is_recent && !master.has_failed() {
            log::warn!("My master {master} follows me, so this shard has no master");
            self.mark_failed(header.sender);
        }
    }

    pub(super) fn is_member(&self, id: NodeId) -> bool {
        self.office.members.iter().any(|name| name == id.as_str())
    }

    /// This node's data is about to be another shard's, or nobody's.
    pub(super) fn leave_roster(&mut self) {
        self.office.must_claim = false;
        self.order_replicator(Order::Leave);
    }
}
