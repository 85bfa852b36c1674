//! Certificates that are made for one test, and servers and clients that use them.

use std::fs;
use std::io;
use std::net::TcpStream;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;

use pinion_resp::Client;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use crate::{Port, Server, Setup, TIMEOUT, wait_until};

/// The name in every certificate, which is not the address of any server.
const NAME: &str = "pinion.test";

pub type TlsClient = Client<StreamOwned<ClientConnection, TcpStream>>;

/// A directory with `ca.crt`, and with `own.crt` and `own.key`, which that has signed. For an
/// authority named `a`, their common name is `a-member` and their URI is `spiffe://a`.
pub struct Authority(TempDir);

impl Authority {
    pub fn generate(name: &str) -> Self {
        let dir = TempDir::with_prefix("pinion-tls-").expect("a temporary directory can be made");
        let new_key = || KeyPair::generate().expect("a key can be made");
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, new_key()).expect("the key signs");
        let key = new_key();
        let mut params = CertificateParams::new([NAME.into()]).expect("a name");
        params.distinguished_name.push(DnType::CommonName, format!("{name}-member"));
        let uri = format!("spiffe://{name}").try_into().expect("the name is ASCII");
        params.subject_alt_names.push(rcgen::SanType::URI(uri));
        let own = params.signed_by(&key, &issuer).expect("the key signs");
        for (file, pem) in
            [("ca.crt", issuer.pem()), ("own.crt", own.pem()), ("own.key", key.serialize_pem())]
        {
            fs::write(dir.path().join(file), pem).expect("the directory is writable");
        }
        Self(dir)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// Copies `ca.crt` to the name under which OpenSSL looks for it in a directory.
    pub fn rehash(&self) {
        let pem = fs::read(self.path("ca.crt")).expect("the file is there");
        let hash = openssl::x509::X509::from_pem(&pem).expect("a certificate").subject_name_hash();
        fs::write(self.path(&format!("{hash:08x}.0")), pem).expect("the directory is writable");
    }

    /// Adds the directives that name the three files.
    pub fn equip(&self, setup: Setup) -> Setup {
        [("tls-ca-cert-file", "ca.crt"), ("tls-cert-file", "own.crt"), ("tls-key-file", "own.key")]
            .into_iter()
            .fold(setup, |setup, (directive, file)| setup.set(directive, self.path(file).display()))
    }

    /// The options with which `redis-cli` and `pinion` use the three files.
    pub fn options(&self) -> Vec<PathBuf> {
        let files = [("--cacert", "ca.crt"), ("--cert", "own.crt"), ("--key", "own.key")];
        let pairs = files.into_iter().flat_map(|(option, file)| [option.into(), self.path(file)]);
        pairs.chain(["--tls".into()]).collect()
    }

    /// A client that trusts this authority, and shows the certificate of `identity`.
    pub fn client_config(&self, identity: Option<&Self>) -> Arc<ClientConfig> {
        let certificate = |path| CertificateDer::from_pem_file(path).expect("a certificate");
        let mut roots = RootCertStore::empty();
        roots.add(certificate(self.path("ca.crt"))).expect("the certificate is well formed");
        #[expect(deprecated, reason = "only one provider is built in")]
        let config = ClientConfig::builder().with_root_certificates(roots);
        let Some(identity) = identity else { return config.with_no_client_auth().into() };
        let key = PrivateKeyDer::from_pem_file(identity.path("own.key")).expect("a key");
        let chain = vec![certificate(identity.path("own.crt"))];
        config.with_client_auth_cert(chain, key).expect("the key fits").into()
    }

    /// Starts a server with these files, on a TLS port beside its plain one.
    #[track_caller]
    pub fn start(&self, setup: Setup) -> TlsServer {
        let port = Port::claim();
        let setup = self.equip(setup).set("tls-port", port.number()).without_sync_delay();
        TlsServer { server: setup.start(), port, config: self.client_config(Some(self)) }
    }

    /// Starts a cluster whose links all use TLS. Every node is a master, and the first has all slots.
    #[track_caller]
    pub fn start_cluster<const N: usize>(&self, setups: [Setup; N]) -> [TlsServer; N] {
        let nodes = setups.map(|setup| {
            let switches = ["cluster-enabled", "tls-cluster", "tls-replication"];
            self.start(switches.into_iter().fold(setup, |setup, name| setup.set(name, "yes")))
        });
        nodes[0].connect().run("CLUSTER ADDSLOTSRANGE 0 16383");
        for (index, node) in nodes.iter().enumerate() {
            node.connect().run(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        }
        for node in &nodes[1..] {
            node.connect().run(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].tls_port()));
        }
        for mut node in nodes.iter().map(|node| node.connect()) {
            wait_until("the nodes know each other", || {
                let lines = node.text("CLUSTER NODES");
                lines.matches("master -").count() == N
                    && node.text("CLUSTER INFO").contains("cluster_state:ok")
            });
        }
        nodes
    }
}

/// It dereferences to the [`Server`], whose own methods use the plain port.
pub struct TlsServer {
    server: Server,
    port: Port,
    config: Arc<ClientConfig>,
}

impl TlsServer {
    pub fn tls_port(&self) -> u16 {
        self.port.number()
    }

    /// A client with a valid certificate.
    #[track_caller]
    pub fn connect_tls(&self) -> TlsClient {
        self.connect_as(&self.config).expect("the server accepts a connection")
    }

    /// The handshake waits for the first request.
    pub fn connect_as(&self, config: &Arc<ClientConfig>) -> io::Result<TlsClient> {
        connect(self.tls_port(), config)
    }

    /// Sends REPLICAOF with the master's TLS port, and does not wait.
    #[track_caller]
    pub fn follow_tls(&self, master: &Self) {
        self.connect().run("CONFIG SET tls-replication yes");
        self.connect().check(&format!("REPLICAOF 127.0.0.1 {}", master.tls_port()), "+OK");
    }
}

pub fn connect(port: u16, config: &Arc<ClientConfig>) -> io::Result<TlsClient> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    let name = NAME.try_into().expect("the name is valid");
    let session = ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
    Ok(Client::new(StreamOwned::new(session, socket)))
}

/// Sends the words of `request`, and returns the reply as a transcript writes it.
#[track_caller]
pub fn ask(client: &mut TlsClient, request: &str) -> String {
    client.call(&request.split(' ').collect::<Vec<_>>()).expect("the server replies").to_string()
}

impl Deref for TlsServer {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl DerefMut for TlsServer {
    fn deref_mut(&mut self) -> &mut Server {
        &mut self.server
    }
}
