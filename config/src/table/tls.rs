//! Directives of TLS.

macro_rules! tls_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"TLS" {
    /// The TCP port for clients that use TLS; 0 for none.
    Works tls_port: u16 = "0", PORT;
    /// Use TLS to reach the master, and from a sentinel to reach servers and sentinels.
    Works tls_replication: bool = "no", YesNo;
    /// Use TLS on the cluster bus, and for MIGRATE and slot migration.
    Works tls_cluster: bool = "no", YesNo;
    /// The server's certificate in PEM, followed by any intermediate ones.
    Works tls_cert_file: Option<PathBuf> = "", Optional(Text);
    /// Its private key, in PEM.
    Works tls_key_file: Option<PathBuf> = "", Optional(Text);
    /// The passphrase of that key, if it is encrypted.
    Works tls_key_file_pass: Option<Vec<u8>> = "", Optional(Text), SENSITIVE;
    /// The certificate for connections to other servers, instead of `tls-cert-file`.
    Works tls_client_cert_file: Option<PathBuf> = "", Optional(Text);
    /// Its private key, in PEM.
    Works tls_client_key_file: Option<PathBuf> = "", Optional(Text);
    /// The passphrase of that key, if it is encrypted.
    Works tls_client_key_file_pass: Option<Vec<u8>> = "", Optional(Text), SENSITIVE;
    /// The authorities that sign the certificates of clients and peers, in PEM.
    Works tls_ca_cert_file: Option<PathBuf> = "", Optional(Text);
    /// A directory of such authorities, under the names that `openssl rehash` gives them.
    Works tls_ca_cert_dir: Option<PathBuf> = "", Optional(Text);
    /// Whether clients must show a certificate. `optional` checks one that is shown.
    Works tls_auth_clients: TlsClientAuth = "yes", Choice;
    /// The field of a client's certificate that logs it in as the ACL user of that name.
    Works tls_auth_clients_user: CertificateUser = "off", Choice;
    /// Seconds between looks for renewed files; 0 for never.
    Works tls_auto_reload_interval: u64 = "1", Int(0, INT);
    /// The versions that may be spoken; empty for 1.2 and 1.3.
    Works tls_protocols: TlsProtocols = "", TlsVersions;
    /// The ciphers of TLS 1.2 and older, as `openssl ciphers` takes them; empty for its default.
    Works tls_ciphers: String = "", Text;
    /// The suites of TLS 1.3, separated by colons; empty for OpenSSL's default.
    Works tls_ciphersuites: String = "", Text;
    /// The group for DHE ciphers, in PEM. By default OpenSSL picks one as strong as the key.
    Works tls_dh_params_file: Option<PathBuf> = "", Optional(Text);
    /// Choose the suite by the server's order, not the client's.
    Works tls_prefer_server_ciphers: bool = "no", YesNo;
    /// Let clients resume a session, which saves most of the handshake.
    Works tls_session_caching: bool = "yes", YesNo;
    /// Sessions that are kept; 0 for no limit.
    Works tls_session_cache_size: i32 = "20480", Int(0, INT);
    /// Seconds for which a session is kept.
    Works tls_session_cache_timeout: i32 = "300", Int(0, INT);

    /// Handshakes are done away from the data threads.
    Ignored max_new_tls_connections_per_cycle: u32 = "1", Int(1, 1000);
}

} } }
