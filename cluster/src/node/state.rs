//! The state that a node's jobs share, and its clock.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::carrier::Carrier;
use super::election::Election;
use super::handover::Handover;
use super::ledger::Ledger;
use super::links::Bus;
use super::manual::Manual;
use super::office::Office;
use super::retirement::Retirement;
use super::roles::Replication;
use super::saving::Revisions;
use super::{Address, Health, Marks, Member, Members, NodeId, Passwords, Peer, Ranges};

pub(super) const TICK_MS: u64 = 100;
/// While a failover is under way, clients are waiting.
const FAILOVER_TICK_MS: u64 = 10;
const HOUSEKEEPING_PERIOD_MS: u64 = 1000;

/// The `cluster-*` directives. No duration may exceed [`Settings::MAX_MS`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// With an empty IP, the node takes the one that others reach it by.
    pub announced: Address,
    /// Whether the bus does, which decides what the ports of an [`Address`] are.
    pub uses_tls: bool,
    pub hostname: String,
    pub nodename: String,
    pub node_timeout_ms: u64,
    pub ping_interval_ms: u64,
    pub manual_failover_timeout_ms: u64,
    pub blacklist_ms: u64,
    /// How long a replica may have been without its master and still take over.
    pub max_data_age_ms: Option<u64>,
    pub require_full_coverage: bool,
    pub no_failover: bool,
    pub allow_replica_migration: bool,
    pub migration_barrier: usize,
}

impl Settings {
    /// Centuries, yet far from overflowing.
    pub const MAX_MS: u64 = 1 << 44;
}

pub struct Node {
    pub(super) id: NodeId,
    pub(super) settings: Settings,
    pub(super) passwords: Passwords,
    pub(super) members: Members,
    pub(super) current_epoch: u64,
    pub(super) last_vote_epoch: u64,
    /// A replica has its master's.
    pub(super) marks: Marks,
    pub(super) ledger: Ledger,
    pub(super) office: Office,
    pub(super) carrier: Option<Carrier>,
    /// Forgotten nodes, and until when gossip may not bring them back.
    pub(super) blacklist: BTreeMap<NodeId, u64>,
    pub(super) bus: Bus,
    pub(super) replication: Replication,
    pub(super) election: Option<Election>,
    /// The config epoch in which this replica takes its master's place, with its next duties.
    pub(super) won_epoch: Option<u64>,
    pub(super) manual: Option<Manual>,
    pub(super) retirement: Option<Retirement>,
    pub(super) handover: Option<Handover>,
    pub(super) health: Health,
    /// A master that was out of touch serves nothing until then, so that news can reach it.
    pub(super) rejoin_ms: u64,
    /// Until the data is loaded, the latest claim of each other master.
    pub(super) deferred_claims: Option<BTreeMap<NodeId, Ranges>>,
    /// Whether the target of this master's frozen slots has said that it has taken them.
    pub(super) is_offer_taken: bool,
    /// Whether this master has yet to act on the markers in its data.
    pub(super) needs_recovery: bool,
    /// Slots whose keys the host has yet to be told to drop.
    pub(super) lost_slots: Ranges,
    /// Slots that this replica's master has lost, and whose keys it should have dropped.
    pub(super) masters_lost_slots: Ranges,
    /// When the latest announcement is sent once more.
    pub(super) echo_ms: Option<u64>,
    pub(super) owes_announcement: bool,
    pub(super) has_new_duties: bool,
    /// The master in the latest duties, unless the host must be told again.
    pub(super) followed: Option<Option<Peer>>,
    pub(super) now_ms: u64,
    pub(super) rng: Rng,
    pub(super) revisions: Revisions,
    /// When the next member that owes an answer will have been silent for too long.
    pub(super) suspicion_ms: u64,
    ticked_ms: u64,
    housekeeping_ms: u64,
}

impl Node {
    /// A master with a new id, no slots and no peers. Times are Unix times that never go back.
    pub fn new(settings: Settings, seed: u64, now_ms: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let id = NodeId::random(&mut rng);
        let shard = NodeId::random(&mut rng);
        let mut members = Members::default();
        members.insert(Member::new(id, shard, Address::default()));
        Self::with_members(id, members, settings, rng, now_ms)
    }

