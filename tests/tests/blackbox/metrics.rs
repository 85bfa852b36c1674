//! The endpoint for metrics and probes, and the log for machines.

use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};

use pinion_tests::http::{fetch, get, open};
use pinion_tests::tls::Authority;
use pinion_tests::{Port, Server, Setup, wait_until};

const SCRAPE: &str = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";

#[test]
fn a_scrape_counts_commands_keys_and_cores_and_holds_no_secret() {
    let port = Port::claim();
    let setup = Setup::pinion(3).set("metrics-port", port.number()).set("requirepass", "s3cret");
    let server = setup.args(["--rename-command", "STRLEN", "s3cret"]).start();
    let mut client = server.connect();
    client.pipeline(["AUTH s3cret", "MSET a 1 b 2 c 3", "GET a", "GET missing", "s3cret a"]);
    client.call_words(&["EVAL", r#"return redis.error_reply('A"}\\ text')"#, "0"]);

    let page = fetch(&port, SCRAPE);
    assert!(page.starts_with("HTTP/1.1 200 OK\r\n") && !page.contains("s3cret"), "{page}");
    for line in [
        "redis_up 1",
        "redis_connected_clients 1",
        "redis_keyspace_misses_total 1",
        "redis_aof_last_write_status 1",
        "# TYPE redis_commands_total counter",
        r#"redis_commands_total{cmd="get"} 2"#,
        r#"redis_db_keys{db="db0"} 3"#,
        r#"redis_errors_total{err="A\"}\\"} 1"#,
    ] {
        let is_found = || fetch(&port, SCRAPE).lines().any(|found| found == line);
        wait_until(line, is_found);
    }
    let values = |name: &str| -> Vec<f64> {
        let lines = page.lines().filter(|line| line.starts_with(name));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
    };
    assert_eq!(values("pinion_core_keys{").iter().sum::<f64>(), 3.0);
    let cpu_seconds = values("pinion_core_cpu_seconds_total{");
    assert!(cpu_seconds.len() == 3 && cpu_seconds.iter().all(|&seconds| seconds > 0.0), "{page}");
}

#[test]
fn other_requests_are_refused_and_silent_ones_dropped() {
    let port = Port::claim();
    let _server = Setup::pinion(1).set("metrics-port", port.number()).start();
    let mut silent = open(&port);
    let endless = format!("{:a<16384}", "GET /metrics HTTP/1.1\r\nName: ");
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", 404),
        ("POST /metrics HTTP/1.1\r\n\r\n", 405),
        ("*1\r\n$4\r\nPING\r\n", 400),
        (&endless, 431),
        ("HEAD /readyz HTTP/1.1\r\n\r\n", 200),
        ("GET /metrics?a=b HTTP/1.0\r\n\r\n", 200),
    ] {
        let response = fetch(&port, request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
    }
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert!(TcpStream::connect((Ipv4Addr::new(127, 0, 0, 2), port.number())).is_err());
}

#[track_caller]
fn assert_metrics(port: &Port, lines: &[&str]) {
    let (_, page) = get(port, "/metrics");
    for line in lines {
        assert!(page.lines().any(|found| found.starts_with(line)), "{line} is not in {page}");
    }
}

#[test]
fn a_scrape_shows_the_cluster_the_slow_log_and_the_certificate() {
    let port = Port::claim();
    let setup = Setup::pinion(2).set("metrics-port", port.number()).set("cluster-enabled", "yes");
    let setup = setup.set("slowlog-log-slower-than", 0).args(["--rename-command", "SLOWLOG", ""]);
    let authority = Authority::generate("a");
    let node = authority.start(setup);
    node.connect().pipeline(["CLUSTER ADDSLOTS 1 2", "ECHO a", "ECHO b"]);
    assert_metrics(
        &port,
        &[
            "redis_cluster_state 0",
            "redis_cluster_slots_assigned 2",
            r#"redis_commands_latencies_usec_count{cmd="echo"} 2"#,
            r#"redis_latency_percentiles_usec_count{cmd="echo"} 2"#,
            // The start of the year 4096, where the tests' certificates end.
            "pinion_tls_certificate_expiry_timestamp_seconds 67090118400",
        ],
    );
    let (_, page) = get(&port, "/metrics");
    assert!(page.contains("\nredis_slowlog_length ") && !page.contains("redis_slowlog_length 0"));
    assert!(!page.contains(r#"cmd="slowlog"#), "a scrape was counted as a command");
    assert_eq!(get(&port, "/readyz").0, 200);
}

#[test]
fn a_sentinel_is_probed_and_reports_its_quorum() {
    let port = Port::claim();
    let master = Setup::pinion(1).start();
    let monitor =
        |name, quorum| format!("sentinel monitor {name} 127.0.0.1 {} {quorum}\n", master.port());
    let setup = Setup::pinion(1).config(monitor("a", 1) + &monitor("b", 2)).args(["--sentinel"]);
    let _sentinel = setup.set("metrics-port", port.number()).start();
    wait_until("the sentinel is ready", || get(&port, "/readyz").0 == 200);
    assert_eq!(get(&port, "/healthz").0, 200);
    let line = |name, value| {
        let labels = format!(r#"master_address="{}",master_name="{name}""#, master.address());
        format!("redis_sentinel_master_ckquorum_status{{{labels}}} {value}")
    };
    assert_metrics(&port, &[&line("a", 1), &line("b", 0)]);
}

#[test]
fn a_replica_is_ready_from_its_first_sync_on() {
    let port = Port::claim();
    let mut master = Server::stopped();
    let replica = Setup::pinion(1).set("metrics-port", port.number()).replica_of(&master).start();
    assert_eq!(get(&port, "/healthz"), (200, "ok\n".into()));
    assert_eq!(get(&port, "/readyz"), (503, "never synced with its master\n".into()));
    assert_eq!(replica.connect().info_number("ready"), 0);

    master.start(&Setup::pinion(1).without_sync_delay());
    wait_until("the replica is ready", || get(&port, "/readyz").0 == 200);
    master.kill();
    replica.connect().wait_for_info("master_link_status", "down");
    assert_eq!(get(&port, "/readyz").0, 200);
}

#[test]
fn a_loading_server_is_healthy_and_not_ready() {
    let port = Port::claim();
    let mut server = Setup::pinion(1).start();
    server.connect().pipeline((0..100).map(|key| format!("SET {key} v")));
    server.stop();
    server.spawn(
        &Setup::pinion(1).set("metrics-port", port.number()).set("key-load-delay", 1_000_000),
    );
    assert_eq!(get(&port, "/healthz").0, 200);
    assert_eq!(get(&port, "/readyz"), (503, "loading\n".into()));
    assert_metrics(&port, &["redis_loading_dump_file 1", "pinion_ready 0"]);
}

#[test]
fn the_log_can_be_json_from_its_first_line() {
    let server = Setup::pinion(1).set("log-format", "json").start();
    let log = server.log();
    let is_json = |line: &str| line.starts_with(r#"{"pid":"#) && line.ends_with(r#""}"#);
    assert!(log.contains(r#""level":"notice","message":"Pinion "#) && log.lines().all(is_json));
    server.connect().run("CONFIG SET log-format logfmt");
    server.connect().run("SAVE");
    wait_until("a line is logfmt", || server.log().contains("\npid="));
}
