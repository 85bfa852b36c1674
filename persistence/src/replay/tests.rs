//! What replayed commands mean, and which of them stop a replay.

use pinion_resp::split_words;

use super::*;
use crate::disk::simulated::SimulatedDisk;
use crate::log::{Catalog, Log};

fn resp(commands: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands {
        split_words(command.as_bytes()).unwrap().as_request().write_to(&mut bytes);
    }
    bytes
}

fn offline(renames: &[(&str, &str)]) -> Offline {
    let renames: Vec<_> = renames.iter().map(|&(old, new)| (old.into(), new.into())).collect();
    Offline::new(2, &renames, 0)
}

fn import(target: &mut Offline, commands: &[&str]) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, resp(commands)).unwrap();
    let aof = RedisAof::open_file(file.path()).unwrap();
    redis_aof(&aof, target).map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_failing_command_of_redis_is_skipped_even_in_a_transaction_or_a_script() {
    let target = &mut offline(&[]);
    let script = r#"EVAL "redis.call('PUBLISH','c','m') redis.call('SET','c',1) error('x')" 0"#;
    import(target, &["SET a text", "INCR a", "MULTI", "INCR a", "SET b 1", "EXEC", script])
        .unwrap();
    assert_eq!(target.engine.run("MGET a b c"), r#"["text", "1", "1"]"#);
}

#[test]
fn a_failing_command_of_a_log_is_not_skipped() {
    let target = &mut offline(&[]);
    target.begin(Reading::LOG);
    let error = target.apply(&resp(&["SET a text", "INCR a", "SET b 1"])).unwrap_err();
    assert!(error.to_string().contains("not an integer"), "{error}");
}

#[test]
fn what_cannot_be_run_stops_an_import_before_later_writes() {
    for (command, expected) in [
        ("TS.ADD k 1 1", "at byte 27: unknown command 'TS.ADD'"),
        ("SET k", "at byte 27: ERR wrong number of arguments for 'set'"),
        ("SET k v KEEPTTL NOVEL", "cannot apply 'set' with NOVEL: ERR syntax error"),
        ("ZADD z NOVEL 1 m", "cannot apply 'zadd'"),
        ("ZADD z NOVEL OTHER 1 m", "cannot apply 'zadd': ERR value is not a valid float"),
        ("XADD s NOVEL * f v", "cannot apply 'xadd'"),
        ("PEXPIREAT a 5 NOVEL", "cannot apply 'pexpireat': ERR Unsupported option NOVEL"),
        ("HPEXPIREAT h 5 NOVEL FIELDS 1 f", "cannot apply 'hpexpireat'"),
        ("LPOP l 1 NOVEL", "'lpop'"),
        ("LMOVE l m LEFT NOVEL", "cannot apply 'lmove'"),
        ("FLUSHALL NOVEL", "cannot apply 'flushall' with NOVEL"),
        ("RESTORE r 0 novel", "cannot apply 'restore': ERR DUMP payload version"),
        ("FUNCTION LOAD \"#!novel name=l\"", "cannot apply 'function|load'"),
        ("JSON.SET j $ 1 NOVEL", "cannot apply 'json.set'"),
        (r#"EVAL "redis.call('TS.ADD', 'k', 1, 1)" 0"#, "unknown command 'TS.ADD'"),
        ("SELECT 2", "at byte 27: ERR there is no database 2"),
        ("MOVE a 2", "DB index is out of range"),
        ("EVALSHA 0000000000000000000000000000000000000000 0", "NOSCRIPT"),
    ] {
        let target = &mut offline(&[]);
        let error = import(target, &["SET a 1", command, "SET b 1"]).unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert_eq!(target.engine.run("EXISTS b"), "0");
    }
}

#[test]
fn redis_writes_both_its_clients_names_and_its_own() {
    let target = &mut offline(&[("set", "put"), ("del", ""), ("config", "x"), ("incr", "up")]);
    let script = r#"EVAL "redis.call('up', 'c')" 0"#;
    import(target, &["put a 1", "SET b 1", "PUT c 1", "DEL a", script]).unwrap();
    assert_eq!(target.engine.run("MGET a b c"), r#"[nil, "1", "2"]"#);
}

#[test]
fn a_swapped_name_is_read_as_its_writer_meant_it() {
    let swap = |a, b| [(a, "spare"), (b, a), ("spare", b)];
    for (reading, expected) in [
        (Reading::LOG, r#"["y", "x"]"#),
        (Reading::LOG_WITH_PUBLIC_NAMES, r#"["x", "y"]"#),
        (Reading::REDIS_AOF, r#"["x", "y"]"#),
    ] {
        let target = &mut offline(&[swap("lpush", "rpush"), swap("del", "exists")].concat());
        target.begin(reading);
        // No EXISTS is ever logged, so this DEL is one that the writer made itself.
        target.apply(&resp(&["LPUSH list old", "DEL list", "LPUSH list x y"])).unwrap();
        assert_eq!(target.engine.run("LRANGE list 0 -1"), expected);
    }
}

#[test]
fn a_log_on_a_simulated_disk_replays_what_was_synced_before_a_power_cut() {
    let disk = SimulatedDisk::new(fastrand::Rng::with_seed(0), true);
    let writer = Log::tentative(Catalog::open(Arc::new(disk.clone())).unwrap()).unwrap();
    writer.commit(writer.cut(), None, &[]).unwrap();
    writer.append(
        crate::log::Stamp::default(),
        [&resp(&["SELECT 1"]), &resp(&["MULTI", "SET a 1", "INCR a", "EXEC"])],
    );
    writer.drain();
    writer.sync(true);
    disk.machine().cut_power();

    let target = &mut offline(&[]);
    let recovered = super::log(Recovery::open(&disk).unwrap().unwrap(), target).unwrap();
    assert_eq!(recovered.record_count, 1);
    assert_eq!(target.engine.run("GET a"), r#""2""#);
}
