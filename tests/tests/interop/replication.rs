//! Pinion as the replica and as the master of Redis and Valkey.

mod old_redis;
mod redis_8;

use std::thread;

use pinion_tests::{Program, Seed, Server, Setup, Value, env_or};

use crate::differential::random_rounds;

const WRITERS: u64 = 2;

/// The families of random requests that Valkey does not have.
const ONLY_IN_REDIS: &[&str] = &["arrays", "stream-references"];

/// Forms that the random requests lack, since their results are random or depend on the time.
const UNREPEATABLE: &[&str] = &[
    "SELECT 5",
    "DEL stream",
    "SADD set a b c d e f g h",
    "SPOP set",
    "SPOP set 2",
    "XADD stream * a 1",
    "XADD stream MAXLEN ~ 1 * a 2",
    "XGROUP CREATE stream group 0",
    "XREADGROUP GROUP group reader STREAMS stream >",
    "XTRIM stream MINID ~ 1",
    "SET brief 1 PX 1",
    "HSET fields brief 1 lasting 2",
    "HPEXPIRE fields 1 FIELDS 1 brief",
    "PUBLISH channel message",
    "SPUBLISH channel message",
    r##"FUNCTION LOAD REPLACE "#!lua name=lib\nredis.register_function('f', function() end)""##,
];

fn setup(program: Program) -> Setup {
    let setup = match program {
        Program::Pinion => Setup::pinion(4),
        _ => Setup::new(program).set("locale-collate", "C"),
    };
    setup.without_sync_delay().set("repl-backlog-size", "64mb")
}

/// Whether a request may leave a master of this make and its replica with different data for a time
/// or, whatever the replica is, for good.
fn is_unreliable(master: Program, words: &[impl AsRef<[u8]>]) -> bool {
    let has = |name: &str| words.iter().any(|it| it.as_ref().eq_ignore_ascii_case(name.as_bytes()));
    let has_negative_offset = words.windows(2).any(|pair| {
        pair[0].as_ref().eq_ignore_ascii_case(b"LIMIT") && pair[1].as_ref().starts_with(b"-")
    });
    // These cause a full sync. Valkey sorts some texts as numbers that Redis refuses to.
    let is_unrepeatable = master == Program::Valkey
        && (has("ZRANGESTORE") && has_negative_offset || has("SORT") && !has("ALPHA"));
    // A write that fails still makes the string longer, and is not passed on.
    let is_unreported = master != Program::Pinion && has("BITFIELD") && has("FAIL");
    // A false count can grow past the stream's own, which Redis allows only as a master.
    let is_false = master != Program::Valkey && (has("ENTRIESREAD") || has("ENTRIESADDED"));
    // Redis does not pass on an XDELEX that only acknowledges an entry which had gone already.
    let is_unsent = master == Program::Redis && has("XDELEX") && has("DELREF");
    is_unrepeatable || is_unreported || is_false || is_unsent
}

/// Writes keys of every type from several connections at once, and runs `meanwhile`.
fn load(master: &Server, rng: &mut fastrand::Rng, meanwhile: impl FnOnce()) {
    load_without(&[], master, rng, meanwhile);
}

fn load_without(
    families: &[&str],
    master: &Server,
    rng: &mut fastrand::Rng,
    meanwhile: impl FnOnce(),
) {
    let marks = [("pinion_version", Program::Pinion), ("valkey_version", Program::Valkey)];
    let make = marks.into_iter().find(|(field, _)| master.connect().info(field).is_some());
    let make = make.map_or(Program::Redis, |(_, make)| make);
    thread::scope(|scope| {
        for seed in (0..WRITERS).map(|_| rng.u64(..)) {
            let mut client = master.connect();
            scope.spawn(move || {
                for mut round in random_rounds(seed, env_or("PINION_ROUNDS", 2), families) {
                    round.retain(|words| !is_unreliable(make, words));
                    round.iter().for_each(|words| client.client().send(words));
                    round.iter().for_each(|_| drop(client.receive()));
                }
            });
        }
        meanwhile();
    });
    let mut client = master.connect();
    UNREPEATABLE.iter().for_each(|request| drop(client.run(request)));
    if make == Program::Pinion {
        // Valkey would refuse these as they are.
        client.run("ZADD scores 0x10 a 0x20 b");
        client.check("ZREMRANGEBYSCORE scores 0x1 0x11", "1");
    }
    client.wait_for_reply("EXISTS brief", "0");
    client.wait_for_reply("HLEN fields", "1");
}

