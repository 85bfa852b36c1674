//! For how long `kill -9` stops the writes of a guarded group under Sentinel.
//!
//! Time here is simulated, so this shows the waits that the protocol makes, and not those of a host.

use pinion_cluster::roster::Standing;

use super::{RECOVERY_MS, Scenario};
use crate::history::Ending;
use crate::server::TIMEOUT_MS;
use crate::site::Shape;
use crate::watcher::VOTER_DOWN_AFTER_MS;
use crate::world::NodeId;

/// How soon a client tries again.
const RETRY_MS: u64 = 5;

/// By how much each outage is longer than the time for which a dead server must be waited for.
#[derive(Debug, Default)]
pub struct Outages {
    /// Beyond `down-after-milliseconds`.
    pub master_ms: u64,
    /// Beyond `safe-failover-timeout`.
    pub replica_ms: u64,
}

/// Kills a replica, and when that is a member again, the master.
pub fn measure_outages(seed: u64) -> Outages {
    let mut scenario = Scenario::new(seed, Shape::Sentinel, true);
    let replica_ms = scenario.outage_after_kill(1).saturating_sub(TIMEOUT_MS);
    let master_ms = scenario.outage_after_kill(0).saturating_sub(VOTER_DOWN_AFTER_MS);
    Outages { master_ms, replica_ms }
}

impl Scenario {
    fn time_ms(&self) -> u64 {
        self.site.world.borrow().time_ms()
    }

    fn await_whole_roster(&mut self) {
        self.site.world.borrow_mut().restart_all();
        while !self.site.servers[0].roster_status().is_some_and(|status| {
            status.state == Standing::On && status.members.len() == self.site.servers.len()
        }) {
            assert!(self.time_ms() < RECOVERY_MS, "progress: the roster is not whole");
            self.site.run_for(TIMEOUT_MS);
        }
    }

    /// Lasts until a write succeeds at the server that one sentinel names.
    fn outage_after_kill(&mut self, victim: NodeId) -> u64 {
        self.await_whole_roster();
        self.pause(TIMEOUT_MS..3 * TIMEOUT_MS);
        let sentinel = self.rng.usize(..self.site.watchers.len());
        let first = self.site.history.calls.len();
        let killed_ms = self.time_ms();
        self.site.servers[victim].crash_after(0, Ending::Kill);
        loop {
            let master = self.site.watchers[sentinel].master();
            self.site.send_to(master, true);
            self.site.run_for(RETRY_MS);
            if self.site.clients.iter().any(|client| client.last_write >= Some(first)) {
                return self.time_ms() - killed_ms;
            }
            assert!(self.time_ms() < RECOVERY_MS, "progress: writes have not resumed");
        }
    }
}
