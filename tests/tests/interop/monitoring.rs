//! Prometheus's own tool accepts the metrics of each kind of server, and the alert rules.

use std::path::Path;
use std::process::Command;

use pinion_tests::tls::Authority;
use pinion_tests::{Port, Setup, http};

use crate::clients::complete;

#[test]
fn every_metric_is_served_in_a_form_that_promtool_accepts() {
    let ports = [(); 4].map(|()| Port::claim());
    let setup = |index: usize| Setup::pinion(2).set("metrics-port", ports[index].number());
    let authority = Authority::generate("a");
    let master = authority.start(setup(0).set("latency-monitor-threshold", 1));
    let replica = setup(1).replica_of(&master).start();
    let _node = setup(2).set("cluster-enabled", "yes").start();
    let monitor = format!("sentinel monitor m 127.0.0.1 {} 1\n", master.port());
    let _sentinel = setup(3).config(monitor).args(["--sentinel"]).start();
    replica.connect().wait_for_info("master_link_status", "up");
    master.connect().pipeline(["SET k v EX 100", "INCR k", "EVAL 'for i = 1, 2e6 do end' 0"]);

    let pages = ports.each_ref().map(|port| http::get(port, "/metrics").1);
    // A metric vanishes silently if its field of INFO is renamed.
    let manual = include_str!("../../../docs/reference/metrics.md");
    for row in manual.lines().filter_map(|line| line.strip_prefix("| `")) {
        let name = row.split(['`', '{']).next().unwrap();
        let is_served = pages.iter().any(|page| page.contains(&format!("# TYPE {name} ")));
        assert!(is_served, "no server has {name}");
    }
    for page in pages {
        let file = master.dir().join("metrics");
        std::fs::write(&file, page).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", "promtool check metrics <\"$0\""]).arg(file);
        complete(command);
    }
}

#[test]
fn each_alert_fires_when_it_should() {
    let mut command = Command::new("promtool");
    command.args(["test", "rules"]);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("monitoring/alerts.yaml"));
    complete(command);
}
