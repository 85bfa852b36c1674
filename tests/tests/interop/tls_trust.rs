//! Which certificates, keys and ciphers are accepted, beside a Redis that has the same files.

use std::fs;
use std::process::Command;

use pinion_tests::{Port, Process, Program, Server, Setup, TIMEOUT, Tool};
use tempfile::TempDir;

/// `certificate NAME ISSUER DATES [EXTENSION]` makes `NAME.crt` and `NAME.key`. Without an extension
/// the certificate is of version 1, as `openssl x509 -req` made it before 3.2.
const MAKE_FILES: &str = r#"
set -e
PATH=$0:$PATH
new_key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
certificate() {
    if [ "$1" = "$2" ]; then issuer=; else issuer="-CA $2.crt -CAkey $2.key"; fi
    openssl req -x509v1 -config /dev/null $new_key $issuer $3 ${4:+-addext "$4"} \
        -subj "/CN=$1" -keyout "$1.key" -out "$1.crt"
}
now='-days 9' past='-not_before 20000101000000Z -not_after 20010101000000Z'
authority=basicConstraints=CA:TRUE leaf=basicConstraints=CA:FALSE
certificate ca ca "$now" $authority
certificate own ca "$now" $leaf
certificate old-style ca "$now"
certificate expired ca "$past" $leaf
certificate servers-only ca "$now" extendedKeyUsage=serverAuth
certificate forged own "$now" $leaf
certificate expired-ca expired-ca "$past" $authority
certificate orphan expired-ca "$now" $leaf
certificate retired retired "$now" $authority
certificate former retired "$now" $leaf
certificate middle ca "$now" $authority
certificate grandchild middle "$now" $leaf
certificate lone lone "$now" $authority
openssl x509 -in old-style.crt -text | grep 'Version: 1'
cat ca.crt own.crt >with-leaf.crt
cat ca.crt expired-ca.crt >with-expired.crt
cat ca.crt middle.crt >with-middle.crt
mkdir authorities
cp ca.crt authorities
cp retired.crt authorities/retired.crt.disabled
openssl rehash authorities
openssl pkey -in own.key -aes256 -passout pass:s3cret -out encrypted.key
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=rsa -keyout rsa.key -out rsa.crt
openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe3072 -out dh.pem
"#;

struct Files(TempDir);

struct TlsServer {
    server: Server,
    port: Port,
}

impl Files {
    fn make() -> Self {
        let files = Self(TempDir::new().unwrap());
        let programs_of_redis = Program::Redis.server().with_file_name("").display().to_string();
        let (is_made, output) =
            files.run(Command::new("sh"), &["-c", MAKE_FILES, &programs_of_redis]);
        assert!(is_made, "{output}");
        files
    }

    fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    fn run(&self, mut command: Command, arguments: &[&str]) -> (bool, String) {
        command.args(arguments).current_dir(&self.0);
        let mut process = Process::spawn(command);
        (process.wait(TIMEOUT).success(), process.output())
    }

    /// `changes` has directives and their values, where `./` is the directory of these files.
    fn configure(&self, setup: Setup, port: &Port, changes: &str) -> Setup {
        let usual = "tls-ca-cert-file ./ca.crt tls-cert-file ./own.crt tls-key-file ./own.key";
        let words: Vec<_> = usual.split(' ').chain(changes.split_whitespace()).collect();
        words.chunks(2).fold(setup.set("tls-port", port.number()), |setup, pair| {
            setup.set(pair[0], pair[1].replace("./", &self.path("")))
        })
    }

    fn start(&self, setup: Setup, changes: &str) -> TlsServer {
        let port = Port::claim();
        TlsServer { server: self.configure(setup, &port, changes).start(), port }
    }

