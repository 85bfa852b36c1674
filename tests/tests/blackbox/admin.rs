//! What transcripts cannot show of CONFIG, CLIENT, INFO, MONITOR and SLOWLOG.

use std::net::{SocketAddr, TcpListener};

use pinion_tests::{Connection, Port, Setup, wait_until};

#[test]
fn config_set_moves_the_listener_and_keeps_connections() {
    let (server, port) = (Setup::pinion(2).start(), Port::claim());
    let mut client = server.connect();
    client.check(&format!("CONFIG SET port {}", port.number()), "+OK");
    let address = SocketAddr::new(server.address().ip(), port.number());
    Connection::open(address).unwrap().check("SET k 1", "+OK");
    wait_until("the old port is closed", || Connection::open(server.address()).is_err());
    client.check("GET k", "\"1\"");
}

#[test]
fn a_change_that_cannot_take_effect_is_taken_back_whole() {
    let server = Setup::pinion(4).start();
    let mut client = server.connect();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    for (name, value) in [("port", u32::from(port)), ("maxclients", u32::MAX)] {
        let request = format!("CONFIG SET hash-max-listpack-entries 0 {name} {value}");
        let reply = client.call(&request).to_string();
        assert!(reply.contains(&format!("(possibly related to argument '{name}')")), "{reply}");
    }
    assert_eq!(client.info_number("tcp_port"), u64::from(server.port()));
    let mut newcomer = server.connect();
    newcomer.check("HSET h f v", "1");
    newcomer.check("OBJECT ENCODING h", "\"listpack\"");
}

#[test]
fn a_permitted_change_of_dir_moves_the_process() {
    let mut server = Setup::pinion(1).set("enable-protected-configs", "local").start();
    let inner = server.dir().canonicalize().unwrap().join("inner");
    std::fs::create_dir(&inner).unwrap();
    server.connect().check("CONFIG SET dir inner", "+OK");
    server.connect().check("CONFIG GET dir", &format!("[\"dir\", {inner:?}]"));
    assert_eq!(server.process().inspect().cwd().unwrap(), inner);
}

#[test]
fn a_pause_longer_than_one_timer_ends_by_itself() {
    let server = Setup::pinion(2).start();
    let mut client = server.connect();
    let started_ms = client.info_number("server_time_usec") / 1000;
    client.check("CLIENT PAUSE 10 WRITE", "+OK");
    client.check("CLIENT PAUSE 1100 WRITE", "+OK");
    client.check("SET k 1", "+OK");
    assert!(client.info_number("server_time_usec") / 1000 >= started_ms + 1000);
}

#[test]
fn a_monitor_sees_a_pipeline_in_order_across_shards() {
    let server = Setup::pinion(4).start();
    let (mut monitor, mut client) = (server.connect(), server.connect());
    monitor.check("MONITOR", "+OK");
    client.pipeline((0..200).map(|n| format!("MSET a{n} 1 b{n} 2")));
    for n in 0..200 {
        let line = monitor.receive().to_string();
        assert!(line.ends_with(&format!(r#"] "MSET" "a{n}" "1" "b{n}" "2""#)), "{line}");
    }
}

#[test]
fn info_adds_up_the_shards_and_follows_the_load() {
    let server = Setup::pinion(4).start();
    let mut client = server.connect();
    client.check("CONFIG RESETSTAT", "+OK");
    client.pipeline((0..100).map(|n| format!("SET k{n} v EX 1000")));
    assert!(client.info("cmdstat_set").unwrap().starts_with("calls=100,"));
    assert!(client.info("latency_percentiles_usec_set").unwrap().starts_with("p50="));
    assert!(client.info("db0").unwrap().starts_with("keys=100,expires=100,avg_ttl=9"));
    wait_until("a rate is shown", || client.info_number("instantaneous_ops_per_sec") > 0);

    let before = client.info_number("used_memory");
    client.run("SETRANGE large 20000000 x");
    assert!(client.info_number("used_memory") > before + 19_000_000);
    client.run("FLUSHALL SYNC");
    assert!(client.info_number("used_memory_peak") > before + 19_000_000);
}

#[test]
fn each_run_has_its_own_id() {
    let setup = Setup::pinion(1);
    let mut server = setup.start();
    let first = server.connect().info("run_id").unwrap();
    server.restart(&setup);
    assert_eq!(first.len(), 40);
    assert_ne!(server.connect().info("run_id").unwrap(), first);
}

#[test]
fn the_log_of_large_replies_measures_split_commands_and_long_values_whole() {
    let server = Setup::pinion(4).start();
    let mut client = server.connect();
    client.pipeline(["a", "b", "c"].map(|key| format!("SETRANGE {key} 399999 x")));
    client.pipeline(["GET a", "MGET a b", "MGET a b c", "SETRANGE a 1999999 x", "GET a"]);
    let log = client.run("COMMANDLOG GET -1 LARGE-REPLY");
    let entries = log.as_items().unwrap().iter().map(|entry| entry.as_items().unwrap());
    let entries = Vec::from_iter(entries.map(|entry| format!("{} {}", entry[2], entry[3])));
    assert_eq!(entries, [r#"2000012 ["GET", "a"]"#, r#"1200037 ["MGET", "a", "b", "c"]"#]);
}

#[test]
fn a_client_that_follows_redirects_is_sent_to_the_successor_even_while_it_waits() {
    let old = Setup::pinion(2).without_sync_delay().start();
    let new = Setup::pinion(1).replica_of(&old).start();
    new.catch_up_with(&old);
    let mut follower = old.connect();
    let mut plain = old.connect();
    follower.run("CLIENT CAPA redirect");
    follower.send("BLPOP q 0");
    plain.send("BLPOP q 0");
    old.connect().wait_for_info("blocked_clients", 2);
    old.connect().check("FAILOVER", "+OK");
    let redirect = format!("-REDIRECT 127.0.0.1:{}", new.port());
    follower.check_next(&redirect);
    assert!(plain.receive().to_string().starts_with("-UNBLOCKED"));
    follower.check("SET k v", &redirect);
    new.connect().check("SET k v", "+OK");
}

#[test]
fn a_cancelled_save_leaves_no_file_and_is_no_failure() {
    let server = Setup::pinion(2).set("rdb-key-save-delay", 20_000).start();
    let mut client = server.connect();
    client.pipeline((0..2000).map(|key| format!("SET {key} v")));
    let replies = client.pipeline(["BGSAVE", "BGSAVE CANCEL"]);
    assert_eq!(replies[1].to_string(), "+Background saving cancelled");
    client.wait_for_info("rdb_bgsave_in_progress", 0);
    assert_eq!(client.info("rdb_last_bgsave_status").unwrap(), "ok");
    assert!(!server.dir().join("dump.rdb").exists());
}
