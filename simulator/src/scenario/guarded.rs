//! One run of groups that are guarded by rosters.
//!
//! A loss takes several faults in a row, each within a timeout or so of the last. Drawn evenly from
//! all kinds, the right ones would hardly ever meet. So each run draws from a few kinds of its own.

use pinion_cluster::node::FailoverMode;
use pinion_cluster::replication::FailoverRequest;
use pinion_cluster::roster::{Electorate, Mode, Standing, Support};

use super::Scenario;
use crate::ballot::seat_of;
use crate::check::progress;
use crate::history::{Ending, History, Tally};
use crate::mover::Mover;
use crate::server::{Order, Server, TIMEOUT_MS};
use crate::site::{Shape, Site};
use crate::wire::{HOST, port_of};
use crate::world::NodeId;

const SHAPES: [Shape; 4] = [Shape::Balloted, Shape::Sentinel, Shape::Balloted, Shape::Balloted];
const RECOVERY_MS: u64 = 150 * TIMEOUT_MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Kill,
    /// Right after a request to the voters, which only some of them have been sent.
    KillAsking,
    PowerCut,
    LoseDisk,
    /// Of all servers at once.
    Blackout,
    Shutdown,
    BreakLog,
    SlowDisk,
    BreakLink,
    /// Between a server and the other servers, but not the voters.
    CutServers,
    /// Between a server and some voters.
    CutVoters,
    Network,
    /// Letters are lost, doubled and late.
    BadPost,
    Freeze,
    Clock,
    KillVoter,
    WipeVoter,
    WipeMostVoters,
    ReplaceVoter,
    /// A voter gets an old request once more.
    Echo,
    Promote,
    /// A replica is told to follow some other server.
    Misdirect,
    Switch,
    Reset,
}

/// Each with the percentage of runs that have it.
const FAULTS: [(Fault, u8); 24] = [
    (Fault::Kill, 50),
    (Fault::KillAsking, 40),
    (Fault::PowerCut, 25),
    (Fault::LoseDisk, 20),
    (Fault::Blackout, 8),
    (Fault::Shutdown, 10),
    (Fault::BreakLog, 8),
    (Fault::SlowDisk, 8),
    (Fault::BreakLink, 15),
    (Fault::CutServers, 60),
    (Fault::CutVoters, 45),
    (Fault::Network, 35),
    (Fault::BadPost, 50),
    (Fault::Freeze, 20),
    (Fault::Clock, 12),
    (Fault::KillVoter, 35),
    (Fault::WipeVoter, 20),
    (Fault::WipeMostVoters, 8),
    (Fault::ReplaceVoter, 30),
    (Fault::Echo, 20),
    (Fault::Promote, 70),
    (Fault::Misdirect, 20),
    (Fault::Switch, 6),
    (Fault::Reset, 3),
];

/// These end the guarantee, or that for reads, so a move that met one would show nothing.
const VOIDING: [Fault; 5] =
    [Fault::Blackout, Fault::Clock, Fault::WipeMostVoters, Fault::Switch, Fault::Reset];

/// Runs one seed, and panics if a guarantee is broken.
pub fn simulate_guarded(seed: u64) -> Tally {
    run(seed).tally()
}

/// The same for a cluster. With an odd seed, a slot moves from shard to shard meanwhile.
pub fn simulate_guarded_cluster(seed: u64) -> Tally {
    let (history, moves) = run_on(seed, Shape::Cluster, seed % 2 == 1);
    let mut tally = history.tally();
    tally.insert("moves", moves);
    tally
}

pub(super) fn run(seed: u64) -> History {
    run_on(seed, SHAPES[seed as usize % SHAPES.len()], false).0
}