    /// Whether `redis-cli` is served when it shows the certificate `name`.
    fn serves(&self, server: &TlsServer, name: &str) -> bool {
        let port = server.port.number();
        let line = format!("-p {port} --tls --insecure --cert {name}.crt --key {name}.key PING");
        let arguments: Vec<_> = line.split(' ').collect();
        self.run(Command::new(Program::Redis.tool("cli")), &arguments).1.contains("PONG")
    }
}

/// Pinion on the OpenSSL that Redis came with. A host's own may be built without some ciphers.
fn pinion_with_the_library_of_redis() -> Setup {
    let libraries = Program::Redis.server().with_file_name("../lib");
    Setup::pinion(1).adjust(move |command| _ = command.env("LD_LIBRARY_PATH", &libraries))
}

#[track_caller]
fn check_clients(cases: &[(&str, &str, bool)]) {
    let files = Files::make();
    for &(changes, client, is_served) in cases {
        for (program, setup) in
            [("Redis", Setup::redis()), ("Pinion", pinion_with_the_library_of_redis())]
        {
            let server = files.start(setup, changes);
            assert_eq!(files.serves(&server, client), is_served, "{program}, {client}: {changes}");
        }
    }
}

#[test]
fn strangers_are_refused() {
    check_clients(&[
        ("", "own", true),
        ("tls-ca-cert-file ./with-leaf.crt", "forged", false),
        ("tls-ca-cert-file ./with-expired.crt", "orphan", false),
        ("tls-ca-cert-dir ./authorities", "former", false),
        ("tls-ca-cert-file ./middle.crt", "grandchild", false),
        ("tls-auth-clients optional", "lone", false),
        ("", "expired", false),
        ("", "servers-only", false),
    ]);
}

#[test]
fn ordinary_certificates_keys_and_ciphers_are_accepted() {
    let lone = "tls-ca-cert-file ./lone.crt tls-cert-file ./lone.crt tls-key-file ./lone.key";
    let rsa = "tls-cert-file ./rsa.crt tls-key-file ./rsa.key tls-protocols TLSv1.2";
    check_clients(&[
        ("", "old-style", true),
        ("tls-cert-file ./old-style.crt tls-key-file ./old-style.key", "own", true),
        (lone, "lone", true),
        ("tls-ca-cert-file ./lone.crt tls-ca-cert-dir ./authorities", "own", true),
        ("tls-ca-cert-file ./with-middle.crt", "grandchild", true),
        ("tls-key-file ./encrypted.key tls-key-file-pass s3cret", "own", true),
        ("tls-protocols TLSv1.2 tls-ciphers DEFAULT:!MEDIUM", "own", true),
        (&format!("{rsa} tls-ciphers DHE-RSA-AES256-GCM-SHA384"), "own", true),
        (&format!("{rsa} tls-ciphers AES128-SHA"), "own", true),
    ]);
}

#[test]
fn the_group_the_version_and_the_lifetime_of_sessions_are_as_configured() {
    let files = Files::make();
    let rsa = "tls-cert-file ./rsa.crt tls-key-file ./rsa.key tls-auth-clients no";
    for (changes, version, wanted) in [
        ("tls-ciphers DHE tls-dh-params-file ./dh.pem", "-tls1_2", "DH, 3072 bits"),
        ("tls-session-cache-timeout 77", "-tls1_2", "lifetime hint: 77 "),
        ("tls-protocols TLSv1.1 tls-ciphers DEFAULT:@SECLEVEL=0", "-tls1_1", "Cipher is ECDHE"),
        ("tls-ciphers DEFAULT:@SECLEVEL=0", "-tls1_1", "alert protocol version"),
    ] {
        for setup in [Setup::redis(), pinion_with_the_library_of_redis()] {
            let server = files.start(setup, &format!("{rsa} {changes}"));
            let address = format!("127.0.0.1:{}", server.port.number());
            let arguments =
                ["s_client", "-cipher", "ALL:@SECLEVEL=0", version, "-connect", &address];
            let client = Command::new(Program::Redis.server().with_file_name("openssl"));
            let output = files.run(client, &arguments).1;
            assert!(output.contains(wanted), "{changes}: {output}");
        }
    }
}

