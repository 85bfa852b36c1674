//! `pinion backup`, `pinion restore` and `pinion analyze`.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use pinion_tests::cluster::{self, Client, Writer};
use pinion_tests::{Server, Setup, Tool};

use super::{assert_mentions, edit, entries, fill};

const LIBRARY: &str =
    r##""#!lua name=l\nredis.register_function('answer', function() return 42 end)""##;

fn tool(name: &str, server: SocketAddr, path: impl AsRef<Path>) -> Tool {
    Tool::new([name, "--server", &server.to_string()]).arg(path.as_ref())
}

fn setup() -> Setup {
    Setup::pinion(1).without_sync_delay()
}

#[test]
fn a_backup_of_three_masters_under_load_restores_into_five() {
    let source = cluster::masters(&[(); 3].map(|()| setup()));
    source.iter().for_each(|node| drop(node.connect().run(&format!("FUNCTION LOAD {LIBRARY}"))));
    let mut client = Client::new(&source);
    (0..300).for_each(|number| drop(client.call(&format!("SET old:{number} {number} EX 9999"))));
    let (place, writer) = (Server::stopped(), Writer::start(&source, "new"));
    let folder = place.dir().join("backup");
    assert_mentions(&tool("backup", source[1].address, &folder).run(), "from 3 masters");
    let written = writer.finish();

    let target = cluster::masters(&[(); 5].map(|()| setup()));
    let restore = || tool("restore", target[4].address, &folder);
    let part = folder.join("slots-0.rdb");
    let whole = fs::read(&part).unwrap();
    edit(&part, |bytes| bytes[whole.len() / 2] ^= 1);
    assert_mentions(&restore().failure(), "slots-0.rdb");
    fs::remove_file(&part).unwrap();
    assert_mentions(&restore().failure(), "slots-0.rdb");
    assert_eq!(cluster::key_counts(&target), [0; 5]);

    fs::write(&part, whole).unwrap();
    let report = restore().run();
    let counts = cluster::key_counts(&target);
    let total = counts.iter().sum::<i64>() as usize;
    assert!((350..=300 + written).contains(&total) && !counts.contains(&0), "{counts:?}");
    assert_mentions(&report, format!("Restored {total} keys"));
    let mut copy = Client::new(&target);
    copy.check_keys("old", 300);
    copy.check_keys("new", 50);
    assert_eq!(copy.call("PEXPIRETIME old:7"), client.call("PEXPIRETIME old:7"));
    target.iter().for_each(|node| node.connect().check("FCALL answer 0", "42"));
    let analysis = Tool::new(["analyze", &target[0].address.to_string()]).run();
    assert!(analysis.starts_with(&format!("{total} keys")), "{analysis}");
}

#[test]
fn a_cluster_is_not_backed_up_while_a_slot_moves() {
    let nodes = cluster::masters(&[(); 2].map(|()| setup()));
    nodes[0].connect().run(&format!("CLUSTER SETSLOT 5 MIGRATING {}", nodes[1].id));
    let folder = nodes[0].server.dir().join("backup");
    assert_mentions(&tool("backup", nodes[1].address, &folder).failure(), "is moving slot 5");
    assert!(!folder.exists());
}

#[test]
fn a_restore_overwrites_only_when_told_to() {
    let server = setup().start();
    let client = &mut server.connect();
    client.pipeline(["MSET a old b old", "SELECT 9", "RPUSH l x", "SELECT 0"]);
    client.run(&format!("FUNCTION LOAD {LIBRARY}"));
    let (before, file) = (server.dump(), server.dir().join("copy.rdb"));
    let run = |name| tool(name, server.address(), &file);
    assert_mentions(&run("backup").run(), "Wrote 3 keys");
    assert_mentions(&run("backup").failure(), "--force replaces it");
    run("backup").arg("--force").run();

    client.pipeline(["FLUSHALL", "SET a new"]);
    assert_mentions(&run("restore").failure(), "has 1 keys already");
    assert_mentions(&run("restore").arg("--existing=keep").run(), "Restored 2 keys; 1 were there");
    client.check("MGET a b", r#"["new", "old"]"#);
    run("restore").arg("--existing=replace").run();
    server.dump().assert_same(&before);

    let small = setup().set("databases", 2).start();
    let node = &cluster::masters(&[setup()])[0];
    for target in [&small, &node.server] {
        assert_mentions(&tool("restore", target.address(), &file).failure(), "keys in database 9");
        target.connect().check("DBSIZE", "0");
    }
}

#[test]
fn a_nodes_notes_on_its_slots_are_not_restored() {
    let (source, target) = (setup().start(), setup().start());
    source.connect().pipeline([r#"MSET k v "\x00pinion:slot-marker:\x00\x00" note"#, "SAVE"]);
    let report = tool("restore", target.address(), source.dir().join("dump.rdb")).run();
    assert_mentions(&report, "Restored 1 keys");
    target.connect().check(r#"MGET k "\x00pinion:slot-marker:\x00\x00""#, r#"["v", nil]"#);
}

#[test]
fn a_backup_that_fails_leaves_no_file() {
    let (mut server, place) =
        (setup().set("rdb-key-save-delay", 100_000).start(), Server::stopped());
    let client = &mut server.connect();
    fill(client, 600, "v");
    client.run("ACL SETUSER reader on >pw +@all -sync");
    let address = server.address();
    let backup = || tool("backup", address, place.dir().join("copy.rdb"));
    assert_mentions(&backup().args(["--user", "reader", "-a", "pw"]).failure(), "refuses SYNC");

    let mut running = backup().spawn();
    client.wait_for_info("connected_slaves", 1);
    server.kill();
    assert_eq!(running.wait(pinion_tests::TIMEOUT).code(), Some(1));
    assert_eq!(entries(place.dir()).len(), 0);
}

#[test]
fn a_server_its_snapshot_and_its_log_are_analyzed_alike() {
    let mut server = setup().start();
    let client = &mut server.connect();
    fill(client, 100, "v");
    let large = format!("SET \"page:\\x1b\" {} EX 7200", "x".repeat(5000));
    client.pipeline([&large, "SET plain v EX 600", "SELECT 4", "HSET user:1:cart f v", "SAVE"]);
    let analyze = |source: &Path| Tool::new(["analyze", "--top", "2"]).arg(source).run();
    let live = Tool::new(["analyze", "--top", "2", "-p", &server.port().to_string()]).run();
    server.stop();
    for report in [live, analyze(&server.dir().join("dump.rdb")), analyze(server.dir())] {
        let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
        for part in [
            "103 keys,",
            "SHARE page: 1 4.9",
            "% key: 100 ",
            "% (others) 2 ",
            "SHARE string 102 ",
            "% hash 1 ",
            "SHARE under an hour 1 ",
            "% under a day 1 4.9",
            "% none 101 ",
            r#"SHARE "page:\x1b" 0 string 4.9"#,
            "% user:1:cart 4 hash ",
        ] {
            assert!(words.contains(part), "no {part:?} in:\n{report}");
        }
    }
}
