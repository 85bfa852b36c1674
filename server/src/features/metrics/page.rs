//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};

use super::table::{Family, Metric};

/// Each series appears once, and each metric's series appear together.
#[derive(Default)]
pub struct Page(BTreeMap<&'static str, (&'static Metric, LinesByLabels)>);

type LinesByLabels = BTreeMap<String, String>;

/// The samples of a histogram or a summary.
pub struct Distribution {
    /// `le` or `quantile`.
    pub label: &'static str,
    /// Each value of that label, in rising order, with its sample.
    pub points: Vec<(String, f64)>,
    pub sum: f64,
    pub count: f64,
}

impl Page {
    /// Adds a sample for each metric of the family whose field has a value. Labels may hold any text.
    pub fn add(&mut self, family: &Family, labels: &[&str], value: impl Fn(&str) -> Option<f64>) {
        let labels = join_labels(family, labels);
        for metric in family.metrics {
            let line = match value(metric.field) {
                None => continue,
                Some(value) if labels.is_empty() => format!("{} {value}\n", metric.name),
                Some(value) => format!("{}{{{labels}}} {value}\n", metric.name),
            };
            self.insert(metric, labels.clone(), line);
        }
    }

    /// For a family of one metric, which has labels.
    pub fn add_distribution(&mut self, family: &Family, labels: &[&str], samples: Distribution) {
        let Distribution { label, points, sum, count } = samples;
        let metric @ Metric { name, .. } = &family.metrics[0];
        let labels = join_labels(family, labels);
        let suffix = if label == "le" { "_bucket" } else { "" };
        let mut lines = String::new();
        for (point, value) in points {
            writeln!(lines, "{name}{suffix}{{{labels},{label}=\"{point}\"}} {value}")
                .expect("a string takes any text");
        }
        lines += &format!("{name}_sum{{{labels}}} {sum}\n{name}_count{{{labels}}} {count}\n");
        self.insert(metric, labels, lines);
    }

    fn insert(&mut self, metric: &'static Metric, labels: String, lines: String) {
        let (_, series) = self.0.entry(metric.name).or_insert_with(|| (metric, BTreeMap::new()));
        series.insert(labels, lines);
    }
}

fn join_labels(family: &Family, values: &[&str]) -> String {
    let pairs = family.labels.iter().zip(values);
    let pairs: Vec<_> =
        pairs.map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
    pairs.join(",")
}

/// The format has no escape for most control characters.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, "\u{fffd}")
}

impl fmt::Display for Page {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (Metric { name, kind, help, .. }, series) in self.0.values() {
            writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            series.values().try_for_each(|lines| out.write_str(lines))?;
        }
        Ok(())
    }
}
