use super::*;
use crate::{Lfu, Settings, Standalone};

const START_MS: i64 = 1_700_000_040_000;
const LRU: Policy = Policy { order: Order::LeastUsed, only_volatile: false, samples: 5 };

fn engine(settings: Settings) -> Standalone {
    Standalone::new(2, settings, START_MS)
}

fn each(engine: &mut Standalone, numbers: std::ops::Range<usize>, line: &str) -> Vec<String> {
    numbers.map(|number| engine.run(&line.replace('#', &format!("{number:05}")))).collect()
}

fn survivors(engine: &mut Standalone, numbers: std::ops::Range<usize>) -> usize {
    each(engine, numbers, "EXISTS k#").iter().filter(|reply| *reply == "1").count()
}

/// Evicts `count` keys, or as many as the policy allows.
fn evict_keys(engine: &mut Standalone, policy: Policy, count: u64) {
    let (mut evictor, end) = (Evictor::default(), engine.shard.stats.evicted_keys + count);
    while engine.shard.stats.evicted_keys < end
        && engine.with_context(|cx| evictor.step(cx, policy, 1, || false)).has_victims
    {}
}

#[test]
fn recently_used_keys_stay() {
    let mut engine = engine(Settings::default());
    each(&mut engine, 0..1000, "SET k# v");
    engine.now_ms += 20;
    each(&mut engine, 0..500, "GET k#");
    evict_keys(&mut engine, LRU, 400);
    assert_eq!((survivors(&mut engine, 0..500), survivors(&mut engine, 500..1000)), (500, 100));
}

#[test]
fn often_used_keys_outlast_newer_ones() {
    let lfu = Some(Lfu { log_factor: 10, decay_minutes: 1 });
    let mut engine = engine(Settings { lfu, ..Settings::default() });
    each(&mut engine, 0..500, "SET k# v");
    each(&mut engine, 0..500, "GET k#");
    engine.now_ms += 10_000;
    each(&mut engine, 500..1000, "SET k# v");
    evict_keys(&mut engine, LRU, 400);
    assert_eq!(survivors(&mut engine, 0..500), 500);
}

#[test]
fn a_few_volatile_keys_are_found_among_many_and_still_expire() {
    let mut engine = engine(Settings::default());
    each(&mut engine, 0..10_000, "SET k# v");
    each(&mut engine, 1..5, "EXPIRE k# 1#");
    let policy = Policy { order: Order::EarliestDeadline, only_volatile: true, samples: 5 };
    evict_keys(&mut engine, policy, 2);
    assert_eq!(survivors(&mut engine, 1..5), 2);
    engine.now_ms += 200_000_000;
    engine.with_context(|cx| cx.expire_step(0));
    evict_keys(&mut engine, policy, 10);
    assert_eq!((engine.shard.stats.expired_keys, engine.run("DBSIZE")), (2, "9996".into()));
}

#[test]
fn protected_keys_stay_and_end_the_search() {
    let mut engine = engine(Settings::default());
    each(&mut engine, 0..10, "SET k# v");
    engine.run(r#"SET "\x00pinion:slot-marker:ab" v"#);
    evict_keys(&mut engine, LRU, 100);
    assert_eq!((survivors(&mut engine, 0..10), engine.run("DBSIZE")), (0, "1".into()));
}

#[test]
fn a_step_is_bounded_and_records_its_deletions() {
    let mut engine = engine(Settings { records_effects: true, ..Settings::default() });
    engine.caller.db = 1;
    each(&mut engine, 0..5000, "SET k# v");
    engine.caller.db = 0;
    let evicted = engine.with_context(|cx| Evictor::default().step(cx, LRU, usize::MAX, || false));
    let effects = &engine.outputs.effects;
    assert!(evicted.has_victims && effects.iter().all(|effect| effect.db == 1));
    assert!((1000..=EVICTED_PER_STEP + ROUND_VICTIMS.1).contains(&effects.len()));
    assert_eq!(effects.len() as u64, engine.shard.stats.evicted_keys);
    assert!(engine.outputs.effect_bytes.starts_with(b"*2\r\n$3\r\nDEL\r\n"));
}

#[test]
fn compaction_moves_keys_and_changes_nothing_else() {
    let mut engine = engine(Settings::default());
    each(&mut engine, 0..5000, "SET k# v# EX 100");
    engine.run("HSET hash f v");
    engine.now_ms += 4000;
    let address = |engine: &mut Standalone| {
        engine.with_context(|cx| cx.peek(Key::new(b"hash")).map(Entry::as_ptr))
    };
    let (earlier, mut compaction) = (address(&mut engine), Compaction::default());
    while engine.with_context(|cx| compaction.step(cx, |_| true)) {}
    assert_ne!(address(&mut engine), earlier);
    let replies = ["OBJECT IDLETIME k00007", "TTL k00007", "GET k00007", "HGET hash f", "DBSIZE"];
    assert_eq!(replies.map(|line| engine.run(line)), ["4", "96", "\"v00007\"", "\"v\"", "5001"]);
}

#[test]
fn under_lrm_only_a_change_counts_as_a_use() {
    let mut engine = Standalone::new(1, Settings { lrm: true, ..Settings::default() }, 0);
    engine.run("MSET read 1 refused 1 changed 1");
    engine.now_ms = 64_000;
    for request in ["GET read", "TOUCH read", "SET refused 2 NX", "INCR changed"] {
        engine.run(request);
    }
    let idle =
        ["read", "refused", "changed"].map(|key| engine.run(&format!("OBJECT IDLETIME {key}")));
    assert_eq!(idle, ["64", "64", "0"]);
}
