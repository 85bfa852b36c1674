//! File systems that lack a call, or fail beneath the log.

use std::fs::File;

use pinion_tests::Setup;

use super::{assert_refused, entries, log_dir};

#[test]
fn a_mapped_log_that_fails_refuses_writes_and_is_replaced() {
    let setup = Setup::pinion(2);
    let mut server = setup.start();
    let client = &mut server.connect();
    client.run("SET early 1");
    // A store past the end of a file gets SIGBUS, as one into a failed file system does.
    for path in entries(&log_dir(&server)) {
        if path.extension().is_some_and(|extension| extension == "log") {
            File::options().write(true).open(path).unwrap().set_len(0).unwrap();
        }
    }
    assert_refused(client, &format!("SET refused {}", "v".repeat(20_000)), "MISCONF");
    client.wait_for_reply("SET late 1", "+OK");
    server.kill();
    server.start(&setup);
    server.connect().check("MGET early late", r#"["1", "1"]"#);
}