    pub(super) fn with_members(
        id: NodeId,
        members: Members,
        settings: Settings,
        rng: Rng,
        now_ms: u64,
    ) -> Self {
        let mut node = Self {
            id,
            settings,
            passwords: Passwords::default(),
            members,
            current_epoch: 0,
            last_vote_epoch: 0,
            marks: Marks::default(),
            ledger: Ledger::default(),
            office: Office::default(),
            carrier: None,
            blacklist: BTreeMap::new(),
            bus: Bus::default(),
            replication: Replication::default(),
            election: None,
            won_epoch: None,
            manual: None,
            retirement: None,
            handover: None,
            health: Health::Down,
            rejoin_ms: 0,
            deferred_claims: None,
            is_offer_taken: false,
            needs_recovery: false,
            lost_slots: Ranges::default(),
            masters_lost_slots: Ranges::default(),
            echo_ms: None,
            owes_announcement: false,
            has_new_duties: true,
            followed: None,
            now_ms,
            rng,
            revisions: Revisions::default(),
            suspicion_ms: u64::MAX,
            ticked_ms: now_ms,
            housekeeping_ms: now_ms,
        };
        node.describe_myself();
        node.commit();
        node
    }

    pub fn configure(&mut self, settings: Settings) {
        let old = std::mem::replace(&mut self.settings, settings);
        if old == self.settings {
            return;
        }
        if old.uses_tls != self.settings.uses_tls {
            self.members.iter_mut().for_each(|member| member.address.swap_ports());
        }
        if old.announced.is_known() {
            self.me_mut().address.ip.clear();
        }
        self.describe_myself();
        self.changed();
        self.announce();
    }

    fn describe_myself(&mut self) {
        let me = &mut self.members[self.id];
        let settings = &self.settings;
        let learned_ip = std::mem::replace(&mut me.address, settings.announced.clone()).ip;
        if !me.address.is_known() {
            me.address.ip = learned_ip;
        }
        me.hostname = settings.hostname.clone();
        me.nodename = settings.nodename.clone();
        me.no_failover = settings.no_failover;
    }

    /// Sets the time for the calls that follow.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = self.now_ms.max(now_ms);
    }

    pub fn next_tick_ms(&self) -> u64 {
        let is_urgent = self.manual.is_some() || self.is_retiring() || self.is_election_near();
        let period_ms = if is_urgent { FAILOVER_TICK_MS } else { TICK_MS };
        self.suspicion_ms.min(self.ticked_ms + period_ms)
    }

    /// Does whatever is due, if the time has reached [`Node::next_tick_ms`].
    pub fn tick(&mut self) {
        if self.now_ms < self.next_tick_ms() {
            return;
        }
        let gap_ms = self.now_ms - std::mem::replace(&mut self.ticked_ms, self.now_ms);
        self.excuse_own_stall(gap_ms.saturating_sub(TICK_MS));
        self.expire_handshakes();
        self.tend_links();
        self.send_pings();
        self.repeat_announcement();
        self.tend_ledger();
        self.tend_carrier();
        self.report_deposal();
        self.suspect_silent_members();
        self.tend_manual_failover();
        self.tend_election();
        self.tend_handover();
        self.tend_retirement();
        self.judge_health();
        // The host could not write when it was last given its duties.
        self.has_new_duties |= self.needs_recovery && self.office.has_lease;
        if self.now_ms >= self.housekeeping_ms + HOUSEKEEPING_PERIOD_MS {
            self.housekeeping_ms = self.now_ms;
            self.blacklist.retain(|_, until_ms| *until_ms > self.now_ms);
            self.acknowledge_ledger();
            self.want_save_now();
            self.close_mute_links();
            self.ping_a_quiet_member();
            self.consider_replica_migration();
        }
    }

    pub fn me(&self) -> &Member {
        &self.members[self.id]
    }

    pub(super) fn me_mut(&mut self) -> &mut Member {
        &mut self.members[self.id]
    }

    pub fn members(&self) -> &Members {
        &self.members
    }

    pub fn current_epoch(&self) -> u64 {
        self.current_epoch
    }

    /// The member's master, or itself if it has none.
    pub fn leader_of<'a>(&'a self, member: &'a Member) -> &'a Member {
        member.master().map_or(member, |master| &self.members[master])
    }

    pub(super) fn my_leader(&self) -> &Member {
        self.leader_of(self.me())
    }

    /// Another node, whose id is its real one.
    pub(super) fn peer(&self, id: NodeId) -> Option<&Member> {
        self.members.get(id).filter(|member| id != self.id && !member.is_in_handshake())
    }

    /// Starts a new epoch, and returns it.
    pub(super) fn next_epoch(&mut self) -> u64 {
        self.raise_epoch(self.current_epoch.saturating_add(1));
        self.current_epoch
    }

    pub(super) fn raise_epoch(&mut self, epoch: u64) {
        if epoch > self.current_epoch {
            self.current_epoch = epoch;
            self.changed_lazily();
        }
    }
}
