//! The log's history: `pinion log`, and `pinion export` as of an earlier moment.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use pinion_tests::odd_host::{on_odd_host, set_clock_ahead};
use pinion_tests::{Connection, Server, Setup, Tool, wait_until};

use super::{assert_mentions, await_rewrite, edit, entries, log_dir};

/// In Unix seconds.
fn now() -> String {
    let now = UNIX_EPOCH.elapsed().unwrap();
    format!("{}.{:06}", now.as_secs(), now.subsec_micros())
}

fn rewrite(client: &mut Connection) {
    client.run("BGREWRITEAOF");
    await_rewrite(client);
}

/// The time, the place and the rest of each line.
fn list(server: &Server, options: &[&str]) -> Vec<[String; 3]> {
    let output = Tool::new(["log"]).arg(server.dir()).args(options).run();
    let split = |line: &str| {
        let mut parts = line.splitn(3, ' ');
        [(); 3].map(|()| parts.next().unwrap().into())
    };
    output.lines().map(split).collect()
}

fn writes(server: &Server, options: &[&str]) -> Vec<String> {
    list(server, options).into_iter().map(|[.., write]| write).collect()
}

fn export(server: &Server, option: &str, moment: &str, copy: &Server) -> Tool {
    Tool::new(["export", option, moment]).arg(server.dir()).arg(copy.dir().join("dump.rdb"))
}

/// A server with the data as of a moment.
fn as_of(server: &Server, option: &str, moment: &str) -> Server {
    let mut copy = Server::stopped();
    export(server, option, moment, &copy).run();
    copy.start(&Setup::pinion(1).set("appendonly", "no"));
    copy
}

fn refusal(server: &Server, option: &str, moment: &str) -> String {
    export(server, option, moment, &Server::stopped()).failure()
}

fn is_on_disk(server: &Server, text: &str) -> bool {
    let contents = entries(&log_dir(server)).into_iter().filter_map(|path| fs::read(path).ok());
    contents.into_iter().any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
}

#[test]
fn a_flush_is_undone_after_more_writes_rewrites_and_a_crash() {
    let setup = Setup::pinion(4);
    let mut server = setup.start();
    let client = &mut server.connect();
    client.pipeline(["MSET a 1 b 2", "SET t v EX 9999", "SELECT 3", "RPUSH l x y"]);
    rewrite(client);
    client.pipeline(["HSET h f v", "SELECT 0", "INCR a"]);
    let before = server.dump();
    client.pipeline(["FLUSHALL", "SET later 1"]);
    rewrite(client);
    client.run("SET latest 1");
    let after = server.dump();

    let [[time, place, _]] = &list(&server, &["--command", "flushall"])[..] else { panic!() };
    as_of(&server, "--until", time).dump().assert_same(&before);
    as_of(&server, "--until", "now").dump().assert_same(&after);
    server.kill();
    server.start(&setup);
    server.dump().assert_same(&after);
    as_of(&server, "--before", place).dump().assert_same(&before);

    let earliest = server.connect().info("aof_earliest_restorable_time").unwrap();
    as_of(&server, "--until", &earliest).connect().check("DBSIZE", "0");
    assert_mentions(&refusal(&server, "--until", "2001-01-01T00:00:00Z"), "history starts at");
    assert_mentions(&refusal(&server, "--until", "2999-01-01T00:00:00Z"), "is yet to come");
    assert_mentions(&refusal(&server, "--before", "1:1"), "no write starts at 1:1");
}

