//! Logging in by certificate, and certificates that are renewed without a command.

use std::fs;

use pinion_tests::tls::{Authority, ask};
use pinion_tests::{Setup, wait_until};

use super::serves;

#[test]
fn renewed_files_are_taken_up_unasked() {
    let old = Authority::generate("a");
    let new = Authority::generate("b");
    let server = old.start(Setup::pinion(1).set("tls-auto-reload-interval", 1));
    let renew = |file| fs::copy(new.path(file), old.path(file)).unwrap();
    renew("own.crt");
    wait_until("the server has seen half a renewal", || {
        assert_eq!(ask(&mut server.connect_tls(), "PING"), "+PONG");
        server.log().contains("The old TLS certificates stay in use")
    });
    renew("own.key");
    renew("ca.crt");
    let client = new.client_config(Some(&new));
    wait_until("the new files are in use", || serves(&server, &client));
}
