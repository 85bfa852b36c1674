//! `pinion backup` and `pinion restore` between Pinion and real servers.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, thread};

use pinion_tests::{Program, Server, Setup, Tool};

use super::sample::{PEERS, add_field_ttls, assert_same_data, fill_server, strict};

fn tool(name: &str, server: &Server, file: &Path) -> Tool {
    Tool::new([name, "-p", &server.port().to_string()]).arg(file)
}

#[test]
fn a_backup_taken_under_load_is_one_moment_and_loads_in_redis_and_valkey() {
    let server = Setup::pinion(4).without_sync_delay().start();
    fill_server(&server);
    let (file, is_over) = (server.dir().join("backup.rdb"), AtomicBool::new(false));
    let counters: Vec<_> = (0..20).map(|index| format!("count:{index}")).collect();
    let increments = counters.iter().map(|key| format!("INCR {key}"));
    let step: Vec<_> =
        ["MULTI".into()].into_iter().chain(increments).chain(["EXEC".into()]).collect();
    let writer = &mut server.connect();
    writer.pipeline(&step);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                writer.pipeline(&step);
            }
        });
        let outcome = tool("backup", &server, &file).into_command().output().unwrap();
        is_over.store(true, Relaxed);
        outcome
    });
    assert!(outcome.status.success(), "{outcome:?}");

    let forget = format!("DEL {}", counters.join(" "));
    server.connect().run(&forget);
    for program in PEERS {
        let peer = strict(program).file("dump.rdb", fs::read(&file).unwrap()).start();
        let client = &mut peer.connect();
        let counts = client.pipeline(counters.iter().map(|key| format!("GET {key}")));
        assert!(counts.iter().all(|count| *count == counts[0]), "{counts:?}");
        client.check(&forget, "20");
        assert_same_data(&peer, &server);
    }
}

#[test]
fn a_backup_of_any_server_restores_into_any_other() {
    let start = |program| strict(program).without_sync_delay().start();
    for (from, to) in [
        (Program::Redis, Program::Valkey),
        (Program::Valkey, Program::Pinion),
        (Program::Pinion, Program::Redis),
    ] {
        let (source, target) = (start(from), start(to));
        fill_server(&source);
        add_field_ttls(&mut source.connect());
        let file = source.dir().join("backup.rdb");
        tool("backup", &source, &file).run();
        tool("restore", &target, &file).run();
        assert_same_data(&target, &source);
    }
}

#[test]
fn redis_6_is_backed_up_restored_and_analyzed() {
    let server = Setup::redis6().set("repl-diskless-sync", "no").start();
    server.connect().pipeline(["SET a 1 EX 9999", "RPUSH l x y", "XADD s 1-1 f v"]);
    let file = server.dir().join("backup.rdb");
    tool("backup", &server, &file).run();
    server.connect().run("FLUSHALL");
    tool("restore", &server, &file).run();
    let client = &mut server.connect();
    client.check("LRANGE l 0 -1", r#"["x", "y"]"#);
    client.check("XRANGE s - +", r#"[["1-1", ["f", "v"]]]"#);
    assert!((9000..=9999).contains(&client.integer("TTL a")));
    assert!(Tool::new(["analyze", &server.address().to_string()]).run().starts_with("3 keys"));
}
