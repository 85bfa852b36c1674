//! `maxmemory` and `maxmemory-clients`.

use pinion_tests::{Connection, Server, Setup, wait_until};
use rustix::process::Signal;

use crate::placement::for_each_placement;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const OUT_OF_MEMORY: &str = "-OOM command not allowed when used memory > 'maxmemory'.";

/// Sets the keys `NAME0` and on, and expects every write to succeed.
fn fill(client: &mut Connection, name: &str, count: u64, value_bytes: u64, options: &[&str]) {
    let value = "v".repeat(value_bytes as usize);
    for group in Vec::from_iter(0..count).chunks(8) {
        for number in group {
            let key = format!("{name}{number}");
            client.client().send(&[&["SET", &key, &value], options].concat());
        }
        group.iter().for_each(|_| client.check_next("+OK"));
    }
}

fn survivors(client: &mut Connection, name: &str, count: u64) -> u64 {
    let keys: String = (0..count).map(|number| format!(" {name}{number}")).collect();
    client.integer(&format!("EXISTS{keys}")) as u64
}

fn counted_bytes(client: &mut Connection) -> u64 {
    let info = client.text("INFO memory");
    let field =
        |name| info.lines().find_map(|l| l.strip_prefix(name)?.parse::<u64>().ok()).unwrap();
    field("used_memory:").saturating_sub(field("mem_not_counted_for_evict:"))
}

/// Sets a limit that is `room_bytes` above the memory in use, and returns it.
fn limit(client: &mut Connection, policy: &str, room_bytes: u64) -> u64 {
    let limit_bytes = counted_bytes(client) + room_bytes;
    client.run(&format!("CONFIG SET maxmemory {limit_bytes} maxmemory-policy {policy}"));
    limit_bytes
}

fn quiet_server() -> Server {
    Setup::pinion(4).set("appendonly", "no").start()
}

#[test]
fn every_policy_keeps_one_budget_and_refuses_no_write() {
    for_each_placement(|server, p| {
        let client = &mut server.connect();
        for order in ["lru", "lfu", "random", "ttl"] {
            for scope in ["allkeys", "volatile"].into_iter().skip(usize::from(order == "ttl")) {
                client.run("FLUSHALL SYNC");
                fill(client, &format!("{p}lasting"), 20, 10, &[]);
                let limit_bytes = limit(client, &format!("{scope}-{order}"), 4 * MIB);
                fill(client, p, 256, 32 * KIB - 100, &["EX", "1000"]);
                wait_until("memory fits", || counted_bytes(client) < limit_bytes + 64 * KIB);
                let kept = survivors(client, p, 256);
                assert!((32..220).contains(&kept), "{scope}-{order} kept {kept}");
                assert!(scope == "allkeys" || survivors(client, &format!("{p}lasting"), 20) == 20);
            }
        }
    });
}

#[test]
fn the_worst_keys_of_all_shards_go_first() {
    let server = quiet_server();
    let client = &mut server.connect();
    fill(client, "{a}", 100, 30 * KIB, &["EX", "9000"]);
    fill(client, "{b}", 300, 30 * KIB, &["EX", "1000"]);
    limit(client, "volatile-ttl", 0);
    fill(client, "{c}", 100, 30 * KIB, &["EX", "9000"]);
    assert_eq!((survivors(client, "{a}", 100), survivors(client, "{c}", 100)), (100, 100));
    assert!(survivors(client, "{b}", 300) < 250);
}

#[test]
fn writes_are_refused_exactly_while_nothing_can_be_freed() {
    let server = quiet_server();
    let client = &mut server.connect();
    fill(&mut server.connect(), "big", 4, 2 * MIB, &[]);
    let limit_bytes = client.info_number("used_memory_startup") + 7 * MIB;
    client.run(&format!("CONFIG SET maxmemory {limit_bytes}"));
    wait_until("buffers are freed", || counted_bytes(client) < limit_bytes + 7 * MIB / 4);
    for policy in ["noeviction", "volatile-lru"] {
        client.run(&format!("CONFIG SET maxmemory-policy {policy}"));
        client.check("SET k v", OUT_OF_MEMORY);
        client.check("DBSIZE", "4");
    }
    client.run("EXPIRE big2 1000");
    client.check("SET k v", "+OK");
    client.check("EXISTS big0 big1 big2 big3", "3");
}

