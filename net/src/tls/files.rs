//! Giving OpenSSL its certificates, keys and parameters, all in PEM.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use openssl::dh::Dh;
use openssl::pkey::{PKey, Private};
use openssl::ssl::SslContextBuilder;

use super::Error;

/// Far more than any key takes, even with its certificates in the same file.
const MAX_KEY_FILE_BYTES: u64 = 4 << 20;

/// The files with which one side proves itself.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    /// Its own certificate, then those of any intermediate authorities.
    pub certificate: &'a Path,
    pub key: &'a Path,
    /// For a key that is encrypted.
    pub passphrase: Option<&'a [u8]>,
}

impl Identity<'_> {
    pub fn install(&self, builder: &mut SslContextBuilder) -> Result<(), Error> {
        let chain = builder.set_certificate_chain_file(checked_file(self.certificate)?);
        chain
            .map_err(|errors| Error::contents(self.certificate, "usable certificates", &errors))?;
        let key = self.read_key()?;
        builder.set_private_key(&key).and_then(|()| builder.check_private_key()).map_err(|_| {
            Error::file(
                self.key,
                format_args!("it is not the key of {}", self.certificate.display()),
            )
        })
    }

    /// Left to itself, OpenSSL would ask for a missing passphrase on the terminal.
    fn read_key(&self) -> Result<PKey<Private>, Error> {
        let is_encrypted = Cell::new(false);
        let key = PKey::private_key_from_pem_callback(&read(self.key)?, |room| {
            is_encrypted.set(true);
            Ok(self.passphrase.unwrap_or_default().read(room).unwrap_or(0))
        });
        key.map_err(|errors| match (is_encrypted.get(), self.passphrase) {
            (true, None) => Error::file(self.key, "it is encrypted, and no passphrase is given"),
            (true, Some(_)) => Error::file(self.key, "the passphrase does not open it"),
            (false, _) => Error::contents(self.key, "a private key", &errors),
        })
    }
}

/// The file is read now. In `dir`, a certificate is looked up when it is needed, under the hash of
/// its subject, as `openssl rehash` names it.
pub fn trust_authorities(
    builder: &mut SslContextBuilder,
    file: Option<&Path>,
    dir: Option<&Path>,
) -> Result<(), Error> {
    if let Some(file) = file {
        let loaded = builder.load_verify_locations(Some(checked_file(file)?), None);
        loaded.map_err(|errors| Error::contents(file, "usable certificates", &errors))?;
    }
    if let Some(dir) = dir {
        builder.load_verify_locations(None, Some(checked_name(dir)?))?;
    }
    Ok(())
}

pub(super) fn install_dh_params(builder: &mut SslContextBuilder, file: &Path) -> Result<(), Error> {
    let installed = Dh::params_from_pem(&read(file)?).and_then(|it| builder.set_tmp_dh(&it));
    installed.map_err(|errors| Error::contents(file, "usable DH parameters", &errors))
}

/// The bindings panic on a name that is not UTF-8.
fn checked_name(path: &Path) -> Result<&Path, Error> {
    path.to_str().map(Path::new).ok_or_else(|| Error::file(path, "its name is not UTF-8"))
}

/// A pipe or a device could keep the reader waiting for ever.
fn checked_file(path: &Path) -> Result<&Path, Error> {
    if !fs::metadata(path).map_err(|error| Error::file(path, error))?.is_file() {
        return Err(Error::file(path, "it is not a regular file"));
    }
    // OpenSSL's own error would not say that permission is lacking.
    File::open(path).map_err(|error| Error::file(path, error))?;
    checked_name(path)
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut text = Vec::new();
    let file = File::open(checked_file(path)?);
    let read = file.and_then(|file| file.take(MAX_KEY_FILE_BYTES).read_to_end(&mut text));
    read.map_err(|error| Error::file(path, error))?;
    Ok(text)
}
