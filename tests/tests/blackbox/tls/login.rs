//! What becomes of a new TLS connection: its user, its memory, and the certificates that it meets.

use std::fs;

use pinion_tests::tls::{Authority, ask};
use pinion_tests::{Setup, wait_until};

use super::serves;

#[test]
fn a_certificate_logs_in_only_when_asked_to_and_only_a_user_that_is_on() {
    let authority = Authority::generate("a");
    let server = authority.start(Setup::pinion(2));
    let mut operator = server.connect();
    operator.run("CONFIG SET requirepass s3cret");
    let refusal = "-NOAUTH Authentication required.";
    for (change, wanted) in [
        ("ACL SETUSER a-member on >unused +acl|whoami", refusal),
        ("CONFIG SET tls-auth-clients-user CN", r#""a-member""#),
        ("ACL SETUSER a-member off", refusal),
        ("CONFIG SET tls-auth-clients-user URI", refusal),
        ("ACL SETUSER spiffe://a on +acl|whoami", r#""spiffe://a""#),
    ] {
        operator.run(change);
        assert_eq!(ask(&mut server.connect_tls(), "ACL WHOAMI"), wanted, "after {change}");
    }
    assert!(ask(&mut server.connect_tls(), "GET k").starts_with("-NOPERM"));
}

#[test]
fn the_memory_of_sessions_is_counted() {
    let server = Authority::generate("a").start(Setup::pinion(1));
    let mut operator = server.connect();
    let mut growth = |open: &dyn Fn() -> Box<dyn std::any::Any>| {
        let before = operator.info_number("used_memory");
        let clients: Vec<_> = (0..100).map(|_| open()).collect();
        (operator.info_number("used_memory").saturating_sub(before) / 100, clients)
    };
    let (plain_bytes, _plain) = growth(&|| {
        let mut client = server.connect();
        client.check("PING", "+PONG");
        Box::new(client)
    });
    let (tls_bytes, _tls) = growth(&|| {
        let mut client = server.connect_tls();
        assert_eq!(ask(&mut client, "PING"), "+PONG");
        Box::new(client)
    });
    assert!(tls_bytes > plain_bytes + 5_000, "{tls_bytes} and {plain_bytes} bytes");
}

#[test]
fn renewed_files_are_taken_up_unasked() {
    let old = Authority::generate("a");
    let new = Authority::generate("b");
    let server = old.start(Setup::pinion(1));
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
