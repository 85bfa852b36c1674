//! TLS between Pinion's servers. The interop tests have Sentinel, and Redis at the other end.

use std::fs;
use std::path::PathBuf;

use pinion_tests::tls::{self, Authority, ask};
use pinion_tests::{Setup, Tool, wait_until};

use crate::backends::for_each_backend;

#[test]
fn a_replica_syncs_and_resumes() {
    let authority = Authority::generate("a");
    for_each_backend(|setup| {
        let [master, replica] = [(); 2].map(|()| authority.start(setup.clone()));
        let mut client = master.connect();
        client.run("SETRANGE long 300000 x");
        replica.follow_tls(&master);
        replica.assert_mirrors(&master);
        assert!(client.info("slave0").unwrap().contains(&format!("port={},", replica.tls_port())));

        client.check("CLIENT KILL TYPE replica", "1");
        client.call_words(&["SET", "longer", &"y".repeat(500_000)]);
        client.check("WAIT 1 0", "1");
        replica.assert_mirrors(&master);
        assert_eq!(master.sync_counts(), (1, 1));
    });
}

#[test]
fn a_replica_and_its_master_each_check_the_other() {
    let (own, other) = (Authority::generate("a"), Authority::generate("b"));
    let (master, replica) = (own.start(Setup::pinion(1)), other.start(Setup::pinion(1)));
    let mut operator = replica.connect();
    let await_error = |text: &str| {
        wait_until(text, || {
            replica.connect().info("master_link_last_error").is_some_and(|it| it.contains(text))
        });
    };
    replica.follow_tls(&master);
    await_error("invalid peer certificate");
    operator.run(&format!("CONFIG SET tls-ca-cert-file {}", own.path("ca.crt").display()));
    await_error("alert unknown ca");
    let [certificate, key] = ["own.crt", "own.key"].map(|it| own.path(it).display().to_string());
    operator
        .run(&format!("CONFIG SET tls-client-cert-file {certificate} tls-client-key-file {key}"));
    replica.catch_up_with(&master);
}

#[test]
fn a_cluster_runs_on_tls_and_gives_each_client_its_kind_of_port() {
    let authority = Authority::generate("a");
    let setup = Setup::pinion(2).set("tls-auth-clients", "no");
    let [first, second] = authority.start_cluster([setup.clone(), setup]);
    let (plain_port, tls_port) = (first.port(), first.tls_port());
    let mut client = second.connect_tls();
    ask(&mut client, "RESET");
    assert_eq!(ask(&mut client, "GET b"), format!("-MOVED 3300 127.0.0.1:{tls_port}"));
    second.connect().check("GET b", &format!("-MOVED 3300 127.0.0.1:{plain_port}"));
    assert!(ask(&mut client, "CLUSTER SLOTS").contains(&format!(", {tls_port}, ")));
    assert!(ask(&mut client, "CLUSTER NODES").contains(&format!(":{tls_port}@")));
    assert!(second.connect().text("CLUSTER NODES").contains(&format!(":{plain_port}@")));
    let ports = format!(r#""port", {plain_port}, "tls-port", {tls_port}"#);
    assert!(ask(&mut client, "CLUSTER SHARDS").contains(&ports));
    second.connect().run("CLUSTER SAVECONFIG");
    let line = format!(":{plain_port}@{},,tls-port={tls_port},", tls_port + 10_000);
    assert!(fs::read_to_string(second.dir().join("nodes.conf")).unwrap().contains(&line));

    let mut stranger = tls::connect(tls_port + 10_000, &authority.client_config(None)).unwrap();
    let refusal = stranger.receive().unwrap_err();
    assert!(refusal.to_string().contains("CertificateRequired"), "{refusal}");

    first.connect().run("SET b 1");
    let id = second.connect().text("CLUSTER MYID");
    first.connect().run(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 3300 3300 NODE {id}"));
    second.connect().wait_for_reply("GET b", r#""1""#);
    first.connect().wait_for_reply("GET b", &format!("-MOVED 3300 127.0.0.1:{}", second.port()));
    let status = Tool::new(["cluster", "status", &format!("127.0.0.1:{tls_port}")]);
    assert!(status.args(authority.options()).run().contains(&second.tls_port().to_string()));

    let rows = first.dir().join("rows.csv");
    fs::write(&rows, "name,value\nb,2\nc,3\n").unwrap();
    let rename = |it: PathBuf| if it.as_os_str() == "--key" { "--cert-key".into() } else { it };
    let warm =
        Tool::new(["warm", "--key", "name", "--server", &format!("rediss://127.0.0.1:{tls_port}")]);
    let warm = warm.args(["--ttl", "1h"]).arg(rows);
    warm.args(authority.options().into_iter().map(rename)).run();
    first.connect().check("GET c", r#""3""#);
}
