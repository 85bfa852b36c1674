//! What transcripts cannot see: effects, and replies at a chosen time.

use fastrand::Rng;

use crate::{CallerFlags, Context, Host, Moment, NoticeKind, Recipient, Settings, Standalone};

const START_MS: i64 = 1000;

fn engine(stream_node_max_entries: usize) -> Standalone {
    let settings =
        Settings { records_effects: true, stream_node_max_entries, ..Settings::default() };
    Standalone::new(1, settings, START_MS)
}

#[track_caller]
fn assert_effects(engine: &mut Standalone, request: &str, expected: &[&str]) {
    engine.run(request);
    assert_eq!(engine.effects(), expected);
}

/// Runs a request that blocks, for a new client.
fn block(engine: &mut Standalone, request: &str) {
    engine.caller.client.id += 1;
    let (request, mut out) = (pinion_resp::split_words(request.as_bytes()).unwrap(), Vec::new());
    engine.execute(request.as_request(), &mut out);
    assert_eq!(out, b"");
}

#[test]
fn generated_ids_rise_when_the_clock_does_not() {
    let mut engine = engine(100);
    assert_eq!(engine.run("XADD s * a 1"), r#""1000-0""#);
    assert_eq!(engine.run("XADD s * a 1"), r#""1000-1""#);
    engine.now_ms = 500;
    assert_eq!(engine.run("XADD s * a 1"), r#""1000-2""#);
    engine.now_ms = 1001;
    assert_eq!(engine.run("XADD s * a 1"), r#""1001-0""#);
}

#[test]
fn effects_state_the_id_and_the_trimmed_length() {
    let engine = &mut engine(2);
    assert_effects(engine, "XADD s MAXLEN ~ 1 * a 1", &["XADD s 1000-0 a 1"]);
    assert_effects(engine, "XADD s MAXLEN ~ 1 1000-* a 2", &["XADD s 1000-1 a 2"]);
    assert_effects(engine, "XADD s MINID ~ 2000 LIMIT 2 * a 3", &["XADD s MAXLEN = 1 1000-2 a 3"]);
    assert_effects(engine, "XTRIM s MINID ~ 2000", &["XTRIM s MAXLEN = 0"]);
    assert_effects(engine, "XTRIM s MAXLEN 0", &[]);
    assert_effects(engine, "XADD t NOMKSTREAM * a 1", &[]);
}

#[test]
fn a_limit_from_a_master_is_ignored() {
    let mut engine = engine(1);
    engine.caller.flags |= CallerFlags::REPLAY;
    (0..3).for_each(|_| _ = engine.run("XADD s * a 1"));
    assert_eq!(engine.run("XTRIM s MAXLEN = 0 LIMIT 1"), "3");
}

#[test]
fn a_blocked_reader_who_has_left_gets_no_entry_and_only_those_who_might_are_checked() {
    /// Lists the clients that it is asked about, of whom the first has left.
    struct Sockets(Vec<Recipient>);

    impl Host for Sockets {
        fn is_connected(&mut self, client: Recipient) -> bool {
            self.0.push(client);
            self.0.len() > 1
        }
    }

    let engine = &mut engine(100);
    engine.run("XGROUP CREATE s g $ MKSTREAM");
    for name in ["gone", "next", "third", "fourth"] {
        block(engine, &format!("XREADGROUP GROUP g {name} BLOCK 0 STREAMS s >"));
    }
    let mut sockets = Sockets(Vec::new());
    let shards = std::slice::from_mut(&mut engine.shard);
    let mut cx = Context::new(shards, &mut engine.outputs, &mut sockets, Moment::default());
    let request = pinion_resp::split_words(b"XADD s 1-1 a 1").unwrap();
    let command = cx.commands().resolve_as(cx.caller.flags, request.as_request()).ok().unwrap();
    let mut out = Vec::new();
    let reply = &mut pinion_resp::Reply::new(&mut out, cx.caller.protocol);
    assert!(cx.execute(command, request.as_request(), None, reply));
    cx.serve_waiters();
    assert_eq!(cx.waiters().count(), 2);
    assert_eq!(sockets.0.len(), 2);
    assert_eq!(engine.run("XPENDING s g"), r#"[1, "1-1", "1-1", [["next", "1"]]]"#);
}

#[test]
fn a_blocked_group_read_has_effects_only_when_it_changes_something() {
    let engine = &mut engine(100);
    engine.run("XGROUP CREATE s g $ MKSTREAM");
    block(engine, "XREADGROUP GROUP g first BLOCK 0 STREAMS s >");
    assert_eq!(engine.effects(), ["XGROUP CREATECONSUMER s g first"]);
    block(engine, "XREADGROUP GROUP g second BLOCK 0 STREAMS s >");
    let served = [
        "XADD s 1-1 a 1",
        "XCLAIM s g first 0 1-1 TIME 1000 RETRYCOUNT 1 FORCE JUSTID",
        "XGROUP SETID s g 1-1 ENTRIESREAD 1",
    ];
    assert_effects(engine, "XADD s 1-1 a 1", &served);
    let notices = engine.outputs.notices.iter().map(|notice| (notice.recipient.id, notice.kind));
    assert!(notices.eq([(1, NoticeKind::Unblocked { wrote: true })]));
    assert_effects(engine, "XREADGROUP GROUP g first STREAMS s >", &[]);
}

#[test]
fn claims_go_by_idle_time() {
    let mut engine = engine(100);
    engine.run("XGROUP CREATE s g $ MKSTREAM");
    for id in 1..=2 {
        engine.run(&format!("XADD s {id} a 1"));
        engine.run("XREADGROUP GROUP g old STREAMS s >");
        engine.now_ms += 10;
    }
    assert_eq!(engine.run("XPENDING s g IDLE 11 - + 9"), r#"[["1-0", "old", 20, 1]]"#);
    assert_eq!(engine.run("XCLAIM s g new 21 1 2 JUSTID"), "[]");
    assert_eq!(engine.run("XAUTOCLAIM s g new 20 - JUSTID"), r#"["0-0", ["1-0"], []]"#);
    assert_eq!(engine.run("XCLAIM s g new 10 1 2 IDLE 7 JUSTID"), r#"["2-0"]"#);
    engine.now_ms += 5;
    engine.run("XREADGROUP GROUP g old STREAMS s >");
    assert_eq!(
        engine.run("XPENDING s g - + 9"),
        r#"[["1-0", "new", 5, 1], ["2-0", "new", 12, 1]]"#
    );
    assert_eq!(
        engine.run("XINFO CONSUMERS s g"),
        r#"[["name", "new", "pending", 2, "idle", 5, "inactive", 5], "#.to_owned()
            + r#"["name", "old", "pending", 0, "idle", 0, "inactive", 15]]"#
    );
}

#[test]
fn a_message_is_a_repeat_until_its_record_lapses() {
    let engine = &mut engine(100);
    assert_effects(
        engine,
        "XADD s IDMP p m MAXLEN 0 * a 1",
        &["XADD s 1000-0 a 1", "XIDMPRECORD s p m 1000-0", "XTRIM s MAXLEN = 0"],
    );
    engine.now_ms += 99_999;
    assert_eq!(engine.run("XADD s IDMP p m * a 2"), r#""1000-0""#);
    assert_eq!(engine.effects(), [""; 0]);
    engine.now_ms += 1;
    assert!(engine.run("XINFO STREAM s").contains(r#""pids-tracked", 0, "iids-tracked", 0"#));
    assert_eq!(engine.run("XADD s IDMP p m * a 2"), r#""101000-0""#);
}

#[test]
fn producers_that_have_gone_do_not_pile_up() {
    let mut engine = engine(100);
    for producer in 0..2000 {
        engine.run(&format!("XADD s IDMP {producer} m MAXLEN 1 * a 1"));
        engine.now_ms += 10_000;
    }
    let stream = engine.shard.databases()[0].entries().iter().next().unwrap();
    let records = stream.object::<crate::types::Stream>().unwrap().idempotence().unwrap();
    assert!(records.producers().len() < 50, "{}", records.producers().len());
}

#[test]
fn a_replica_takes_its_masters_word_on_repeats() {
    let mut engine = engine(100);
    engine.caller.flags |= CallerFlags::REPLAY;
    for request in
        ["XADD s IDMP p m 1000-1 a 1", "XADD s IDMP p m 1000-2 a 1", "XADD s IDMP p n * a 1"]
    {
        assert!(!engine.run(request).starts_with('-'), "{request}");
    }
    assert_eq!(engine.run("XLEN s"), "2");
}

#[test]
fn a_blocked_claimer_is_served_when_an_entry_has_been_idle_long_enough() {
    let engine = &mut engine(100);
    engine.run("XGROUP CREATE s g $ MKSTREAM");
    engine.run("XADD s 1 a 1");
    engine.run("XREADGROUP GROUP g old STREAMS s >");
    block(engine, "XREADGROUP GROUP g patient BLOCK 0 CLAIM 900 STREAMS s >");
    block(engine, "XREADGROUP GROUP g eager BLOCK 0 CLAIM 500 STREAMS s >");
    for (consumer, due_ms, count) in [("eager", 1500, 2), ("patient", 2400, 3)] {
        assert_eq!(
            engine.with_context(|cx| cx.next_retry_ms(0)).map(|ms| ms <= due_ms),
            Some(true)
        );
        engine.now_ms = due_ms;
        engine.with_context(|cx| cx.retry_step(0));
        let claim =
            format!("XCLAIM s g {consumer} 0 1-0 TIME {due_ms} RETRYCOUNT {count} FORCE JUSTID");
        assert_eq!(engine.effects(), [claim]);
    }
    assert_eq!(engine.with_context(|cx| cx.next_retry_ms(0)), None);
}

/// A write, with ids near `top_ms`.
fn random_request(rng: &mut Rng, top_ms: i64) -> String {
    const TEMPLATES: &[&str] = &[
        "XADD s * a N",
        "XADD s * a N",
        "XADD s * b N a N",
        "XADD s ID a N",
        "XADD s MAXLEN ~ 1N * a N",
        "XADD s MINID ~ ID LIMIT N * a N",
        "XTRIM s MAXLEN ~ N",
        "XTRIM s MINID ID",
        "XDEL s ID ID",
        "XSETID s ID ENTRIESADDED 1N",
        "XGROUP CREATE s NAME ID MKSTREAM",
        "XGROUP SETID s NAME ID ENTRIESREAD N0",
        "XGROUP DESTROY s x",
        "XGROUP DELCONSUMER s NAME NAME",
        "XREADGROUP GROUP NAME NAME COUNT N STREAMS s >",
        "XREADGROUP GROUP NAME NAME COUNT 2 STREAMS s s > >",
        "XREADGROUP GROUP NAME NAME NOACK COUNT 1 STREAMS s >",
        "XREADGROUP GROUP NAME NAME COUNT N STREAMS s 0",
        "XACK s NAME ID ID",
        "XCLAIM s NAME NAME N ID ID ID",
        "XCLAIM s NAME NAME 0 ID ID FORCE IDLE N LASTID ID",
        "XAUTOCLAIM s NAME NAME N ID COUNT 3",
        "XADD s IDMP NAME N * a N",
        "XADD s IDMP NAME N DELREF MAXLEN 1N * a N",
        "XADD s ACKED MAXLEN N * a N",
        "XTRIM s MINID ~ ID ACKED",
        "XDELEX s DELREF IDS 2 ID ID",
        "XDELEX s ACKED IDS 2 ID ID",
        "XACKDEL s NAME ACKED IDS 3 ID ID ID",
        "XACKDEL s NAME DELREF IDS 3 ID ID ID",
        "XNACK s NAME SILENT IDS 3 ID ID ID",
        "XNACK s NAME FATAL IDS 1 ID FORCE",
        "XREADGROUP GROUP NAME NAME COUNT 3 CLAIM N STREAMS s >",
    ];
    let words = rng.choice(TEMPLATES).unwrap().split(' ').map(|word| match word {
        "ID" => (top_ms - rng.i64(0..20)).to_string(),
        "NAME" => rng.choice(["x", "y", "z"]).unwrap().to_owned(),
        "N" | "1N" | "N0" => word.replace('N', &rng.u8(..10).to_string()),
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Everything about the stream but the layout of its nodes, the times of its consumers and the
/// count of repeats.
fn state(engine: &mut Standalone) -> Vec<String> {
    const VARYING: [&str; 5] =
        ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time", "iids-duplicates"];
    let info = engine.run("XINFO STREAM s FULL COUNT 0");
    let words: Vec<_> = info.split(", ").collect();
    let kept = words.windows(2).filter(|pair| !VARYING.contains(&pair[0].trim_matches('"')));
    kept.map(|pair| pair[1].to_owned()).collect()
}

#[test]
fn replaying_the_effects_gives_the_same_stream() {
    for seed in 0..10 {
        let (mut rng, mut master, mut replica) = (Rng::with_seed(seed), engine(3), engine(5));
        replica.caller.flags |= CallerFlags::REPLAY;
        replica.now_ms += 50_000;
        for _ in 0..300 {
            master.now_ms += rng.i64(0..2);
            let request = random_request(&mut rng, master.now_ms);
            master.run(&request);
            for effect in master.effects() {
                assert!(!replica.run(&effect).starts_with('-'), "seed {seed}: {effect}");
            }
            assert_eq!(state(&mut master), state(&mut replica), "seed {seed}: {request}");
        }
    }
}
