//! Data directories that released versions wrote open whole. See `tests/fixtures`.

use std::fs;
use std::path::Path;
use std::process::Command;

use pinion_tests::{Server, Setup, Tool};

use super::{assert_mentions, await_rewrite};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/0.1.0");

const CONTENTS: &[(&str, &str)] = &[
    ("MGET string number volatile", r#"["text\x00\xff\r\n", "-12345", "v"]"#),
    ("GETRANGE long 19999 -1", r#""\x00end""#),
    ("PEXPIRETIME volatile", "4000000000000"),
    ("BITPOS bitmap 1", "100"),
    ("PFCOUNT sketch", "4"),
    ("LRANGE list 0 -1", r#"["first", "a", "1", "c"]"#),
    ("SORT integers", r#"["1", "2", "3"]"#),
    ("SORT set ALPHA", r#"["a", "b"]"#),
    ("HMGET hash f n", r#"["v", "1"]"#),
    ("ZRANGE zset 0 -1 WITHSCORES", r#"["b", "-inf", "a", "1.5", "c", "16"]"#),
    ("GEOHASH places Palermo", r#"["sqc8b49rny0"]"#),
    ("XRANGE stream - +", r#"[["1-1", ["f", "v"]], ["2-1", ["g", "w"]]]"#),
    ("XPENDING stream group", r#"[1, "2-1", "2-1", [["reader", "1"]]]"#),
    ("XREADGROUP GROUP group reader STREAMS stream >", "nil[]"),
    (
        "XADD stream 3-1 f v",
        "-ERR The ID specified in XADD is equal or smaller than the target stream top item",
    ),
    ("BF.MEXISTS bloom a b c d e f", "[1, 1, 1, 1, 1, 0]"),
    ("BF.CARD bloom", "5"),
    ("LOCK.ACQUIRE lock rival 1000", "nil[]"),
    (
        r#"EVAL "return redis.call('LOCK.ACQUIRE', 'lock', 'owner', 3000000000000) - redis.call('GET', 'token')" 0"#,
        "0",
    ),
    ("CACHE.GET cached 1000", r#"["hit", "loaded"]"#),
    ("FCALL answer 0", "42"),
];

const FIELD_TTLS: &[(&str, &str)] = &[
    ("HMGET fields lasting expiring", r#"["1", "2"]"#),
    ("HPEXPIRETIME fields FIELDS 2 lasting expiring", "[-1, 4000000000000]"),
];
const KEYS_WITHOUT_FIELD_TTLS: i64 = 17;

fn unpack(name: &str) -> Server {
    let server = Server::stopped();
    let archive = Path::new(FIXTURES).join(name).with_extension("tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "-xzf"]).arg(archive).current_dir(server.dir());
    assert!(tar.status().unwrap().success());
    server
}

fn assert_whole(server: &Server, has_field_ttls: bool) {
    let client = &mut server.connect();
    for db in [0, 1] {
        client.run(&format!("SELECT {db}"));
        assert_eq!(client.integer("DBSIZE"), KEYS_WITHOUT_FIELD_TTLS + i64::from(has_field_ttls));
        for (request, expected) in
            CONTENTS.iter().chain(FIELD_TTLS.iter().filter(|_| has_field_ttls))
        {
            client.check(request, expected);
        }
        // A lease ends with the process that granted it.
        assert_mentions(&client.call("CACHE.GET leased 1000 WAIT 0").to_string(), "load");
    }
}

/// Opens a directory with the tools and with a server, and then again after a crash of that server.
fn open(mut server: Server, first_setup: &Setup, tool_options: &[&str], has_field_ttls: bool) {
    let tool = |name| Tool::new([name]).args(tool_options).arg(server.dir());
    assert_mentions(&tool("check").run(), "OK");
    let mut exported = Server::stopped();
    tool("export").arg(exported.dir().join("dump.rdb")).run();
    exported.start(&Setup::pinion(1));
    assert_whole(&exported, has_field_ttls);
    for setup in [first_setup, &Setup::pinion(3)] {
        server.start(setup);
        assert_whole(&server, has_field_ttls);
        server.kill();
    }
}

#[test]
fn a_directory_opens_after_a_clean_stop() {
    open(unpack("stopped"), &Setup::pinion(2), &[], true);
}

#[test]
fn a_directory_opens_after_a_crash() {
    open(unpack("killed"), &Setup::pinion(2), &[], true);
}

#[test]
fn an_upgraded_log_has_a_history_from_its_upgrade_on() {
    let mut server = unpack("killed");
    let mut exported = Server::stopped();
    let export = |server: &Server, time: &str| {
        Tool::new(["export", "--until", time])
            .args([server.dir(), &exported.dir().join("dump.rdb")])
    };
    assert_mentions(&export(&server, "now").failure(), "format 1");
    assert!(Tool::new(["log"]).arg(server.dir()).run().starts_with("- "));

    server.start(&Setup::pinion(2));
    let client = &mut server.connect();
    client.pipeline(["FLUSHALL", "BGREWRITEAOF"]);
    await_rewrite(client);
    export(&server, &client.info("aof_earliest_restorable_time").unwrap()).run();
    exported.start(&Setup::pinion(1));
    assert_whole(&exported, true);
}

#[test]
fn snapshots_of_both_versions_open() {
    open(unpack("snapshot"), &Setup::pinion(2), &[], false);
    let mut server = unpack("stopped");
    server.start(&Setup::pinion(2).set("appendonly", "no"));
    assert_whole(&server, true);
}

#[test]
fn a_log_with_renamed_commands_needs_the_renames_only_once() {
    let mut server = unpack("renamed");
    let refusal = server.start_failure(&Setup::pinion(2));
    for text in [refusal, Tool::new(["check"]).arg(server.dir()).failure()] {
        assert_mentions(&text, ".log: at byte ");
        assert_mentions(&text, "unknown command 'wipe'. If `rename-command` gave it this name");
    }
    let renames = fs::read_to_string(Path::new(FIXTURES).join("renames.conf")).unwrap();
    let options = renames.replace("rename-command", "--rename-command");
    let options: Vec<_> = options.split_whitespace().collect();
    open(server, &Setup::pinion(2).config(&renames), &options, true);
}
