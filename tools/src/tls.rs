//! The TLS options, which are `redis-cli`'s and hold for every connection of a run.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use pinion_net::tls::{Identity, describe_failure, trust_authorities};

const KEY_ID: &str = "cert-key";
/// It is no option, since other users of the host can read a command line.
const PASSPHRASE_VARIABLE: &str = "PINION_KEY_PASS";

static INSTALLED: OnceLock<Options> = OnceLock::new();
/// Made when it is first needed, since reading the system's authorities takes a while.
static CONNECTOR: OnceLock<SslConnector> = OnceLock::new();

#[derive(clap::Args, Default)]
#[command(next_help_heading = "TLS, for commands that connect")]
pub struct Options {
    /// Use TLS, as a rediss:// URL or any option below also does.
    #[arg(long, global = true)]
    tls: bool,
    /// The authorities to trust, instead of the system's. The host name is then not checked.
    #[arg(long, global = true, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The same for a directory of them, as `openssl rehash` leaves it.
    #[arg(long, global = true, value_name = "DIR")]
    cacertdir: Option<PathBuf>,
    /// The client's certificate.
    #[arg(long, global = true, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its private key. The passphrase of an encrypted one is $PINION_KEY_PASS.
    #[arg(id = KEY_ID, long = "key", alias = KEY_ID, global = true, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The host name to send to the server, instead of the one that is connected to.
    #[arg(long, global = true, value_name = "HOST")]
    sni: Option<String>,
    /// Do not check the server's certificate.
    #[arg(long, global = true)]
    insecure: bool,
}

/// Takes the place of `--key` in a command that has another use for that name.
pub fn renamed_key_option() -> clap::Arg {
    let option = clap::Arg::new(KEY_ID).long(KEY_ID).value_name("FILE");
    option.value_parser(clap::value_parser!(PathBuf)).help("The private key of --cert")
}

impl Options {
    /// Reads the files, before any connection is made.
    pub fn install(self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.cert.is_some() == self.key.is_some(),
            "--cert and --key (or --{KEY_ID}) need each other"
        );
        INSTALLED.get_or_init(|| self);
        if is_asked_for() {
            connector()?;
        }
        Ok(())
    }

    fn has_own_authorities(&self) -> bool {
        self.cacert.is_some() || self.cacertdir.is_some()
    }

    fn build_connector(&self) -> Result<SslConnector, pinion_net::tls::Error> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        if self.has_own_authorities() {
            // The builder starts with the system's.
            builder.set_cert_store(X509StoreBuilder::new()?.build());
            trust_authorities(&mut builder, self.cacert.as_deref(), self.cacertdir.as_deref())?;
        }
        if let (Some(certificate), Some(key)) = (&self.cert, &self.key) {
            let passphrase = std::env::var_os(PASSPHRASE_VARIABLE);
            let passphrase = passphrase.as_ref().map(|text| text.as_bytes());
            Identity { certificate, key, passphrase }.install(&mut builder)?;
        }
        Ok(builder.build())
    }
}

fn options() -> &'static Options {
    INSTALLED.get_or_init(Options::default)
}

fn connector() -> io::Result<&'static SslConnector> {
    if let Some(connector) = CONNECTOR.get() {
        return Ok(connector);
    }
    let connector = options().build_connector().map_err(io::Error::other)?;
    Ok(CONNECTOR.get_or_init(|| connector))
}

pub fn is_asked_for() -> bool {
    let it = options();
    it.tls || it.insecure || it.cert.is_some() || it.sni.is_some() || it.has_own_authorities()
}

/// Does the handshake, within the socket's time limits. A URL can ask for `insecure` too.
pub fn connect(socket: TcpStream, host: &str, insecure: bool) -> io::Result<SslStream<TcpStream>> {
    let options = options();
    let mut session = connector()?.configure()?;
    // A public authority signs for anyone, so then the name must fit as well.
    session.set_verify_hostname(!options.has_own_authorities());
    if insecure || options.insecure {
        session.set_verify(SslVerifyMode::NONE);
    }
    session.connect(options.sni.as_deref().unwrap_or(host), socket).map_err(|error| match error {
        HandshakeError::SetupFailure(errors) => errors.into(),
        HandshakeError::WouldBlock(_) => ErrorKind::TimedOut.into(),
        HandshakeError::Failure(failed) => {
            match describe_failure(failed.error(), failed.ssl().verify_result()) {
                _ if failed.error().ssl_error().is_none() => ErrorKind::ConnectionReset.into(),
                reason => io::Error::other(format!("TLS: {reason}")),
            }
        }
    })
}
