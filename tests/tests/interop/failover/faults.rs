//! The faults. Each starts on a whole site under load, and ends with all its nodes running.

use std::fs;
use std::time::{Duration, Instant};

use pinion_tests::{Value, wait_for, wait_until};
use rustix::process::Signal;

use super::clients::{Clients, SLOT};
use super::site::{Node, Shape, Site, node_timeout_ms};

pub struct Trial {
    pub site: Site,
    pub clients: Clients,
    pub rng: fastrand::Rng,
    /// How long the clients could not write, where a fault measures that.
    pub outage: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// It waits for something that only a guarded group does.
    Guard,
    GuardedSentinel,
    GuardedCluster,
}

pub struct Fault {
    pub name: &'static str,
    pub needs: Needs,
    pub run: fn(&mut Trial),
}

const fn fault(name: &'static str, needs: Needs, run: fn(&mut Trial)) -> Fault {
    Fault { name, needs, run }
}

pub const FAULTS: &[Fault] = &[
    fault("cut-master", Needs::Nothing, Trial::cut_master),
    fault("kill-master", Needs::Nothing, Trial::kill_master),
    fault("kill-replica", Needs::Nothing, Trial::kill_replica),
    fault("stop-master", Needs::Nothing, Trial::stop_master),
    fault("lose-zone", Needs::Nothing, Trial::lose_zone),
    fault("cut-link", Needs::Nothing, Trial::cut_link),
    fault("wipe-master", Needs::Guard, Trial::wipe_master),
    fault("kill-successor", Needs::Guard, Trial::kill_successor),
    fault("kill-lone-master", Needs::Guard, Trial::kill_lone_master),
    fault("kill-after-sync", Needs::Guard, Trial::kill_after_sync),
    fault("power-one", Needs::Guard, Trial::cut_power_of_master),
    fault("power-all", Needs::Guard, Trial::cut_all_power),
    fault("power-lone-master", Needs::Guard, Trial::cut_power_of_lone_master),
    fault("wipe-voter", Needs::GuardedSentinel, Trial::wipe_voter),
    fault("change-voters", Needs::GuardedSentinel, Trial::change_voters),
    fault("late-promotion", Needs::GuardedSentinel, Trial::promote_late),
    fault("migrate-atomically", Needs::GuardedCluster, Trial::migrate_atomically),
    fault("migrate-by-key", Needs::GuardedCluster, Trial::migrate_by_key),
];

impl Fault {
    pub fn suits(&self, site: &Site) -> bool {
        match self.needs {
            Needs::Nothing => true,
            Needs::Guard => site.guards(),
            Needs::GuardedSentinel => site.guards() && site.shape == Shape::Sentinel,
            Needs::GuardedCluster => site.guards() && site.shape != Shape::Sentinel,
        }
    }
}

impl Trial {
    /// Waits for a write to succeed, at a server other than `shunned`, and returns that server.
    #[track_caller]
    pub fn await_write(&self, shunned: Option<usize>) -> usize {
        let (since, shunned) = (Instant::now(), shunned.map(|it| self.site.servers[it].address));
        let server = wait_for("a write succeeds", || self.clients.served_since(since, shunned));
        self.site.index_of(server)
    }

    /// That of the clients' keys.
    pub fn master(&self) -> usize {
        self.await_write(None)
    }

    fn node(&mut self, index: usize) -> &mut Node {
        &mut self.site.servers[index]
    }

    fn some_replica(&mut self, master: usize) -> usize {
        self.rng.choice(self.site.peers_of(master)).expect("a group has a replica")
    }

    /// Lets a fault last for as long as it takes to act on one. A longer or shorter time proves less,
    /// but cannot fail.
    fn linger(&self) {
        std::thread::sleep(Duration::from_millis(2 * node_timeout_ms()));
    }

    /// The master, once its zone can be lost. In a cluster, failovers may have left most masters in one
    /// zone, so each group's first node takes its role back.
    fn master_of_minor_zone(&mut self) -> usize {
        if self.site.shape != Shape::Sentinel {
            for (first, master) in self.site.await_whole().into_iter().enumerate() {
                if master != first {
                    let node = &self.site.servers[first];
                    node.call("CLUSTER FAILOVER");
                    wait_until("it has taken over", || node.info().is("role", "master"));
                }
            }
            self.site.await_whole();
        }
        self.master()
    }

    fn cut_master(&mut self) {
        let master = self.master_of_minor_zone();
        let zone = &self.site.zones[self.site.servers[master].zone];
        zone.unplug();
        self.await_write(Some(master));
        zone.plug_in();
    }

    fn kill_master(&mut self) {
        let master = self.master();
        self.node(master).server.kill();
        let killed = Instant::now();
        self.await_write(Some(master));
        self.outage = Some(killed.elapsed());
        self.node(master).start();
    }

