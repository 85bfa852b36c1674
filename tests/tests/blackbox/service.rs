//! The server as a service: in the background, under systemd, under other names, and in trouble.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use pinion_tests::{Connection, Process, Program, Server, Setup, TIMEOUT, wait_until};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

/// Stops a server that is no child of the test, even if the test fails.
struct Daemon(Pid);

impl Drop for Daemon {
    fn drop(&mut self) {
        kill_process(self.0, Signal::TERM).expect("the server still runs");
    }
}

#[test]
fn a_daemon_is_ready_when_its_launcher_returns_and_removes_its_pid_file() {
    let setup = Setup::pinion(2).set("daemonize", "yes").set("pidfile", "server.pid");
    let mut server = Server::stopped();
    server.spawn(&setup);
    assert!(server.wait_for_exit().success());
    let pid_file = server.dir().join("server.pid");
    let pid: i32 = fs::read_to_string(&pid_file).unwrap().trim_end().parse().unwrap();
    let daemon = Daemon(Pid::from_raw(pid).unwrap());
    assert_eq!(server.connect().info_number("process_id"), pid as u64);
    assert_eq!(rustix::process::getsid(Some(daemon.0)), Ok(daemon.0));

    assert!(server.start_failure(&setup).contains("Cannot listen"));
    assert_eq!(fs::read_to_string(&pid_file).unwrap(), format!("{pid}\n"));
    drop(daemon);
    wait_until("the pid file is gone", || !pid_file.exists());
}

#[test]
fn a_failure_to_start_is_shown_although_the_log_is_a_file() {
    let mut server = Server::stopped();
    let _rival = TcpListener::bind((Ipv4Addr::LOCALHOST, server.port())).unwrap();
    let message = server.start_failure(&Setup::pinion(1).set("logfile", "log"));
    assert!(message.contains("Cannot listen"), "{message}");
}

#[test]
fn a_missing_directory_is_not_created() {
    let mut server = Server::stopped();
    let message = server.start_failure(&Setup::pinion(1).set("dir", "missing"));
    assert!(message.contains("No such file or directory"), "{message}");
    assert_eq!(fs::read_dir(server.dir()).unwrap().count(), 0);
}

#[test]
fn systemd_hears_of_readiness_after_loading_and_of_stopping() {
    let mut server = Setup::pinion(2).start();
    server.connect().check("SET k v", "+OK");
    server.stop();
    let path = server.dir().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    let expect = |state: &str| {
        let mut message = [0; 256];
        let len = socket.recv(&mut message).unwrap();
        assert!(str::from_utf8(&message[..len]).unwrap().lines().any(|line| line == state));
    };
    let setup = Setup::pinion(2).set("supervised", "auto").set("daemonize", "yes");
    server.spawn(&setup.adjust(move |command| _ = command.env("NOTIFY_SOCKET", &path)));
    expect("READY=1");
    let mut client = server.connect();
    client.check("GET k", "\"v\"");
    assert_eq!(client.info_number("process_id"), u64::from(server.process().id()));
    server.process().signal(Signal::HUP);
    server.stop();
    expect("STOPPING=1");
}

#[test]
fn systemd_is_reached_at_an_abstract_name() {
    let mut server = Server::stopped();
    let name = server.dir().display().to_string();
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    let setup = Setup::pinion(1).set("supervised", "systemd");
    server
        .start(&setup.adjust(move |command| _ = command.env("NOTIFY_SOCKET", format!("@{name}"))));
    let mut message = [0; 256];
    let len = socket.recv(&mut message).unwrap();
    assert!(message[..len].ends_with(b"READY=1\n"));
}

#[test]
fn upstart_sees_the_server_stop_itself_when_it_is_ready() {
    let setup = Setup::pinion(1).set("supervised", "upstart");
    setup.start().connect().check("PING", "+PONG");
    let mut server = Server::stopped();
    server.spawn(&setup.adjust(|command| _ = command.env("UPSTART_JOB", "redis")));
    wait_until("the server has stopped itself", || {
        server.process().inspect().stat().unwrap().state == 'T'
    });
    server.process().signal(Signal::CONT);
    server.connect().check("PING", "+PONG");
}

#[test]
fn under_the_name_of_a_sentinel_it_is_one() {
    let setup = Setup::pinion(1).config("").adjust(|command| _ = command.arg0("a/redis-sentinel"));
    assert_eq!(setup.start().connect().info("redis_mode").as_deref(), Some("sentinel"));
}

#[test]
fn under_the_name_of_redis_its_version_has_the_form_of_redis() {
    let mut command = Command::new(Program::Pinion.server());
    command.arg0("redis-server").arg("--version");
    let mut process = Process::spawn(command);
    assert!(process.wait(TIMEOUT).success());
    assert!(process.output().starts_with("Redis server v=8.8.0 sha="));
}

#[test]
fn a_panic_on_any_thread_ends_the_process_with_a_report_and_loses_no_write() {
    panic_on("core-", "DEBUG PANIC");
    panic_on("background", "DEBUG PANIC BACKGROUND");
}

fn panic_on(thread: &str, request: &str) {
    let setup = Setup::pinion(4).set("enable-debug-command", "yes").set("loglevel", "nothing");
    let mut server = setup.start();
    let mut client = server.connect();
    client.pipeline((0..100).map(|index| format!("SET key:{index} {index}")));
    let before = server.dump();
    client.send(request);
    assert_eq!(server.wait_for_exit().signal(), Some(libc::SIGABRT));
    let report = server.log();
    assert!(report.contains(&format!("has a bug, and stops: thread {thread}")), "{report}");
    assert!(report.contains("DEBUG PANIC was called"), "{report}");
    server.start(&setup);
    assert!(server.dump() == before);
}

#[test]
fn running_out_of_descriptors_is_survived() {
    ["auto", "epoll"].into_iter().for_each(run_out_of_descriptors);
}

fn run_out_of_descriptors(backend: &str) {
    let setup = Setup::pinion(2).set("logfile", "log").set("io-backend", backend);
    let mut server = setup.start();
    let mut client = server.connect();
    client.check("SET k 0", "+OK");
    let pid = Pid::from_raw(server.process().id().cast_signed());
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let usual = prlimit(pid, Resource::Nofile, Rlimit { current: Some(0), maximum }).unwrap();

    let mut waiting: Vec<_> =
        (0..20).map(|_| Connection::open(server.address()).unwrap()).collect();
    waiting.iter_mut().for_each(|client| client.send("ECHO hello"));
    client.check("GET k", "\"0\"");
    assert!(client.call("SAVE").as_error().is_some());
    assert_eq!(client.info("redis_mode").as_deref(), Some("standalone"));
    let log = fs::read_to_string(server.dir().join("log")).unwrap();
    assert!(log.contains("Too many open files"), "{log}");

    prlimit(pid, Resource::Nofile, usual).unwrap();
    waiting.iter_mut().for_each(|client| client.check_next("\"hello\""));
    client.check("SAVE", "+OK");
    // The log may have needed a new file meanwhile, and then refuses writes until it has one.
    client.wait_for_reply("SET k 2", "+OK");
    server.kill();
    server.start(&setup);
    server.connect().check("GET k", "\"2\"");
}
