//! Random faults.

use super::{NodeId, World};

impl<M> World<M> {
    /// Holds back everything to and from a node, until [`World::heal`].
    pub fn isolate(&mut self, node: NodeId) {
        for other in 0..self.machines.len() {
            self.cuts.extend([(node, other), (other, node)]);
        }
    }

    /// Holds back what one node sends to another, until [`World::heal`].
    pub fn cut(&mut self, from: NodeId, to: NodeId) {
        self.cuts.insert((from, to));
    }

    /// Cuts a node off from some others, until [`World::heal`].
    pub fn separate(&mut self, node: NodeId, others: impl Iterator<Item = NodeId>) {
        self.cuts.extend(others.flat_map(|other| [(node, other), (other, node)]));
    }

    /// Stops a node's process while its clock runs on, until [`World::heal`].
    pub fn freeze(&mut self, node: NodeId) {
        self.isolate(node);
        self.machines[node].is_frozen = self.is_up(node);
    }

    /// Has letters lost, doubled, and late by up to `delay_ms`, until [`World::calm`].
    pub fn spoil_post(&mut self, delay_ms: u64) {
        self.post_delay_ms = Some(delay_ms);
    }

    /// Has a node's clock jump ahead by up to `jump_ms`, or all but stop, or race.
    pub fn disturb_clock(&mut self, node: NodeId, jump_ms: u64) {
        match self.rng.u8(..4) {
            0 => self.set_clock(node, 0, 10),
            1 => self.set_clock(node, 0, 3000),
            _ => {
                let jump_ms = self.rng.u64(..jump_ms);
                self.set_clock(node, jump_ms, 1000);
            }
        }
    }

    fn set_clock(&mut self, node: NodeId, jump_ms: u64, rate: u64) {
        let clock_ms = self.clock_ms(node) + jump_ms;
        let machine = &mut self.machines[node];
        machine.clock_offset_ms = clock_ms;
        machine.clock_set_ms = self.time_ms;
        machine.clock_rate = rate;
        if machine.up {
            self.wake_at(node, 0);
        }
    }

    /// Applies one random fault or repair.
    pub fn disturb(&mut self) {
        let nodes = self.machines.len();
        let node = self.rng.usize(..nodes);
        match self.rng.u8(..12) {
            0 | 1 => self.crash(node),
            2 => {
                self.crash(node);
                self.restart(node);
            }
            3..=6 => self.disturb_network(node),
            7..=9 => self.heal(),
            _ => self.restart_all(),
        }
    }

    /// Cuts a node off, divides the network, or changes its speed.
    pub fn disturb_network(&mut self, node: NodeId) {
        match self.rng.u8(..4) {
            0 => self.isolate(node),
            1 => self.split(),
            2 => {
                let other = self.rng.usize(..self.machines.len());
                self.cut(node, other);
            }
            _ => self.max_delay_ms = [2, 20, 100, 400][self.rng.usize(..4)],
        }
        log::info!(
            "Packets take up to {} ms, and these are cut: {:?}",
            self.max_delay_ms,
            self.cuts
        );
    }

    /// Makes the network whole and fast, and clocks run at their pace. Crashed nodes stay down.
    pub fn calm(&mut self) {
        self.max_delay_ms = 2;
        self.post_delay_ms = None;
        for node in 0..self.machines.len() {
            if self.machines[node].clock_rate.abs_diff(1000) > 100 {
                self.set_clock(node, 0, 1000);
            }
        }
        self.heal();
    }

    pub fn restart_all(&mut self) {
        (0..self.machines.len()).for_each(|node| self.restart(node));
    }

    /// Divides the nodes into two sides that cannot reach each other.
    fn split(&mut self) {
        let (left, right): (Vec<_>, Vec<_>) =
            (0..self.machines.len()).partition(|_| self.rng.bool());
        for one in left {
            self.cuts.extend(right.iter().flat_map(|&other| [(one, other), (other, one)]));
        }
    }
}
