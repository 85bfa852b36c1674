//! From the replies of a scrape to the metrics of the table.

use pinion_resp::{Info, Value};

use super::page::{Distribution, Page};
use super::reports::Reports;
use super::table::*;

const SAFE_FAILOVER_STATES: [&str; 4] = ["on", "alone", "claiming", "off"];
/// Every second bound of LATENCY HISTOGRAM. That leaves out its empty buckets, but histograms can
/// be added up only if they have the same ones.
const BUCKET_MICROS: [i64; 10] = [4, 16, 65, 262, 1048, 4194, 16_777, 67_108, 268_435, 1_073_741];

pub fn translate(reports: &Reports, certificate_expiry_seconds: Option<i64>) -> Page {
    let info = &reports.info;
    let mut page = Page::default();
    for family in [CLIENTS, MEMORY, PERSISTENCE, REPLICATION, ROSTER, SENTINEL] {
        page.add(family, &[], |field| info.number(field));
    }
    page.add(CLUSTER, &[], |field| match reports.cluster_info.text(field) {
        Some("fail") => Some(0.0),
        Some(_) => reports.cluster_info.number(field),
        None => info.number(field),
    });
    add_server(&mut page, info, certificate_expiry_seconds);
    add_data(&mut page, info);
    add_commands(&mut page, reports);
    add_latencies(&mut page, reports);
    add_replication(&mut page, info);
    add_watched_masters(&mut page, reports);
    page
}

/// The values of labels that are named after fields of INFO.
fn labels_from<'a>(info: &'a Info, family: &Family) -> Vec<&'a str> {
    family.labels.iter().map(|field| info.text(field).unwrap_or_default()).collect()
}

fn items(reply: Option<&Value>) -> &[Value] {
    reply.and_then(Value::as_items).unwrap_or_default()
}

fn number(reply: Option<&Value>) -> Option<f64> {
    Some(reply?.as_integer()? as f64)
}

fn add_server(page: &mut Page, info: &Info, certificate_expiry_seconds: Option<i64>) {
    page.add(IDENTITY, &labels_from(info, IDENTITY), |_| Some(1.0));
    page.add(SERVER, &[], |field| match field {
        "up" => Some(1.0),
        "start_time" => {
            let now_seconds = (info.number("server_time_usec")? / 1e6).floor();
            Some(now_seconds - info.number("uptime_in_seconds")?)
        }
        "certificate_expiry" => certificate_expiry_seconds.map(|seconds| seconds as f64),
        _ => info.number(field),
    });
    for core in info.numbered("core") {
        page.add(CORE, &[core.id], |field| core.number(field));
    }
}

fn add_data(page: &mut Page, info: &Info) {
    // INFO leaves out empty databases, and a series that comes and goes is hard to alert on.
    if !info.is("redis_mode", "sentinel") {
        page.add(DATABASE, &["db0"], |_| Some(0.0));
    }
    for database in info.numbered("db") {
        page.add(DATABASE, &[&format!("db{}", database.id)], |field| match field {
            "mean_ttl_seconds" => Some(database.number("avg_ttl")? / 1e3),
            _ => database.number(field),
        });
    }
}

fn add_commands(page: &mut Page, reports: &Reports) {
    let info = &reports.info;
    // An entry is its id, time and microseconds, and then what must not be shown.
    let slow_entry = items(items(reports.slowlog_latest.as_ref()).first());
    let of_slow_entry = |index| {
        reports.slowlog_latest.as_ref().map(|_| number(slow_entry.get(index)).unwrap_or(0.0))
    };
    page.add(COMMANDS, &[], |field| match field {
        "slowlog_length" => number(reports.slowlog_len.as_ref()),
        "slowlog_last_id" => of_slow_entry(0),
        "slowlog_last_seconds" => Some(of_slow_entry(2)? / 1e6),
        _ => info.number(field),
    });
    for command in info.records("cmdstat_") {
        page.add(COMMAND, &[command.id], |field| match field {
            "seconds" => Some(command.number("usec")? / 1e6),
            _ => command.number(field),
        });
    }
    for error in info.records("errorstat_") {
        page.add(ERROR, &[error.id], |field| error.number(field));
    }
}

fn add_latencies(page: &mut Page, reports: &Reports) {
    let info = &reports.info;
    let total = |name: &str, field| {
        let command = info.records("cmdstat_").find(|command| command.id == name);
        command.and_then(|command| command.number(field)).unwrap_or(0.0)
    };
    for command in info.records("latency_percentiles_usec_") {
        let point =
            |(name, _): (&str, _)| Some((name.strip_prefix('p')?.into(), command.number(name)?));
        let summary = Distribution {
            label: "quantile",
            points: command.pairs().filter_map(point).collect(),
            sum: total(command.id, "usec"),
            count: total(command.id, "calls"),
        };
        page.add_distribution(PERCENTILES, &[command.id], summary);
    }
    for [name, report] in items(reports.latency_histogram.as_ref()).as_chunks().0 {
        let name = name.as_str().unwrap_or_default();
        page.add_distribution(HISTOGRAM, &[name], histogram(report, total(name, "usec")));
    }
    for event in items(reports.latency_latest.as_ref()) {
        let [name, time, millis, ..] = items(Some(event)) else { continue };
        page.add(SPIKE, &[name.as_str().unwrap_or_default()], |field| match field {
            "time" => number(Some(time)),
            _ => Some(number(Some(millis))? / 1e3),
        });
    }
}

/// `report` is `calls N histogram_usec [bound calls-up-to-it ...]`.
fn histogram(report: &Value, sum_micros: f64) -> Distribution {
    let report = items(Some(report));
    let count = number(report.get(1)).unwrap_or(0.0);
    let (buckets, _) = items(report.get(3)).as_chunks();
    let calls_up_to = |micros: i64| {
        let last = buckets.iter().rfind(|[bound, _]| bound.as_integer() <= Some(micros));
        number(last.map(|[_, calls]| calls)).unwrap_or(0.0)
    };
    let points = BUCKET_MICROS.map(|micros| (micros.to_string(), calls_up_to(micros)));
    let points = points.into_iter().chain([("+Inf".into(), count)]).collect();
    Distribution { label: "le", points, sum: sum_micros, count }
}

fn add_replication(page: &mut Page, info: &Info) {
    page.add(MASTER_LINK, &labels_from(info, MASTER_LINK), |field| info.number(field));
    for replica in info.numbered("slave") {
        let labels = ["ip", "port", "state"].map(|field| replica.text(field).unwrap_or_default());
        page.add(REPLICA, &labels, |field| replica.number(field));
    }
    for state in SAFE_FAILOVER_STATES {
        page.add(SAFE_FAILOVER, &[state], |_| Some((info.text("safe_failover")? == state).into()));
    }
}

fn add_watched_masters(page: &mut Page, reports: &Reports) {
    for master in reports.info.numbered("master") {
        let [address, name, status] =
            ["address", "name", "status"].map(|field| master.text(field).unwrap_or_default());
        let has_quorum = reports.masters_with_quorum.iter().any(|known| known == name);
        page.add(WATCHED_STATUS, &[address, name, status], |field| master.number(field));
        page.add(WATCHED_MASTER, &[address, name], |field| match field {
            "has_quorum" => Some(has_quorum.into()),
            _ => master.number(field),
        });
    }
}
