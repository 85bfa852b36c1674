//! The `tls-*` directives, at start and in CONFIG SET.

use std::fs;

use pinion_tests::tls::{self, Authority, ask};
use pinion_tests::{Port, Setup};
use rustls::{CipherSuite, HandshakeKind, ProtocolVersion};

use super::serves;

#[test]
fn unusable_settings_stop_the_start_with_a_reason() {
    let (own, other, port) = (Authority::generate("a"), Authority::generate("b"), Port::claim());
    let setup = own.equip(Setup::pinion(1)).set("tls-port", port.number());
    let path = |authority: &Authority, file| authority.path(file).display().to_string();
    for (directive, value, reason) in [
        ("tls-cert-file", "".into(), "needs both tls-cert-file and tls-key-file"),
        ("tls-cert-file", path(&own, "missing"), "missing: No such file"),
        ("tls-cert-file", path(&own, ""), "not a regular file"),
        ("tls-cert-file", path(&own, "own.key"), "does not hold usable certificates"),
        ("tls-key-file", path(&own, "own.crt"), "does not hold a private key"),
        ("tls-key-file", path(&other, "own.key"), "is not the key of"),
        ("tls-client-cert-file", path(&own, "own.crt"), "need each other"),
        ("tls-ca-cert-file", "".into(), "need tls-ca-cert-file or tls-ca-cert-dir"),
        ("tls-protocols", "SSLv3".into(), "must be one of the following"),
        ("tls-ciphers", "NONSENSE".into(), "no cipher for"),
        ("tls-dh-params-file", path(&own, "own.crt"), "does not hold usable DH parameters"),
    ] {
        let message = setup.clone().set(directive, value).start_failure();
        assert!(message.contains(reason), "{directive}: {message}");
    }
}

#[test]
fn certificates_are_read_again_and_a_bad_file_leaves_the_old_ones() {
    let (old, new) = (Authority::generate("a"), Authority::generate("b"));
    let server = old.start(Setup::pinion(2).set("tls-auto-reload-interval", 0));
    let clients = [&old, &new].map(|authority| authority.client_config(Some(authority)));
    let served = || clients.each_ref().map(|client| serves(&server, client));
    let mut operator = server.connect_tls();
    let reload = format!("CONFIG SET tls-cert-file {}", old.path("own.crt").display());
    let renew = |file| fs::copy(new.path(file), old.path(file)).unwrap();

    renew("own.crt");
    assert!(ask(&mut operator, &reload).contains("Unable to update TLS configuration"));
    assert_eq!(served(), [true, false]);

    renew("own.key");
    renew("ca.crt");
    let on_a_taken_port = format!("{reload} tls-port {}", server.port());
    assert!(ask(&mut operator, &on_a_taken_port).contains("Unable to listen"));
    assert_eq!(served(), [true, false]);

    assert_eq!(ask(&mut operator, &reload), "+OK");
    assert_eq!(served(), [false, true]);
    assert_eq!(ask(&mut operator, "PING"), "+PONG");
}

#[test]
fn a_running_server_can_move_from_plain_connections_to_tls() {
    let (authority, port) = (Authority::generate("a"), Port::claim());
    let server = authority.equip(Setup::pinion(2)).start();
    let dir = authority.path("").display().to_string();
    authority.rehash();
    let mut operator = server.connect();
    operator.run(&format!("CONFIG SET tls-ca-cert-file '' tls-ca-cert-dir {dir}"));
    operator.run(&format!("CONFIG SET tls-port {} port 0", port.number()));
    let config = authority.client_config(Some(&authority));
    assert_eq!(ask(&mut tls::connect(port.number(), &config).unwrap(), "PING"), "+PONG");
    assert_eq!(operator.info_number("tcp_port"), u64::from(port.number()));
    assert!(std::net::TcpStream::connect(server.address()).is_err());
}

#[test]
fn versions_suites_and_resumption_follow_their_directives() {
    let authority = Authority::generate("a");
    let server = authority.start(Setup::pinion(1));
    let second_session = |changes: &str| {
        server.connect().run(&format!("CONFIG SET {changes}"));
        let config = authority.client_config(Some(&authority));
        assert!(serves(&server, &config));
        let mut client = server.connect_as(&config).unwrap();
        assert_eq!(ask(&mut client, "PING"), "+PONG");
        let session = &client.stream().conn;
        let is_resumed = session.handshake_kind() == Some(HandshakeKind::Resumed);
        let suite = session.negotiated_cipher_suite().unwrap().suite();
        (session.protocol_version().unwrap(), suite, is_resumed)
    };
    let suites = "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384";
    let (new, old) = (ProtocolVersion::TLSv1_3, ProtocolVersion::TLSv1_2);
    assert_eq!(
        second_session(&format!("tls-ciphersuites {suites}")),
        (new, CipherSuite::TLS13_AES_256_GCM_SHA384, true)
    );
    assert_eq!(
        second_session("tls-prefer-server-ciphers yes tls-session-caching no"),
        (new, CipherSuite::TLS13_CHACHA20_POLY1305_SHA256, false)
    );
    let aes = CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256;
    let older = "tls-protocols 'TLSv1.1 TLSv1.2' tls-ciphers ECDHE-ECDSA-AES128-GCM-SHA256";
    assert_eq!(second_session(&format!("{older} tls-session-caching yes")), (old, aes, true));
    assert_eq!(second_session("tls-session-caching no"), (old, aes, false));
}
