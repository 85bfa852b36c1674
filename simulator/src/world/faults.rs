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

    /// Makes the network whole and fast. Crashed nodes stay down.
    pub fn calm(&mut self) {
        self.max_delay_ms = 2;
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
