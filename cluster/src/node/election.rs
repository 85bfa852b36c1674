//! A replica's bid to replace its master.
//!
//! The best replica asks for votes almost at once. Redis waits half a second to a second, to let
//! news of the failure spread; that takes one hop, and a bid that comes too early is soon repeated.
//!
//! In a guarded shard a claim comes first: see `office`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::office::Order;
use super::wire::{Body, Header};
use super::{Member, Node, NodeId};
use crate::roster::Standing;

/// Time for the failure to reach the voters, and for the replicas to compare offsets.
const DELAY_MS: std::ops::Range<u64> = 100..200;
/// A claim needs no voter to know of the failure, so only the comparing is left.
const CLAIM_DELAY_MS: u64 = 50;
/// The wait for each better replica. A Redis replica that ranks first has begun by then.
const RANK_DELAY_MS: u64 = 1000;
/// A claim begins at once, and takes three round trips with a sync each.
const GUARDED_RANK_DELAY_MS: u64 = 500;
/// The wait for each other failed master whose replica goes first, so that votes are not split.
const SHARD_DELAY_MS: u64 = 300;
/// Every other bid is given up after this long.
const SHORT_BID_MS: u64 = 1000;
const RETRY_JITTER_MS: u64 = 500;
/// The rest after a claim that has not won.
const CLAIM_PERIOD_MS: u64 = 500;

pub(super) struct Election {
    /// When a replica that ranks first makes its next bid.
    due_ms: u64,
    bids: u32,
    /// When it next claims, once it has done so.
    claim_ms: Option<u64>,
    bid: Option<Bid>,
}

struct Bid {
    epoch: u64,
    expires_ms: u64,
    voters: BTreeSet<NodeId>,
}

impl Node {
    pub(super) fn is_election_near(&self) -> bool {
        self.election
            .as_ref()
            .is_some_and(|election| election.bids == 0 && election.claim_ms.is_none())
    }

    fn may_stand(&self) -> bool {
        let me = self.me();
        let master = self.my_leader();
        if me.master().is_none() || self.won_epoch.is_some() {
            return false;
        }
        // The roster knows who has the data, so no limit on its age may bar a member. And even a master
        // with no slots has keys to pass on, while it imports its first.
        if me.tenure.is_guarded() {
            let is_needed =
                master.has_failed() && self.heir_of(master.id).is_some_and(|it| it.id == master.id);
            return me.tenure.is_in_office
                || self.is_manual_bid_due()
                || is_needed && !me.no_failover;
        }
        if !master.is_voter() {
            return false;
        }
        // The master has been silent for a node timeout by the time that it fails.
        let age_ms =
            |in_step_ms| self.now_ms.saturating_sub(in_step_ms + self.settings.node_timeout_ms);
        let is_fresh = self.settings.max_data_age_ms.is_none_or(|limit_ms| {
            self.replication.in_step_ms.is_some_and(|in_step_ms| age_ms(in_step_ms) <= limit_ms)
        });
        self.is_manual_bid_due() || master.has_failed() && !me.no_failover && is_fresh
    }

    /// How many working replicas of the same master go first: members of the roster before others,
    /// then those with more data. A tie goes to the lesser id.
    fn rank(&self) -> u64 {
        let me = self.me();
        let merit = |it: &Member| (!it.tenure.is_outsider, it.offset, Reverse(it.id));
        let is_better = |other: &&Member| merit(other) > merit(me);
        self.candidates_for(self.my_leader().id).filter(is_better).count() as u64
    }

    pub(super) fn candidates_for(&self, master: NodeId) -> impl Iterator<Item = &Member> + Clone {
        self.members.replicas_of(master).filter(|member| member.is_alive() && !member.no_failover)
    }

    /// Whether this replica's bid does not depend on its master's having failed.
    fn is_forced(&self) -> bool {
        self.is_manual_bid_due() || self.me().tenure.is_in_office
    }

    fn wait_for_others_ms(&self) -> u64 {
        if self.is_forced() {
            return 0;
        }
        let mine = self.my_leader().id;
        let failed = self.members.voters().filter(|master| master.has_failed() && master.id < mine);
        let ahead = failed.filter(|master| self.candidates_for(master.id).next().is_some()).count();
        let rank_delay_ms =
            if self.me().tenure.is_guarded() { GUARDED_RANK_DELAY_MS } else { RANK_DELAY_MS };
        self.rank() * rank_delay_ms + ahead as u64 * SHARD_DELAY_MS
    }

