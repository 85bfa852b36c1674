//! Faults that are aimed at the two sides of a slot's move.
//!
//! A move is at risk for milliseconds, and only from faults of its own two shards. So some runs *ambush*
//! those while the move goes on. The worst cases also need a source that hears nothing for long, and
//! takes new config epochs meanwhile. Some runs open with such a *plot*.

use fastrand::Rng;
use pinion_cluster::node::FailoverMode;

use super::guarded::Run;
use crate::history::Ending;
use crate::mover::{Mover, Way};
use crate::server::moves::Request;
use crate::server::{Order, Server, TIMEOUT_MS};
use crate::site::Site;
use crate::world::NodeId;

/// Seeds that differ by this have the same plot, or none.
const PLOT_PERIOD: u64 = 64;
/// Longer than a node takes to save its news, and than a ledger outlives its last change.
const SAVE_MS: u64 = 2200;
/// How long a plot waits for something that other faults may have made impossible.
const PATIENCE_MS: u64 = 20 * TIMEOUT_MS;

/// Each begins with a move that the target has finished, and of which the source has not heard.
#[derive(Clone, Copy, Debug)]
enum Plot {
    /// The source outbids a target that is loading its data.
    OutbidWhileLoading(Way),
    /// The target restarts and then dies, and the source outbids its replica.
    OutbidSuccessor(Way),
    /// The target passes the slot on and restarts. Only then does the source ask it.
    PassedOn,
}

const PLOTS: [Plot; 5] = [
    Plot::OutbidWhileLoading(Way::Atomic),
    Plot::OutbidWhileLoading(Way::KeyByKey),
    Plot::OutbidSuccessor(Way::Atomic),
    Plot::OutbidSuccessor(Way::KeyByKey),
    Plot::PassedOn,
];

impl Site {
    fn shard(&self, group: usize) -> impl Iterator<Item = NodeId> + Clone + use<> {
        (group..self.servers.len()).step_by(self.group_count)
    }

    /// Its first node, if none takes itself for the master.
    pub(super) fn master_of(&self, group: usize) -> NodeId {
        self.shard(group).find(|&node| self.servers[node].is_master()).unwrap_or(group)
    }

    fn cut_off_shard(&mut self, group: usize) {
        let others = (0..self.servers.len()).filter(|node| node % self.group_count != group);
        self.shard(group).for_each(|node| self.world.borrow_mut().separate(node, others.clone()));
    }

    /// As a master does when it gains another slot, or finds that it shares its epoch.
    fn take_new_epoch(&mut self, node: NodeId) {
        self.servers[node].request_move(Request::NewEpoch, Box::new(drop));
    }

    fn restart_server(&mut self, node: NodeId) {
        self.servers[node].crash_after(0, Ending::Kill);
        self.world.borrow_mut().restart(node);
        self.run_for(0);
    }

    fn ambush(&mut self, sides: [usize; 2], rng: &mut Rng) {
        let group = sides[rng.usize(..2)];
        let master = self.master_of(group);
        let kind = rng.u8(..8);
        log::info!("Ambush {kind}, of shard {group}");
        match kind {
            0 | 1 => self.restart_server(master),
            2 => self.servers[master].crash_after(rng.u32(..4), Ending::Kill),
            3 => self.cut_off_shard(group),
            4 | 5 => self.take_new_epoch(master),
            _ => {
                let mode = if kind == 6 { FailoverMode::Default } else { FailoverMode::Force };
                let node = rng.choice(Vec::from_iter(self.shard(group))).expect("it has nodes");
                self.servers[node].order(Order::ClusterFailover(mode));
            }
        }
    }
}

impl Run {
    fn mover(&mut self) -> &mut Mover {
        self.mover.as_mut().expect("a slot moves in this run")
    }