/// Also returns how often the slot has moved.
fn run_on(seed: u64, shape: Shape, moves_slot: bool) -> (History, u64) {
    let mut run = Run::new(seed, shape);
    let rng = &mut run.scenario.rng;
    let mut faults: Vec<_> =
        FAULTS.iter().filter(|it| rng.u8(..100) < it.1).map(|it| it.0).collect();
    faults.push(Fault::CutServers);
    if moves_slot {
        faults.retain(|fault| !VOIDING.contains(fault));
    }
    log::info!("A {shape:?} site with these faults: {faults:?}");
    run.faults = faults;
    run.start();
    if moves_slot && run.site().history.guarded_since.is_some() {
        run.mover = Some(Mover::new(run.site().group_count));
        run.has_ambushes = run.scenario.rng.bool();
    }
    let has_plot = match shape {
        _ if run.site().history.guarded_since.is_none() => false,
        Shape::Balloted => run.play_plot(seed),
        _ => moves_slot && run.play_move_plot(seed),
    };
    run.suffer(has_plot);
    let failure = run.recover().and_then(|()| run.lose_voters()).err();
    let is_settled = failure.is_some() || run.finish_move(RECOVERY_MS / 3);
    run.site().servers.iter().for_each(Server::log_view);
    let (moves, fault) = run.mover.map(|mover| mover.outcome()).unwrap_or_default();
    let history = run.scenario.judge(failure);
    if history.overrides().next().is_none() && !history.allowances.lapses {
        assert!(fault.is_none(), "move: {}", fault.unwrap_or_default());
        assert!(is_settled, "progress: the move does not end");
    }
    (history, moves)
}

pub(super) struct Run {
    pub scenario: Scenario,
    faults: Vec<Fault>,
    /// The nodes that ought to vote, where no sentinel or cluster says.
    pub seats: Vec<NodeId>,
    wiped_voters: usize,
    pub has_lost_data: bool,
    pub mover: Option<Mover>,
    /// Whether further faults are aimed at the mover's moves.
    pub has_ambushes: bool,
}

impl Run {
    pub fn new(seed: u64, shape: Shape) -> Self {
        let scenario = Scenario::new(seed, shape, true);
        Self {
            seats: scenario.site.voters().take(3).collect(),
            scenario,
            faults: Vec::new(),
            wiped_voters: 0,
            has_lost_data: false,
            mover: None,
            has_ambushes: false,
        }
    }

    pub fn site(&mut self) -> &mut Site {
        &mut self.scenario.site
    }

    fn is_one_in(&mut self, count: u8) -> bool {
        self.scenario.rng.u8(..count) == 0
    }

    fn standing(&self, node: NodeId) -> Option<Standing> {
        self.scenario.site.servers[node].roster_status().map(|status| status.state)
    }

    fn is_every_node_guarded(&self) -> bool {
        self.scenario.site.servers.iter().all(|server| server.is_marked())
            && (0..self.scenario.site.servers.len())
                .all(|node| matches!(self.standing(node), Some(Standing::On | Standing::Following)))
    }

    /// Some runs meet their first faults while the group is switching on.
    fn start(&mut self) {
        self.site().run_for(0);
        self.announce_voters(1);
        if self.is_one_in(10) {
            return self.scenario.pause(1..3 * TIMEOUT_MS);
        }
        self.await_guard();
    }

    pub fn await_guard(&mut self) {
        while !self.is_every_node_guarded() {
            assert!(self.site().world.borrow().time_ms() < RECOVERY_MS, "progress: it stays off");
            self.site().run_for(TIMEOUT_MS / 4);
        }
        let history = &mut self.site().history;
        history.guarded_since = Some(history.calls.len());
    }

    fn suffer(&mut self, has_plot: bool) {
        let steps = if self.site().shape == Shape::Balloted { 13 } else { 8 };
        for _ in 0..if has_plot { steps / 3 } else { steps } {
            self.site().send_to_masters();
            self.scenario.pause(0..6);
            self.disturb();
            if self.is_one_in(3) {
                self.scenario.pause(0..8);
                self.disturb();
            }
            if self.is_one_in(2) {
                self.site().send_to_masters();
            }
            let longest_ms = [10, TIMEOUT_MS / 2, 2 * TIMEOUT_MS, 3 * TIMEOUT_MS];
            let longest_ms = longest_ms[self.scenario.rng.usize(..4)];
            // A cluster's failover takes a node timeout and an election.
            let longest_ms = longest_ms * if self.site().shape == Shape::Cluster { 2 } else { 1 };
            let duration_ms = self.scenario.rng.u64(longest_ms / 3..longest_ms);
            self.move_for(duration_ms, true);
            self.repair();
        }
    }