    pub(super) fn tend_election(&mut self) {
        if !self.may_stand() {
            self.election = None;
            return;
        }
        let mut election = self.election.take().unwrap_or_else(|| self.open_election());
        if election.bid.take_if(|bid| bid.expires_ms <= self.now_ms).is_some() {
            log::warn!("Failover attempt expired without a majority");
        }
        if election.bid.is_none() && self.now_ms >= election.due_ms + self.wait_for_others_ms() {
            let tenure = self.me().tenure;
            match tenure.is_in_office || !tenure.is_guarded() && !self.office.must_claim {
                true => self.make_bid(&mut election),
                false => self.make_claim(&mut election),
            }
        }
        self.election = Some(election);
    }

    fn make_claim(&mut self, election: &mut Election) {
        if self.office.standing == Standing::Claiming {
            return;
        }
        let has_failed = election.claim_ms.is_some_and(|claim_ms| claim_ms <= self.now_ms);
        if has_failed && self.manual.take().is_some() {
            log::warn!("Manual failover given up: the claim has failed");
        } else if has_failed || election.claim_ms.is_none() {
            election.claim_ms =
                Some(self.now_ms + CLAIM_PERIOD_MS + self.rng.u64(..RETRY_JITTER_MS));
            self.office.orders.push(Order::Claim);
        }
    }

    /// This replica has won its claim, perhaps with no order from here. Clients are waiting.
    pub(super) fn bid_after_claim(&mut self) {
        self.office.must_claim = false;
        if self.election.as_ref().is_none_or(|election| election.claim_ms.is_some()) {
            self.election =
                Some(Election { due_ms: self.now_ms, bids: 0, claim_ms: None, bid: None });
            self.tend_election();
        }
    }

    fn open_election(&mut self) -> Election {
        let delay_ms = match self.me().tenure.is_guarded() {
            _ if self.is_forced() => 0,
            false => self.rng.u64(DELAY_MS),
            true if self.candidates_for(self.my_leader().id).count() > 1 => CLAIM_DELAY_MS,
            true => 0,
        };
        let master = self.me().master();
        let offset = self.me().offset;
        log::warn!(
            "Start of election in {} ms (rank #{}, offset {offset})",
            delay_ms + self.wait_for_others_ms(),
            self.rank()
        );
        self.announce_where(|member| member.master() == master);
        Election { due_ms: self.now_ms + delay_ms, bids: 0, claim_ms: None, bid: None }
    }

    fn make_bid(&mut self, election: &mut Election) {
        let epoch = self.next_epoch();
        let is_forced = self.is_forced();
        log::warn!("Asking for votes in epoch {epoch}");
        // A Redis master votes once in two node timeouts for each failed master. Without the long
        // rest, such voters could fall out of step and never be free together.
        let patience_ms = (2 * self.settings.node_timeout_ms).max(2 * SHORT_BID_MS);
        let (lasts_ms, rest_ms) = match election.bids % 2 {
            0 => (SHORT_BID_MS, 0),
            _ => (patience_ms, patience_ms / 4),
        };
        let expires_ms = self.now_ms + lasts_ms;
        election.bids += 1;
        election.due_ms = expires_ms + rest_ms + self.rng.u64(..RETRY_JITTER_MS);
        election.bid = Some(Bid { epoch, expires_ms, voters: BTreeSet::new() });
        self.send_where(Body::VoteRequest { is_forced }, |_| true);
    }

    pub(super) fn count_vote(&mut self, header: &Header) {
        if !self.members[header.sender].is_voter() || !self.may_stand() {
            return;
        }
        let bid = self.election.as_mut().and_then(|election| election.bid.as_mut());
        let Some(bid) = bid.filter(|bid| bid.epoch == header.current_epoch) else { return };
        bid.voters.insert(header.sender);
        if bid.voters.len() >= self.members.quorum() && self.now_ms < bid.expires_ms {
            let epoch = bid.epoch;
            log::warn!("Failover election won: I am the master, in epoch {epoch}");
            self.win(epoch);
        }
    }
}