#[test]
fn an_expired_certificate_never_replaces_one_that_works() {
    let files = Files::make();
    let expired = "tls-cert-file ./expired.crt tls-key-file ./expired.key";
    let running = files.start(Setup::pinion(1), "");
    let request = format!("CONFIG SET {}", expired.replace("./", &files.path("")));
    let reply = running.server.connect().call(&request).to_string();
    assert!(reply.contains("expired.crt: it expired on "), "{reply}");

    let started = files.start(Setup::pinion(1), expired);
    assert!(started.server.log().contains("expired.crt: it expired on "));
}

#[test]
fn a_missing_or_wrong_passphrase_is_named_and_never_shown() {
    let files = Files::make();
    for (more, reason) in [("", "no passphrase is given"), ("tls-key-file-pass s3cre", "not open")]
    {
        let changes = format!("tls-key-file ./encrypted.key {more}");
        let message = files.configure(Setup::pinion(1), &Port::claim(), &changes).start_failure();
        assert!(message.contains(reason) && !message.contains("s3cre"), "{message}");
    }
}

#[test]
fn a_replica_and_the_tool_judge_a_server_as_redis_cli_does() {
    let files = Files::make();
    for (name, authorities, is_trusted) in [
        ("old-style", "ca.crt", true),
        ("lone", "lone.crt", true),
        ("forged", "with-leaf.crt", false),
        ("orphan", "with-expired.crt", false),
    ] {
        let own = format!("tls-cert-file ./{name}.crt tls-key-file ./{name}.key");
        let master = files.start(Setup::redis().without_sync_delay(), &own);
        let port = master.port.number();
        let options = format!("--tls --cacert {authorities} --cert own.crt --key own.key");
        let succeeds = |command: Command, line: String| {
            files.run(command, &line.split(' ').collect::<Vec<_>>()).0
        };
        let cli = Command::new(Program::Redis.tool("cli"));
        assert_eq!(succeeds(cli, format!("{options} -p {port} PING")), is_trusted, "{name}");
        let top = || Tool::new(["top", "--interval", "100ms"]).into_command();
        assert_eq!(succeeds(top(), format!("{options} 127.0.0.1:{port}")), is_trusted, "{name}");
        assert!(succeeds(top(), format!("{options} --insecure 127.0.0.1:{port}")), "{name}");

        let changes = format!("tls-replication yes tls-ca-cert-file ./{authorities}");
        let replica = files.start(Setup::pinion(1), &changes);
        let mut operator = replica.server.connect();
        operator.run(&format!("REPLICAOF 127.0.0.1 {port}"));
        if is_trusted {
            operator.wait_for_info("master_link_status", "up");
        } else {
            pinion_tests::wait_until("the replica has refused its master", || {
                let error = operator.info("master_link_last_error").unwrap_or_default();
                error.contains("invalid peer certificate")
            });
        }
    }
}

#[test]
fn the_tool_takes_a_directory_of_authorities_and_an_encrypted_key() {
    let files = Files::make();
    let server = files.start(Setup::pinion(1), "");
    let url = format!("rediss://127.0.0.1:{}", server.port.number());
    let top = |options: &str| {
        let mut top = Tool::new(["top", "--interval", "100ms", &url]).into_command();
        top.env("PINION_KEY_PASS", "s3cret");
        let options = format!("--cert own.crt --key encrypted.key{options}");
        files.run(top, &options.split(' ').collect::<Vec<_>>())
    };
    assert!(top(" --cacertdir authorities").0);
    assert!(top("").1.contains("invalid peer certificate"));
    fs::remove_file(files.path("authorities/ca.crt")).unwrap();
    assert!(top(" --cacertdir authorities").1.contains("invalid peer certificate"));
}
