//! Real processes under faults, with clients on both sides of every cut.
//!
//! The sites of a test run side by side, since each spends most of its time waiting for timeouts.
//! `docs/internals/testing.md` lists the variables that choose among them and their faults.

mod clients;
mod faults;
mod site;

use std::path::PathBuf;
use std::time::Instant;
use std::{env, thread};

use clients::{Clients, Tally};
use faults::{FAULTS, Trial};
use pinion_tests::{Program, Seed, env_or, wait_until};
use site::{Make, Shape, Site};

use crate::network::in_own_network;

const SHAPES: [(&str, Shape); 3] = [
    ("sentinel", Shape::Sentinel),
    ("cluster-1", Shape::Cluster(1)),
    ("cluster-2", Shape::Cluster(2)),
];

/// Whether a variable that lists names has this one, is `all`, or is not set.
fn is_chosen(variable: &str, name: &str) -> bool {
    env::var(variable)
        .map_or(true, |names| names.split(',').any(|chosen| [name, "all"].contains(&chosen)))
}

/// Runs `scenario` on a site of each chosen shape, and returns what the clients found.
fn on_each_shape(
    shapes: &[Shape],
    make: &Make,
    scenario: impl Fn(&mut Trial) + Sync,
) -> Vec<Tally> {
    let run = |subnet, shape| {
        let seed = Seed::from_env();
        let site = Site::start(subnet, shape, make);
        let clients = Clients::start(&site);
        let mut trial = Trial {
            site,
            clients,
            rng: fastrand::Rng::with_seed(seed.value() + u64::from(subnet)),
            outage: None,
        };
        scenario(&mut trial);
        let tally = trial.clients.finish(&trial.site);
        println!("{shape:?}: {tally}");
        assert!(tally.is_clean() || !trial.site.guards(), "{shape:?}: {tally}");
        tally
    };
    let chosen = SHAPES
        .into_iter()
        .filter(|(name, shape)| shapes.contains(shape) && is_chosen("PINION_SHAPES", name));
    thread::scope(|scope| {
        let sites =
            chosen.zip(1..).map(|((_, shape), subnet)| scope.spawn(move || run(subnet, shape)));
        Vec::from_iter(sites)
            .into_iter()
            .map(|site| site.join().expect("the site passes"))
            .collect()
    })
}

fn suffer(trial: &mut Trial, is_wanted: impl Fn(&str) -> bool) {
    let faults =
        Vec::from_iter(FAULTS.iter().filter(|it| it.suits(&trial.site) && is_wanted(it.name)));
    for fault in faults.repeat(env_or("PINION_ROUNDS", 1)) {
        let (shape, started) = (trial.site.shape, Instant::now());
        println!("{shape:?}: {}", fault.name);
        (fault.run)(trial);
        trial.site.await_whole();
        trial.await_write(None);
        let outage = trial.outage.take().map(|it| format!(", with no write for {it:.2?}"));
        println!(
            "{shape:?}: {} took {:.1?}{}",
            fault.name,
            started.elapsed(),
            outage.unwrap_or_default()
        );
    }
}

/// To keep the test short, the shapes share the faults unless some are chosen.
fn share_of(shape: Shape) -> &'static [&'static str] {
    match shape {
        Shape::Sentinel => &[
            "cut-master",
            "kill-master",
            "wipe-master",
            "kill-lone-master",
            "power-all",
            "power-lone-master",
            "wipe-voter",
            "change-voters",
            "late-promotion",
        ],
        Shape::Cluster(1) => &[
            "cut-master",
            "kill-master",
            "kill-replica",
            "power-one",
            "migrate-atomically",
            "migrate-by-key",
        ],
        Shape::Cluster(_) => &[
            "cut-master",
            "stop-master",
            "lose-zone",
            "cut-link",
            "kill-successor",
            "kill-after-sync",
        ],
    }
}

