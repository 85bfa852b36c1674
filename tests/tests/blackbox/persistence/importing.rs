//! Redis's files as they are found: stale, edited, or with commands that fail.

use std::fs;
use std::time::UNIX_EPOCH;

use pinion_resp::write_request;
use pinion_tests::{Server, Setup, Tool, wait_until};

use super::assert_mentions;

fn aof(commands: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands {
        write_request(&mut bytes, command.split(' ').collect::<Vec<_>>());
    }
    bytes
}

fn logging() -> Setup {
    Setup::pinion(2).set("appendonly", "yes")
}

fn check(server: &Server) -> Tool {
    Tool::new(["check"]).arg(server.dir())
}

#[test]
fn a_failing_command_in_an_append_only_file_is_skipped() {
    let file = aof(&["SET a text", "INCR a", "MULTI", "LPOP a", "SET b 1", "EXEC", "SET c 1"]);
    let mut server = Server::stopped();
    fs::write(server.dir().join("appendonly.aof"), file).unwrap();
    assert_mentions(&check(&server).run(), "OK, 3 keys");
    server.start(&logging());
    server.connect().check("MGET a b c", r#"["text", "1", "1"]"#);
    assert_mentions(&server.log(), "failed and is skipped (2 so far): WRONGTYPE");
}

#[test]
fn an_unknown_command_is_named_with_its_file_and_byte() {
    let file = aof(&["SET a 1", "wipe", "SET b 1"]);
    let mut server = Server::stopped();
    let refusal = server.start_failure(&logging().file("appendonly.aof", file));
    for text in [refusal, check(&server).failure()] {
        assert_mentions(&text, "appendonly.aof: at byte 27: unknown command 'wipe'");
    }
    let rename = ["--rename-command", "FLUSHDB", "wipe"];
    assert_mentions(&check(&server).args(rename).run(), "OK, 1 keys");
    server.start(&logging().args(rename));
    server.connect().check("MGET a b", r#"[nil, "1"]"#);
}

#[test]
fn a_replica_skips_a_failing_command_and_applies_nothing_after_an_unknown_one() {
    let master = Setup::pinion(2).set("enable-debug-command", "yes").without_sync_delay().start();
    let replica = Setup::pinion(2).replica_of(&master).start();
    replica.catch_up_with(&master);
    let client = &mut master.connect();
    client.pipeline(["SET a text", "DEBUG REPLICATE INCR a", "SET b 1"]);
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (1, 0));

    // The full sync that follows would hide what the replica has applied.
    client.run("CONFIG SET repl-diskless-sync-delay 1000");
    client.pipeline(["SET early 1", "DEBUG REPLICATE TS.ADD k v", "SET late 1"]);
    wait_until("the link breaks", || replica.log().contains("unknown command 'TS.ADD'"));
    replica.connect().check("MGET early late", r#"["1", nil]"#);
}

#[test]
fn an_option_that_pinion_lacks_stops_an_import_and_a_replica() {
    const EXPECTED: &str = "cannot apply 'set' with NOVEL";
    let mut server = Server::stopped();
    let file = aof(&["SET a 1", "MULTI", "SET a 2 NOVEL", "EXEC"]);
    let refusal = server.start_failure(&logging().file("appendonly.aof", file));
    for text in [refusal, check(&server).failure()] {
        assert_mentions(&text, EXPECTED);
    }

    let master = Setup::pinion(2).set("enable-debug-command", "yes").without_sync_delay().start();
    let replica = Setup::pinion(2).replica_of(&master).start();
    replica.catch_up_with(&master);
    master.connect().run("DEBUG REPLICATE SET a 2 NOVEL");
    wait_until("the link breaks", || replica.log().contains(EXPECTED));
    wait_until("the next sync is a full one", || master.sync_counts().0 == 2);
}

#[test]
fn an_append_only_file_with_changed_line_ends_is_refused() {
    let mut file = aof(&["SET a 1", "SET b 1"]);
    file.retain(|&byte| byte != b'\r');
    let mut server = Server::stopped();
    let refusal = server.start_failure(&logging().file("appendonly.aof", file));
    for text in [refusal, check(&server).failure()] {
        assert_mentions(&text, "at byte 0: a line ends in LF, not CRLF");
    }
}

#[test]
fn the_configuration_and_not_the_files_times_says_what_is_imported() {
    let saver = Setup::pinion(1).start();
    saver.connect().pipeline(["SET k snapshot", "SAVE"]);
    let snapshot = fs::read(saver.dir().join("dump.rdb")).unwrap();
    for (options, is_aof_old, expected) in [
        (&[][..], false, r#""snapshot""#),
        (&["--appendonly", "no"], false, r#""snapshot""#),
        (&["--appendonly", "yes"], true, r#""aof""#),
    ] {
        let mut server = Server::stopped();
        let path = server.dir().join("appendonly.aof");
        fs::write(server.dir().join("dump.rdb"), &snapshot).unwrap();
        fs::write(&path, aof(&["SET k aof"])).unwrap();
        if is_aof_old {
            fs::File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
        }
        let mut exported = Server::stopped();
        let output = exported.dir().join("dump.rdb");
        let export = Tool::new(["export"]).arg(server.dir()).arg(output).args(options);
        server.start(&Setup::pinion(2).args(options));
        server.connect().check("GET k", expected);
        assert_eq!(server.log().contains("appendonly.aof is left out"), options.is_empty());

        server.kill();
        drop(fs::remove_dir_all(server.dir().join("appendonlydir")));
        export.run();
        exported.start(&Setup::pinion(1));
        exported.connect().check("GET k", expected);
    }
}
