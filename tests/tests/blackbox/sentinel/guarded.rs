//! What clients and operators see of safe failover. `interop/failover` has the faults under load.

use std::fs;
use std::io::{self, ErrorKind};

use pinion_tests::{Connection, Server, Setup, wait_for, wait_until};
use rustix::process::Signal;

use super::site::{DOWN_AFTER_MS, KEYS, Site};

const TIMEOUT_MS: u64 = 400;
/// So long that no replica is dropped, and no lease lapses, in a test.
const PATIENT_MS: u64 = 600_000;

/// It starts from the configuration file that is there.
fn guarded(threads: usize) -> Setup {
    let setup = Setup::pinion(threads).config_file("server.conf").without_sync_delay();
    setup.set("appendonly", "yes").set("safe-failover-timeout", TIMEOUT_MS)
}

fn guarded_site(threads: usize) -> Site {
    Site::start_guarded(guarded(threads))
}

fn set_timeout(server: &Server, timeout_ms: u64) {
    server.connect().run(&format!("CONFIG SET safe-failover-timeout {timeout_ms}"));
}

/// Stops the last replica, which the master goes on waiting for. With `keeps_lease` it may still read.
fn stall(site: &mut Site, keeps_lease: bool) {
    let mut master = site.servers[0].connect();
    if keeps_lease {
        site.servers[1..].iter().for_each(|replica| set_timeout(replica, PATIENT_MS));
    }
    // Only probes move the offset now, and each that is answered brings a lease.
    for _ in 0..4 {
        let offset = master.info_number("master_repl_offset");
        wait_until("a probe is answered", || master.info_number("confirmed_offset") > offset);
    }
    // On a loaded machine a replica may be dropped at the last moment, and would not be let back.
    wait_until("the master waits for both replicas", || {
        set_timeout(&site.servers[0], TIMEOUT_MS);
        master.wait_for_info("roster_members", 3);
        set_timeout(&site.servers[0], PATIENT_MS);
        master.run("SET settled yes");
        master.info_number("roster_members") == 3
    });
    site.servers[2].process().signal(Signal::STOP);
}

/// Returns the master. Sentinels may close any connection meanwhile, so each attempt opens its own.
fn await_whole_roster(site: &Site) -> &Server {
    wait_for("a master has the whole roster again", || {
        site.servers.iter().find(|server| {
            let info = Connection::open(server.address()).and_then(|mut it| it.try_call("INFO"));
            let info = info.map(|info| info.to_string()).unwrap_or_default();
            ["role:master", "safe_failover:on", "roster_members:3"]
                .iter()
                .all(|it| info.contains(it))
        })
    })
}