#[test]
fn writes_are_listed_by_key_and_an_export_stops_inside_a_pipeline_but_not_a_transaction() {
    let server = Setup::pinion(2).start();
    let long = format!("SET user:2 {}", "x".repeat(100));
    let requests = ["SET user:1 \"a b\\x1b\"", "MULTI", "SET n 1", "DEL user:1", "EXEC", &long];
    server.connect().pipeline(requests.into_iter().chain(["SELECT 2", "SET n 2", "FLUSHDB"]));
    let shortened = format!("db0 SET user:2 {}...(100 bytes)", "x".repeat(64));
    assert_eq!(
        writes(&server, &["--key", "user:*"]),
        [r#"db0 SET user:1 "a b\x1b""#, "db0 DEL user:1", &shortened, "db2 FLUSHDB"]
    );
    assert_eq!(
        writes(&server, &["--key", "n", "--command", "SET"]),
        ["db0 SET n 1", "db2 SET n 2"]
    );
    assert_eq!(writes(&server, &["--since", "now"]), [""; 0]);

    let [_, place, _] = &list(&server, &["--command", "del"])[0];
    let copy = as_of(&server, "--before", place);
    copy.connect().check("MGET user:1 n user:2", r#"["a b\x1b", nil, nil]"#);
}

#[test]
fn an_export_beside_writes_and_rewrites_has_all_that_was_acknowledged_and_nothing_later() {
    let server = Setup::pinion(2).set("auto-aof-rewrite-min-size", "100kb").start();
    let (is_over, client) = (AtomicBool::new(false), &mut server.connect());
    let write = || {
        let (writer, padding) = (&mut server.connect(), format!("SET pad {}", "x".repeat(500)));
        while !is_over.load(Relaxed) {
            writer.pipeline(["MULTI", "INCR a", &padding, "INCR b", "EXEC"]);
        }
    };
    let copies: Vec<_> = thread::scope(|scope| {
        scope.spawn(write);
        let _end = SetOnDrop(&is_over);
        let round = |round: u64| {
            wait_until("there is a rewrite", || client.info_number("aof_rewrites") > round);
            let (least, moment) = (client.integer("INCRBY a 0"), now());
            let most = client.integer("INCRBY a 0");
            (least..=most, as_of(&server, "--until", &moment))
        };
        (0..3).map(round).collect()
    });
    for (expected, copy) in copies {
        let [a, b] = ["INCRBY a 0", "INCRBY b 0"].map(|it| copy.connect().integer(it));
        assert!(a == b && expected.contains(&a), "{a} and {b}, for {expected:?}");
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn history_is_bounded_and_can_be_purged() {
    for limit in ["aof-history-seconds 0", "aof-history-seconds 1", "aof-history-max-size 1"] {
        let server = Setup::pinion(1).start();
        let client = &mut server.connect();
        client.pipeline(["SET k secret", "DEL k"]);
        rewrite(client);
        assert!(is_on_disk(&server, "secret") && client.info_number("aof_history_size") > 0);
        let earliest = client.info("aof_earliest_restorable_time").unwrap();

        client.run(&format!("CONFIG SET {limit}"));
        wait_until("the history is gone", || !is_on_disk(&server, "secret"));
        assert_eq!(client.info_number("aof_history_size"), 0);
        assert_mentions(&refusal(&server, "--until", &earliest), "is too early");
    }
}

#[test]
fn a_replica_keeps_what_a_full_sync_has_replaced() {
    let master = Setup::pinion(1).without_sync_delay().start();
    master.connect().run("SET theirs 1");
    let mut server = Setup::pinion(2).start();
    server.connect().run("SET own 1");
    let moment = now();
    server.follow(&master);
    server.assert_mirrors(&master);
    assert_eq!(
        writes(&server, &[])[..2],
        ["db0 SET own 1", "- (all data is replaced by a snapshot)"]
    );
    as_of(&server, "--until", &moment).connect().check("KEYS *", r#"["own"]"#);
    server.kill();
    server.start(&Setup::pinion(2));
    server.connect().check("KEYS *", r#"["theirs"]"#);
}

#[test]
fn a_time_when_the_log_was_off_is_refused_with_times_that_work() {
    let server = Setup::pinion(2).start();
    let client = &mut server.connect();
    client.pipeline(["SET k logged", "CONFIG SET appendonly no"]);
    client.run("SET k unlogged");
    let moment = now();
    client.pipeline(["SET k based", "CONFIG SET appendonly yes"]);
    await_rewrite(client);

    let refusal = refusal(&server, "--until", &moment);
    let times = refusal.split([' ', ',']).filter(|word| word.ends_with('Z'));
    let values = times.map(|time| as_of(&server, "--until", time).connect().text("GET k"));
    assert_eq!(values.collect::<Vec<_>>(), ["logged", "based"], "{refusal}");
}

#[test]
fn a_clock_that_jumps_neither_deletes_history_nor_misleads_an_export() {
    let server = on_odd_host(Setup::pinion(1)).start();
    let client = &mut server.connect();
    client.run("SET k first");
    rewrite(client);
    set_clock_ahead(&server, Duration::from_secs(86_400));
    client.run("SET k ahead");
    // The bounds are applied again while this waits.
    client.check("BLPOP nothing 1.2", "nil[]");
    set_clock_ahead(&server, Duration::ZERO);
    client.run("SET k back");
    client.check("BLPOP nothing 1.2", "nil[]");

    assert_mentions(&refusal(&server, "--until", "now"), "the clock was then set back");
    let lines = list(&server, &[]);
    for (index, expected) in [(1, "first"), (2, "ahead")] {
        assert_eq!(as_of(&server, "--before", &lines[index][1]).connect().text("GET k"), expected);
    }
    assert_eq!(lines.len(), 3);
}

#[test]
fn damaged_history_stops_no_start_and_a_repair_keeps_history() {
    let setup = Setup::pinion(1);
    let mut server = setup.start();
    let client = &mut server.connect();
    client.run("SET a 1");
    let early = now();
    ["SET b old-needle", "SET c 1"].into_iter().for_each(|request| drop(client.run(request)));
    let late = now();
    rewrite(client);
    ["SET d new-needle", "SET e 1"].into_iter().for_each(|request| drop(client.run(request)));
    server.stop();
    let damage = |server: &Server, text| {
        let is_segment = |path: &std::path::PathBuf| path.extension() == Some("log".as_ref());
        for path in entries(&log_dir(server)).iter().filter(|path| is_segment(path)) {
            edit(path, |bytes| {
                let at = bytes.windows(10).position(|it| it == str::as_bytes(text));
                at.into_iter().for_each(|at| bytes[at] ^= 1);
            });
        }
    };
    damage(&server, "new-needle");
    Tool::new(["check", "--repair"]).arg(server.dir()).run();
    as_of(&server, "--until", &early).connect().check("KEYS *", r#"["a"]"#);

    damage(&server, "old-needle");
    assert_mentions(&refusal(&server, "--until", &late), "off, replaced or damaged");
    assert_mentions(&Tool::new(["log"]).arg(server.dir()).failure(), "the log is damaged");
    server.start(&setup);
    server.connect().check("MGET a b c d", r#"["1", "old-needle", "1", nil]"#);
}
