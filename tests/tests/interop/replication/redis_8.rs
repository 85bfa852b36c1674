//! Arrays and Redis 8's streams on their way through replication, also to servers that lack them.

use pinion_tests::{Program, Server, Setup, wait_until};

/// Leaves pending, released and acknowledged entries, a hole from trimming, and producers' records.
const STREAM_WRITES: &[&str] = &[
    "DEL s",
    r#"EVAL "for i = 1, 12 do redis.call('XADD', 's', i, 'f', i) end" 0"#,
    "XGROUP CREATE s g 0",
    "XGROUP CREATE s h 0",
    "XREADGROUP GROUP g c COUNT 10 STREAMS s >",
    "XREADGROUP GROUP h c COUNT 10 STREAMS s >",
    "XTRIM s DELREF MAXLEN 11",
    "XACKDEL s g ACKED IDS 2 3 4",
    "XACKDEL s h ACKED IDS 1 4",
    "XACK s h 3",
    "XTRIM s ACKED MINID 9",
    "XDELEX s DELREF IDS 1 5",
    "XNACK s g SILENT IDS 3 8 7 6",
    "XREADGROUP GROUP g d COUNT 1 CLAIM 100000 STREAMS s >",
    "XCFGSET s IDMP-DURATION 5000 IDMP-MAXSIZE 2",
    "XADD s IDMP p a * f v",
    "XADD s IDMP p a * f v",
    "XADD s IDMPAUTO q * x 1 y 2",
    "ZADD z 5 a",
    "ZUNIONSTORE counts 2 z z AGGREGATE COUNT",
];

/// Redis stores integers, some fractions, short strings and long ones in four ways.
const ARRAY_WRITES: &[&str] = &[
    "DEL a",
    "ARINSERT a -7 9223372036854775807 1.0 -0.0 0.07 0.1 short a-string-of-some-length",
    r#"EVAL "for i = 1, 3000 do redis.call('ARINSERT', 'a', tostring(i * i / 7000)) end" 0"#,
    "ARMSET a 70000 x 18446744073709551614 y",
    "ARDELRANGE a 100 200",
    "ARRING ring 3 a b c d",
];

fn write(master: &Server, requests: &[&str]) {
    let mut client = master.connect();
    requests.iter().for_each(|request| drop(client.run(request)));
}

fn start(program: Program) -> Server {
    super::setup(program).start()
}

/// What shows that a server knows the messages and the order of release that it was told of.
fn bookkeeping(server: &Server) -> Vec<String> {
    let requests = [
        "XADD s IDMP p a * f v",
        "XADD s IDMPAUTO q * y 2 x 1",
        r#"EVAL "return {unpack(redis.call('XINFO', 'STREAM', 's'), 15, 24)}" 0"#,
        r#"EVAL "return redis.call('XREADGROUP', 'GROUP', 'g', 'e', 'COUNT', 1, 'CLAIM', 9, 'STREAMS', 's', '>')[1][2][1][1]" 0"#,
    ];
    let mut client = server.connect();
    requests.map(|request| client.run(request).to_string()).into()
}

#[test]
fn everything_goes_from_redis_to_pinion_and_back_in_the_stream() {
    let (redis, pinion) = (start(Program::Redis), start(Program::Pinion));
    pinion.follow(&redis);
    pinion.catch_up_with(&redis);
    for (master, replica) in [(&redis, &pinion), (&pinion, &redis)] {
        write(master, &[STREAM_WRITES, ARRAY_WRITES].concat());
        replica.assert_mirrors(master);
        let newest = master.connect().run("XREVRANGE s + - COUNT 2").to_string();
        master.connect().check("FAILOVER", "+OK");
        replica.connect().wait_for_info("role", "master");
        master.catch_up_with(replica);
        let known = bookkeeping(replica);
        assert!(known[..2].iter().all(|id| newest.contains(id)), "{known:?} {newest}");
        assert_eq!(known[3], r#""7-0""#);
    }
    assert_eq!((redis.sync_counts().0, pinion.sync_counts().0), (1, 0));
    assert!(!redis.log().contains("CRITICAL"), "{}", redis.log());
}

#[test]
fn everything_goes_from_redis_to_pinion_and_back_in_snapshots() {
    let chain = [Program::Redis, Program::Pinion, Program::Redis].map(start);
    write(&chain[0], &[STREAM_WRITES, ARRAY_WRITES].concat());
    for pair in chain.windows(2) {
        pair[1].follow(&pair[0]);
        pair[1].assert_mirrors(&pair[0]);
    }
    chain.iter().rev().for_each(|server| server.connect().check("REPLICAOF NO ONE", "+OK"));
    let expected = bookkeeping(&chain[0]);
    chain[1..].iter().for_each(|copy| assert_eq!(bookkeeping(copy), expected));
}

#[test]
fn everything_survives_a_crash_and_a_migration() {
    let setup = Setup::pinion(2);
    let mut pinion = setup.start();
    write(&pinion, &[STREAM_WRITES, ARRAY_WRITES].concat());
    let before = pinion.dump();
    pinion.kill();
    pinion.start(&setup);
    pinion.dump().assert_same(&before);
    let targets = [Program::Redis, Program::Pinion].map(start);
    for target in &targets {
        let keys = "COPY KEYS s a ring z counts";
        pinion
            .connect()
            .check(&format!(r#"MIGRATE 127.0.0.1 {} "" 0 30000 {keys}"#, target.port()), "+OK");
        target.dump().assert_same(&before);
    }
    let expected = bookkeeping(&pinion);
    targets.iter().for_each(|copy| assert_eq!(bookkeeping(copy), expected));
}

#[test]
fn valkey_gets_every_entry_and_stays_down_while_there_is_an_array() {
    let (master, early, late) =
        (start(Program::Pinion), start(Program::Valkey), start(Program::Valkey));
    early.follow(&master);
    early.catch_up_with(&master);
    write(&master, STREAM_WRITES);
    late.follow(&master);
    let mut client = master.connect();
    for replica in [&early, &late] {
        replica.catch_up_with(&master);
        for request in ["XRANGE s - +", "XPENDING s h", "ZSCORE counts a"] {
            replica.connect().check(request, &client.run(request).to_string());
        }
        let owners = r#"[6, "2-0", "10-0", [["", "2"], ["c", "3"], ["d", "1"]]]"#;
        replica.connect().check("XPENDING s g", owners);
        assert!(!replica.log().contains("CRITICAL"), "{}", replica.log());
    }
    assert_eq!(master.sync_counts(), (2, 0));

    client.run("ARSET a 0 x");
    wait_until("the master says why", || master.log().contains("is an array"));
    client.check("WAIT 1 1", "0");
    client.pipeline(["DEL a", "SET after 1"]);
    early.connect().wait_for_reply("GET after", r#""1""#);
}

#[test]
fn pinion_does_not_pass_on_to_valkey_what_valkey_would_skip() {
    let [head, middle, tail] = [Program::Redis, Program::Pinion, Program::Valkey].map(start);
    middle.follow(&head);
    write(&head, &["XADD s 1 f v", "XADD s 2 f v"]);
    middle.catch_up_with(&head);
    tail.follow(&middle);
    tail.assert_mirrors(&head);
    write(&head, &["XDELEX s IDS 1 1"]);
    wait_until("the middle says why", || middle.log().contains("cannot read"));
    assert!(!tail.log().contains("CRITICAL"), "{}", tail.log());
}
