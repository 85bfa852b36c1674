//! HOTKEYS. While tracking is on each shard keeps its own counts, and a reply adds them up.

use std::sync::Arc;
use std::time::Duration;

use pinion_engine::hot_keys::{Cost, HotKeys, Ranking, Scope};
use pinion_engine::keyspace::SLOTS;
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group};
use pinion_resp::Reply;

use crate::features::eviction::Eviction;
use crate::os::usage::ProcessorTime;
use crate::runtime::{Job, Rules, RuntimeContext};

pub const COMMANDS: &[Command] = &[START, STOP, GET, RESET];

const DEFAULT_COUNT: usize = 10;

/// A run of tracking, which is kept until the next one or a reset.
pub(super) struct Session {
    scope: Arc<Scope>,
    count: usize,
    started: Reading,
    /// Its end, and the counts that were taken from the shards then.
    ended: Option<(Reading, Vec<HotKeys>)>,
}

#[derive(Clone, Copy)]
struct Reading {
    now_ms: i64,
    time: ProcessorTime,
}

impl Reading {
    fn take(cx: &Context) -> Self {
        Self { now_ms: cx.now_ms(), time: ProcessorTime::read().unwrap_or_default() }
    }
}

impl Session {
    fn is_active(&self) -> bool {
        self.ended.is_none()
    }

    fn end(&mut self, cx: &mut Context) {
        let counts = cx.shards_mut().iter_mut().filter_map(|shard| shard.hot_keys.take());
        let counts = counts.map(|counts| *counts).collect();
        self.ended = Some((Reading::take(cx), counts));
    }
}

const START: Command = Command {
    name: "hotkeys|start",
    syntax: "METRICS count [CPU] [NET] [COUNT k] [DURATION seconds] [SAMPLE ratio] \
             [SLOTS count slot [slot ...]]",
    summary: "Starts finding the keys that cost the most time or traffic.",
    group: Group::Server,
    arity: Arity::AtLeast(2),
    flags: &[Flag::Admin, Flag::NoScript, Flag::AllShards],
    run: start,
    ..Command::BASE
};