fn is_silent(client: &mut Connection) -> bool {
    client.stream().set_nonblocking(true).unwrap();
    let peeked = client.stream().peek(&mut [0]).map_err(|error| error.kind());
    client.stream().set_nonblocking(false).unwrap();
    peeked == Err(ErrorKind::WouldBlock)
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

#[test]
fn no_road_shows_a_write_before_every_member_has_it() {
    const WRITES: [(&str, &str); 7] = [
        ("SET key:1 new", "+OK"),
        ("RPUSH jobs one", "1"),
        ("MSET pair:a 1 pair:b 2", "+OK"),
        ("RENAME key:2 renamed", "+OK"),
        (r#"EVAL "return redis.call('incr', 'undeclared')" 0"#, "1"),
        ("LPUSH source moved", "1"),
        ("SET lock mine NX", "+OK"),
    ];
    const READS: [(&str, &str); 11] = [
        ("GET key:1", r#""new""#),
        ("SET lock yours NX", "nil"),
        ("MGET key:9 pair:b", r#"["9", "2"]"#),
        ("EXISTS key:2", "0"),
        ("GET renamed", r#""2""#),
        ("GET undeclared", r#""1""#),
        ("LLEN target", "1"),
        ("SCAN 0 MATCH renamed COUNT 10000", r#"["0", ["renamed"]]"#),
        ("KEYS pair:a", r#"["pair:a"]"#),
        (r#"EVAL_RO "return redis.call('get', 'key:1')" 0"#, r#""new""#),
        ("SORT target ALPHA", r#"["moved"]"#),
    ];
    for threads in [1, 4] {
        let mut site = guarded_site(threads);
        let connect = |site: &Site| site.servers[0].connect();
        let [observer, subscriber, tracker, worker, mover, locker, watcher, hellos] =
            &mut [(); 8].map(|()| connect(&site));
        observer.run("CONFIG SET notify-keyspace-events K$");
        subscriber.run("SUBSCRIBE __keyspace@0__:key:1");
        tracker.pipeline(["HELLO 3", "CLIENT TRACKING ON", "GET key:1"]);
        watcher.pipeline(["WATCH key:1", "MULTI", "PING"]);
        worker.send("BLPOP jobs 0");
        mover.send("BLMOVE source target LEFT LEFT 0");
        observer.wait_for_info("blocked_clients", 2);
        stall(&mut site, true);

        // The two pushes and the two blocked clients are held as well.
        let mut held = Vec::new();
        let mut hold = |requests: &[(&str, &'static str)], count: usize| {
            for &(request, reply) in requests {
                held.push((connect(&site), reply));
                held.last_mut().unwrap().0.send(request);
            }
            observer.wait_for_info("held_clients", count);
        };
        hold(&WRITES, WRITES.len() + 4);
        locker.send("LOCK.ACQUIRE door me 60000");
        watcher.send("EXEC");
        hold(&READS, WRITES.len() + READS.len() + 6);

        // A quiet key may share its place in the table with a written one, but few do.
        let mut readers = Vec::from_iter((10..20).map(|_| connect(&site)));
        readers
            .iter_mut()
            .zip(10..)
            .for_each(|(reader, key)| reader.send(&format!("GET key:{key}")));
        wait_until("quiet keys are read", || {
            readers.iter_mut().map(is_silent).filter(|it| !it).count() >= 8
        });
        observer.check("PING", "+PONG");
        hellos.run("SUBSCRIBE __sentinel__:hello");
        assert!(hellos.receive().to_string().starts_with(r#"["message", "__sentinel__:hello""#));
        site.servers[1].connect().wait_for_reply("GET key:1", r#""new""#);
        let others = [&mut *subscriber, tracker, worker, mover, locker, watcher];
        assert!(held.iter_mut().map(|(client, _)| client).chain(others).all(is_silent));

        site.servers[2].process().signal(Signal::CONT);
        held.iter_mut().for_each(|(client, reply)| client.check_next(reply));
        subscriber.check_next(r#"["message", "__keyspace@0__:key:1", "set"]"#);
        tracker.check_next(r#">["invalidate", ["key:1"]]"#);
        worker.check_next(r#"["jobs", "one"]"#);
        mover.check_next(r#""moved""#);
        watcher.check_next("nil[]");
        assert!(locker.receive().as_integer().is_some());
    }
}

#[test]
fn a_flush_holds_every_read_and_a_connection_runs_ahead_only_so_far() {
    const SENT: i64 = 3000;
    let mut site = guarded_site(2);
    let [observer, flusher, reader, writer] = &mut [(); 4].map(|()| site.servers[0].connect());
    stall(&mut site, true);
    flusher.send("FLUSHALL");
    observer.wait_for_info("held_clients", 1);
    reader.send("GET key:5");
    observer.wait_for_info("held_clients", 2);

    let append = format!("RPUSH list {}", "x".repeat(1000));
    (1..SENT).for_each(|_| writer.queue(&append));
    writer.send(&append);
    let mut follower = site.servers[1].connect();
    wait_until("the writer has run ahead", || follower.integer("LLEN list") >= 900);
    wait_until("the writer waits", || observer.text("CLIENT LIST").contains("cmd=rpush"));
    assert!(follower.integer("LLEN list") < SENT && is_silent(writer));
    site.servers[2].process().signal(Signal::CONT);
    reader.check_next("nil");
    (1..=SENT).for_each(|len| writer.check_next(&len.to_string()));
}

#[test]
fn a_master_that_its_replica_does_not_answer_stops_reading() {
    let mut site = guarded_site(2);
    let [observer, reader] = &mut [(); 2].map(|()| site.servers[0].connect());
    stall(&mut site, false);
    reader.send("GET key:5");
    wait_until("the lease has lapsed", || {
        if !is_silent(reader) {
            reader.check_next(r#""5""#);
            reader.send("GET key:5");
        }
        observer.info_number("held_clients") == 1
    });
    observer.check("PING", "+PONG");
    site.servers[2].process().signal(Signal::CONT);
    reader.check_next(r#""5""#);
}

#[test]
fn a_master_that_steps_down_closes_the_connections_that_wait_and_hides_their_writes() {
    let mut site = guarded_site(2);
    let [operator, writer, reader] = &mut [(); 3].map(|()| site.servers[0].connect());
    stall(&mut site, true);
    writer.send("SET key:1 doubtful");
    operator.wait_for_info("held_clients", 1);
    reader.send("GET key:1");
    operator.wait_for_info("held_clients", 2);
    operator.check(&format!("REPLICAOF 127.0.0.1 {}", site.servers[2].port()), "+OK");
    writer.check_closed();
    reader.check_closed();
    assert!(operator.call("GET key:1").to_string().starts_with("-LOADING"));
}

#[test]
fn a_master_that_can_neither_reach_nor_drop_a_replica_says_so() {
    let mut site = guarded_site(2);
    let mut client = site.servers[0].connect();
    let replica = format!("127.0.0.1:{}", site.servers[2].port());
    stall(&mut site, false);
    site.sentinels[1..].iter_mut().for_each(|sentinel| sentinel.process().signal(Signal::STOP));
    set_timeout(&site.servers[0], TIMEOUT_MS);
    // A write that was taken before the master gave up has its connection closed.
    let refusal = wait_for("writes are refused", || {
        let outcome = site.servers[0].connect().try_call("SET k v");
        assert!(outcome.as_ref().err().is_none_or(|error| !is_timeout(error)), "it was held");
        outcome.ok()?.as_error().map(|text| String::from_utf8_lossy(text).into_owned())
    });
    let names_all = refusal.contains(&replica) && refusal.contains("ROSTER RESET");
    assert!(refusal.starts_with("NOREPLICAS") && names_all, "{refusal}");
    wait_until("the log names the replica", || {
        site.servers[0].log().contains(&format!("Waiting for {replica}"))
    });
    client.check("PING", "+PONG");
    site.sentinels[1].process().signal(Signal::CONT);
    client.wait_for_reply("SET k v", "+OK");
    client.wait_for_info("roster_members", 2);
}

#[test]
fn a_write_whose_connection_was_closed_is_shown_only_once_it_is_confirmed() {
    let mut site = guarded_site(2);
    let [operator, writer] = &mut [(); 2].map(|()| site.servers[0].connect());
    stall(&mut site, true);
    site.sentinels.iter_mut().for_each(|sentinel| sentinel.process().signal(Signal::STOP));
    operator.run("CONFIG SET min-replicas-to-write 2");
    writer.send("SET key:1 doubtful");
    operator.wait_for_info("held_clients", 1);
    set_timeout(&site.servers[0], TIMEOUT_MS);
    writer.check_closed();
    match site.servers[0].connect().try_call("GET key:1") {
        Ok(reply) => assert!(reply.to_string().starts_with("-NOREPLICAS"), "{reply}"),
        Err(error) => assert!(!is_timeout(&error), "it was held"),
    }

    site.sentinels.iter_mut().for_each(|sentinel| sentinel.process().signal(Signal::CONT));
    wait_until("the write is shown", || {
        let reply = site.servers[0].connect().try_call("GET key:1");
        reply.is_ok_and(|reply| reply.as_str() == Some("doubtful"))
    });
}

#[test]
fn a_member_skips_no_write_that_fails_on_it() {
    let site = guarded_site(2);
    let mut master = site.servers[0].connect();
    master.run(r#"EVAL "redis.set_repl(redis.REPL_NONE) redis.call('rpush', 'list', 'old')" 0"#);
    master.check("LSET list 0 new", "+OK");
    for replica in &site.servers[1..] {
        replica.connect().wait_for_reply("LINDEX list 0", r#""new""#);
    }
}

#[test]
fn a_stale_replica_is_promoted_only_by_an_override() {
    let mut site = guarded_site(2);
    let master = format!("127.0.0.1:{}", site.servers[0].port());
    site.servers[1..].iter_mut().for_each(|replica| replica.process().signal(Signal::STOP));
    site.servers[0].connect().check("SET only here", "+OK");
    assert_eq!(site.servers[0].connect().info("safe_failover").as_deref(), Some("alone"));
    site.servers[0].kill();
    site.servers[1..].iter_mut().for_each(|replica| replica.process().signal(Signal::CONT));

    let mut replica = site.servers[1].connect();
    let refusal = replica.call("REPLICAOF NO ONE").to_string();
    let names_all = refusal.contains(&master) && refusal.contains("ROSTER RESET");
    assert!(refusal.starts_with("-NOTMEMBER") && names_all, "{refusal}");
    replica.check("ROSTER RESET", "+OK");
    replica.wait_for_reply("SET k v", "+OK");
    assert_eq!(replica.info_number("roster_overrides"), 1);
    site.set_option("down-after-milliseconds", DOWN_AFTER_MS);
    assert_eq!(site.await_new_master(0), 1);
}

#[test]
fn a_cache_whose_servers_all_restart_empty_comes_back_by_itself() {
    let mut site = guarded_site(2);
    site.servers.iter_mut().for_each(Server::kill);
    site.set_option("down-after-milliseconds", DOWN_AFTER_MS);
    let (port, setup) = (site.servers[0].port(), guarded(2));
    for (index, server) in site.servers.iter_mut().enumerate() {
        fs::remove_dir_all(server.dir().join("appendonlydir")).unwrap();
        let master = ["--replicaof", "127.0.0.1", &port.to_string()];
        server.spawn(&setup.clone().args(master.into_iter().filter(|_| index > 0)));
    }
    await_whole_roster(&site);
}

#[test]
fn a_clean_restart_of_the_master_needs_no_full_sync_and_switching_off_leaves_no_trace() {
    let mut site = guarded_site(2);
    let is_marked = |server: &Server| {
        let manifest = server.dir().join("appendonlydir/appendonly.aof.pinion/manifest");
        let has = |path, text| fs::read_to_string(path).unwrap().contains(text);
        [has(server.dir().join("server.conf"), "# Pinion"), has(manifest, "\ncopy ")]
    };
    wait_until("all are marked", || site.servers.iter().all(|it| is_marked(it) == [true; 2]));
    let setup = guarded(2);
    site.servers[0].connect().send("SHUTDOWN");
    site.servers[0].wait_for_exit();
    site.servers[0].start(&setup);
    // It has handed over, or else claims again.
    let master = await_whole_roster(&site);
    assert_eq!(master.sync_counts().0, 0);
    let mut master = master.connect();
    master.check("DBSIZE", &KEYS.to_string());

    master.run("CONFIG SET safe-failover off");
    wait_until("none is marked", || site.servers.iter().all(|it| is_marked(it) == [false; 2]));
    master.check("SET k v", "+OK");
}

#[test]
fn without_voters_it_is_off_and_says_why_and_required_refuses_writes() {
    let server = Setup::pinion(2).start();
    let mut client = server.connect();
    client.check("SET k v", "+OK");
    assert_eq!(client.info("safe_failover").as_deref(), Some("off"));
    assert!(!client.info("safe_failover_reason").unwrap().is_empty());
    client.run("CONFIG SET safe-failover required");
    assert!(
        client.call("SET k v").to_string().starts_with("-NOREPLICAS safe-failover is required")
    );
    client.check("GET k", r#""v""#);
    client.check("ROSTER POLL nonsense", "-ERR Invalid or unknown kind of poll");
    client.send("GET k");
    client.check_closed();
}

#[test]
fn each_manual_failover_is_a_claim_that_loses_nothing() {
    let site = guarded_site(2);
    site.survive_a_manual_failover();
    let master = site.await_new_master(0);
    let mut client = site.servers[master].connect();
    client.wait_for_info("roster_members", 3);
    let term = client.info_number("roster_term");
    client.check("SET last write", "+OK");
    client.check(&format!("FAILOVER TO 127.0.0.1 {}", site.servers[0].port()), "+OK");
    assert_eq!(site.await_new_master(master), 0);
    let mut client = site.servers[0].connect();
    client.wait_for_reply("GET last", r#""write""#);
    assert!(client.info_number("roster_term") > term);
}
