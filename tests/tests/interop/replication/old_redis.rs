//! Replication with Redis 6.2, and with a 6.2 that passes for 5.0.

use pinion_tests::{Server, Setup, wait_until};
use rustix::process::Signal;

/// Commands of Redis 5.0, most of whose effects Pinion writes in newer words.
const WRITES: &[&str] = &[
    "SET brief v EX 1000",
    "SET float 1 EX 1000",
    "INCRBYFLOAT float 0.5",
    "RPUSH list a b c d",
    "BRPOPLPUSH list other 0",
    "HINCRBYFLOAT hash f 0.5",
    "SADD set a b c",
    "SPOP set",
    "ZADD zset 1 a 2 b",
    "BZPOPMIN zset 0",
    "XADD stream MAXLEN ~ 9 * f v",
    "XGROUP CREATE stream group 0",
    "XREADGROUP GROUP group reader STREAMS stream >",
    "XSETID stream 99999999999999-0",
    r#"EVAL "redis.call('setex', 'a', 1000, 'v') redis.call('incr', 'n')" 0"#,
];

const READS: &[&str] = &[
    "DBSIZE",
    "MGET brief float a n",
    r#"EVAL "return redis.call('ttl', 'brief') > 0 and redis.call('ttl', 'float') > 0" 0"#,
    "LRANGE list 0 -1",
    "LRANGE other 0 -1",
    "HGETALL hash",
    "HGETALL restored",
    "SORT set ALPHA LIMIT 0 9",
    "ZRANGE zset 0 -1 WITHSCORES",
    "XRANGE stream - +",
    "XPENDING stream group",
];

fn master() -> Setup {
    Setup::pinion(2).without_sync_delay()
}

/// It has a password, which its master does not know.
fn redis6() -> Setup {
    Setup::redis6().config("requirepass own\nreplica-read-only no")
}

fn redis5() -> Setup {
    redis6().args(["--rename-command", "LMOVE", "a", "--rename-command", "SMISMEMBER", "b"])
}

fn write_everything(master: &Server) {
    let mut client = master.connect();
    client.run("FLUSHALL");
    WRITES.iter().for_each(|request| drop(client.run(request)));
    let payload = client.run("DUMP hash");
    let words = [b"RESTORE", &b"restored"[..], b"0", payload.as_bytes().unwrap()];
    assert_eq!(client.call_words(&words).to_string(), "+OK");
}

#[track_caller]
fn assert_has_everything(replica: &Server, master: &Server) {
    let (mut copy, mut original) = (replica.connect(), master.connect());
    copy.run("AUTH own");
    let offset = original.info_number("master_repl_offset");
    wait_until("the replica has caught up", || {
        copy.info("master_link_status").is_some_and(|status| status == "up")
            && copy.info_number("master_repl_offset") >= offset
    });
    READS.iter().for_each(|request| copy.check(request, &original.run(request).to_string()));
    assert!(!replica.log().contains("CRITICAL"), "{}", replica.log());
}

#[test]
fn an_old_replica_gets_a_snapshot_and_a_stream_that_it_can_read() {
    for (setup, age) in [(redis6(), "Redis 6.2"), (redis5(), "Redis 5.0")] {
        let master = master().start();
        write_everything(&master);
        let replica = setup.replica_of(&master).start();
        assert_has_everything(&replica, &master);
        assert!(master.log().contains(age), "{}", master.log());

        // The stream is the same for a replica of today.
        let sibling = Setup::pinion(2).replica_of(&master).start();
        sibling.catch_up_with(&master);
        write_everything(&master);
        master.connect().check("WAIT 2 0", "2");
        assert_has_everything(&replica, &master);
        assert_eq!(master.sync_counts(), (2, 0));
        sibling.connect().check("MGET float n", r#"["1.5", "1"]"#);
        assert!(sibling.connect().integer("TTL float") > 0);
    }
}

#[test]
fn an_old_replica_stays_down_while_there_is_data_that_it_cannot_hold() {
    let master = master().start();
    write_everything(&master);
    let replica = redis6().replica_of(&master).start();
    assert_has_everything(&replica, &master);
    let mut client = master.connect();
    client.run("HEXPIRE hash 1000 FIELDS 1 f");
    wait_until("the master says why", || master.log().contains("snapshot for replicas failed"));
    client.run("INCR n");
    client.check("WAIT 1 1", "0");
    client.run("HPERSIST hash FIELDS 1 f");
    assert_has_everything(&replica, &master);
}

#[test]
fn a_master_that_does_not_say_how_it_started_is_judged_by_its_keys() {
    for (saves, expected) in [(false, r#"["1", nil]"#), (true, r#"["1", "v"]"#)] {
        let setup = Setup::redis6().set("save", "");
        let mut master = setup.start();
        let mut replica = Setup::pinion(2).replica_of(&master).start();
        master.connect().run("MSET a 1 b 2 c 3");
        replica.catch_up_with(&master);
        if saves {
            master.connect().run("SAVE");
        }
        replica.process().signal(Signal::STOP);
        master.kill();
        // Its full sync has left a snapshot.
        master.start(&if saves { setup } else { setup.set("dbfilename", "absent.rdb") });
        master.connect().run("SET new v");
        replica.process().signal(Signal::CONT);
        let mut client = replica.connect();
        client.wait_for_info("master_sync_refused", u8::from(!saves));
        client.wait_for_reply("MGET a new", expected);
    }
}