#[test]
fn an_eviction_is_a_write_like_any_other() {
    let setup = Setup::pinion(4).set("notify-keyspace-events", "Ee");
    let mut server = setup.start();
    let [mut operator, mut watcher, mut listener, mut cacher] = [(); 4].map(|()| server.connect());
    operator.run("SET k v");
    listener.run("SUBSCRIBE __keyevent@0__:evicted");
    cacher.pipeline(["HELLO 3", "CLIENT TRACKING ON", "GET k"]);
    watcher.pipeline(["WATCH k", "MULTI", "PING"]);

    operator.run("CLIENT PAUSE 60000 WRITE");
    operator.run("CONFIG SET maxmemory 1 maxmemory-policy allkeys-lru");
    operator.check("DBSIZE", "1");
    operator.run("CLIENT UNPAUSE");
    listener.check_next(r#"["message", "__keyevent@0__:evicted", "k"]"#);
    cacher.check_next(r#">["invalidate", ["k"]]"#);
    watcher.check("EXEC", "nil[]");
    assert_eq!(operator.info_number("evicted_keys"), 1);

    server.kill();
    server.start(&setup);
    server.connect().check("DBSIZE", "0");
}

#[test]
fn passing_buffers_and_discarded_values_are_not_paid_for_with_keys() {
    let server = quiet_server();
    let client = &mut server.connect();
    fill(client, "small", 100, 100, &[]);
    limit(client, "allkeys-lru", 20 * MIB);
    for _ in 0..3 {
        fill(client, "large", 1, 6 * MIB, &[]);
        client.run("UNLINK large0");
    }
    client.check("DBSIZE", "100");
}

#[test]
fn a_stalled_replica_is_not_paid_for_with_keys() {
    let master = quiet_server();
    let mut replica =
        Setup::pinion(1).set("maxmemory", 1).set("maxmemory-policy", "allkeys-lru").start();
    let client = &mut master.connect();
    fill(client, "k", 100, 100, &[]);
    replica.connect().run(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
    replica.connect().wait_for_info("master_link_status", "up");
    limit(client, "allkeys-lru", 8 * MIB);

    replica.process().signal(Signal::STOP);
    (0..1000).for_each(|_| fill(client, "k", 1, 32 * KIB, &[]));
    assert!(client.info_number("mem_not_counted_for_evict") > 16 * MIB);
    client.check("DBSIZE", "100");
    replica.process().signal(Signal::CONT);
    client.check("WAIT 1 0", "1");
    replica.connect().check("DBSIZE", "100");
}

/// Random eviction leaves a few keys of each earlier size in every page, so this takes compaction.
#[test]
fn resident_memory_stays_near_the_limit_when_value_sizes_change() {
    const ROOM_BYTES: u64 = 64 * MIB;
    // Huge pages add a dozen MiB that come and go, which is much beside so small a limit.
    let setup = Setup::pinion(2).adjust(|command| _ = command.env("MIMALLOC_ALLOW_THP", "0"));
    let server = setup.set("appendonly", "no").start();
    let client = &mut server.connect();
    let empty_bytes = client.info_number("allocator_resident");
    limit(client, "allkeys-random", ROOM_BYTES);
    for value_bytes in [4000, 16_000, 8000] {
        let count = ROOM_BYTES / value_bytes;
        fill(client, &format!("{value_bytes}:"), count, value_bytes, &[]);
        wait_until("resident memory is near the limit", || {
            client.info_number("allocator_resident") < empty_bytes + ROOM_BYTES * 5 / 4
        });
        assert!(counted_bytes(client) > ROOM_BYTES * 9 / 10);
    }
}

#[test]
fn the_largest_clients_are_closed_unless_they_are_protected() {
    let server = quiet_server();
    let mut operator = server.connect();
    let [mut protected, mut large, mut small] = [(); 3].map(|()| server.connect());
    protected.run("CLIENT NO-EVICT ON");
    for (client, bytes) in [(&mut protected, 2 * MIB), (&mut large, MIB), (&mut small, KIB)] {
        client.run("MULTI");
        client.call_words(&["SET", "k", &"v".repeat(bytes as usize)]);
    }
    wait_until("the queues are reported", || operator.info_number("mem_clients_normal") > 3 * MIB);
    wait_until("input buffers shrink", || {
        operator.info_number("mem_clients_normal") < 3 * MIB + 64 * KIB
    });
    operator.run("CONFIG SET maxmemory-clients 2560kb");
    large.check_closed();
    protected.check("EXEC", "[+OK]");
    small.check("EXEC", "[+OK]");
    assert_eq!(operator.info_number("evicted_clients"), 1);
}

#[test]
fn names_that_are_kept_for_a_client_count_towards_its_limit() {
    let server = Setup::pinion(2).set("maxmemory-clients", "1mb").start();
    for command in ["WATCH", "SUBSCRIBE", "PSUBSCRIBE", "CLIENT TRACKING ON BCAST PREFIX"] {
        let (mut client, name) = (server.connect(), "n".repeat(10_000));
        let mut requests = (0..200).map(|number| format!("{command} {number}:{name}"));
        assert!(requests.any(|request| client.try_call(&request).is_err()), "{command}");
    }
    assert_eq!(server.connect().info_number("evicted_clients"), 4);
}
