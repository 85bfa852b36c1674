//! A torn tail is cut; any other damage stops the start.

use std::fs;

use pinion_tests::{Server, Setup};

use super::{assert_mentions, await_rewrite, edit, fill, find_in_log, log_dir};

fn killed_after(requests: &[&str]) -> Server {
    let mut server = Setup::pinion(4).start();
    let client = &mut server.connect();
    requests.iter().for_each(|request| drop(client.run(request)));
    server.kill();
    server
}

#[test]
fn a_log_that_is_cut_inside_a_transaction_loses_all_of_it_and_nothing_later() {
    let mut server = killed_after(&["SET a 1", "MULTI", "SET b first", "SET c second", "EXEC"]);
    let (path, offset) = find_in_log(&server, "second");
    edit(&path, |bytes| bytes.truncate(offset));
    let strict = Setup::pinion(4).set("aof-load-truncated", "no");
    assert_mentions(&server.start_failure(&strict), path.to_string_lossy());

    server.start(&Setup::pinion(2));
    assert_mentions(&server.log(), "unfinished write");
    server.connect().check("SET z 1", "+OK");
    server.kill();
    server.start(&strict);
    server.connect().check("MGET a b c z", r#"["1", nil, nil, "1"]"#);
}

#[test]
fn zeros_after_the_last_record_are_harmless() {
    let mut server = killed_after(&["MSET a 1 b needle"]);
    for _ in 0..2 {
        edit(&find_in_log(&server, "needle").0, |bytes| bytes.extend([0; 5000]));
        server.start(&Setup::pinion(2).set("aof-load-truncated", "no"));
        server.connect().check("MGET a b", r#"["1", "needle"]"#);
        server.stop();
    }
}

#[test]
fn a_damaged_record_is_named_and_left_as_it_is() {
    let mut server = killed_after(&["SET a needle", "SET b 2"]);
    let (path, offset) = find_in_log(&server, "needle");
    edit(&path, |bytes| bytes[offset] ^= 1);
    assert_mentions(
        &server.start_failure(&Setup::pinion(2)),
        format!("{}, byte 12", path.display()),
    );

    edit(&path, |bytes| bytes[offset] ^= 1);
    server.start(&Setup::pinion(2));
    server.connect().check("MGET a b", r#"["needle", "2"]"#);
}

#[test]
fn whole_records_are_not_served_without_their_base_or_manifest() {
    // With no history, only the base holds the text.
    let setup = Setup::pinion(4).set("aof-history-seconds", 0);
    let mut server = setup.start();
    let client = &mut server.connect();
    fill(client, 20, "needle");
    client.run("BGREWRITEAOF");
    await_rewrite(client);
    client.run("SET later 1");
    server.stop();

    let (base, offset) = find_in_log(&server, "needle");
    edit(&base, |bytes| bytes[offset] ^= 1);
    assert_mentions(&server.start_failure(&setup), format!("{}: at byte", base.display()));
    fs::remove_file(&base).unwrap();
    assert_mentions(&server.start_failure(&setup), base.to_string_lossy());
    fs::remove_file(log_dir(&server).join("manifest")).unwrap();
    assert_mentions(&server.start_failure(&setup), "the manifest is missing");
}
