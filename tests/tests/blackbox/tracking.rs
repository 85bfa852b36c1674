//! Client-side caching across shards: a cache that obeys invalidations is never stale.

use std::collections::BTreeSet;

use pinion_tests::{Connection, Server, Setup, wait_until};

fn tracker(server: &Server, options: &str) -> Connection {
    let mut connection = server.connect();
    connection.run("HELLO 3");
    connection.run(&format!("CLIENT TRACKING on {options}"));
    connection
}

/// The pushes that come before the reply to `request`.
fn pushes_before(connection: &mut Connection, request: &str) -> BTreeSet<String> {
    connection.send(request);
    let next = || Some(connection.receive().to_string()).filter(|text| text.starts_with('>'));
    std::iter::from_fn(next).collect()
}

fn invalidation(key: &str) -> String {
    format!(r#">["invalidate", ["{key}"]]"#)
}

#[test]
fn an_invalidation_comes_before_any_later_reply() {
    let server = Setup::pinion(4).start();
    let (mut reader, mut writer) = (tracker(&server, ""), server.connect());
    for key in (0..100).map(|number| format!("key{number}")) {
        reader.run(&format!("GET {key}"));
        writer.run(&format!("SET {key} 1"));
        assert_eq!(pushes_before(&mut reader, "PING"), [invalidation(&key)].into());
    }
}

#[test]
fn an_invalidation_has_the_protocol_of_the_replies_before_it() {
    let server = Setup::pinion(1).start();
    let mut client = tracker(&server, "BCAST");
    let replies = client.pipeline(["SET key 1", "HELLO 2"]);
    assert_eq!(replies[1].to_string(), invalidation("key"));
    client.receive();

    // RESP2 has no place for one.
    let replies = client.pipeline(["SET key 2", "HELLO 3"]);
    assert!(replies[1].to_string().contains("proto"), "{}", replies[1]);
}

#[test]
fn expiry_invalidates_even_under_noloop() {
    let server = Setup::pinion(4).start();
    let mut reader = tracker(&server, "NOLOOP");
    reader.pipeline(["MULTI", "SET key 1 PX 20", "GET key", "EXEC"]);
    assert_eq!(reader.receive().to_string(), invalidation("key"));
}

#[test]
fn an_expiry_that_the_clients_own_write_finds_is_not_hidden_by_noloop() {
    let server = Setup::pinion(4).set("enable-debug-command", "yes").start();
    let mut reader = tracker(&server, "NOLOOP");
    reader.run("DEBUG SET-ACTIVE-EXPIRE 0");
    reader.pipeline(["MULTI", "SET key 1 PX 1", "GET key", "EXEC"]);
    wait_until("the key expires", || reader.run("SET key 2 NX").to_string() == "+OK");
    assert_eq!(reader.receive().to_string(), invalidation("key"));
}

#[test]
fn every_key_that_leaves_a_full_table_is_invalidated() {
    let server = Setup::pinion(4).set("tracking-table-max-keys", 20).start();
    let (mut reader, mut operator) = (tracker(&server, ""), server.connect());
    let mut told = BTreeSet::new();
    for number in 0..200 {
        told.extend(pushes_before(&mut reader, &format!("GET key{number}")));
    }
    told.extend(pushes_before(&mut reader, "PING"));
    let tracked = operator.info_number("tracking_total_keys");
    assert!((20..40).contains(&tracked), "{tracked} keys are tracked");
    assert_eq!(told.len() as u64 + tracked, 200);

    operator.run("CONFIG SET tracking-table-max-keys 3");
    told.extend(pushes_before(&mut reader, "PING"));
    assert_eq!((told.len(), operator.info_number("tracking_total_keys")), (197, 3));
}

#[test]
fn closed_connections_leave_nothing_behind() {
    let server = Setup::pinion(4).start();
    let mut operator = server.connect();
    let (mut reader, listener) = (tracker(&server, ""), tracker(&server, "BCAST PREFIX a"));
    reader.run("MGET a b c");
    assert_eq!(operator.info_number("tracking_total_items"), 3);
    assert_eq!(operator.info_number("tracking_total_prefixes"), 1);
    drop((reader, listener));
    operator.wait_for_info("tracking_clients", 0);
    for field in ["tracking_total_keys", "tracking_total_items", "tracking_total_prefixes"] {
        assert_eq!(operator.info_number(field), 0, "{field}");
    }
}
