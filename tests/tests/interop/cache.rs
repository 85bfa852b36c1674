//! Pinion's cache and lock features beside a real Redis.

use std::process::Command;

use pinion_tests::{Process, Program, Setup, TIMEOUT, Tool};

#[test]
fn a_redis_replica_follows_locks_and_fills() {
    let master = Setup::pinion(2).without_sync_delay().start();
    let (replica, mut client) = (Setup::redis().replica_of(&master).start(), master.connect());
    replica.catch_up_with(&master);
    client.integer("LOCK.ACQUIRE lock owner 600000");
    client.check("LOCK.EXTEND lock owner 900000", "1");
    let lease = client.call("CACHE.GET key 600000").as_items().unwrap()[1].to_string();
    client.check(&format!("CACHE.SET key {lease} VALUE row EX 600"), "+OK");
    replica.connect().wait_for_reply("GET key", r#""row""#);
    replica.dump().assert_same(&master.dump());
}

#[test]
fn redis_accepts_the_framing_of_a_saved_filter() {
    let server = Setup::pinion(2).start();
    server.connect().check("BF.INSERT filter CAPACITY 1 ITEMS a b", "[1, 1]");
    server.connect().check("SAVE", "+OK");
    let mut check = Command::new(Program::Redis.tool("check-rdb"));
    check.arg(server.dir().join("dump.rdb"));
    let mut check = Process::spawn(check);
    assert!(check.wait(TIMEOUT).success() && check.output().contains("1 keys read"));
}

#[test]
fn the_tools_work_on_redis() {
    let (redis, pinion) = (Setup::redis().start(), Setup::pinion(1).start());
    let [from, to] = [&redis, &pinion].map(|server| server.address().to_string());
    let mut inner =
        Tool::new(["lock", "job", "-s", &from, "--wait", "0s", "--", "true"]).into_command();
    let outer = Tool::new(["lock", "job", "-s", &from, "--"]).arg(inner.get_program());
    assert_eq!(outer.args(inner.get_args()).spawn().wait(TIMEOUT).code(), Some(75));
    assert!(inner.status().unwrap().success());

    // Warming would shorten its TTL by a random share.
    redis.connect().check("DEL job:pinion-token", "1");
    redis.connect().check("RPUSH list a b", "2");
    Tool::new(["warm", "--from", &from, "--hottest", "100", "-s", &to]).run();
    pinion.dump().assert_same(&redis.dump());
}
