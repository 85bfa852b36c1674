//! The probabilistic types across restarts and replication.

use std::ops::Range;

use pinion_tests::{Server, Setup};

/// With queries between the writes, and with counters that decay at random.
fn work(server: &Server, rounds: Range<u32>) {
    let requests = rounds.flat_map(|round| {
        let item = round * round % 211;
        [
            format!("CF.INSERT cuckoo CAPACITY 64 ITEMS {round} {item}"),
            format!("CF.DEL cuckoo {item}"),
            format!("CMS.INCRBY counts {item} {round}"),
            "CMS.MERGE sum 2 sum counts".into(),
            format!("TOPK.INCRBY top {item} {} {round} 1", round % 9),
            format!("TDIGEST.ADD digest {item} {round}.5"),
            "TDIGEST.QUANTILE digest 0.5".into(),
            "TDIGEST.MERGE union 1 digest".into(),
        ]
    });
    let replies = server.connect().pipeline(requests);
    assert_eq!(replies.iter().find(|reply| reply.as_error().is_some()), None);
}

#[test]
fn a_replica_and_the_log_go_on_exactly_from_a_snapshot() {
    let mut master = Setup::pinion(4).without_sync_delay().start();
    master.connect().pipeline([
        "CMS.INITBYPROB counts 0.1 0.1",
        "CMS.INITBYDIM sum 20 4",
        "TOPK.RESERVE top 5",
        "TDIGEST.CREATE digest COMPRESSION 10",
    ]);
    work(&master, 0..150);
    let replica = Setup::pinion(2).replica_of(&master).start();
    replica.catch_up_with(&master);
    work(&master, 150..300);
    let before = master.dump();
    replica.catch_up_with(&master);
    replica.dump().assert_same(&before);
    master.kill();
    master.start(&Setup::pinion(2));
    master.dump().assert_same(&before);
}

#[test]
fn filters_replay_alike_under_other_settings() {
    let settings = Setup::pinion(2).set("bf-error-rate", "0.2").set("bf-expansion-factor", "0");
    let mut server = settings.set("cf-bucket-size", "1").set("cf-initial-size", "4").start();
    let mut client = server.connect();
    client.check("BF.ADD added a", "1");
    client.check("BF.RESERVE reserved 0.1 10", "+OK");
    client.check("BF.RESERVE fixed 0.1 10 NONSCALING", "+OK");
    client.check("CF.ADD cuckoo a", "1");
    client.check("CF.INSERT layered CAPACITY 2 ITEMS a a a a a", "[1, 1, 1, 1, 1]");
    client.check("CF.ADD layered b", "1");
    let before = server.dump();
    server.kill();
    server.start(&Setup::pinion(2).set("cf-max-expansions", "1"));
    server.dump().assert_same(&before);
}

#[test]
fn a_write_that_failed_for_one_item_replays() {
    let mut server = Setup::pinion(2).start();
    let mut client = server.connect();
    let full = "[1, -ERR non scaling filter is full]";
    client.check("BF.INSERT bloom CAPACITY 1 NONSCALING ITEMS a b", full);
    client.pipeline(["CMS.INITBYDIM counts 99 2", "TOPK.RESERVE top 1"]);
    client.check("CMS.INCRBY counts a 1 b 4294967295", "[1, -CMS: INCRBY overflow]");
    assert!(client.call("TOPK.INCRBY top a 1 b -1").to_string().starts_with("[nil, -TopK:"));
    let before = server.dump();
    server.kill();
    server.start(&Setup::pinion(2));
    server.dump().assert_same(&before);
}
