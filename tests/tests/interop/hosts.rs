//! The configuration files of Redis, and hosts that take a mount namespace to imitate.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use pinion_tests::{Program, Server, Setup, TIMEOUT};

/// Runs `script` in the server's directory first, in user and mount namespaces of the server's own.
fn after_mounting(setup: Setup, script: &'static str) -> Setup {
    setup.adjust(move |server| {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c"]);
        command.arg(format!(r#"{script} && exec "$0" "$@""#));
        command.arg(server.get_program()).args(server.get_args());
        command.current_dir(server.get_current_dir().unwrap());
        *server = command;
    })
}

fn read(server: &Server, file: &str) -> String {
    fs::read_to_string(server.dir().join(file)).unwrap()
}

#[test]
fn a_mounted_file_is_rewritten_where_it_is() {
    const MOUNT: &str = "mount --bind outside.conf server.conf";
    let setup = Setup::pinion(1).config("").file("outside.conf", "timeout 1000000\n");
    let server = after_mounting(setup, MOUNT).start();
    for timeout in [2_000_000, 300] {
        server.connect().run(&format!("CONFIG SET timeout {timeout}"));
        server.connect().check("CONFIG REWRITE", "+OK");
        assert!(read(&server, "outside.conf").starts_with(&format!("timeout {timeout}\n")));
    }

    let setup = Setup::pinion(1).config("").file("outside.conf", "").args(["--sentinel"]);
    let sentinel = after_mounting(setup, MOUNT).start();
    let id = sentinel.connect().text("SENTINEL MYID");
    assert!(read(&sentinel, "outside.conf").contains(&format!("sentinel myid {id}\n")));
}

#[test]
fn a_mounted_file_in_a_read_only_directory_is_rewritten() {
    const MOUNT: &str = "mkdir etc && touch etc/users && mount --bind -o ro etc etc \
        && mount --bind outside.acl etc/users";
    let setup = Setup::pinion(1).file("outside.acl", "").set("aclfile", "etc/users");
    let server = after_mounting(setup, MOUNT).start();
    server.connect().run("ACL SETUSER app on");
    server.connect().check("ACL SAVE", "+OK");
    assert!(read(&server, "outside.acl").contains("user app on"));
}

#[test]
fn syslog_gets_the_lines_that_it_gets_from_redis() {
    const MOUNT: &str = "touch dev/null dev/urandom && mount --bind /dev/null dev/null \
        && mount --bind /dev/urandom dev/urandom && mount --rbind dev /dev";
    for setup in [Setup::redis(), Setup::pinion(1)] {
        let mut server = Server::stopped();
        fs::create_dir(server.dir().join("dev")).unwrap();
        let syslog = UnixDatagram::bind(server.dir().join("dev/log")).unwrap();
        syslog.set_read_timeout(Some(TIMEOUT)).unwrap();
        let setup = setup.set("syslog-enabled", "yes").set("syslog-ident", "cache");
        server.spawn(&after_mounting(setup.set("syslog-facility", "local3"), MOUNT));
        let mut lines = std::iter::repeat_with(|| {
            let mut line = [0; 2048];
            let len = syslog.recv(&mut line).unwrap();
            String::from_utf8_lossy(&line[..len]).into_owned()
        });
        let line = lines.find(|line| line.contains("Ready to accept connections")).unwrap();
        // Facility 19 at severity 5, which is `notice`.
        assert!(line.starts_with("<157>"), "{line}");
        assert!(line.contains(&format!(" cache[{}]: Ready", server.process().id())), "{line}");
    }
}

#[test]
fn redis_starts_on_its_stock_file_after_pinion_has_rewritten_it() {
    for program in [Program::Redis6, Program::Redis] {
        let stock =
            fs::read_to_string(program.server().with_file_name("../etc/redis.conf")).unwrap();
        let names_a_place = |line: &&str| line.starts_with("pidfile ") || line.starts_with("dir ");
        let lines: Vec<_> = stock.lines().filter(|line| !names_a_place(line)).collect();
        let mut server = Setup::new(Program::Pinion).config(lines.join("\n")).start();
        let mut client = server.connect();
        client.run("CONFIG SET hash-max-ziplist-entries 7 lua-time-limit 8 maxmemory 9gb");
        client.run("ACL SETUSER app on >secret ~app:* +@read");
        client.check("CONFIG REWRITE", "+OK");
        // A stop would save a snapshot, which Redis 6 cannot read.
        server.kill();
        server.start(&Setup::new(program).config_file("server.conf"));

        let mut client = server.connect();
        client.check("CONFIG GET hash-max-ziplist-entries", r#"["hash-max-ziplist-entries", "7"]"#);
        client.check("CONFIG GET lua-time-limit", r#"["lua-time-limit", "8"]"#);
        client.check("AUTH app secret", "+OK");
    }
}
