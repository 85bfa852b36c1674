//! A small request must not cost as much as its whole value or table.
//!
//! These count the bytes that a request allocates, which is what a hidden copy shows in. COPY shares a
//! value in the same way as a snapshot does.

use pinion_engine::{Key, Settings, Standalone};
use pinion_resp::OwnedRequest;

/// Each value here is over ten times this.
const SMALL_BYTES: u64 = 400 << 10;

fn engine() -> Standalone {
    Standalone::new(1, Settings::default(), 0)
}

/// Runs a request in which `@` stands for `long`.
fn run(engine: &mut Standalone, line: &str, long: &str) {
    let words = line.split(' ').map(|word| word.replace('@', long));
    let (request, mut reply) = (words.collect::<OwnedRequest>(), Vec::new());
    assert!(engine.execute(request.as_request(), &mut reply), "{line}: {}", reply.escape_ascii());
}

#[track_caller]
fn assert_small(engine: &mut Standalone, line: &str, long: &str) {
    let used = allocation_counter::measure(|| run(engine, line, long));
    assert!(used.bytes_total < SMALL_BYTES, "{line} allocated {} bytes", used.bytes_total);
}

/// Builds `k` by `count` requests, in which `#` stands for their number. Then each of `requests`
/// meets it while a copy shares it.
fn check_shared(build: &str, count: usize, long: &str, requests: &str) {
    let engine = &mut engine();
    for number in 1..=count {
        build
            .split("; ")
            .for_each(|line| run(engine, &line.replace('#', &number.to_string()), long));
    }
    for request in requests.split("; ") {
        assert_small(engine, "COPY k copy REPLACE", "");
        assert_small(engine, request, long);
    }
}

#[test]
fn a_shared_string_is_changed_and_read_in_part() {
    let requests = "SETBIT k 70000000 1; SETRANGE k 65535 ab; APPEND k tail; SETBIT k 135000000 1; \
        BITFIELD k INCRBY u32 524280 1; GETRANGE k 65530 65540; GETBIT k 9; BITCOUNT k 9 99; \
        BITPOS k 1; STRLEN k; EXPIRE k 99; PERSIST k; DELIFEQ k x; OBJECT ENCODING k";
    check_shared("SETRANGE k 16777216 x", 1, "", requests);
}

#[test]
fn a_shared_collection_of_many_elements_is_changed_in_part() {
    let filler = &"x".repeat(60);
    for (build, requests) in [
        ("RPUSH k @#", "RPUSH k a; LPOP k; LSET k 5000 a; LINSERT k BEFORE a b; LTRIM k 1 -2"),
        ("SADD k @#", "SADD k a; SREM k a"),
        ("HSET k # @", "HSET k a 1; HINCRBY k a 1; HPEXPIRE k 9 FIELDS 1 7; HDEL k 7"),
        ("ZADD k # @#", "ZADD k 5 a; ZINCRBY k 9 a; ZPOPMIN k; ZREM k a"),
        ("XADD k #-1 f @", "XADD k 99999-1 f v; XDEL k 500-1; XTRIM k MAXLEN 69990"),
        ("ARINSERT k @#", "ARSET k 500 a; ARINSERT k a; ARDELRANGE k 9 900; ARSEEK k 9"),
    ] {
        check_shared(build, 70_000, filler, requests);
    }
}

#[test]
fn a_shared_collection_of_long_elements_is_changed_in_part() {
    let long = &"x".repeat(20_000);
    for (build, requests) in [
        ("HSET k # @", "HSET k a 1; HSET k 7 @; HDEL k 8"),
        ("HSET k @# 1; HPEXPIRE k 99 FIELDS 1 @#", "HPERSIST k FIELDS 1 @7"),
        ("SADD k @#", "SADD k a; SREM k @7"),
        ("ZADD k # @#", "ZADD k 5 a; ZINCRBY k 9 @7"),
        ("RPUSH k @#", "RPUSH k a; LPOP k; LSET k 50 a"),
        ("ARINSERT k @#", "ARSET k 7 a; ARDEL k 200"),
        ("XADD k #-1 f @", "XADD k 9999-1 f v; XDEL k 50-1"),
    ] {
        check_shared(build, 250, long, requests);
    }
}

#[test]
fn a_shared_stream_with_many_groups_and_consumers_is_changed_in_part() {
    let build = "XGROUP CREATE k g# 0 MKSTREAM; XADD k #-1 f v; XREADGROUP GROUP g1 c# STREAMS k >";
    let requests = "XACK k g1 7-1; XCLAIM k g1 c1 0 8-1; XAUTOCLAIM k g1 c2 0 0 COUNT 1; \
        XREADGROUP GROUP g2 c COUNT 1 STREAMS k >; XGROUP DELCONSUMER k g1 c9; XGROUP DESTROY k g3; \
        XNACK k g1 FAIL IDS 1 20-1; XREADGROUP GROUP g1 c1 COUNT 2 CLAIM 0 STREAMS k >; \
        XACKDEL k g1 DELREF IDS 1 30-1";
    check_shared(build, 10_000, "", requests);
}

