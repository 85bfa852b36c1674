//! OpenSSL's errors, in words for an operator.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use openssl::error::ErrorStack;
use openssl::ssl;
use openssl::x509::X509VerifyResult;

/// The settings cannot be put into effect.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("OpenSSL has no cipher for {0:?}")]
    Ciphers(String),
    #[error("{0}")]
    Library(String),
}

impl Error {
    pub(super) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }

    /// OpenSSL has refused a file that should have held `wanted`.
    pub(super) fn contents(path: &Path, wanted: &str, errors: &ErrorStack) -> Self {
        Self::file(path, format_args!("it does not hold {wanted} ({})", reason(errors)))
    }
}

impl From<ErrorStack> for Error {
    fn from(errors: ErrorStack) -> Self {
        Self::Library(reason(&errors).into())
    }
}

/// Why a conversation has failed, given the verdict on the peer's certificate.
pub fn describe_failure(error: &ssl::Error, verdict: X509VerifyResult) -> String {
    match error.ssl_error().map(reason) {
        Some("certificate verify failed") => format!("invalid peer certificate: {verdict}"),
        Some(reason) => reason.into(),
        None => error.to_string(),
    }
}

/// The first error is the cause, and the others are its consequences. Their details are left out:
/// they name OpenSSL's sources, and may quote a file that holds a key.
fn reason(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("no reason is given")
}
