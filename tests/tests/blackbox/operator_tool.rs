//! `pinion ping`, `pinion top`, `pinion doctor` and `pinion completions`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pinion_tests::tls::Authority;
use pinion_tests::{Port, Program, Server, Setup, Tool, cluster, wait_until};

#[track_caller]
fn check_contains(text: &str, parts: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    parts.iter().for_each(|part| assert!(words.contains(part), "{part} is not in {text}"));
}

fn new_doctor() -> Tool {
    Tool::new(["doctor", "--server"]).arg(Program::Pinion.server())
}

#[test]
fn top_prints_one_plain_report_into_a_pipe() {
    let server = Setup::pinion(3).set("requirepass", "s3cret").start();
    server.connect().pipeline(["AUTH s3cret", "MSET a 1 b 2"]);
    let url = format!("redis://:s3cret@{}", server.address());
    let report = Tool::new(["top", "--interval", "100ms", &url]).run();
    check_contains(&report, &["Keys 2,", "CORE LOAD", " 2 [", "ping"]);
    assert!(!report.contains("s3cret") && !report.contains('\x1b'), "{report}");
    let refusal = Tool::new(["top", "--once", &server.address().to_string()]).failure();
    check_contains(&refusal, &["Authentication required"]);
}

#[test]
fn top_lists_the_nodes_of_a_cluster() {
    let mut nodes = cluster::masters(&[1; 3].map(Setup::pinion));
    cluster::Client::new(&nodes).call("SET foo 1");
    nodes[1].server.kill();
    let port = nodes[0].address.port().to_string();
    let report = Tool::new(["top", "--interval", "100ms", "-p", &port]).run();
    let row = |index: usize| {
        let start = format!("{} ", nodes[index].address);
        report.lines().find(|line| line.starts_with(&start)).expect("each node has a row")
    };
    check_contains(row(0), &["master, 546"]);
    assert!(row(1).contains("NO ANSWER") || row(1).contains("FAILING"), "{report}");
    assert!(row(2).ends_with(" 1"), "{report}");
}

#[test]
fn top_lists_the_masters_of_a_sentinel() {
    let master = Setup::pinion(1).start();
    let watch = format!("sentinel monitor orders 127.0.0.1 {} 1\n", master.port());
    let sentinel = Setup::pinion(1).config(watch).args(["--sentinel"]).start();
    let report = Tool::new(["top", "--interval", "100ms", &sentinel.address().to_string()]).run();
    let row = format!("orders {} ok 0 1", master.address());
    check_contains(&report, &["MASTER STATUS REPLICAS SENTINELS", &row]);
}

#[test]
fn a_server_is_named_as_for_redis_cli() {
    let server = Setup::pinion(1).set("requirepass", "-s3cret").start();
    server.connect().pipeline(["AUTH -s3cret", "ACL SETUSER probe on >other +info"]);
    let port = &server.port().to_string();
    for words in [
        &["ping", "--ready", "-h", "127.0.0.1", "-p", port, "-a", "-s3cret"][..],
        &["-p", port, "--user", "probe", "--pass", "other", "ping", "--ready", "127.0.0.1"],
    ] {
        assert_eq!(Tool::new(words).run(), format!("{}: ready\n", server.address()));
    }
    for command in [&["ping"][..], &["top"], &["cluster", "status"], &["cluster", "rebalance"]] {
        let refusal = Tool::new(command).args(["-p", port, "-a", "guess"]).failure();
        assert!(refusal.contains("wrong password") && !refusal.contains("guess"), "{refusal}");
    }
    check_contains(&Tool::new(["top", "-h"]).run(), &["Usage: pinion", "--interval"]);
    check_contains(&new_doctor().args(["--user", "default", "on", ">pw"]).run(), &["exposure"]);
}