#[test]
fn a_shared_bloom_filter_is_changed_in_part() {
    check_shared("BF.RESERVE k 0.2 20000000", 1, "", "BF.ADD k item");
}

#[test]
fn a_shared_document_is_changed_and_read_in_part() {
    let user = |id| format!(r#"{{"id":{id},"name":"{}"}}"#, "x".repeat(100));
    let list = (0..20_000).map(user).collect::<Vec<_>>().join(",");
    let map = (0..20_000).map(|id| format!(r#""{id}":{}"#, user(id))).collect::<Vec<_>>().join(",");
    let requests = "JSON.NUMINCRBY k $.list[9000].id 1; JSON.ARRINSERT k list 5 1; \
        JSON.ARRPOP k list 0; JSON.ARRTRIM k list 1 -2; JSON.SET k $.map.new 1; JSON.DEL k map.7; \
        JSON.MERGE k map {\"8\":{\"id\":null}}; JSON.GET k $.map.9; JSON.CLEAR k list[7,8]";
    check_shared("JSON.SET k $ @", 1, &format!(r#"{{"list":[{list}],"map":{{{map}}}}}"#), requests);
}

#[test]
fn a_shared_sketch_is_changed_in_part() {
    check_shared("CF.RESERVE k 20000000", 1, "", "CF.ADD k item; CF.DEL k item");
    check_shared("CMS.INITBYDIM k 1000000 4", 1, "", "CMS.INCRBY k item 1");
    let engine = &mut engine();
    run(engine, "TOPK.RESERVE k 5000 500000 2 0.9", "");
    (0..5_000).for_each(|number| run(engine, &format!("TOPK.ADD k @{number}"), &"x".repeat(200)));
    assert_small(engine, "COPY k copy", "");
    assert_small(engine, "TOPK.INCRBY k item 5", "");
}

#[test]
fn a_shared_vector_set_is_changed_and_searched_in_part() {
    let add = "VADD k VALUES 2 # 3000 @# M 4 EF 4";
    let requests = "VADD k VALUES 2 1 1 new M 4; VADD k VALUES 2 1 2 @7 M 4; VREM k @8; \
        VSETATTR k @9 {}; VSIM k ELE new; VRANGE k - + 5; VRANDMEMBER k 5";
    check_shared(add, 6_000, &"x".repeat(700), requests);
}

/// A hash of `len` fields, of which every tenth has expired.
fn hash_with_expired_fields(len: usize, deletes_expired: bool) -> Standalone {
    let mut engine = engine();
    for number in 0..len {
        engine.run(&format!("HSET k {number} v"));
        if number % 10 == 0 {
            engine.run(&format!("HPEXPIREAT k 5 FIELDS 1 {number}"));
        }
    }
    engine.shard.settings.deletes_expired = deletes_expired;
    engine.now_ms = 6;
    engine
}

#[test]
fn a_replica_hides_expired_fields_without_copying_the_hash() {
    let engine = &mut hash_with_expired_fields(50_000, false);
    for request in [
        "HGET k 1",
        "HMGET k 1 10",
        "HEXISTS k 1",
        "HLEN k",
        "HTTL k FIELDS 1 1",
        "HRANDFIELD k",
        "HRANDFIELD k -5",
        "HSCAN k 0",
        "EXISTS k",
        "TYPE k",
        "TTL k",
    ] {
        assert_small(engine, request, "");
    }
}

#[test]
fn no_read_shows_an_expired_field() {
    for len in [20, 2000] {
        let engine = &mut hash_with_expired_fields(len, false);
        assert_eq!(engine.run("HLEN k"), (len / 10 * 9).to_string());
        assert_eq!(engine.run("HMGET k 10 11"), r#"[nil, "v"]"#);
        assert_eq!(engine.run("HTTL k FIELDS 2 10 11"), "[-2, -1]");
        engine.run("RPUSH list k");
        assert_eq!(engine.run("SORT_RO list BY nosort GET *->10 GET *->11"), r#"[nil, "v"]"#);
        for request in
            ["HGETALL k", "HKEYS k", "HRANDFIELD k 99", "HRANDFIELD k -99", "HRANDFIELD k 9999"]
        {
            assert!(!engine.run(request).contains("0\""), "{request} on {len} fields");
        }
        assert!(!engine.run("HSCAN k 0 COUNT 9999")[4..].contains("0\""));
    }
}

#[test]
fn a_read_on_a_master_deletes_only_some_of_many_expired_fields() {
    let engine = &mut hash_with_expired_fields(30_000, true);
    assert_eq!(engine.run("HLEN k"), "27000");
    assert!((1..3000).contains(&engine.shard.stats.expired_fields));
}

#[test]
fn a_write_meets_each_watcher_once() {
    let engine = &mut engine();
    for id in 1..=100 {
        engine.caller.client.id = id;
        engine.with_context(|cx| cx.watch(Key::new(b"k")));
    }
    engine.run("SET k 1");
    assert_eq!(engine.with_context(|cx| cx.watch_counts()), (100, 0));
    assert!(!engine.with_context(|cx| cx.unwatch(7)));
}