    fn kill_replica(&mut self) {
        let replica = self.some_replica(self.master());
        self.node(replica).server.kill();
        let killed = Instant::now();
        self.await_write(None);
        self.outage = Some(killed.elapsed());
        self.node(replica).start();
    }

    /// It wakes with requests in its sockets, and no idea that it has been replaced.
    fn stop_master(&mut self) {
        let master = self.master();
        self.node(master).server.process().signal(Signal::STOP);
        self.await_write(Some(master));
        self.node(master).server.process().signal(Signal::CONT);
    }

    fn lose_zone(&mut self) {
        let master = self.master_of_minor_zone();
        let zone = match self.site.shape {
            Shape::Sentinel => self.rng.usize(..self.site.zones.len()),
            // Any other zone may have the former master too, which votes for a little longer.
            Shape::Cluster(_) => self.site.servers[master].zone,
        };
        self.site.nodes_in(zone).for_each(|node| node.server.kill());
        self.await_write(None);
        self.site.nodes_in(zone).for_each(Node::start);
    }

    /// The zones of the master and a replica lose each other, and both still reach the third. Then the
    /// master dies, with that replica behind.
    fn cut_link(&mut self) {
        let master = self.master();
        let zones = [master, self.some_replica(master)].map(|index| self.site.servers[index].zone);
        zones.iter().for_each(|&zone| self.site.zones[zone].set_isolated(true));
        let master = self.master();
        self.node(master).server.kill();
        zones.iter().for_each(|&zone| self.site.zones[zone].set_isolated(false));
        self.linger();
        self.node(master).start();
    }

    /// It is back, empty, before anyone has missed it.
    fn wipe_master(&mut self) {
        let master = self.master();
        self.node(master).server.kill();
        self.node(master).wipe();
        self.node(master).start();
    }

    fn kill_successor(&mut self) {
        let master = self.master();
        self.node(master).server.kill();
        let successor = self.await_write(Some(master));
        self.node(successor).server.kill();
        self.node(master).start();
        self.linger();
        self.node(successor).start();
    }

    /// The replicas miss some writes, so none of them may take over.
    fn kill_lone_master(&mut self) {
        let master = self.master();
        let replicas = self.site.peers_of(master);
        replicas.iter().for_each(|&it| self.node(it).server.process().signal(Signal::STOP));
        self.await_write(None);
        self.node(master).server.kill();
        let killed = Instant::now();
        replicas.iter().for_each(|&it| self.node(it).server.process().signal(Signal::CONT));
        self.linger();
        assert_eq!(self.clients.served_since(killed, None), None, "a stale copy was promoted");
        self.node(master).start();
    }

    fn kill_after_sync(&mut self) {
        let master = self.master();
        let replica = self.some_replica(master);
        self.node(replica).server.kill();
        self.node(replica).wipe();
        self.node(replica).start();
        let node = &self.site.servers[replica];
        wait_until("the replica has synced", || node.info().is("master_link_status", "up"));
        [replica, master].into_iter().for_each(|index| self.node(index).server.kill());
        [replica, master].into_iter().for_each(|index| self.node(index).start());
    }

    fn set_fsync(&self, master: usize, policy: &str) {
        for index in self.site.peers_of(master).into_iter().chain([master]) {
            self.site.servers[index].call(&format!("CONFIG SET appendfsync {policy}"));
        }
    }

    fn cut_power_of_master(&mut self) {
        let master = self.master();
        let policy = self.rng.choice(["everysec", "no"]).unwrap();
        self.set_fsync(master, policy);
        self.node(master).server.kill();
        lose_end_of_log(self.node(master));
        self.node(master).reboot();
        self.node(master).start();
    }

    /// No page is lost here: under `always` none may be, and otherwise nothing is promised of them.
    /// The copies cannot know that, and must come back by themselves all the same.
    fn cut_all_power(&mut self) {
        let master = self.master();
        let policy = self.rng.choice(["always", "everysec", "no"]).unwrap();
        self.set_fsync(master, policy);
        self.await_write(None);
        let mut copies = self.site.peers_of(master);
        copies.insert(0, master);
        copies.iter().for_each(|&index| self.node(index).server.kill());
        self.rng.shuffle(&mut copies);
        for index in copies {
            self.node(index).reboot();
            self.node(index).start();
        }
    }

    /// It may have lost the end of its log, and is still a better copy than the replicas that it had
    /// dropped.
    fn cut_power_of_lone_master(&mut self) {
        let master = self.master();
        let replicas = self.site.peers_of(master);
        replicas.iter().for_each(|&it| self.node(it).server.kill());
        self.await_write(None);
        self.node(master).server.kill();
        self.node(master).reboot();
        replicas.into_iter().chain([master]).for_each(|it| self.node(it).start());
    }

