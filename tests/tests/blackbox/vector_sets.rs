//! Vector sets in the log, in snapshots and on replicas. `transcripts/vector_sets.txt` has their replies.

use pinion_tests::{Connection, Setup, wait_until};

/// Adds, replaces and removes elements.
fn churn(client: &mut Connection, seed: u64) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    for (key, options) in [("q8", ""), ("f32 REDUCE 3", "NOQUANT"), ("bin", "BIN")] {
        client.pipeline((0..200).map(|step| {
            let name = rng.u32(0..150);
            let values: Vec<_> = (0..6).map(|_| rng.i8(..).to_string()).collect();
            let values = values.join(" ");
            let bare_key = key.split(' ').next().unwrap();
            match step % 5 {
                0 => format!("VREM {bare_key} {name}"),
                1 => format!("VSETATTR {bare_key} {name} [{step}]"),
                _ => format!("VADD {key} VALUES 6 {values} {name} M 4 EF 4 {options}"),
            }
        }));
    }
}

/// The servers are compared by DUMP, which has every link.
#[test]
fn the_same_graph_comes_of_a_full_sync_the_stream_the_log_and_its_rewrite() {
    let mut master = Setup::pinion(4).set("repl-diskless-sync-delay", 0).start();
    let mut client = master.connect();
    churn(&mut client, 1);
    let replica = Setup::pinion(1).start();
    replica.connect().run(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
    replica.connect().wait_for_info("master_link_status", "up");
    churn(&mut client, 2);
    client.check("WAIT 1 0", "1");
    assert_eq!(master.dump().0.len(), 3);
    replica.dump().assert_same(&master.dump());
    drop(replica);

    for seed in 3..5 {
        churn(&mut master.connect(), seed);
        let expected = master.dump();
        master.kill();
        master.start(&Setup::pinion(2));
        master.dump().assert_same(&expected);
        let mut client = master.connect();
        client.run("BGREWRITEAOF");
        client.wait_for_info("aof_rewrite_scheduled", 0);
        client.wait_for_info("aof_rewrite_in_progress", 0);
    }
}

/// A thousand elements, and a search of them that takes a long time for its filter's sake.
fn prepare_long_search(client: &mut Connection, terms: usize) -> String {
    let add =
        |name| format!(r#"VADD v VALUES 2 1 {name} {name} EF 4 M 4 SETATTR '{{"n":{name}}}'"#);
    client.pipeline((0..1000).map(add));
    format!("VSIM v ELE 0 TRUTH FILTER .n{}==999", "+0".repeat(terms))
}

#[test]
fn a_long_search_sees_the_set_of_its_turn_and_holds_up_nobody_else() {
    let server = Setup::pinion(1).start();
    let mut searcher = server.connect();
    let mut other = server.connect();
    let search = prepare_long_search(&mut searcher, 5000);
    // On the only core, nobody could see the client wait unless the search ran elsewhere.
    wait_until("a search is seen in progress", || {
        searcher.send(&search);
        searcher.send("EXISTS v");
        let is_running = other.info_number("blocked_clients") == 1;
        if is_running {
            other.check("DEL v", "1");
        }
        searcher.check_next(r#"["999"]"#);
        searcher.receive();
        is_running
    });
    assert_eq!(other.info_number("blocked_clients"), 0);
}

#[test]
fn a_long_search_keeps_its_place_among_replies_and_may_be_abandoned() {
    let server = Setup::pinion(2).start();
    let mut client = server.connect();
    let search = &prepare_long_search(&mut client, 30);
    let script = r#"EVAL "return redis.call(unpack(ARGV))" 0 "#.to_owned() + search;
    let requests = [search, &script, "MULTI", search, "EXEC", search, "VREM v 999", search];
    let found = r#"["999"]"#;
    let replies = Vec::from_iter(client.pipeline(requests).iter().map(ToString::to_string));
    assert_eq!(replies, [found, found, "+OK", "+QUEUED", r#"[["999"]]"#, found, "1", "[]"]);
    assert!(client.info("cmdstat_vsim").unwrap().starts_with("calls=5,"));

    (0..20).for_each(|_| server.connect().send(search));
    client.check(search, "[]");
    client.wait_for_info("connected_clients", 1);
    client.wait_for_info("blocked_clients", 0);
}

#[test]
fn a_long_search_is_answered_after_a_half_close() {
    let server = Setup::pinion(2).start();
    let mut client = server.connect();
    let search = prepare_long_search(&mut client, 5000);
    client.send_bytes(format!("{search}\r\n").repeat(3) + "INCR after\r\n");
    client.stream().shutdown(std::net::Shutdown::Write).unwrap();
    (0..3).for_each(|_| client.check_next(r#"["999"]"#));
    client.check_next("1");
}
