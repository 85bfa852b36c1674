//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy)]
pub enum Kind {
    Counter,
    Gauge,
}

/// Samples by name and labels. Each series appears once, and each name's series appear together.
#[derive(Default)]
pub struct Page(BTreeMap<&'static str, (Kind, BTreeMap<String, f64>)>);

impl Page {
    /// Adds a sample, if there is a value. Labels may hold any text.
    pub fn add(
        &mut self,
        kind: Kind,
        name: &'static str,
        labels: &[(&'static str, &str)],
        value: Option<f64>,
    ) {
        let Some(value) = value else { return };
        let labels: Vec<_> =
            labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
        let (_, series) = self.0.entry(name).or_insert_with(|| (kind, BTreeMap::new()));
        series.insert(labels.join(","), value);
    }
}

/// The format has no escape for most control characters.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, "\u{fffd}")
}

impl fmt::Display for Page {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (name, (kind, series)) in &self.0 {
            let kind = match kind {
                Kind::Counter => "counter",
                Kind::Gauge => "gauge",
            };
            writeln!(out, "# TYPE {name} {kind}")?;
            for (labels, value) in series {
                if labels.is_empty() {
                    writeln!(out, "{name} {value}")?;
                } else {
                    writeln!(out, "{name}{{{labels}}} {value}")?;
                }
            }
        }
        Ok(())
    }
}
