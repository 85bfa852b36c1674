//! What is logged and replicated means the same under any `rename-command`.

use pinion_tests::{Server, Setup, Tool};

use super::assert_mentions;

/// Renames, a swap, and a removal of a command that the server itself writes.
const RENAMES: &str = "rename-command FLUSHDB wipe\nrename-command ZADD za\n\
    rename-command RESTORE revive\nrename-command FUNCTION fn\nrename-command DEL ''\n\
    rename-command LPUSH spare\nrename-command RPUSH LPUSH\nrename-command spare RPUSH";

fn write_under_new_names(server: &Server) {
    let client = &mut server.connect();
    client.run("SET a 1");
    let payload = client.run("DUMP a");
    for request in [
        "wipe",
        "SET b 1",
        "LPUSH list 1 2 3",
        "SORT list STORE sorted",
        "za hexadecimal 0x10 m",
        "MULTI",
        "RPUSH list 0",
        "za plain 1 m",
        "EXEC",
        r#"EVAL "redis.call('za', 'scripted', 1, 'm') redis.call('LPUSH', 'list', 4)" 0"#,
        "SET gone 1",
        "PEXPIREAT gone 1",
        r##"fn LOAD "#!lua name=l\nredis.register_function('f', function() return 7 end)""##,
    ] {
        client.run(request);
    }
    client.call_words(&[&b"revive"[..], b"copy", b"9999999", payload.as_bytes().unwrap()]);
    client.check("LRANGE list 0 -1", r#"["0", "1", "2", "3", "4"]"#);
    client.check("DBSIZE", "7");
}

#[test]
fn a_log_opens_with_and_without_the_renames_that_it_was_written_under() {
    let renaming = Setup::pinion(2).config(RENAMES);
    let mut server = renaming.start();
    write_under_new_names(&server);
    let before = server.dump();
    server.kill();
    assert_mentions(&Tool::new(["check"]).arg(server.dir()).run(), "OK, 7 keys");
    let mut exported = Server::stopped();
    Tool::new(["export"]).arg(server.dir()).arg(exported.dir().join("dump.rdb")).run();
    exported.start(&Setup::pinion(1));
    exported.dump().assert_same(&before);
    for setup in [renaming, Setup::pinion(3)] {
        server.start(&setup);
        server.dump().assert_same(&before);
        server.connect().check("FCALL f 0", "7");
        server.kill();
    }
}

#[test]
fn a_replica_needs_none_of_its_masters_renames() {
    let master = Setup::pinion(2).config(RENAMES).without_sync_delay().start();
    let replicas = [Setup::pinion(2), Setup::pinion(2).config(RENAMES)]
        .map(|setup| setup.replica_of(&master).start());
    replicas.iter().for_each(|replica| replica.catch_up_with(&master));
    write_under_new_names(&master);
    replicas.iter().for_each(|replica| replica.assert_mirrors(&master));
    assert_eq!(master.sync_counts(), (2, 0));
}