#[test]
fn pinion_loses_nothing() {
    in_own_network(|| {
        let scenario = |trial: &mut Trial| {
            let shape = trial.site.shape;
            suffer(trial, |name| match env::var_os("PINION_FAULTS") {
                Some(_) => is_chosen("PINION_FAULTS", name),
                None => share_of(shape).contains(&name),
            });
        };
        on_each_shape(&SHAPES.map(|(_, shape)| shape), &Program::Pinion.into(), scenario);
    });
}

/// This also shows that the clients can tell. One fault is enough for that.
#[test]
fn redis_loses_writes_and_grants_locks_twice() {
    in_own_network(|| {
        let is_wanted = |name: &str| match env::var_os("PINION_FAULTS") {
            Some(_) => is_chosen("PINION_FAULTS", name),
            None => name == "cut-master",
        };
        let scenario = |trial: &mut Trial| suffer(trial, is_wanted);
        for tally in
            on_each_shape(&SHAPES.map(|(_, shape)| shape), &Program::Redis.into(), scenario)
        {
            assert!(tally.lost > 0 && tally.locks_held_twice > 0 && tally.read_and_gone > 0);
        }
    });
}

/// Replaces each node by one of `make`, as an operator does: replicas first, and each master once it
/// has handed over.
fn roll(trial: &mut Trial, make: &Make) {
    let replace = |trial: &mut Trial, index: usize| {
        let node = &mut trial.site.servers[index];
        node.server.stop();
        // Neither program reads the other's log, and a replica needs none.
        if node.make.path.ends_with("redis-server") || make.path.ends_with("redis-server") {
            node.wipe();
        }
        node.make = make.clone();
        node.start();
        trial.site.await_whole()
    };
    // Redis's sentinels lose writes in a manual failover, so they go first and come back last.
    let replace_sentinels = |trial: &mut Trial| {
        for index in 0..trial.site.sentinels.len() {
            let node = &mut trial.site.sentinels[index];
            node.server.stop();
            node.make = make.clone();
            node.start();
            trial.site.await_whole();
        }
    };
    if make.guards {
        replace_sentinels(trial);
    }
    for master in trial.site.await_whole() {
        let replicas = trial.site.peers_of(master);
        replicas.iter().for_each(|&replica| _ = replace(trial, replica));
        match trial.site.shape {
            Shape::Sentinel => trial.site.sentinels[0].call("SENTINEL FAILOVER m"),
            Shape::Cluster(_) => trial.site.servers[replicas[0]].call("CLUSTER FAILOVER"),
        };
        wait_until("the master has handed over", || {
            trial.site.servers[master].info().is("role", "slave")
        });
        trial.site.await_whole();
        replace(trial, master);
        trial.await_write(None);
    }
    if !make.guards {
        replace_sentinels(trial);
    }
}

#[test]
fn a_rolling_upgrade_loses_nothing_and_ends_guarded() {
    in_own_network(|| {
        let earlier = env::var_os("PINION_OLD_SERVER").map(PathBuf::from);
        let old =
            earlier.map_or_else(|| Program::Redis.into(), |path| Make { path, guards: false });
        on_each_shape(&[Shape::Sentinel, Shape::Cluster(1)], &old, |trial| {
            roll(trial, &Program::Pinion.into());
            assert!(trial.site.guards());
        });
    });
}

#[test]
fn a_rolling_return_to_redis_loses_nothing() {
    in_own_network(|| {
        let scenario = |trial: &mut Trial| {
            for node in &trial.site.servers {
                node.call("CONFIG SET safe-failover off");
            }
            roll(trial, &Program::Redis.into());
        };
        let shapes = [Shape::Sentinel, Shape::Cluster(1)];
        let tallies = on_each_shape(&shapes, &Program::Pinion.into(), scenario);
        assert!(tallies.iter().all(|tally| tally.lost + tally.locks_held_twice == 0));
    });
}