    /// Takes back some of the faults.
    fn repair(&mut self) {
        for node in 0..self.site().voters().end {
            if self.is_one_in(2) {
                self.site().world.borrow_mut().restart(node);
            }
        }
        if self.is_one_in(4) {
            log::info!("The network is whole");
            self.site().world.borrow_mut().calm();
        }
        self.site().run_for(0);
        self.announce_voters(2);
        if self.site().shape == Shape::Balloted && !self.is_one_in(3) {
            self.direct_servers();
        }
    }

    fn disturb(&mut self) {
        let fault = *self.scenario.rng.choice(&self.faults).expect("there is one");
        let node = self.scenario.choose_server();
        let voter = self.scenario.rng.usize(self.scenario.site.voters());
        log::info!("Fault {fault:?}, of server {node} or voter {voter}");
        let Scenario { site, rng } = &mut self.scenario;
        let (servers, voters) = (0..site.servers.len(), site.voters());
        let server = &mut site.servers[node];
        let steps = if rng.bool() { 0 } else { rng.u32(..12) };
        self.has_lost_data |=
            [Fault::PowerCut, Fault::LoseDisk, Fault::Blackout, Fault::BreakLog].contains(&fault);
        match fault {
            Fault::Kill => server.crash_after(steps, Ending::Kill),
            Fault::KillAsking => server.crash_on_asking(),
            Fault::PowerCut => server.crash_after(steps, Ending::PowerCut),
            Fault::LoseDisk => server.crash_after(steps, Ending::LostDisk),
            Fault::Blackout => {
                let ending = [Ending::Kill, Ending::PowerCut, Ending::LostDisk][rng.usize(..3)];
                site.servers.iter_mut().for_each(|server| server.crash_after(0, ending));
            }
            Fault::Shutdown => server.order(Order::Shutdown),
            Fault::BreakLog => server.order(Order::BreakLog(rng.u64(..2 * TIMEOUT_MS))),
            Fault::SlowDisk => server.set_slow_disk(rng.bool()),
            Fault::BreakLink => server.order(Order::KillMasterLink),
            Fault::CutServers => site.world.borrow_mut().separate(node, servers),
            Fault::CutVoters => {
                site.world.borrow_mut().separate(node, voters.filter(|_| rng.bool()))
            }
            Fault::Network => site.world.borrow_mut().disturb_network(node),
            Fault::BadPost => site.world.borrow_mut().spoil_post(6 * TIMEOUT_MS),
            Fault::Freeze => site.world.borrow_mut().freeze(node),
            Fault::Clock => {
                site.history.allowances.stale_reads = true;
                let node = if rng.bool() { node } else { voter };
                site.world.borrow_mut().disturb_clock(node, 15 * TIMEOUT_MS);
            }
            Fault::KillVoter => {
                site.crash_voter(voter);
                if rng.bool() {
                    site.world.borrow_mut().restart(voter);
                }
            }
            Fault::WipeVoter => self.wipe_voters([voter]),
            Fault::WipeMostVoters => {
                self.wipe_voters(voters.filter(|&other| other != voter || steps == 0))
            }
            Fault::ReplaceVoter => self.replace_voter(voter),
            Fault::Echo => site.echo(voter),
            Fault::Promote => self.promote(),
            Fault::Misdirect if site.shape == Shape::Cluster => {}
            Fault::Misdirect => {
                let master = (node + rng.usize(1..servers.end)) % servers.end;
                server.order(Order::ReplicaOf(Some(master)));
            }
            Fault::Switch => {
                site.history.allowances.lapses = true;
                server.order(Order::SetMode(if rng.bool() { Mode::Off } else { Mode::Auto }));
            }
            Fault::Reset => self.reset(node),
        }
    }

    fn reset(&mut self, node: NodeId) {
        let site = self.site();
        site.history.allowances.overrides = true;
        site.history.allowances.lapses = true;
        site.servers[node].order(Order::ResetRoster);
    }

    pub(super) fn wipe_voters(&mut self, voters: impl IntoIterator<Item = NodeId>) {
        for voter in voters {
            self.site().wipe_voter(voter);
            self.wiped_voters += 1;
        }
    }

