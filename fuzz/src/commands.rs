//! Sequences of commands, and the formats that commands read from strings.

use pinion_engine::eviction::{Compaction, Evictor, Order, Policy};
use pinion_engine::{CallerFlags, Group, Standalone};
use pinion_persistence::commands::DATA_COMMANDS;
use pinion_resp::number::parse_i64;
use pinion_resp::{OwnedRequest, Request, Value, split_words};

use crate::engine::{self, DATABASES, call, call_each};
use crate::{lines, parts};

/// Each line is a request, or a word for the server's own work. An engine that replays the effects
/// must end with the same data.
pub fn sequence(input: &[u8]) {
    let (master, replica) = (&mut engine::start(), &mut engine::start());
    replica.caller.flags |= CallerFlags::REPLAY;
    for (line, client) in lines(input).zip(1..) {
        // A client that is blocked sends nothing more.
        (master.caller.client.id, master.caller.db) = (client, 0);
        if step(master, line).is_some() {
            replay(master, replica);
        }
    }
    for db in 0..DATABASES {
        (master.caller.db, replica.caller.db) = (db, db);
        let keys = engine::keys(master);
        assert_eq!(engine::keys(replica), keys);
        for key in &keys {
            let [original, copy] = [&mut *master, replica].map(|engine| {
                (engine::describe(engine, key), call(engine, &[b"PEXPIRETIME", key]))
            });
            assert_eq!(copy, original, "{}", key.escape_ascii());
            engine::assert_restorable(master, key);
        }
    }
}

/// `None` if the line is left out.
pub fn step(engine: &mut Standalone, line: &[u8]) -> Option<()> {
    match line {
        b"WAIT" => engine.now_ms += 100_000,
        b"EXPIRE" => _ = engine.with_context(|cx| cx.expire_step(0)),
        b"COMPACT" => _ = engine.with_context(|cx| Compaction::default().step(cx, |_| true)),
        b"EVICT" => {
            let policy = Policy { order: Order::LeastUsed, only_volatile: false, samples: 5 };
            engine.with_context(|cx| Evictor::default().step(cx, policy, 1, || false));
        }
        _ => {
            let request = split_words(line).ok().filter(|words| is_brief(words.as_request()))?;
            engine::execute(engine, request.as_request());
        }
    }
    (line != b"WAIT").then_some(())
}

/// Leaves out what may rightly take a long time or much memory.
fn is_brief(request: Request) -> bool {
    let Some(Ok(command)) = (!request.is_empty()).then(|| DATA_COMMANDS.resolve(request)) else {
        return false;
    };
    let is_large = |word| parse_i64(word).is_some_and(|number| number.unsigned_abs() > 2000);
    let sized_names = ["rand", "bf.", ".reserve", "cf.insert", "cms.init"];
    let takes_size = sized_names.iter().any(|part| command.name.contains(part));
    command.group != Group::Scripting && !(takes_size && request.iter().any(is_large))
}

fn replay(master: &Standalone, replica: &mut Standalone) {
    for effect in &master.outputs.effects {
        let bytes = &master.outputs.effect_bytes[effect.bytes.clone()];
        let (words, _) = Value::parse(bytes).unwrap().unwrap();
        let request: OwnedRequest =
            words.as_items().unwrap().iter().flat_map(Value::as_bytes).collect();
        // A replica applies an effect at another time.
        (replica.caller.db, replica.now_ms) = (effect.db, master.now_ms + 7);
        let reply = engine::execute(replica, request.as_request()).expect("replay never blocks");
        assert!(reply.as_error().is_none(), "{request:?} gave {reply}");
    }
}

/// The parts are a pattern and a text.
pub fn glob(input: &[u8]) {
    use pinion_engine::glob::matches;
    let [pattern, text] = parts(input);
    if matches(pattern, text) {
        assert!(matches(&[b"*", pattern].concat(), &[b"ab", text].concat()));
    }
    let escaped: Vec<u8> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(matches(&escaped, text));
    assert_eq!(matches(&escaped, pattern), pattern == text);
}

/// The input is the value of a string.
pub fn hyperloglog(input: &[u8]) {
    let engine = &mut engine::start();
    call(engine, &[b"MSET", b"a", input, b"b", input]);
    call_each(
        engine,
        "PFCOUNT a; PFADD a 1 2 3; PFDEBUG DECODE a; PFMERGE c a b; PFDEBUG TODENSE b",
    );
}

/// A sparse and a dense HyperLogLog.
pub fn sketches() -> Vec<Vec<u8>> {
    let engine = &mut engine::start();
    call_each(engine, "PFADD a 1 2 3 4 5 6 7 8 9; PFADD b 1 2 3; PFDEBUG TODENSE b");
    [b"a", b"b"].map(|key| call(engine, &[b"GET", key]).as_bytes().unwrap().to_vec()).into()
}
