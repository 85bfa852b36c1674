//! Collects figures, and prints their medians as Markdown tables.

use std::fmt;

use super::server::PINION;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Better {
    Lower,
    Higher,
}

/// A quantity that is measured. Each has a table of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Metric {
    title: &'static str,
    better: Better,
    decimals: usize,
}

impl Metric {
    pub const CPU: Self = Self::lower("Server CPU per request, µs", 3);
    pub const THROUGHPUT: Self = Self::higher("Requests per second", 0);
    pub const CPU_MULTIPLE: Self = Self::lower("CPU per request, second to first", 2);
    pub const THROUGHPUT_MULTIPLE: Self = Self::higher("Requests per second, second to first", 2);
    pub const LATENCY: Self = Self::lower("Latency, µs", 0);
    pub const SECONDS: Self = Self::lower("Time, s", 2);

    /// A metric of which less is better.
    pub const fn lower(title: &'static str, decimals: usize) -> Self {
        Self { title, better: Better::Lower, decimals }
    }

    /// A metric of which more is better.
    pub const fn higher(title: &'static str, decimals: usize) -> Self {
        Self { title, better: Better::Higher, decimals }
    }
}

struct Row {
    metric: Metric,
    case: String,
    /// For each contender, a sample from each round.
    samples: Vec<Vec<f64>>,
}

impl Row {
    fn medians(&self) -> Vec<Option<f64>> {
        self.samples.iter().map(|samples| median(samples)).collect()
    }
}

pub struct Report {
    pub names: Vec<String>,
    rows: Vec<Row>,
    notes: Vec<String>,
    failures: Vec<String>,
}

impl Report {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, rows: Vec::new(), notes: Vec::new(), failures: Vec::new() }
    }

    pub fn record(&mut self, metric: Metric, case: &str, contender: usize, value: f64) {
        let known = self.rows.iter().position(|row| row.metric == metric && row.case == case);
        let position = known.unwrap_or_else(|| {
            let samples = vec![Vec::new(); self.names.len()];
            self.rows.push(Row { metric, case: case.to_owned(), samples });
            self.rows.len() - 1
        });
        self.rows[position].samples[contender].push(value);
    }

    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    pub fn fail(&mut self, text: String) {
        self.failures.push(text);
    }

    pub fn failure_count(&self) -> usize {
        self.failures.len()
    }

    /// Each case of a metric, with each contender's median.
    pub fn medians(&self, metric: Metric) -> Vec<(&str, Vec<Option<f64>>)> {
        let rows = self.rows.iter().filter(|row| row.metric == metric);
        rows.map(|row| (row.case.as_str(), row.medians())).collect()
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>, metric: Metric) -> fmt::Result {
        let has_lead = self.names.len() > 1 && self.names[0] == PINION;
        let mut header = vec![metric.title.to_owned()];
        header.extend(self.names.iter().map(|name| name.replace('|', "\\|")));
        header.extend(has_lead.then(|| "Pinion's lead".to_owned()));

        let mut lines = vec![header];
        for (case, medians) in self.medians(metric) {
            let cell = |value: Option<f64>, decimals: usize, unit: &str| {
                value.map_or("-".to_owned(), |value| format!("{value:.decimals$}{unit}"))
            };
            let mut line = vec![case.to_owned()];
            line.extend(medians.iter().map(|&value| cell(value, metric.decimals, "")));
            line.extend(has_lead.then(|| cell(lead(&medians, metric.better), 2, "×")));
            lines.push(line);
        }
        write_aligned(f, lines)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}\n"))?;
        for (position, row) in self.rows.iter().enumerate() {
            if self.rows[..position].iter().all(|earlier| earlier.metric != row.metric) {
                self.write_table(f, row.metric)?;
            }
        }
        self.failures.iter().try_for_each(|failure| writeln!(f, "**Failed:** {failure}\n"))
    }
}

/// Writes a header and rows as a Markdown table that also reads well as plain text.
pub fn write_aligned(f: &mut impl fmt::Write, mut lines: Vec<Vec<String>>) -> fmt::Result {
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max);
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    let mut rule: Vec<String> = widths.iter().map(|&width| format!("{:->width$}", ':')).collect();
    rule[0] = "-".repeat(widths[0]);
    lines.insert(1, rule);
    for line in &lines {
        write!(f, "| {:1$} |", line[0], widths[0])?;
        for (cell, &width) in line.iter().zip(&widths).skip(1) {
            write!(f, " {cell:>width$} |")?;
        }
        writeln!(f)?;
    }
    writeln!(f)
}

/// How many times better the first figure is than the best of the others.
fn lead(medians: &[Option<f64>], better: Better) -> Option<f64> {
    let (own, peers) = (medians[0]?, medians[1..].iter().flatten().copied());
    let ratio = match better {
        Better::Lower => peers.reduce(f64::min)? / own,
        Better::Higher => own / peers.reduce(f64::max)?,
    };
    (ratio.is_finite() && ratio >= 0.0).then_some(ratio)
}

pub fn median(samples: &[f64]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let upper = *sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_show_medians_and_the_lead_over_the_best_peer() {
        let (cost, speed) = (Metric::lower("Cost", 1), Metric::higher("Speed", 0));
        let mut report = Report::new([PINION, "A", "B"].map(String::from).into());
        for (contender, value) in [(0, 9.0), (0, 1.0), (0, 2.0), (1, 4.0), (1, 6.0), (2, 8.0)] {
            report.record(cost, "get", contender, value);
            report.record(speed, "get", contender, value);
        }
        report.record(cost, "set", 1, 3.0);
        let expected = "\
| Cost | Pinion |   A |   B | Pinion's lead |
| ---- | -----: | --: | --: | ------------: |
| get  |    2.0 | 5.0 | 8.0 |         2.50× |
| set  |      - | 3.0 |   - |             - |

| Speed | Pinion |   A |   B | Pinion's lead |
| ----- | -----: | --: | --: | ------------: |
| get   |      2 |   5 |   8 |         0.25× |

";
        assert_eq!(report.to_string(), expected);
    }
}