    fn replace_voter(&mut self, voter: NodeId) {
        match self.scenario.site.shape {
            Shape::Balloted => {
                // Two at once leave the old and the new voters with no majority in common.
                for _ in 0..self.scenario.rng.usize(1..=2) {
                    let spare = self.scenario.site.voters().filter(|it| !self.seats.contains(it));
                    let spare = self.scenario.rng.choice(spare.collect::<Vec<_>>());
                    self.seats.remove(0);
                    self.seats.extend(spare);
                }
                self.announce_voters(1);
            }
            // A sentinel that starts afresh learns of the master only from the others.
            Shape::Sentinel if self.wiped_voters == 0 => {
                self.wipe_voters([voter]);
                self.site()
                    .watchers
                    .iter_mut()
                    .filter(|it| it.node == voter)
                    .for_each(|it| it.forget());
            }
            // In a cluster each failover replaces one.
            _ => self.promote(),
        }
    }

    fn promote(&mut self) {
        let Scenario { site, rng } = &mut self.scenario;
        let node = rng.usize(..site.servers.len());
        match (site.shape, rng.u8(..4)) {
            (Shape::Balloted, 0) => site.servers.iter_mut().for_each(|it| it.order(Order::Claim)),
            (Shape::Balloted, _) => site.servers[node].order(Order::Claim),
            (Shape::Cluster, 0) => {
                site.servers[node].order(Order::ClusterFailover(FailoverMode::Force))
            }
            (Shape::Sentinel, 0) if site.history.guarded_since.is_some() => {
                site.servers[node].order(Order::ReplicaOf(None));
            }
            (Shape::Sentinel, 1) if site.history.guarded_since.is_some() => {
                let request =
                    FailoverRequest { timeout_ms: Some(TIMEOUT_MS), ..Default::default() };
                site.servers.iter_mut().for_each(|it| it.order(Order::Failover(request.clone())));
            }
            _ => self.scenario.change_roles(),
        }
    }

    /// Tells each server who votes, with a chance of one in `count`.
    pub(super) fn announce_voters(&mut self, count: u8) {
        let Scenario { site, rng } = &mut self.scenario;
        if site.shape != Shape::Balloted {
            return;
        }
        let id = |node| site.ballots.iter().find(|it| it.node == node).and_then(|it| it.id());
        let seat = |&node| (seat_of(node), id(node).map_or(Support::Unknown, Support::Voter));
        let seats: Vec<_> = self.seats.iter().map(seat).collect();
        let reachable: Vec<_> =
            site.voters().filter(|&it| site.world.borrow().is_up(it)).filter_map(id).collect();
        for (node, server) in site.servers.iter_mut().enumerate().filter(|_| rng.u8(..count) == 0) {
            server.set_electorate(Electorate {
                name: format!("{HOST}:{}", port_of(node)),
                seats: seats.clone(),
                reachable: reachable.clone(),
                patience_ms: 2 * TIMEOUT_MS,
            });
        }
    }

    /// Does a sentinel's job: has the servers follow the latest master, or one of them claim.
    fn direct_servers(&mut self) {
        let Scenario { site, rng } = &mut self.scenario;
        let term = |node: NodeId| {
            site.servers[node].roster_status().map(|it| (it.group.is_some(), it.term))
        };
        let masters = (0..site.servers.len()).filter(|&node| site.servers[node].is_master());
        let Some(master) = masters.max_by_key(|&node| term(node)) else {
            let node = rng.usize(..site.servers.len());
            return site.servers[node].order(Order::Claim);
        };
        // One that does not know that it has been replaced goes on for a while.
        let is_told =
            |server: &Server, rng: &mut fastrand::Rng| !server.is_master() || rng.u8(..3) == 0;
        for (node, server) in site.servers.iter_mut().enumerate() {
            if node != master && !server.follows(master) && is_told(server, rng) {
                server.order(Order::ReplicaOf(Some(master)));
            }
        }
    }