fn start(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let eviction = Eviction::of(cx);
    let session = &mut *eviction.hot_keys.lock();
    if session.as_ref().is_some_and(Session::is_active) {
        return Err(Error::fixed("ERR hotkey tracking session already in progress"));
    }
    let (mut scope, mut count, mut seconds) = (parse_metrics(&mut args)?, DEFAULT_COUNT, None);
    while !args.is_done() {
        if args.len() < 2 {
            return Err(Error::SYNTAX);
        } else if args.keyword("COUNT") {
            let error = Error::fixed("ERR COUNT must be between 1 and 64");
            count = args.integer_in(1..=64, error)? as usize;
        } else if args.keyword("DURATION") {
            let error = Error::fixed("ERR DURATION must be between 1 and 1000000");
            seconds = Some(args.integer_in(1..=1_000_000, error)? as u64);
        } else if args.keyword("SAMPLE") {
            let error = Error::fixed("ERR SAMPLE ratio must be positive");
            scope.sample_ratio = args.integer_in(1..=i32::MAX.into(), error)? as u32;
        } else if args.keyword("SLOTS") {
            scope.slots = parse_slots(&mut args, &cx.rules())?;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    let scope = Arc::new(scope);
    for shard in cx.shards_mut() {
        shard.hot_keys = Some(Box::new(HotKeys::new(scope.clone())));
    }
    *session =
        Some(Session { scope: scope.clone(), count, started: Reading::take(cx), ended: None });
    if let Some(seconds) = seconds {
        let end = Job::on(eviction.runtime.all_shards(), move |cx| {
            let session = &mut *eviction.hot_keys.lock();
            let same =
                session.iter_mut().filter(|s| s.is_active() && Arc::ptr_eq(&s.scope, &scope));
            same.for_each(|session| session.end(cx));
        });
        eviction.runtime.submit_after(Duration::from_secs(seconds), end);
    }
    reply.ok();
    Ok(())
}

fn parse_metrics(args: &mut Args) -> Result<Scope, Error> {
    if args.len() < 2 || !args.keyword("METRICS") {
        return Err(Error::fixed("ERR METRICS parameter is required"));
    }
    let count = args.integer_in(1..=2, Error::fixed("ERR METRICS count must be > 0 and <= 2"))?;
    if args.len() < count as usize {
        return Err(Error::fixed(
            "ERR METRICS count does not match number of metric types provided",
        ));
    }
    let mut scope = Scope { time: false, traffic: false, sample_ratio: 1, slots: Vec::new() };
    for word in args.take(count as usize) {
        for (name, is_on) in [("CPU", &mut scope.time), ("NET", &mut scope.traffic)] {
            if word.eq_ignore_ascii_case(name.as_bytes()) && std::mem::replace(is_on, true) {
                return Err(Error::new(format_args!("METRICS {name} defined more than once!")));
            }
        }
    }
    let none = Error::fixed("ERR METRICS no valid metrics passed. Supported: CPU|NET");
    (scope.time || scope.traffic).then_some(scope).ok_or(none)
}

fn parse_slots(args: &mut Args, rules: &Rules) -> Result<Vec<u16>, Error> {
    if !rules.config.cluster_enabled {
        return Err(Error::fixed("ERR SLOTS parameter cannot be used in non-cluster mode"));
    }
    let error = Error::fixed("ERR SLOTS count must be between 1 and 16384");
    let count = args.integer_in(1..=SLOTS as i64, error)? as usize;
    if args.len() < count {
        return Err(Error::fixed("ERR not enough slot numbers provided"));
    }
    let mut slots = std::collections::BTreeSet::new();
    for _ in 0..count {
        let error = Error::fixed("ERR Invalid or out of range slot");
        let slot = args.integer_in(0..SLOTS as i64, error)? as u16;
        if !has_slot(rules, slot) {
            return Err(Error::new(format_args!("slot {slot} not handled by this node")));
        }
        if !slots.insert(slot) {
            return Err(Error::fixed("ERR duplicate slot number"));
        }
    }
    Ok(slots.into_iter().collect())
}

fn has_slot(rules: &Rules, slot: u16) -> bool {
    !rules.config.cluster_enabled || rules.slots.router.holds(slot)
}

const STOP: Command = Command {
    name: "hotkeys|stop",
    syntax: "",
    summary: "Stops tracking hot keys, and keeps the results.",
    arity: Arity::Exactly(2),
    run: stop,
    ..START
};

fn stop(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    match &mut *Eviction::of(cx).hot_keys.lock() {
        Some(session) if session.is_active() => {
            session.end(cx);
            reply.ok();
        }
        _ => reply.null(),
    }
    Ok(())
}

const RESET: Command = Command {
    name: "hotkeys|reset",
    summary: "Forgets the results of tracking hot keys.",
    run: reset,
    ..STOP
};

fn reset(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let session = &mut *Eviction::of(cx).hot_keys.lock();
    if session.as_ref().is_some_and(Session::is_active) {
        return Err(Error::fixed("ERR hotkey tracking session in progress, stop tracking first"));
    }
    *session = None;
    reply.ok();
    Ok(())
}

const GET: Command = Command {
    name: "hotkeys|get",
    summary: "Returns the hot keys that the latest tracking has found.",
    run: get,
    ..STOP
};

fn get(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let (session, rules) = (Eviction::of(cx).hot_keys.lock(), cx.rules());
    let Some(session) = &*session else {
        reply.null();
        return Ok(());
    };
    let (now, counts): (_, Vec<&HotKeys>) = match &session.ended {
        Some((ended, counts)) => (*ended, counts.iter().collect()),
        None => {
            (Reading::take(cx), cx.shards().iter().filter_map(|s| s.hot_keys.as_deref()).collect())
        }
    };
    let (scope, totals) = (&session.scope, totals(session, now, &counts));
    reply.array(1);
    reply.map(3 + totals.len() + usize::from(scope.time) + usize::from(scope.traffic));
    reply.bulk("tracking-active");
    reply.flag(session.is_active());
    reply.bulk("sample-ratio");
    reply.integer(scope.sample_ratio.into());
    reply.bulk("selected-slots");
    match &scope.slots[..] {
        [] => {
            write_ranges(&Vec::from_iter((0..SLOTS as u16).filter(|&s| has_slot(&rules, s))), reply)
        }
        slots => write_ranges(slots, reply),
    }
    for (name, total) in totals {
        reply.bulk(name);
        reply.integer(total as i64);
    }
    if scope.time {
        reply.bulk("by-cpu-time-us");
        write_top(Ranking::top(counts.iter().map(|c| &c.by_nanos), session.count), 1000, reply);
    }
    if scope.traffic {
        reply.bulk("by-net-bytes");
        write_top(Ranking::top(counts.iter().map(|c| &c.by_bytes), session.count), 1, reply);
    }
    Ok(())
}

/// Those of the totals that have a meaning for the session's scope.
fn totals(session: &Session, now: Reading, counts: &[&HotKeys]) -> Vec<(&'static str, u64)> {
    let [mut all, mut selected, mut sampled] = [Cost::default(); 3];
    for counts in counts {
        all += counts.all;
        selected += counts.selected;
        sampled += counts.sampled;
    }
    let (scope, started) = (&session.scope, session.started);
    let has_slots = !scope.slots.is_empty();
    let has_samples = has_slots && scope.sample_ratio > 1;
    let since = |now: Duration, then| now.saturating_sub(then).as_millis() as u64;
    let totals = [
        (has_samples, "sampled-commands-selected-slots-us", sampled.nanos / 1000),
        (has_slots, "all-commands-selected-slots-us", selected.nanos / 1000),
        (true, "all-commands-all-slots-us", all.nanos / 1000),
        (has_samples, "net-bytes-sampled-commands-selected-slots", sampled.bytes),
        (has_slots, "net-bytes-all-commands-selected-slots", selected.bytes),
        (true, "net-bytes-all-commands-all-slots", all.bytes),
        (true, "collection-start-time-unix-ms", started.now_ms as u64),
        (true, "collection-duration-ms", (now.now_ms - started.now_ms) as u64),
        (scope.time, "total-cpu-time-user-ms", since(now.time.user, started.time.user)),
        (scope.time, "total-cpu-time-sys-ms", since(now.time.system, started.time.system)),
        (scope.traffic, "total-net-bytes", sampled.bytes),
    ];
    totals.into_iter().filter_map(|(shown, name, total)| shown.then_some((name, total))).collect()
}

/// Writes each run of slots as its first and last, or as one slot.
fn write_ranges(slots: &[u16], reply: &mut Reply) {
    let runs = || slots.chunk_by(|slot, next| slot + 1 == *next);
    reply.array(runs().count());
    for run in runs() {
        let ends = &[run[0], run[run.len() - 1]][..run.len().min(2)];
        reply.array(ends.len());
        ends.iter().for_each(|&slot| reply.integer(slot.into()));
    }
}

fn write_top(top: Vec<(&[u8], u64)>, unit: u64, reply: &mut Reply) {
    reply.array(2 * top.len());
    for (name, weight) in top {
        reply.bulk(name);
        reply.integer(weight.div_ceil(unit) as i64);
    }
}