#[test]
fn ping_tells_a_healthy_server_from_a_ready_one() {
    let mut master = Server::stopped();
    let mut replica = Setup::pinion(1).set("requirepass", "pw").replica_of(&master).start();
    let address = replica.address().to_string();
    let ping = |options: &[&str]| Tool::new(["ping", &address]).args(options);
    check_contains(&ping(&[]).run(), &["healthy"]);
    check_contains(&ping(&["--ready"]).failure(), &["Authentication required"]);
    check_contains(&ping(&["--ready", "-a", "pw"]).failure(), &["not ready"]);

    master.start(&Setup::pinion(1).without_sync_delay());
    wait_until("the replica is ready", || {
        ping(&["--ready", "-a", "pw"]).into_command().output().unwrap().status.success()
    });
    replica.process().signal(rustix::process::Signal::STOP);
    check_contains(&ping(&["--timeout", "100ms"]).failure(), &["no answer in time"]);
    replica.kill();
    check_contains(&ping(&[]).failure(), &["refused"]);
}

#[test]
fn doctor_fails_on_a_problem_and_when_strict_on_a_warning() {
    let doctor = |arguments: &[&str]| new_doctor().args(arguments).args(["--save", ""]);
    check_contains(&doctor(&["--bind", "127.0.0.1"]).run(), &["ok exposure", "warning memory"]);
    check_contains(&doctor(&["--strict", "--threads", "1"]).failure(), &["protected mode"]);
    let open = doctor(&["--protected-mode", "no"]).failure();
    check_contains(&open, &["PROBLEM exposure", "-> Set `requirepass`"]);
    doctor(&["--protected-mode", "no", "--user", "default", "on", ">s3cret"]).run();
    check_contains(&doctor(&["--maxmemory", "999999gb"]).failure(), &["PROBLEM memory"]);
    check_contains(&doctor(&["--tls-port", "1"]).failure(), &["PROBLEM TLS"]);
    check_contains(&doctor(&["--maxmemroy", "1gb"]).failure(), &["did you mean '--maxmemory'"]);
}

#[test]
fn doctor_warns_of_what_keeps_safe_failover_off() {
    let doctor = |arguments: &str| {
        new_doctor()
            .args(["--save", "", "--safe-failover", "auto"])
            .args(arguments.split(' '))
            .run()
    };
    check_contains(&doctor("--appendonly no --replicaof 127.0.0.1 1"), &["the log is off"]);
    let user = "--appendonly no --user watcher on >secret +slaveof +subscribe";
    check_contains(&doctor(user), &["watcher may not run ROSTER"]);
    assert!(!doctor(&format!("{user} +roster")).contains("failover"));
    check_contains(
        &doctor("--appendonly no --cluster-enabled yes --dir /dev/shm"),
        &["this voter's"],
    );
}

#[test]
fn doctor_reads_a_file_and_neither_writes_nor_shows_a_password() {
    let place = Server::stopped();
    let file = place.dir().join("server.conf");
    fs::write(&file, "requirepass s3cret\nsave ''\n").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let report = new_doctor().arg(&file).arg("--dir").arg(place.dir()).run();
    check_contains(&report, &["short enough to guess", "chmod o-r"]);
    assert!(!report.contains("s3cret"), "{report}");
    assert_eq!(fs::read_dir(place.dir()).unwrap().count(), 1);
}

#[test]
fn doctor_finds_no_problem_in_the_packaged_configuration() {
    let packaged = include_str!("../../../packaging/pinion.conf");
    let place = Server::stopped();
    let file = place.dir().join("server.conf");
    fs::write(&file, packaged.replace("/var/lib/pinion", ".")).unwrap();
    let report = new_doctor().arg(&file).args(["--save", ""]).run();
    check_contains(&report, &["only this host can connect"]);
}

#[test]
fn doctor_shows_the_server_a_configuration_from_standard_input() {
    let place = Server::stopped();
    let file = place.dir().join("server.conf");
    fs::write(&file, "save ''\nuser app +nonsense\n").unwrap();
    let mut doctor = new_doctor().arg("-").into_command();
    let output = doctor.stdin(fs::File::open(file).unwrap()).output().unwrap();
    check_contains(&String::from_utf8_lossy(&output.stdout), &["PROBLEM ACL", "+nonsense"]);
    let without_server = Tool::new(["doctor", "--server"]).arg(place.dir().join("missing"));
    check_contains(&without_server.failure(), &["PROBLEM start-up cannot run"]);
}

