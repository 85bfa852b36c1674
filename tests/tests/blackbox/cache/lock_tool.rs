//! `pinion lock`.

use std::fs;
use std::process::Command;

use pinion_resp::Info;
use pinion_tests::{Process, Server, Setup, TIMEOUT, Tool, wait_for, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use super::url;

fn lock(servers: &[Server], options: &[&str], script: &str) -> Tool {
    let urls = servers.iter().flat_map(|server| ["--server".into(), url(server)]);
    Tool::new(["lock", "job"]).args(urls).args(options).args(["--", "sh", "-c", script])
}

fn exit_code(process: &mut Process) -> i32 {
    process.wait(TIMEOUT).code().expect("it exits by itself")
}

/// The first line that the command prints.
fn first_line(process: &Process) -> String {
    wait_for("the command has started", || {
        let output = process.output();
        let mut lines = output.split_inclusive('\n').filter(|line| !line.starts_with("pinion:"));
        Some(lines.next()?.strip_suffix('\n')?.into())
    })
}

fn is_running(id: &str) -> bool {
    procfs::process::Process::new(id.parse().unwrap()).is_ok()
}

#[test]
fn contenders_over_five_servers_never_overlap_while_two_are_killed() {
    let mut servers = [1; 5].map(|threads| Setup::pinion(threads).start());
    let journal = tempfile::NamedTempFile::new().unwrap();
    let script = format!("echo in >> {0}; sleep 0.05; echo out >> {0}", journal.path().display());
    let lines = || fs::read_to_string(&journal).unwrap();
    let mut contenders: Vec<_> = (0..12).map(|_| lock(&servers, &[], &script).spawn()).collect();
    for (victim, entered) in [(0, 2), (3, 5)] {
        wait_until("more have had the lock", || lines().matches("in").count() >= entered);
        servers[victim].kill();
    }
    contenders.iter_mut().for_each(|contender| assert_eq!(exit_code(contender), 0));
    assert_eq!(lines(), "in\nout\n".repeat(12));
}

#[test]
fn tokens_rise_from_one_majority_to_another_whatever_the_clocks() {
    let mut servers = [1; 3].map(|threads| Setup::pinion(threads).start());
    let token = |servers: &[Server]| -> i64 {
        let output = lock(servers, &[], "echo $PINION_LOCK_TOKEN").run();
        output.lines().find_map(|line| line.parse().ok()).expect("the command has a token")
    };
    let first = token(&servers);
    // As if the clock of the first server were a century ahead.
    let ahead = first + 100 * 365 * 86_400_000_000;
    servers[0].connect().run(&format!("SET job:pinion-token {ahead}"));
    servers[2].kill();
    assert_eq!(token(&servers), ahead + 1);
    servers[2].start(&Setup::pinion(1));
    servers[0].kill();
    servers[2].connect().run("DEL job");
    assert_eq!(token(&servers), ahead + 2);
}

#[test]
fn a_user_who_may_use_only_the_locks_key_gets_the_lock_and_no_token() {
    let server = [Setup::pinion(1).start()];
    server[0].connect().run("ACL SETUSER cron on >pw ~job +@all");
    let output = lock(&server, &["--user", "cron", "-a", "pw"], "echo [$PINION_LOCK_TOKEN]").run();
    assert!(
        output.contains("PINION_LOCK_TOKEN is not set") && output.ends_with("[]\n"),
        "{output}"
    );
}

#[test]
fn a_holder_spreads_to_free_servers_and_outlives_those_that_granted_it() {
    let mut servers = [1; 3].map(|threads| Setup::pinion(threads).start());
    let mut late = servers[2].connect();
    late.check("SET job other", "+OK");
    let mut holder =
        lock(&servers, &["--ttl", "8s", "--timeout", "2s"], "echo started; sleep 600").spawn();
    first_line(&holder);
    late.check("DEL job", "1");
    late.wait_for_reply("EXISTS job", "1");
    servers[0].kill();
    for _ in 0..2 {
        let deadline = late.integer("PEXPIRETIME job");
        wait_until("the lock is renewed", || late.integer("PEXPIRETIME job") > deadline);
    }
    holder.signal(Signal::TERM);
    assert_eq!(exit_code(&mut holder), 143);
    late.check("EXISTS job", "0");
}

#[test]
fn a_command_that_ignores_sigterm_is_killed_with_its_descendants_when_the_server_stalls() {
    let mut server = [Setup::pinion(1).start()];
    let script = "trap '' TERM; (setsid sleep 600 & echo $!); sleep 600";
    let mut holder = lock(&server, &["--ttl", "4s", "--timeout", "1s"], script).spawn();
    let orphan = first_line(&holder);
    assert!(is_running(&orphan));
    server[0].process().signal(Signal::STOP);
    assert_eq!(exit_code(&mut holder), 76);
    assert!(!is_running(&orphan));
}

#[test]
fn a_lock_that_another_has_taken_stops_the_command_and_is_left_alone() {
    let server = [Setup::pinion(1).start()];
    let mut holder =
        lock(&server, &["--ttl", "4s", "--timeout", "1s"], "echo started; sleep 600").spawn();
    first_line(&holder);
    server[0].connect().check("SET job other", "+OK");
    assert_eq!(exit_code(&mut holder), 76);
    assert_eq!(exit_code(&mut lock(&server, &["--wait", "0s"], "true").spawn()), 75);
    server[0].connect().check("GET job", r#""other""#);
}

#[test]
fn exit_statuses_and_signals_are_passed_on() {
    let server = [Setup::pinion(1).start()];
    assert_eq!(exit_code(&mut lock(&server, &[], "exit 7").spawn()), 7);
    let missing = Tool::new(["lock", "job", "-s", &url(&server[0]), "--", "/no/such/program"]);
    assert_eq!(exit_code(&mut missing.spawn()), 127);

    let mut holder = lock(&server, &[], "sleep 600 & echo $!; wait").spawn();
    let child = first_line(&holder);
    holder.signal(Signal::TERM);
    assert_eq!(exit_code(&mut holder), 143);
    assert!(!is_running(&child));
    server[0].connect().check("EXISTS job", "0");
}

#[test]
fn passwords_are_used_and_never_printed() {
    let server = Setup::pinion(1).set("requirepass", "right").start();
    let lock = |url: String| Tool::new(["lock", "job", "-s", &url, "--", "true"]);
    lock(format!("redis://:right@{}", server.address())).run();
    for login in [":hunter2", ":hunter2/x", "user:hunter2#"] {
        let output = lock(format!("redis://{login}@{}", server.address())).failure();
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn a_silent_server_or_a_cluster_node_is_an_error_at_the_start() {
    let mut silent = [Setup::pinion(1).start()];
    silent[0].process().signal(Signal::STOP);
    assert_eq!(exit_code(&mut lock(&silent, &["--timeout", "100ms"], "true").spawn()), 1);
    let node = [Setup::pinion(1).set("cluster-enabled", "yes").start()];
    assert!(lock(&node, &[], "true").failure().contains("a node of a cluster"));
}

#[test]
fn the_end_of_an_inherited_child_does_not_end_the_wait() {
    let servers = [Setup::pinion(1).start()];
    let client = &mut servers[0].connect();
    client.run("SET job other");
    let tool = lock(&servers, &[], "echo ran").into_command();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"sleep 60 & echo $!; exec "$@""#, "sh"]);
    shell.arg(tool.get_program()).args(tool.get_args());
    let mut process = Process::spawn(shell);
    let child = Pid::from_raw(first_line(&process).parse().unwrap()).unwrap();
    let mut await_attempts = || {
        client.run("CONFIG RESETSTAT");
        wait_until("it has tried twice more", || {
            let info = Info::new(client.text("INFO commandstats"));
            info.records("cmdstat_").any(|it| it.id == "eval" && it.number("calls") > Some(4.0))
        });
    };
    await_attempts();
    kill_process(child, Signal::KILL).unwrap();
    await_attempts();
    client.run("DEL job");
    assert_eq!(exit_code(&mut process), 0);
}
