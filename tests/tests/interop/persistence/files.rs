//! Pinion starts on the directory of a real server, and a real server on what Pinion wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pinion_tests::{Dump, Port, Program, Server, Setup, Tool};

use super::sample::{PEERS, add_field_ttls, assert_same_data, fill_server, run_all, strict};

const LATER_WRITES: [&str; 8] = [
    "MULTI",
    "INCR n",
    "LPOP list:5",
    "EXEC",
    "SPOP set:5",
    "SELECT 3",
    "SET t v EX 9999",
    "INCR n",
];

fn write_more(server: &Server) {
    run_all(&mut server.connect(), &LATER_WRITES.map(String::from));
}

fn saved_file(server: &Server) -> Vec<u8> {
    server.connect().check("SAVE", "+OK");
    fs::read(server.dir().join("dump.rdb")).unwrap()
}

fn read_tree(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: PathBuf| match path.is_dir() {
        true => read_tree(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    fs::read_dir(directory).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

/// Runs Pinion on a stopped server's directory, twice, and checks its data and the files there.
fn take_over(server: &mut Server, expected: &Dump, appendonly: &[&str]) {
    let files = read_tree(server.dir());
    for threads in [4, 2] {
        server.start(&Setup::pinion(threads).args(appendonly));
        server.dump().assert_same(expected);
        server.connect().check("FCALL answer 0", "42");
        server.kill();
    }
    let after = read_tree(server.dir());
    for (path, bytes) in &files {
        assert!(after.get(path) == Some(bytes), "{} has changed", path.display());
    }
}

fn export(server: &Server, program: Program, output: &Path) -> Tool {
    let dialect = if program == Program::Valkey { "valkey" } else { "redis" };
    Tool::new(["export", "--dialect", dialect]).arg(server.dir()).arg(output)
}

#[test]
fn a_peers_snapshot_is_imported_and_left_intact() {
    for (program, policy) in PEERS.into_iter().zip(["allkeys-lru", "allkeys-lfu"]) {
        let mut server = strict(program).set("maxmemory-policy", policy).start();
        fill_server(&server);
        add_field_ttls(&mut server.connect());
        server.connect().run("SAVE");
        let expected = server.dump();
        server.kill();
        take_over(&mut server, &expected, &[]);
    }
}

#[test]
fn pinions_snapshot_loads_in_both_peers_unless_it_has_field_ttls() {
    let pinion = Setup::pinion(4).set("maxmemory-policy", "allkeys-lru").start();
    fill_server(&pinion);
    let loads_in = |program| {
        assert_same_data(&strict(program).file("dump.rdb", saved_file(&pinion)).start(), &pinion);
    };
    PEERS.into_iter().for_each(loads_in);
    add_field_ttls(&mut pinion.connect());
    pinion.connect().run("CONFIG SET rdbcompression no maxmemory-policy allkeys-lfu");
    loads_in(Program::Redis);
}

#[test]
fn files_of_cluster_nodes_load() {
    for program in PEERS {
        let port = Port::claim();
        let setup =
            strict(program).set("cluster-enabled", "yes").set("cluster-port", port.number());
        let node = setup.start();
        let connection = &mut node.connect();
        connection.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
        connection.wait_for_reply("SET a 1", "+OK");
        connection.check("SET b 2", "+OK");
        let pinion = Setup::pinion(2).file("dump.rdb", saved_file(&node)).start();
        pinion.connect().check("MGET a b", r#"["1", "2"]"#);
    }
}

#[test]
fn a_peers_append_only_files_are_imported_and_left_intact() {
    for (program, preamble) in PEERS.into_iter().flat_map(|peer| [(peer, "yes"), (peer, "no")]) {
        let mut server = strict(program).set("aof-use-rdb-preamble", preamble).start();
        fill_server(&server);
        let connection = &mut server.connect();
        add_field_ttls(connection);
        connection.run("SAVE");
        connection.run("CONFIG SET appendonly yes appendfsync always aof-timestamp-enabled yes");
        connection.wait_for_info("aof_rewrites", 1);
        connection.wait_for_info("aof_rewrite_in_progress", 0);
        write_more(&server);
        // An AOF of commands cannot hold a pending entry that was deleted from its stream.
        server.restart(&strict(program).set("appendonly", "yes"));
        let expected = server.dump();
        server.kill();

        // The base and then the increment are what Redis 6 kept in one file.
        let mut parts = read_tree(&server.dir().join("appendonlydir"));
        parts.retain(|path, _| path.extension().is_some_and(|end| end != "manifest"));
        let mut old = Server::stopped();
        let single = parts.into_values().collect::<Vec<_>>().concat();
        fs::write(old.dir().join("appendonly.aof"), single).unwrap();
        take_over(&mut old, &expected, &[]);
        take_over(&mut server, &expected, &["--appendonly", "yes"]);
    }
}

#[test]
fn an_export_starts_both_peers() {
    const NAME: &str = "my é.aof";
    let mut pinion = Setup::pinion(4).set("appendfilename", NAME).start();
    fill_server(&pinion);
    pinion.connect().run("BGREWRITEAOF");
    add_field_ttls(&mut pinion.connect());
    write_more(&pinion);
    let expected = pinion.dump();
    pinion.kill();
    for program in PEERS {
        let (mut from_rdb, mut from_aof) = (Server::stopped(), Server::stopped());
        export(&pinion, program, &from_rdb.dir().join("dump.rdb"))
            .args(["--appendfilename", NAME])
            .run();
        export(&pinion, program, &from_aof.dir().join("appendonlydir"))
            .args(["--format", "aof", "--appendfilename", NAME])
            .run();
        from_rdb.start(&strict(program));
        from_aof.start(&strict(program).set("appendonly", "yes").set("appendfilename", NAME));
        from_rdb.dump().assert_same(&expected);
        assert_same_data(&from_aof, &from_rdb);
    }
}

#[test]
fn an_export_of_version_9_starts_redis_6_either_way() {
    let mut pinion = Setup::pinion(2).start();
    super::sample::fill(&mut pinion.connect());
    let digest = |server: &Server| {
        let reads =
            ["DBSIZE", "LRANGE list:1500 0 -1", "ZRANGE zset:1500 0 -1", "XRANGE stream:100 - +"];
        server.connect().pipeline(reads)
    };
    let expected = digest(&pinion);
    pinion.kill();
    for (name, appendonly) in [("dump.rdb", "no"), ("appendonly.aof", "yes")] {
        let mut redis = Server::stopped();
        export(&pinion, Program::Redis, &redis.dir().join(name)).args(["--rdb-version", "9"]).run();
        redis.start(&Setup::redis6().set("appendonly", appendonly));
        assert_eq!(digest(&redis), expected);
    }

    pinion.start(&Setup::pinion(2));
    pinion.connect().pipeline(["HSET young f v", "HEXPIRE young 9999 FIELDS 1 f"]);
    pinion.kill();
    let output = pinion.dir().join("out.rdb");
    let refusal = export(&pinion, Program::Redis, &output).args(["--rdb-version", "9"]).failure();
    assert!(refusal.contains("young") && !output.exists(), "{refusal}");
}

#[test]
fn the_same_configuration_loads_the_same_file_as_in_redis() {
    for options in [&[][..], &["--appendonly", "yes"]] {
        let mut server = strict(Program::Redis).set("appendonly", "yes").start();
        let requests = ["SET k aof", "CONFIG SET appendonly no", "SET k snapshot", "SAVE"];
        run_all(&mut server.connect(), &requests.map(String::from));
        let values = [strict(Program::Redis), Setup::pinion(2)].map(|setup| {
            server.kill();
            server.start(&setup.args(options));
            server.connect().text("GET k")
        });
        assert_eq!(values[0], values[1], "{options:?}");
    }
}

#[test]
fn renamed_commands_are_understood_from_a_redis_master_and_in_its_files() {
    let renames = "rename-command FLUSHDB wipe\nrename-command LPUSH spare\n\
        rename-command RPUSH LPUSH\nrename-command spare RPUSH\nappendonly yes";
    let mut redis = Setup::redis().config(renames).without_sync_delay().start();
    let replica = Setup::pinion(2).config(renames).replica_of(&redis).start();
    replica.catch_up_with(&redis);
    // Redis itself mistakes one swapped name that directly follows the other.
    let requests = ["SET a 1", "wipe", "LPUSH list 1 2", "SET b 1 EX 9999", "RPUSH list 0"];
    run_all(&mut redis.connect(), &requests.map(String::from));
    replica.assert_mirrors(&redis);
    assert_eq!(redis.sync_counts(), (1, 0));
    let expected = redis.dump();
    drop(replica);
    redis.restart(&Setup::pinion(2).config(renames));
    redis.dump().assert_same(&expected);
}

#[test]
fn after_a_spell_on_redis_the_operator_must_choose() {
    let (redis, pinion) = (
        strict(Program::Redis).set("appendonly", "yes"),
        Setup::pinion(2).set("appendonly", "yes"),
    );
    let mut server = redis.start();
    for (setup, key) in [(&pinion, "first"), (&redis, "pinion"), (&redis, "second")] {
        server.connect().run(&format!("SET {key} 1"));
        server.restart(setup);
    }
    server.stop();
    let (refusal, log) = (server.start_failure(&pinion), "appendonlydir/appendonly.aof.pinion");
    assert!(refusal.contains("was put there or changed") && refusal.contains(log), "{refusal}");
    fs::rename(server.dir().join(log), server.dir().join("away")).unwrap();
    server.start(&pinion);
    server.connect().check("MGET first pinion second", r#"["1", nil, "1"]"#);
}
