//! JSON documents in the log, in snapshots and on replicas. `transcripts/json.txt` has their replies.

use pinion_tests::Setup;

#[test]
fn documents_survive_a_full_sync_the_stream_the_log_and_its_rewrite() {
    let mut master = Setup::pinion(4).set("repl-diskless-sync-delay", 0).start();
    let mut client = master.connect();
    let events = (0..3000).map(|id| format!(r#""e{id}":{{"id":{id},"tags":["a"]}}"#));
    let large = format!("{{{}}}", events.collect::<Vec<_>>().join(","));
    client.run(&format!("JSON.SET large $ '{large}'"));
    client.run("JSON.SET floats $ [0.1,0.2,0.3] FPHA FP16");
    let replica = Setup::pinion(1).start();
    replica.connect().run(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
    replica.connect().wait_for_info("master_link_status", "up");

    // The log and the stream are in RESP2, where FORMAT is an error.
    client.run("HELLO 3");
    for request in [
        "JSON.ARRPOP floats FORMAT EXPAND $ 0",
        "JSON.NUMINCRBY floats [0] 0.1",
        "JSON.DEL large '$[?(@.id < 100)]'",
        "JSON.ARRAPPEND large $..tags 1",
        r#"JSON.MSET small $ '{"FORMAT":[1,2]}' large $.new true"#,
        "JSON.ARRPOP small FORMAT STRINGS FORMAT",
        r#"JSON.MERGE large $ '{"e200":null,"e300":{"id":null}}'"#,
    ] {
        client.run(request);
    }
    client.check("WAIT 1 0", "1");
    let expected = master.dump();
    replica.dump().assert_same(&expected);
    drop(replica);

    for _ in 0..2 {
        master.kill();
        master.start(&Setup::pinion(2));
        master.dump().assert_same(&expected);
        let mut client = master.connect();
        client.check("JSON.GET floats", r#""[0.3,0.3]""#);
        client.run("BGREWRITEAOF");
        client.wait_for_info("aof_rewrite_scheduled", 0);
        client.wait_for_info("aof_rewrite_in_progress", 0);
    }
}

#[test]
fn a_masters_request_with_a_format_is_applied() {
    let master = Setup::pinion(1).set("repl-diskless-sync-delay", 0);
    let master = master.set("enable-debug-command", "yes").start();
    let replica = Setup::pinion(1).start();
    replica.connect().run(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
    replica.connect().wait_for_info("master_link_status", "up");
    master
        .connect()
        .pipeline(["JSON.SET k $ [1,2]", "DEBUG REPLICATE JSON.ARRPOP k FORMAT EXPAND $"]);
    replica.connect().wait_for_reply("JSON.GET k", r#""[1]""#);
}
