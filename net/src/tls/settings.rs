//! What a [`Context`](super::Context) is made from.

use std::path::Path;

use super::Identity;

/// Whether a client must show a certificate. One that is shown must be valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientAuth {
    Off,
    Optional,
    Required,
}

/// How many sessions are kept for clients to resume, and for how long.
#[derive(Clone, Copy)]
pub struct Resumption {
    /// 0 for no limit.
    pub capacity: i32,
    /// 0 for OpenSSL's default.
    pub lifetime_seconds: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Tls1_0,
    Tls1_1,
    Tls1_2,
    Tls1_3,
}

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub as_server: Identity<'a>,
    pub as_client: Identity<'a>,
    pub ca_file: Option<&'a Path>,
    pub ca_dir: Option<&'a Path>,
    /// Without one, OpenSSL picks a group that is as strong as the key.
    pub dh_params_file: Option<&'a Path>,
    pub client_auth: ClientAuth,
    pub versions: &'a [Version],
    /// For TLS 1.2 and older, as openssl-ciphers(1) describes. Empty for OpenSSL's default.
    pub ciphers: &'a str,
    /// The same for TLS 1.3.
    pub ciphersuites: &'a str,
    pub prefers_own_order: bool,
    pub resumption: Option<Resumption>,
}