/// Removes from a stream what Redis and Valkey tell no replica, of whatever make: consumers that
/// have claimed nothing, and how often a pending entry has been read again.
fn drop_unreplicated(value: &mut Value) {
    let Value::Map(fields) = value else { return };
    for (name, value) in fields {
        let Value::Array(items) = value else { continue };
        match name.as_str() {
            Some("groups") => items.iter_mut().for_each(drop_unreplicated),
            Some("consumers") => items.retain(|it| !it.to_string().ends_with(r#""pel-count": 0}"#)),
            Some("pending") => items
                .iter_mut()
                .for_each(|it| *it = Value::Array(it.as_items().unwrap()[..2].into())),
            _ => {}
        }
    }
}

#[track_caller]
fn assert_mirrors(replica: &Server, master: &Server) {
    replica.catch_up_with(master);
    let [expected, actual] = [master, replica].map(|server| {
        let mut dump = server.dump();
        dump.0.values_mut().for_each(|entry| drop_unreplicated(&mut entry.value));
        dump
    });
    expected.assert_same(&actual);
}

/// A full sync under load, a dropped link, and a swap of roles, after which the stream flows the
/// other way. Only the first sync may be a full one.
fn replicate(master: Program, replica: Program, is_diskless: bool) {
    let seed = Seed::from_env();
    let rng = &mut seed.rng();
    let left_out = if [master, replica].contains(&Program::Valkey) { ONLY_IN_REDIS } else { &[] };
    let mut load = |master, meanwhile: &dyn Fn()| load_without(left_out, master, rng, meanwhile);
    let diskless = if is_diskless { "yes" } else { "no" };
    let first = setup(master).set("repl-diskless-sync", diskless).start();
    let second = setup(replica).start();
    load(&first, &|| {});
    load(&first, &|| second.follow(&first));
    assert_mirrors(&second, &first);
    let (full_syncs, partial_syncs) = first.sync_counts();

    load(&first, &|| first.connect().check("CLIENT KILL TYPE replica", "1"));
    assert_mirrors(&second, &first);
    assert_eq!(first.sync_counts(), (full_syncs, partial_syncs + 1), "{}", second.log());

    first.connect().check("FAILOVER", "+OK");
    second.connect().wait_for_info("role", "master");
    first.catch_up_with(&second);
    load(&second, &|| {});
    assert_mirrors(&first, &second);
    assert_eq!(second.sync_counts(), (0, 1), "{}", first.log());
    for server in [&first, &second] {
        assert!(server.connect().run("FUNCTION LIST").to_string().contains("lib"));
        assert!(!server.log().contains("CRITICAL"), "{}", server.log());
    }
}

#[test]
fn pinion_replaces_redis() {
    replicate(Program::Redis, Program::Pinion, true);
}

#[test]
fn redis_replaces_pinion() {
    replicate(Program::Pinion, Program::Redis, true);
}

#[test]
fn pinion_replaces_valkey() {
    replicate(Program::Valkey, Program::Pinion, false);
}

#[test]
fn valkey_replaces_pinion() {
    replicate(Program::Pinion, Program::Valkey, false);
}

#[test]
fn a_chain_passes_through_pinion() {
    let seed = Seed::from_env();
    let rng = &mut seed.rng();
    let head = setup(Program::Redis).start();
    let middle = setup(Program::Pinion).replica_of(&head).start();
    let tail = setup(Program::Redis).start();
    middle.catch_up_with(&head);
    load(&head, rng, || {});
    // The stream has another database than 0 selected, and does not say so again.
    middle.catch_up_with(&head);
    tail.follow(&middle);
    tail.catch_up_with(&head);
    head.connect().pipeline(["SELECT 5", "SET late 1"]);
    load(&head, rng, || middle.connect().check("CLIENT KILL TYPE master", "1"));
    assert_mirrors(&middle, &head);
    assert_mirrors(&tail, &head);

    // The bytes are the head's own, so the tail can go on without the middle.
    tail.follow(&head);
    load(&head, rng, || {});
    assert_mirrors(&tail, &head);
    assert_eq!((head.sync_counts(), middle.sync_counts()), ((1, 2), (1, 0)));
}

/// Valkey counts a negative offset from the end of a large set, and does not cap `ENTRIESREAD`.
#[test]
fn what_servers_disagree_on_leaves_equal_data() {
    use Program::{Pinion, Redis, Valkey};
    for (makes, full_syncs) in
        [([Valkey, Pinion, Pinion], 2), ([Redis, Pinion, Pinion], 1), ([Pinion, Pinion, Valkey], 1)]
    {
        let [head, middle, tail] =
            makes.map(|make| setup(make).set("zset-max-listpack-entries", 0).start());
        middle.follow(&head);
        middle.catch_up_with(&head);
        tail.follow(&middle);
        tail.catch_up_with(&head);
        let mut client = head.connect();
        client.run("XADD s 1-1 f v");
        client.run("XGROUP CREATE s g 0 ENTRIESREAD 9");
        [&middle, &tail].iter().for_each(|replica| replica.assert_mirrors(&head));
        client.run("ZADD z 1 a 2 b 3 c");
        client.run("ZRANGESTORE copy z 0 9 BYSCORE LIMIT -2 5");
        client.wait_for_info("sync_full", full_syncs);
        [&middle, &tail].iter().for_each(|replica| replica.assert_mirrors(&head));
        assert_eq!(head.sync_counts().0, full_syncs, "{makes:?}");
        assert_eq!(middle.log().contains("negative LIMIT offset"), full_syncs > 1, "{makes:?}");
    }
}

#[test]
fn wait_counts_replicas_of_either_make() {
    for makes in [[Program::Pinion, Program::Redis], [Program::Valkey, Program::Pinion]] {
        let [master, replica] = makes.map(|make| setup(make).set("appendonly", "yes").start());
        replica.follow(&master);
        replica.catch_up_with(&master);
        let mut client = master.connect();
        client.run("SET k v");
        client.check("WAIT 1 0", "1");
        replica.connect().check("GET k", "\"v\"");
        client.check("WAITAOF 1 1 0", "[1, 1]");
    }
}

#[test]
fn a_redis_that_restarts_empty_does_not_wipe_pinion() {
    let forgetful = setup(Program::Redis).set("save", "");
    let mut master = forgetful.start();
    let replica = setup(Program::Pinion).replica_of(&master).start();
    master.connect().run("SET k v");
    replica.assert_mirrors(&master);
    master.kill();
    master.start(&forgetful);
    master.connect().run("SET other v");
    replica.connect().wait_for_info("master_sync_refused", 1);
    replica.connect().check("GET k", "\"v\"");
}
