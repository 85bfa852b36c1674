//! From settings to the sessions that follow them.

#![allow(unsafe_code)]

use std::ffi::c_long;
use std::io;
use std::net::IpAddr;

use openssl::asn1::Asn1Time;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslSessionCacheMode,
    SslVerifyMode,
};
use openssl_sys::SSL_CTX;

use super::{ClientAuth, Error, Identity, Resumption, Session, Settings, Version, files};

/// The option that turns each version off.
const VERSIONS: [(Version, SslOptions); 4] = [
    (Version::Tls1_0, SslOptions::NO_TLSV1),
    (Version::Tls1_1, SslOptions::NO_TLSV1_1),
    (Version::Tls1_2, SslOptions::NO_TLSV1_2),
    (Version::Tls1_3, SslOptions::NO_TLSV1_3),
];

// The bindings lack it.
unsafe extern "C" {
    fn SSL_CTX_set_timeout(context: *mut SSL_CTX, seconds: c_long) -> c_long;
}

/// Loaded certificates and the rules for their use. A clone shares them.
#[derive(Clone)]
pub struct Context {
    server: SslContext,
    client: SslContext,
}

impl Context {
    pub fn load(settings: &Settings) -> Result<Self, Error> {
        let mut server = builder(settings, settings.as_server)?;
        server.set_verify(match settings.client_auth {
            ClientAuth::Off => SslVerifyMode::NONE,
            ClientAuth::Optional => SslVerifyMode::PEER,
            ClientAuth::Required => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
        });
        if settings.prefers_own_order {
            server.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
        }
        match settings.dh_params_file {
            Some(file) => files::install_dh_params(&mut server, file)?,
            // SAFETY: the builder's context is live, and nothing else has it yet.
            None => _ = unsafe { openssl_sys::SSL_CTX_set_dh_auto(server.as_ptr(), 1) },
        }
        set_resumption(&mut server, settings.resumption)?;

        let mut client = builder(settings, settings.as_client)?;
        client.set_verify(SslVerifyMode::PEER);
        Ok(Self { server: server.build(), client: client.build() })
    }

    /// Fails if every peer would refuse one of the two own certificates for its dates.
    pub fn check_dates(&self, settings: &Settings) -> Result<(), Error> {
        let now = Asn1Time::days_from_now(0)?;
        for (context, identity) in
            [(&self.server, settings.as_server), (&self.client, settings.as_client)]
        {
            let own = context.certificate().expect("a context is built with a certificate");
            let problem = if own.not_after() < now {
                format!("it expired on {}", own.not_after())
            } else if own.not_before() > now {
                format!("it is not valid before {}", own.not_before())
            } else {
                continue;
            };
            return Err(Error::file(identity.certificate, problem));
        }
        Ok(())
    }

    /// When the earlier of the two own certificates expires, in Unix seconds.
    pub fn expiry_seconds(&self) -> Option<i64> {
        let unix_epoch = Asn1Time::from_unix(0).ok()?;
        let expiry = |context: &SslContext| {
            let since = unix_epoch.diff(context.certificate()?.not_after()).ok()?;
            Some(i64::from(since.days) * 24 * 60 * 60 + i64::from(since.secs))
        };
        [&self.server, &self.client].into_iter().filter_map(expiry).min()
    }

    /// A session for a connection that was accepted.
    pub fn accept(&self) -> io::Result<Session> {
        let mut ssl = Ssl::new(&self.server)?;
        ssl.set_accept_state();
        Session::new(ssl)
    }

    /// A session for a connection to `host`. A host name is sent to the server. It is not checked,
    /// since peers find each other by addresses that change.
    pub fn connect(&self, host: &str) -> io::Result<Session> {
        let mut ssl = Ssl::new(&self.client)?;
        if host.parse::<IpAddr>().is_err() && !host.contains('\0') {
            ssl.set_hostname(host)?;
        }
        ssl.set_connect_state();
        Session::new(ssl)
    }
}

/// What holds for both roles.
fn builder(settings: &Settings, identity: Identity) -> Result<SslContextBuilder, Error> {
    let mut builder = SslContextBuilder::new(SslMethod::tls())?;
    // With renegotiation a write might have to wait for a read, which a session does not allow for.
    builder.set_options(
        SslOptions::NO_SSLV3 | SslOptions::NO_COMPRESSION | SslOptions::NO_RENEGOTIATION,
    );
    for (version, off) in VERSIONS {
        if !settings.versions.contains(&version) {
            builder.set_options(off);
        }
    }
    // An idle connection would otherwise keep a record's worth of room in each direction.
    builder.set_mode(SslMode::RELEASE_BUFFERS);
    // Before the certificates, since the list may set the security level that they must meet.
    set_ciphers(settings.ciphers, |list| builder.set_cipher_list(list).is_ok())?;
    set_ciphers(settings.ciphersuites, |list| builder.set_ciphersuites(list).is_ok())?;
    identity.install(&mut builder)?;
    files::trust_authorities(&mut builder, settings.ca_file, settings.ca_dir)?;
    Ok(builder)
}

fn set_ciphers(list: &str, set: impl FnOnce(&str) -> bool) -> Result<(), Error> {
    // The bindings panic on a zero byte.
    let is_set = list.is_empty() || (!list.contains('\0') && set(list));
    if is_set { Ok(()) } else { Err(Error::Ciphers(list.into())) }
}

fn set_resumption(
    server: &mut SslContextBuilder,
    resumption: Option<Resumption>,
) -> Result<(), Error> {
    // Without a name for the sessions, a client's attempt to resume one fails its handshake.
    server.set_session_id_context(b"pinion")?;
    let Some(Resumption { capacity, lifetime_seconds }) = resumption else {
        server.set_session_cache_mode(SslSessionCacheMode::OFF);
        // A ticket is a session that the client keeps.
        server.set_options(SslOptions::NO_TICKET);
        return Ok(server.set_num_tickets(0)?);
    };
    server.set_session_cache_mode(SslSessionCacheMode::SERVER);
    server.set_session_cache_size(capacity);
    // OpenSSL parses the client's certificate again for each ticket, and one can be used many times.
    server.set_num_tickets(1)?;
    // SAFETY: the builder's context is live, and nothing else has it yet.
    unsafe { SSL_CTX_set_timeout(server.as_ptr(), lifetime_seconds.into()) };
    Ok(())
}