    /// Lets time pass, in which the mover acts if there is one. Unless it `is_faulty`, no move begins.
    pub(super) fn move_for(&mut self, duration_ms: u64, is_faulty: bool) {
        let (site, rng) = (&mut self.scenario.site, &mut self.scenario.rng);
        let Some(mover) = &mut self.mover else { return site.run_for(duration_ms) };
        site.servers.iter_mut().for_each(Server::probe);
        let mut left_ms = duration_ms;
        while left_ms > 0 {
            if is_faulty {
                mover.start_at_random(rng);
            }
            mover.act(&mut site.servers, rng);
            let is_ambushed = is_faulty && self.has_ambushes && rng.u8(..6) == 0;
            let step_ms = rng.u64(1..if is_ambushed { 12 } else { TIMEOUT_MS / 2 }).min(left_ms);
            site.run_for(step_ms);
            left_ms -= step_ms;
            if is_ambushed {
                site.ambush(mover.sides(), rng);
            }
        }
    }

    /// Returns whether the move has ended, and the slot is served.
    pub(super) fn finish_move(&mut self, patience_ms: u64) -> bool {
        self.mover.iter().for_each(Mover::forget_reads);
        for _ in 0..patience_ms / TIMEOUT_MS {
            if self.mover.as_ref().is_none_or(Mover::is_done) {
                return true;
            }
            self.move_for(TIMEOUT_MS, false);
        }
        false
    }

    /// Returns whether the seed has a plot.
    pub(super) fn play_move_plot(&mut self, seed: u64) -> bool {
        let Some(&plot) = PLOTS.get((seed % PLOT_PERIOD / 2) as usize) else { return false };
        log::info!("The plot is {plot:?}");
        let way = match plot {
            Plot::OutbidWhileLoading(way) | Plot::OutbidSuccessor(way) => way,
            Plot::PassedOn => Way::Atomic,
        };
        let [source, _] = self.mover().sides();
        let mut others = [(source + 1) % 3, (source + 2) % 3];
        self.scenario.rng.shuffle(&mut others);
        let [target, third] = others;
        self.move_for(2 * TIMEOUT_MS, false);
        self.move_unheard(target, way);
        let master = self.site().master_of(target);
        match plot {
            Plot::OutbidWhileLoading(_) => {
                self.site().servers[master].set_slow_disk(true);
                self.site().restart_server(master);
                self.site().servers[master].set_slow_disk(false);
                self.outbid_from(source);
            }
            Plot::OutbidSuccessor(_) => {
                self.site().restart_server(master);
                self.move_for(SAVE_MS, false);
                self.site().servers[master].crash_after(0, Ending::Kill);
                self.outbid_from(source);
            }
            Plot::PassedOn => {
                self.mover().start(third, Way::KeyByKey);
                self.finish_move(PATIENCE_MS);
                self.outbid_from(source);
                self.site().cut_off_shard(third);
                self.move_for(SAVE_MS, false);
                self.site().restart_server(master);
            }
        }
        self.move_for(SAVE_MS, false);
        true
    }

    /// Cuts the source's shard off just as the target takes the slot, and has clients write there.
    fn move_unheard(&mut self, target: usize, way: Way) {
        let [source, _] = self.mover().sides();
        self.mover().start(target, way);
        let (site, rng) = (&mut self.scenario.site, &mut self.scenario.rng);
        let mover = self.mover.as_mut().expect("a slot moves in this run");
        let master = site.master_of(target);
        for elapsed_ms in 0..PATIENCE_MS {
            if site.servers[master].owner_of_moving_slot() == Some(Some(master)) {
                break;
            } else if elapsed_ms % 20 == 0 {
                mover.act(&mut site.servers, rng);
            }
            site.run_for(1);
        }
        site.cut_off_shard(source);
        self.move_for(3 * TIMEOUT_MS, false);
    }

    /// Lets a shard that was cut off back in, with a greater config epoch than any other.
    fn outbid_from(&mut self, group: usize) {
        let site = self.site();
        for _ in 0..4 {
            site.take_new_epoch(site.master_of(group));
            site.run_for(1);
        }
        site.world.borrow_mut().heal();
    }
}
