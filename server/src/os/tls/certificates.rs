//! Reading the files that the `tls-*` directives name, and reading them again when they change.
//!
//! A renewal replaces several files one by one. Whatever cannot be used leaves the old certificates
//! in place, so a look at the wrong moment does no harm and the next one puts it right.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use parking_lot::Mutex;
use pinion_net::tls::{ClientAuth, Context, Identity, Resumption, Settings, Version};

use crate::config::{Config, TlsClientAuth, TlsProtocols};
use crate::os::stamps::Stamps;

/// Who is at the other end.
#[derive(Clone, Copy)]
pub enum Counterpart {
    Clients,
    Servers,
}

/// What to do about an own certificate that is out of date.
#[derive(Clone, Copy)]
pub enum IfOutOfDate {
    /// At start there is no other, and the plain port or a lenient client may still be served.
    Warn,
    Refuse,
}

pub struct Certificates {
    config: Config,
    counterpart: Counterpart,
    current: Mutex<Loaded>,
}

struct Loaded {
    context: Context,
    stamps: Stamps,
    looked_at: Instant,
    /// Why newer files were last refused. They are tried again, since their time may yet come.
    refusal: String,
}

impl Certificates {
    pub fn load(
        config: &Config,
        counterpart: Counterpart,
        if_out_of_date: IfOutOfDate,
    ) -> anyhow::Result<Self> {
        let current = Mutex::new(Loaded::read(config, counterpart, if_out_of_date)?);
        Ok(Self { config: config.clone(), counterpart, current })
    }

    /// For a new connection. Only these can gain by new files, so this is when to look for them.
    pub fn context(&self) -> Context {
        let mut current = self.current.lock();
        let interval = Duration::from_secs(self.config.tls_auto_reload_interval);
        if !interval.is_zero() && current.looked_at.elapsed() >= interval {
            current.looked_at = Instant::now();
            if current.stamps != stamps(&self.config) {
                match Loaded::read(&self.config, self.counterpart, IfOutOfDate::Refuse) {
                    Ok(loaded) => {
                        log::info!("The TLS files have changed, and were read again");
                        *current = loaded;
                    }
                    Err(error) => current.refuse(format!("{error:#}")),
                }
            }
        }
        current.context.clone()
    }
}

impl Loaded {
    fn read(
        config: &Config,
        counterpart: Counterpart,
        if_out_of_date: IfOutOfDate,
    ) -> anyhow::Result<Self> {
        // First, so that a file which changes while it is read is read again.
        let stamps = stamps(config);
        let versions = versions(config.tls_protocols);
        let settings = settings(config, counterpart, &versions)?;
        let context = Context::load(&settings)?;
        match (context.check_dates(&settings), if_out_of_date) {
            (Err(error), IfOutOfDate::Warn) => log::warn!("Peers will refuse TLS: {error}"),
            (result, _) => result?,
        }
        if let Some(dir) = settings.ca_dir.filter(|dir| !has_hashed_names(dir)) {
            log::warn!("Nothing in {} is trusted until `openssl rehash` has run", dir.display());
        }
        Ok(Self { context, stamps, looked_at: Instant::now(), refusal: String::new() })
    }

    fn refuse(&mut self, reason: String) {
        if reason != self.refusal {
            log::warn!("The old TLS certificates stay in use: {reason}");
            self.refusal = reason;
        }
    }
}

fn stamps(config: &Config) -> Stamps {
    let paths = [
        &config.tls_cert_file,
        &config.tls_key_file,
        &config.tls_client_cert_file,
        &config.tls_client_key_file,
        &config.tls_ca_cert_file,
        &config.tls_ca_cert_dir,
        &config.tls_dh_params_file,
    ];
    Stamps::of(paths.into_iter().flatten())
}

/// The first certificate with each hash is named `HASH.0`.
fn has_hashed_names(dir: &Path) -> bool {
    let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_some_and(|it| it == "0"))
}

fn versions(named: TlsProtocols) -> Vec<Version> {
    if named.is_empty() {
        return vec![Version::Tls1_2, Version::Tls1_3];
    }
    let all = [
        (TlsProtocols::V1_0, Version::Tls1_0),
        (TlsProtocols::V1_1, Version::Tls1_1),
        (TlsProtocols::V1_2, Version::Tls1_2),
        (TlsProtocols::V1_3, Version::Tls1_3),
    ];
    all.into_iter().filter(|(flag, _)| named.contains(*flag)).map(|(_, version)| version).collect()
}

fn settings<'a>(
    config: &'a Config,
    counterpart: Counterpart,
    versions: &'a [Version],
) -> anyhow::Result<Settings<'a>> {
    let as_server =
        identity(&config.tls_cert_file, &config.tls_key_file, &config.tls_key_file_pass)
            .context("TLS needs both tls-cert-file and tls-key-file")?;
    let as_client = match (&config.tls_client_cert_file, &config.tls_client_key_file) {
        (None, None) => as_server,
        (certificate, key) => identity(certificate, key, &config.tls_client_key_file_pass)
            .context("tls-client-cert-file and tls-client-key-file need each other")?,
    };
    let client_auth = match (counterpart, config.tls_auth_clients) {
        // As in Redis, a server that joins the bus always shows a certificate.
        (Counterpart::Servers, _) | (_, TlsClientAuth::Yes) => ClientAuth::Required,
        (_, TlsClientAuth::Optional) => ClientAuth::Optional,
        (_, TlsClientAuth::No) => ClientAuth::Off,
    };
    let has_authority = config.tls_ca_cert_file.is_some() || config.tls_ca_cert_dir.is_some();
    if client_auth != ClientAuth::Off && !has_authority {
        bail!(
            "tls-auth-clients, tls-replication and tls-cluster need tls-ca-cert-file or \
             tls-ca-cert-dir"
        );
    }
    let resumes = config.tls_session_caching && matches!(counterpart, Counterpart::Clients);
    Ok(Settings {
        as_server,
        as_client,
        ca_file: config.tls_ca_cert_file.as_deref(),
        ca_dir: config.tls_ca_cert_dir.as_deref(),
        dh_params_file: config.tls_dh_params_file.as_deref(),
        client_auth,
        versions,
        ciphers: &config.tls_ciphers,
        ciphersuites: &config.tls_ciphersuites,
        prefers_own_order: config.tls_prefer_server_ciphers,
        resumption: resumes.then_some(Resumption {
            capacity: config.tls_session_cache_size,
            lifetime_seconds: config.tls_session_cache_timeout,
        }),
    })
}

fn identity<'a>(
    certificate: &'a Option<PathBuf>,
    key: &'a Option<PathBuf>,
    passphrase: &'a Option<Vec<u8>>,
) -> Option<Identity<'a>> {
    Some(Identity {
        certificate: certificate.as_deref()?,
        key: key.as_deref()?,
        passphrase: passphrase.as_deref(),
    })
}
