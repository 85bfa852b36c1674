//! DUMP and RESTORE between Pinion and real servers, in both directions.

use pinion_tests::{Program, Server, Setup, Value};

use super::sample::{LIBRARY, PEERS, add_field_ttls, assert_same_data, fill, run_all, strict};

/// Copies the keys of database 0 with DUMP and RESTORE, and the functions likewise.
fn copy_by_payload(from: &Server, to: &Server) {
    let (from, to) = (&mut from.connect(), &mut to.connect());
    let ok = |reply: Value| assert_eq!(reply.to_string(), "+OK");
    for key in from.run("KEYS *").as_items().unwrap() {
        let key = key.as_bytes().unwrap();
        let deadline_ms = from.call_words(&[b"PEXPIRETIME", key]).as_integer().unwrap().max(0);
        let (deadline, payload) = (deadline_ms.to_string(), from.call_words(&[b"DUMP", key]));
        let payload = payload.as_bytes().unwrap();
        ok(to.call_words(&[b"RESTORE", key, deadline.as_bytes(), payload, b"ABSTTL", b"REPLACE"]));
    }
    let functions = from.run("FUNCTION DUMP");
    ok(to.call_words(&[&b"FUNCTION"[..], b"RESTORE", functions.as_bytes().unwrap(), b"FLUSH"]));
}

#[test]
fn payloads_pass_through_pinion_between_any_two_peers() {
    for from in PEERS {
        let (source, pinion) = (strict(from).start(), Setup::pinion(4).start());
        fill(&mut source.connect());
        source.connect().run(&format!("FUNCTION LOAD {LIBRARY}"));
        let pass_on = |to: Program| {
            copy_by_payload(&source, &pinion);
            assert_same_data(&pinion, &source);
            let copy = strict(to).start();
            copy_by_payload(&pinion, &copy);
            assert_same_data(&copy, &source);
        };
        PEERS.into_iter().for_each(pass_on);
        // DUMP writes field TTLs as Redis does.
        add_field_ttls(&mut source.connect());
        pass_on(Program::Redis);
    }
}

#[test]
fn values_that_pinion_built_restore_in_both_peers() {
    let pinion = Setup::pinion(4).start();
    fill(&mut pinion.connect());
    pinion.connect().run(&format!("FUNCTION LOAD {LIBRARY}"));
    for program in PEERS {
        let copy = strict(program).start();
        copy_by_payload(&pinion, &copy);
        assert_same_data(&copy, &pinion);
    }
}

#[test]
fn stream_state_that_only_redis_8_has_is_kept() {
    let (redis, pinion) = (strict(Program::Redis).start(), Setup::pinion(1).start());
    let requests = [
        "XADD s 1-1 a 1",
        "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g c STREAMS s >",
        "XNACK s g FAIL IDS 1 1-1",
        "XADD s IDMP producer id * a 2",
    ];
    run_all(&mut redis.connect(), &requests.map(String::from));
    copy_by_payload(&redis, &pinion);
    for request in ["XPENDING s g - + 9", "XADD s IDMP producer id * a 2"] {
        assert_eq!(pinion.connect().run(request), redis.connect().run(request));
    }
}
