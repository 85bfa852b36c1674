//! A self-signed certificate, which both ends of the rows over TLS show and trust.

use std::fs;

use anyhow::Result;
use pinion_net::tls::{ClientAuth, Context, Identity, Settings, Version};
use tempfile::TempDir;

pub struct Certificate {
    /// For the generator.
    pub context: Context,
    /// For a server.
    pub flags: String,
    _dir: TempDir,
}

impl Certificate {
    pub fn generate() -> Result<Self> {
        let dir = TempDir::with_prefix("pinion-bench-")?;
        let certificate = dir.path().join("own.crt");
        let key = dir.path().join("own.key");
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        fs::write(&certificate, made.cert.pem())?;
        fs::write(&key, made.signing_key.serialize_pem())?;

        let identity = Identity { certificate: &certificate, key: &key, passphrase: None };
        let context = Context::load(&Settings {
            as_server: identity,
            as_client: identity,
            ca_file: Some(&certificate),
            ca_dir: None,
            dh_params_file: None,
            client_auth: ClientAuth::Off,
            versions: &[Version::Tls1_3],
            ciphers: "",
            ciphersuites: "",
            prefers_own_order: false,
            resumption: None,
        })?;
        let flags = format!(
            "--tls-cert-file {0} --tls-ca-cert-file {0} --tls-key-file {1}",
            certificate.display(),
            key.display(),
        );
        Ok(Self { context, flags, _dir: dir })
    }
}
