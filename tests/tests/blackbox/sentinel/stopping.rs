//! A master or a replica that is told to stop.

use pinion_tests::{Setup, wait_until};
use rustix::process::Signal;

use super::site;
use super::site::Site;

#[test]
fn a_master_hands_over_before_it_stops() {
    let mut site = site();
    // The rights that Redis's manual gives a sentinel must do.
    site.restrict_sentinels();
    let mut writer = site.servers[0].connect();
    let counting = std::thread::spawn(move || {
        std::iter::from_fn(|| writer.try_call("INCR counter").ok()?.as_integer()).last()
    });
    wait_until("the client is writing", || {
        site.servers[0].connect().integer("INCRBY counter 0") > 100
    });
    site.servers[0].stop();
    let master = site.await_new_master(0);
    let counted = counting.join().unwrap().expect("the client has written");
    assert!(site.servers[master].connect().integer("GET counter") >= counted);
    site.await_replicas(master, [3 - master]);
}

#[test]
fn a_member_that_stops_is_dropped_without_the_timeout() {
    let site = Site::start_guarded(Setup::pinion(2));
    let mut master = site.servers[0].connect();
    // On a loaded machine a replica may be dropped at the last moment, and would not be let back.
    wait_until("the master waits for both replicas without end", || {
        master.run("CONFIG SET safe-failover-timeout 400");
        master.wait_for_info("roster_members", 3);
        master.pipeline(["CONFIG SET safe-failover-timeout 600000", "SET settled yes"]);
        master.info_number("roster_members") == 3
    });
    let mut replica = site.servers[2].connect();
    // Its final snapshot outlasts the test.
    replica.run("CONFIG SET rdb-key-save-delay 600000000 safe-failover-timeout 600000");
    replica.send("SHUTDOWN SAVE");
    master.wait_for_info("roster_members", 2);
    master.check("SET key:1 later", "+OK");
}

#[test]
fn all_may_stop_at_once() {
    let mut site = site();
    site.servers[0].connect().run("CONFIG SET shutdown-timeout 600");
    let mut all: Vec<_> = site.servers.iter_mut().chain(&mut site.sentinels).collect();
    all.iter_mut().for_each(|server| server.process().signal(Signal::TERM));
    assert!(all.iter_mut().all(|server| server.wait_for_exit().success()));
}