#[test]
fn completions_know_the_subcommands_and_their_options() {
    check_contains(&Tool::new(["completions", "bash"]).run(), &["doctor", "--interval"]);
}

#[test]
fn doctor_refuses_what_the_server_refuses() {
    let place = Server::stopped();
    let file = place.dir().join("server.conf");
    let doctor = |lines: &str| {
        fs::write(&file, format!("save ''\nbind 127.0.0.1\n{lines}")).unwrap();
        new_doctor().arg(&file).arg("--dir").arg(place.dir())
    };
    for (lines, cause) in [
        ("logfile missing/log", "directory of logfile"),
        ("unixsocket missing/socket", "directory of unixsocket"),
        ("port 0", "no address to listen on"),
        ("cluster-enabled yes\nreplicaof 127.0.0.1 1", "not allowed in cluster mode"),
    ] {
        check_contains(&doctor(lines).failure(), &["PROBLEM start-up", cause]);
    }
    doctor("port 0\nunixsocket socket\nlogfile log").run();
    let sentinel =
        |line| doctor(&format!("{line}\nsentinel monitor main 127.0.0.1 1 2")).arg("--sentinel");
    for line in ["sentinel down-after-miliseconds main 5", "sentinel auth-pass other x"] {
        check_contains(&sentinel(line).failure(), &["server.conf, line 3: 'sentinel "]);
    }
    sentinel("sentinel auth-pass main x").run();
    assert_eq!(fs::read_dir(place.dir()).unwrap().count(), 1);
}

#[test]
fn doctor_sees_the_ways_around_a_password() {
    let place = Server::stopped();
    let doctor =
        || new_doctor().args(["--requirepass", "s3cret", "--save", "", "--dir"]).arg(place.dir());
    check_contains(&doctor().args(["--user", "app", "off", "nopass"]).run(), &["need a password"]);
    check_contains(&doctor().args(["--user", "app", "on", "nopass"]).failure(), &["the user app"]);
    fs::write(place.dir().join("users"), "user app on nopass\n").unwrap();
    check_contains(&doctor().args(["--aclfile", "users"]).failure(), &["the user app"]);
    let node = || doctor().args(["--cluster-enabled", "yes", "--protected-mode", "no"]);
    assert!(!node().run().contains("over its bus"));
    check_contains(&node().args(["--requirepass", ""]).failure(), &["over its bus"]);
}

#[test]
fn a_failure_to_connect_names_its_cause_once() {
    let top = |port| Tool::new(["top", "--once", &format!("127.0.0.1:{port}")]);
    let (closed, authority) = (Port::claim(), Authority::generate("a"));
    assert_eq!(top(closed.number()).failure().matches("refused").count(), 1);
    let server = authority.start(Setup::pinion(1));
    check_contains(&top(server.tls_port()).failure(), &["use --tls"]);
    let plain = Setup::pinion(1).start();
    check_contains(&top(plain.port()).args(authority.options()).failure(), &["speak TLS?"]);
}

#[test]
fn a_misplaced_url_keeps_its_password_and_an_empty_password_is_none() {
    let server = Setup::pinion(1).start();
    let address = server.address().to_string();
    let url = format!("redis://:s3cret@{address}");
    for arguments in [
        &["warm", &url, "--ttl", "1h", "-s", &address][..],
        &["lock", &url, "-s", &address, "--", "true"],
        &["top", &address, &url],
        &["check", &url],
    ] {
        assert!(!Tool::new(arguments).failure().contains("s3cret"), "{arguments:?}");
    }
    let mut top = Tool::new(["top", "--interval", "100ms", &address]).into_command();
    assert!(top.env("REDISCLI_AUTH", "").output().unwrap().status.success());
}
