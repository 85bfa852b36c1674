//! Vector sets in the log, in snapshots and on replicas. `transcripts/vector_sets.txt` has their replies.

use pinion_tests::{Connection, Setup};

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
                _ => format!("VADD {key} VALUES 6 {values} {name} M 4 EF 20 {options}"),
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
