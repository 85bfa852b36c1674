//! `pinion check` and `pinion export`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use pinion_tests::{Server, Setup, Tool};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::{assert_mentions, edit, find_in_log, log_dir};

fn tool(name: &str, path: impl AsRef<Path>) -> Tool {
    Tool::new([name]).arg(path.as_ref())
}

/// A snapshot of one key, and a log of three.
fn running_server() -> Server {
    let server = Setup::pinion(2).start();
    let client = &mut server.connect();
    for request in ["SET a early", "SAVE", "SET b needle", "SET c last"] {
        client.run(request);
    }
    server
}

fn killed_server() -> Server {
    let mut server = running_server();
    server.kill();
    server
}

#[test]
fn check_takes_a_snapshot_a_log_or_a_directory() {
    let server = killed_server();
    let (snapshot, log) = (server.dir().join("dump.rdb"), log_dir(&server));
    let of_snapshot = format!("{}: OK, 1 keys\n", snapshot.display());
    let of_log = format!("{}: OK, 3 keys after 3 records\n", log.display());
    assert_eq!(tool("check", &snapshot).run(), of_snapshot);
    assert_eq!(tool("check", &log).run(), of_log);
    assert_eq!(tool("check", server.dir()).arg("--repair").run(), of_log.clone() + &of_snapshot);

    edit(&snapshot, |bytes| bytes.truncate(bytes.len() - 12));
    assert_mentions(&tool("check", &snapshot).failure(), "key \"a\": the data ends too early");
    assert_mentions(&tool("check", &snapshot).arg("--repair").failure(), "only a log");
    assert_mentions(&tool("check", server.dir()).failure(), "was put there or changed");
    assert_mentions(&tool("check", Server::stopped().dir()).failure(), "is not a log");
}

#[test]
fn a_log_that_is_in_use_is_left_alone() {
    let server = running_server();
    let (check, output) = (|| tool("check", log_dir(&server)), server.dir().join("out.rdb"));
    for tool in [check(), check().arg("--repair"), tool("export", server.dir()).arg(output)] {
        assert_mentions(&tool.failure(), "is using this log");
    }
}

