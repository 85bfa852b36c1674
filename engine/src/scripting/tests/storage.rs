//! The script cache, and restoring libraries.

use pinion_resp::OwnedRequest;

use super::{assert_fails, engine, eval, send};
use crate::Standalone;
use crate::scripting::RestorePolicy;
use crate::scripting::cache::sha_of;

fn is_cached(engine: &mut Standalone, source: &str) -> bool {
    send(engine, &[&b"SCRIPT"[..], b"EXISTS", &sha_of(source.as_bytes())]) == "[1]"
}

fn library(name: &str, function: &str, result: u8) -> Vec<u8> {
    format!(
        "#!lua name={name}\nredis.register_function('{function}', function() return {result} end)"
    )
    .into_bytes()
}

#[test]
fn eval_evicts_the_least_recently_used_of_its_own_scripts() {
    let engine = &mut engine();
    send(engine, &["SCRIPT", "LOAD", "return 'loaded'"]);
    eval(engine, "return 'promoted'");
    send(engine, &["SCRIPT", "LOAD", "return 'promoted'"]);
    for number in (1..=500).chain([1, 501]) {
        eval(engine, &format!("return {number}"));
    }
    for kept in ["'loaded'", "'promoted'", "1", "3", "501"] {
        assert!(is_cached(engine, &format!("return {kept}")), "{kept}");
    }
    assert!(!is_cached(engine, "return 2"));
    let summary = engine.shard.shared.scripts.summary();
    assert_eq!((summary.cached_scripts, summary.evicted_scripts), (502, 1));
}

#[test]
fn a_thread_forgets_compiled_scripts_and_compiles_them_again() {
    let engine = &mut engine();
    for number in (0..5000).chain([0]) {
        assert_eq!(eval(engine, &format!("return {number}")), number.to_string());
    }
    assert!(engine.shard.shared.scripts.summary().eval_interpreter_bytes < 1 << 20);
}

#[test]
fn a_restore_is_all_or_nothing() {
    let engine = &mut engine();
    let shared = engine.shard.shared.clone();
    let loaded = [library("a", "f", 1), library("b", "g", 2)];
    let restore = |sources: &[Vec<u8>], policy| shared.scripts.restore_libraries(sources, policy);
    assert_eq!(restore(&loaded, RestorePolicy::Append), Ok(()));
    for (second, policy, error) in [
        (library("a", "i", 3), RestorePolicy::Append, "Library a already exists"),
        (library("a", "G", 3), RestorePolicy::Replace, "Function G already exists"),
        (library("d", "h", 3), RestorePolicy::Flush, "Function h already exists"),
        (b"#!lua name=d\n+".to_vec(), RestorePolicy::Flush, "Error compiling function"),
    ] {
        let refusal = restore(&[library("c", "h", 3), second], policy).expect_err(error);
        assert!(refusal.to_string().contains(error), "{refusal}");
        assert_eq!(shared.scripts.library_sources(), loaded);
        assert_eq!([engine.run("FCALL f 0"), engine.run("FCALL g 0")], ["1", "2"]);
    }
    let swapped = [library("a", "g", 4), library("b", "f", 5)];
    assert_eq!(restore(&swapped, RestorePolicy::Replace), Ok(()));
    assert_eq!([engine.run("FCALL f 0"), engine.run("FCALL g 0")], ["5", "4"]);
    assert_eq!(restore(&[library("c", "g", 6)], RestorePolicy::Flush), Ok(()));
    assert_eq!(engine.run("FCALL g 0"), "6");
    assert_fails(engine.run("FCALL f 0"), "Function not found");
}

#[test]
fn only_scripts_that_declare_no_writes_run_during_a_pause() {
    let engine = &mut engine();
    let reader = "#!lua flags=no-writes\nreturn 1";
    let sha = send(engine, &["SCRIPT", "LOAD", reader]);
    let source = "#!lua name=a\nredis.register_function('writer', function() end)
        redis.register_function{function_name='reader', callback=function() end, flags={'no-writes'}}";
    send(engine, &["FUNCTION", "LOAD", source]);
    let shared = &engine.shard.shared;
    for (name, script, expected) in [
        ("EVAL", "return 1", true),
        ("EVAL", reader, false),
        ("EVAL_RO", "return 1", false),
        ("EVALSHA", sha.trim_matches('"'), false),
        ("EVALSHA", "unknown", true),
        ("FCALL", "writer", true),
        ("FCALL", "reader", false),
    ] {
        let request = OwnedRequest::from_iter([name, script, "0"]);
        let command = shared.commands.named(name.as_bytes()).expect("a known command");
        assert_eq!(
            shared.scripts.may_write(command, request.as_request()),
            expected,
            "{request:?}"
        );
    }
}

#[test]
fn the_size_of_an_interpreter_is_exact_and_stays_small() {
    let engine = &mut engine();
    let mut sizes = Vec::new();
    send(engine, &["SCRIPT", "FLUSH"]);
    for _ in 0..5000 {
        send(engine, &["EVAL", "return redis.call('incr', KEYS[1])", "1", "x"]);
        sizes.push(engine.shard.shared.scripts.summary().eval_interpreter_bytes);
    }
    let (least, most) = (sizes.iter().min().unwrap(), sizes.iter().max().unwrap());
    assert_ne!(sizes[1], sizes[2]);
    assert!(*most < 96 << 10, "from {least} to {most} bytes");
}

#[test]
fn a_write_under_repl_none_has_no_effect_but_an_expiry_does() {
    let engine = &mut Standalone::recording(0);
    engine.run("SET old 1 PX 1");
    engine.now_ms = 5;
    let script = "redis.set_repl(redis.REPL_NONE) redis.call('incr', 'old') \
                  redis.set_repl(redis.REPL_AOF) redis.call('set', 'kept', 1) \
                  redis.set_repl(redis.REPL_NONE) redis.call('set', 'scratch', 1)";
    eval(engine, script);
    assert_eq!(engine.effects(), ["DEL old", "set kept 1"]);
    eval(engine, "redis.call('del', 'scratch')");
    assert_eq!(engine.effects(), ["del scratch"]);
}
