//! A master that is told to stop.

use pinion_tests::wait_until;
use rustix::process::Signal;

use super::site;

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
fn all_may_stop_at_once() {
    let mut site = site();
    site.servers[0].connect().run("CONFIG SET shutdown-timeout 600");
    let mut all: Vec<_> = site.servers.iter_mut().chain(&mut site.sentinels).collect();
    all.iter_mut().for_each(|server| server.process().signal(Signal::TERM));
    assert!(all.iter_mut().all(|server| server.wait_for_exit().success()));
}