#[test]
fn a_repair_keeps_what_precedes_the_damage_and_the_original() {
    let mut server = killed_server();
    let (segment, offset) = find_in_log(&server, "needle");
    edit(&segment, |bytes| bytes[offset] ^= 1);
    let damaged = fs::read(&segment).unwrap();
    assert_mentions(
        &tool("check", server.dir()).failure(),
        format!("{}, byte ", segment.display()),
    );
    let output = server.dir().join("out.rdb");
    assert_mentions(&tool("export", server.dir()).arg(&output).failure(), "the log is damaged");
    assert!(!output.exists() && fs::read(&segment).unwrap() == damaged);

    assert_mentions(&tool("check", server.dir()).arg("--repair").run(), "leaving 1 keys");
    let original = log_dir(&server).with_added_extension("original");
    assert!(fs::read(original.join(segment.file_name().unwrap())).unwrap() == damaged);
    server.start(&Setup::pinion(2));
    server.connect().check("MGET a b c", r#"["early", nil, nil]"#);

    server.stop();
    let (segment, offset) = find_in_log(&server, "early");
    edit(&segment, |bytes| bytes[offset] ^= 1);
    assert_mentions(&tool("check", server.dir()).arg("--repair").failure(), "move it away first");
}

#[test]
fn an_export_replays_every_kind_of_record() {
    let mut server = running_server();
    let client = &mut server.connect();
    let payload = client.run("DUMP a");
    client.call_words(&[&b"RESTORE"[..], b"copy", b"9999999", payload.as_bytes().unwrap()]);
    let library = r##""#!lua name=l\nredis.register_function('f', function() return 7 end)""##;
    let script = r#"EVAL "redis.call('INCR', 'n') redis.call('PUBLISH', 'c', 'm')" 0"#;
    let rest = ["SELECT 7", "MULTI", "SADD s 1 2 3", "SPOP s", "EXEC", "SWAPDB 7 8", script];
    client.run(&format!("FUNCTION LOAD {library}"));
    rest.iter().for_each(|request| drop(client.run(request)));
    let before = server.dump();
    server.kill();

    for (format, name) in [("rdb", "dump.rdb"), ("aof", "appendonlydir")] {
        let mut copy = Server::stopped();
        tool("export", server.dir()).arg(copy.dir().join(name)).args(["--format", format]).run();
        copy.start(&Setup::pinion(3));
        copy.dump().assert_same(&before);
        copy.connect().check("FCALL f 0", "7");
    }
}

#[test]
fn an_export_overwrites_only_when_told_to() {
    let server = killed_server();
    let (snapshot, directory) = (server.dir().join("dump.rdb"), server.dir().join("appendonlydir"));
    let export = |output: &Path| tool("export", server.dir()).arg(output);
    assert_mentions(&export(&snapshot).failure(), "--force");
    assert_mentions(&tool("check", &snapshot).run(), "1 keys");
    let as_aof = export(&directory).args(["--format", "aof", "--force"]);
    assert_mentions(&as_aof.failure(), "not an empty directory");
    fs::set_permissions(&snapshot, fs::Permissions::from_mode(0o660)).unwrap();
    export(&snapshot).arg("--force").run();
    assert_eq!(snapshot.metadata().unwrap().permissions().mode() & 0o777, 0o660);
    assert_mentions(&tool("check", &snapshot).run(), "3 keys");
}

#[test]
fn pipes_and_devices_are_refused_and_left_alone() {
    let server = killed_server();
    let [pipe, stdout, folder] = ["pipe", "stdout", "folder/"].map(|name| server.dir().join(name));
    mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    symlink("/proc/self/fd/1", &stdout).unwrap();
    let export = |output: &Path| tool("export", server.dir()).arg(output).arg("--force").failure();
    for output in [&pipe, &stdout, Path::new("-")] {
        assert_mentions(&export(output), "is a device or a pipe");
    }
    assert_mentions(&export(&folder), "is a directory");
    assert!(!pipe.is_file() && stdout.is_symlink());
    for name in ["check", "analyze", "restore"] {
        assert_mentions(&tool(name, &pipe).failure(), "save its data in a file");
    }
}

#[test]
fn without_a_log_the_append_only_file_of_redis_is_read() {
    let server = killed_server();
    let set = |key| format!("*3\r\n$3\r\nSET\r\n$1\r\n{key}\r\n$1\r\nv\r\n");
    let (directory, output) = (server.dir().join("appendonlydir"), server.dir().join("out.rdb"));
    let export = || tool("export", server.dir()).arg(&output).args(["--force", "--appendonly=yes"]);
    fs::remove_dir_all(&directory).unwrap();
    let single = server.dir().join("appendonly.aof");
    fs::write(&single, set('x') + &set('y')).unwrap();
    assert_mentions(&export().run(), "Wrote 2 keys");

    fs::create_dir(&directory).unwrap();
    fs::copy(server.dir().join("dump.rdb"), directory.join("base")).unwrap();
    fs::write(directory.join("incr"), set('x') + &set('y')).unwrap();
    let manifest = "file base seq 1 type b\nfile incr seq 1 type i\n";
    fs::write(directory.join("appendonly.aof.manifest"), manifest).unwrap();
    assert_mentions(&export().run(), "Wrote 3 keys");
    fs::write(directory.join("incr"), "damage").unwrap();
    assert_mentions(
        &tool("check", server.dir()).arg("--appendonly=yes").failure(),
        "incr: at byte 0",
    );
}

#[test]
fn data_that_pinion_cannot_hold_is_listed_and_can_be_left_out() {
    const SERIES: &[u8] = b"\x81\x4d\x20\xc1\xf9\x36\x0f\x10\x08\x02\x07\x05\x02ab\0";
    const EMPTY_SKETCH: &[u8] = b"\x81\x08\xc4\xa4\xf9\x36\x0f\x10\x00\x02\0\x02\0\x02\0\x05\0\0";
    const INDEX: &[u8] = b"\xf7\x81\xb1\xc7\x6d\xca\x97\xb4\xd0\x02\x02\x01\x02\x01\x05\x03idx\0";
    let mut server = Server::stopped();
    let input = server.dir().join("redis.rdb");
    let items: [&[u8]; 9] = [
        b"REDIS0012",
        INDEX,
        b"\x07\x03cpu",
        SERIES,
        b"\0\x04text\x01v\x02\x03set\x01\x01m\x07\x03bad",
        EMPTY_SKETCH,
        b"\xfe\x02\x07\x03a\nb",
        SERIES,
        b"\xff\0\0\0\0\0\0\0\0",
    ];
    fs::write(&input, items.concat()).unwrap();
    let checked = tool("check", &input).into_command().output().unwrap();
    assert_eq!(checked.status.code(), Some(1));
    assert_eq!(
        String::from_utf8_lossy(&checked.stdout),
        "CMSk-TYPE: 1 keys\n  db 0 \"bad\": a count-min sketch is damaged, or too large\n\
         TSDB-TYPE: 2 keys\n  db 0 \"cpu\"\n  db 2 \"a\\nb\"\n\
         scdtype00: global data, such as an index\n"
    );

    let output = server.dir().join("dump.rdb");
    let export = |types: &[&str]| {
        let options = types.iter().flat_map(|name| ["--skip-type", name]);
        tool("export", &input).arg(&output).args(options)
    };
    let advice = "`pinion export --skip-type CMSk-TYPE --skip-type scdtype00`";
    assert_mentions(&export(&["TSDB-TYPE"]).failure(), advice);
    assert!(!output.exists());
    let report = export(&["tsdb-type", "CMSk-TYPE", "scdtype00", "set"]).run();
    assert_mentions(&report, "Left out 2 keys of type tsdb-type\n");
    assert_mentions(&report, "Left out 1 keys of type set\n");
    server.start(&Setup::pinion(2));
    server.connect().check("KEYS *", r#"["text"]"#);
}