    fn wipe_voter(&mut self) {
        let master = self.master();
        self.node(master).server.kill();
        let voter = &mut self.site.sentinels[self.rng.usize(..3)];
        voter.server.kill();
        voter.wipe();
        voter.start();
        self.await_write(Some(master));
        self.node(master).start();
    }

    /// One sentinel comes and another goes while the master is being replaced.
    fn change_voters(&mut self) {
        let master = self.master();
        let Node { zone, ref make, .. } = self.site.sentinels[0];
        self.site.add_sentinel(zone, master, &make.clone());
        self.node(master).server.kill();
        self.await_write(Some(master));
        self.site.sentinels.remove(0);
        self.node(master).start();
        // A sentinel that is reset finds only the servers that follow the master.
        let old = &self.site.servers[master];
        wait_until("the old master follows", || old.info().is("master_link_status", "up"));
        self.site.sentinels.iter().for_each(|sentinel| _ = sentinel.call("SENTINEL RESET m"));
    }

    /// An order from some earlier failover reaches a replica, with the master alive and well.
    fn promote_late(&mut self) {
        let replica = self.some_replica(self.master());
        self.node(replica).try_call("REPLICAOF NO ONE");
    }

    /// Kills a master, and waits until it is back and its group has one again. Returns the masters.
    fn fail_over(&mut self, master: usize) -> Vec<usize> {
        self.node(master).server.kill();
        let peers = Vec::from_iter(self.site.peers_of(master));
        let leads = |&index: &usize| self.site.servers[index].info().is("role", "master");
        wait_until("a replica has taken over", || peers.iter().any(leads));
        self.node(master).start();
        self.site.await_whole()
    }

    /// The group that has the clients' keys, and the one that is to get them.
    fn migrating_groups(&self) -> [usize; 2] {
        let source = self.site.servers[self.master()].group;
        [source, (source + 1) % self.site.zones.len()]
    }

    fn migrate_atomically(&mut self) {
        let masters = self.site.await_whole();
        let sides = self.migrating_groups().map(|group| masters[group]);
        let target = self.site.servers[sides[1]].id();
        self.node(sides[0])
            .call(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {SLOT} {SLOT} NODE {target}"));
        // Its steps cannot be told from outside, so chance picks one.
        std::thread::sleep(Duration::from_millis(self.rng.u64(..300)));
        let victim = self.rng.choice(sides).unwrap();
        self.fail_over(victim);
    }

    fn migrate_by_key(&mut self) {
        let mut masters = self.site.await_whole();
        let groups = self.migrating_groups();
        let fatal_step = self.rng.usize(..6);
        for step in 0..6 {
            let [source, target] = groups.map(|group| &self.site.servers[masters[group]]);
            let set_slot = |node: &Node, state, other: &Node| {
                node.call(&format!("CLUSTER SETSLOT {SLOT} {state} {}", other.id()));
            };
            match step {
                0 => set_slot(target, "IMPORTING", source),
                1 => set_slot(source, "MIGRATING", target),
                2 => _ = move_some_keys(source, target),
                3 => while move_some_keys(source, target) {},
                4 => set_slot(target, "NODE", target),
                _ => set_slot(source, "NODE", target),
            }
            if step == fatal_step {
                let victim = masters[self.rng.choice(groups).unwrap()];
                masters = self.fail_over(victim);
            }
        }
    }
}

/// Returns whether there were any.
fn move_some_keys(source: &Node, target: &Node) -> bool {
    let keys = source.call(&format!("CLUSTER GETKEYSINSLOT {SLOT} 500"));
    let keys = Vec::from_iter(keys.as_items().unwrap().iter().filter_map(Value::as_str));
    let (ip, port) = (target.address.ip(), target.address.port());
    if !keys.is_empty() {
        source.call(&format!(r#"MIGRATE {ip} {port} "" 0 5000 REPLACE KEYS {}"#, keys.join(" ")));
    }
    !keys.is_empty()
}

/// Blanks the last records of a node's log, as if their pages had not reached the disk.
fn lose_end_of_log(node: &Node) {
    const LOST_BYTES: usize = 4096;
    const SEGMENT_HEADER_BYTES: usize = 12;
    let files =
        fs::read_dir(node.server.dir().join("appendonlydir/appendonly.aof.pinion")).unwrap();
    let segments = files.filter_map(|entry| {
        let path = entry.unwrap().path();
        let id: u64 = path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok()?;
        let bytes = fs::read(&path).unwrap();
        let end = bytes.iter().rposition(|&byte| byte != 0)? + 1;
        (end > SEGMENT_HEADER_BYTES).then_some((id, path, bytes, end))
    });
    let (_, path, mut bytes, end) = segments.max().expect("the node has logged a write");
    bytes[end.saturating_sub(LOST_BYTES).max(SEGMENT_HEADER_BYTES)..].fill(0);
    fs::write(path, bytes).unwrap();
}
