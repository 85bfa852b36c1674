//! The page, and the files that must agree with the table.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};

use pinion_resp::{Info, Value};

use super::reports::Reports;
use super::table::{BY_TOPIC, Metric};
use super::translate::translate;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[track_caller]
fn assert_lines(reports: &Reports, wanted: &[&str]) {
    let page = translate(reports, None).to_string();
    for line in wanted {
        assert!(page.lines().any(|found| found == *line), "{line} is not in {page}");
    }
}

#[test]
fn lines_with_several_values_become_labelled_series() {
    let info = Info::new(
        "master_host:h\r\nmaster_port:1\r\nmaster_link_status:down\r\nslave_x:a=1\r\n\
         slave0:ip=\"\\\x1b,lag=9,port=2,state=online,offset=7,lag=1\r\nsafe_failover:alone\r\n\
         master0:name=m,status=odown,address=h:1,slaves=2,sentinels=3\r\n",
    );
    let cluster_info = Info::new("cluster_state:fail\r\n");
    assert_lines(
        &Reports { info, cluster_info, ..Reports::default() },
        &[
            r#"redis_master_link_up{master_host="h",master_port="1"} 0"#,
            "redis_connected_slave_lag_seconds{slave_ip=\"\\\"\\\\\u{fffd}\",slave_port=\"2\",\
             slave_state=\"online\"} 1",
            r#"redis_sentinel_master_slaves{master_address="h:1",master_name="m"} 2"#,
            r#"redis_sentinel_master_ckquorum_status{master_address="h:1",master_name="m"} 0"#,
            r#"pinion_safe_failover{state="alone"} 1"#,
            r#"pinion_safe_failover{state="on"} 0"#,
            "redis_cluster_state 0",
        ],
    );
}

#[test]
fn a_histogram_has_every_bucket() {
    let text = |text: &str| Value::Bulk(text.into());
    let buckets = Value::Array([8, 2, 16, 3, 524, 5].map(Value::Integer).into());
    let report = vec![text("calls"), Value::Integer(5), text("histogram_usec"), buckets];
    let reports = Reports {
        info: Info::new("cmdstat_get:calls=5,usec=900\r\n"),
        latency_histogram: Some(Value::Array(vec![text("get"), Value::Array(report)])),
        ..Reports::default()
    };
    assert_lines(
        &reports,
        &[
            r#"redis_commands_latencies_usec_bucket{cmd="get",le="4"} 0"#,
            r#"redis_commands_latencies_usec_bucket{cmd="get",le="16"} 3"#,
            r#"redis_commands_latencies_usec_bucket{cmd="get",le="262"} 3"#,
            r#"redis_commands_latencies_usec_bucket{cmd="get",le="1048"} 5"#,
            r#"redis_commands_latencies_usec_bucket{cmd="get",le="+Inf"} 5"#,
            r#"redis_commands_latencies_usec_sum{cmd="get"} 900"#,
        ],
    );
}

#[test]
fn the_dashboard_and_the_alerts_name_only_metrics_and_labels_that_exist() {
    let families = || BY_TOPIC.iter().flat_map(|(_, families)| *families);
    let exists = |word: &str| {
        let is_named = |metric: &Metric| match metric.kind {
            "histogram" => word.strip_suffix("_bucket") == Some(metric.name),
            _ => word == metric.name,
        };
        families().any(|it| it.labels.contains(&word) || it.metrics.iter().any(is_named))
    };
    for file in ["dashboard.json", "alerts.yaml"] {
        let path = in_repository("packaging/helm/pinion/monitoring").join(file);
        let text = fs::read_to_string(path).unwrap();
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let names: Vec<_> = words
            .filter(|word| word.starts_with("redis_") || word.starts_with("pinion_"))
            .collect();
        assert!(names.len() > 10, "{file} names few metrics");
        names.iter().for_each(|name| assert!(exists(name), "{file} names {name}"));
    }
}

#[test]
fn the_manual_lists_the_table() {
    const MARKER: &str =
        "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --workspace --lib manual -->\n";
    let path = in_repository("docs/reference/metrics.md");
    let page = fs::read_to_string(&path).unwrap();
    let (introduction, _) = page.split_once(MARKER).expect("the page has its marker");
    let mut wanted = [introduction, MARKER].concat();
    for (topic, families) in BY_TOPIC {
        write!(wanted, "\n## {topic}\n\n| Metric | Type | Meaning |\n|---|---|---|\n").unwrap();
        for family in *families {
            let labels = match family.labels {
                [] => String::new(),
                labels => format!("{{{}}}", labels.join(", ")),
            };
            for Metric { name, kind, help, .. } in family.metrics {
                writeln!(wanted, "| `{name}{labels}` | {kind} | {help} |").unwrap();
            }
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &wanted).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == wanted, "the page is stale. {MARKER}");
}