    /// Ends all faults. Returns what has not come right.
    fn recover(&mut self) -> Result<(), &'static str> {
        // With most voters gone, nothing says which of the copies that are left were members.
        let are_voters_lost = self.wiped_voters > 1;
        let allowances = &mut self.scenario.site.history.allowances;
        allowances.lapses |= are_voters_lost && self.has_lost_data;
        allowances.overrides |= are_voters_lost && self.has_lost_data;
        let may_need_operator = are_voters_lost || allowances.lapses;
        self.scenario.heal();
        let first = self.site().history.calls.len();
        let patience_ms = if may_need_operator { RECOVERY_MS / 5 } else { RECOVERY_MS };
        let outcome = self.await_recovery(first, patience_ms);
        if outcome.is_ok() || !may_need_operator {
            return outcome;
        }
        log::info!("An operator steps in, since {outcome:?}");
        self.site().history.has_needed_operator = true;
        self.site().history.allowances.lapses = true;
        self.site().history.allowances.overrides = true;
        self.override_all();
        // Replicas keep their data from a master that is empty, until the order is repeated.
        self.site().run_for(10 * TIMEOUT_MS);
        self.override_all();
        self.await_recovery(first, RECOVERY_MS)
    }

    /// A group that is sound needs no operator when all its voters lose their files, even if its
    /// servers restart too.
    fn lose_voters(&mut self) -> Result<(), &'static str> {
        if !self.faults.contains(&Fault::WipeMostVoters) || self.site().shape == Shape::Cluster {
            return Ok(());
        }
        self.site().run_for(8 * TIMEOUT_MS);
        if !self.is_every_node_guarded() {
            return Ok(());
        }
        log::info!("All voters lose their files");
        self.wipe_voters(self.scenario.site.voters());
        if self.is_one_in(2) {
            self.site().servers.iter_mut().for_each(|it| it.crash_after(0, Ending::Kill));
        }
        self.site().world.borrow_mut().restart_all();
        self.site().run_for(0);
        self.announce_voters(1);
        self.site().run_for(4 * TIMEOUT_MS);
        let first = self.site().history.calls.len();
        self.await_recovery(first, RECOVERY_MS)?;
        // Only a claim shows that the new voters have the roster.
        let master = self.scenario.masters()[0];
        self.site().servers[master].crash_after(0, Ending::Kill);
        let first = self.site().history.calls.len();
        self.await_recovery(first, RECOVERY_MS)
    }

    /// What the manual tells an operator to do with a group that waits for what will not come back.
    fn override_all(&mut self) {
        let site = self.site();
        for group in 0..site.group_count {
            let master = site.watchers.first().map_or(group, |watcher| watcher.master());
            for node in (group..site.servers.len()).step_by(site.group_count) {
                let server = &mut site.servers[node];
                server.order(Order::SetMode(Mode::Auto));
                if site.shape == Shape::Cluster {
                    let order = match server.is_cluster_master() {
                        true => Order::ResetRoster,
                        false => Order::ClusterFailover(FailoverMode::Takeover),
                    };
                    server.order(if node == master { order } else { Order::LeaveRoster });
                } else if node == master {
                    server.order(Order::ResetRoster);
                } else {
                    server.order(Order::ReplicaOf(Some(master)));
                    server.order(Order::LeaveRoster);
                }
            }
        }
    }

    fn await_recovery(&mut self, first: usize, patience_ms: u64) -> Result<(), &'static str> {
        let end_ms = self.site().world.borrow().time_ms() + patience_ms;
        let mut pause_ms = TIMEOUT_MS / 4;
        loop {
            self.site().world.borrow_mut().restart_all();
            self.site().run_for(0);
            self.announce_voters(1);
            if self.site().shape == Shape::Balloted {
                self.direct_servers();
            }
            let site = self.site();
            site.send_to_masters();
            site.run_for(pause_ms);
            let failure = if !progress::have_writes_resumed(site, first) {
                "writes have not resumed"
            } else {
                site.send(false);
                site.run_for(20);
                if progress::has_converged(site, first) {
                    let readers = site.clients.iter().filter(|client| !client.is_writer);
                    site.history.last_surveys = readers.filter_map(|it| it.last_success).collect();
                    return Ok(());
                }
                "the servers have not converged"
            };
            if site.world.borrow().time_ms() > end_ms {
                return Err(failure);
            }
            pause_ms = (pause_ms + pause_ms / 2).min(5 * TIMEOUT_MS);
        }
    }
}
