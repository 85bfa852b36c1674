//! TLS for clients, between servers, and in its settings.

mod clients;
mod login;
mod peers;
mod settings;

use std::sync::Arc;

use pinion_tests::tls::TlsServer;
use rustls::ClientConfig;

fn serves(server: &TlsServer, config: &Arc<ClientConfig>) -> bool {
    let reply = server.connect_as(config).unwrap().call(&["PING"]);
    reply.is_ok_and(|reply| reply.to_string() == "+PONG")
}
