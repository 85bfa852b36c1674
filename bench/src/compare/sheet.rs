//! The figures for a table of rows, and what they add up to.
//!
//! Less is better in every figure. A *lead* is the better peer's figure divided by Pinion's, and a
//! row that no peer can run has none and counts in no mean.

use std::fmt::{self, Write};

use anyhow::{Context, Error, Result};

use super::lab::Lab;
use super::report::{median, write_aligned};
use super::saved::Saved;
use super::server::Contender;
use crate::table::Row;

const WORST_COUNT: usize = 20;
/// The endings of the names of rows that repeat another with more keys, elements or clients.
const GROWTH_SUFFIXES: [&str; 2] = ["-x10", "-x100"];

/// A server as it is measured. Pinion has a column for each thread count.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub contender: &'a Contender,
    pub threads: usize,
}

impl Column<'_> {
    fn title(&self) -> String {
        match self.contender.is_pinion() {
            true => format!("{} {}", self.contender.name, self.threads),
            false => self.contender.name.replace('|', "\\|"),
        }
    }
}

#[derive(Clone)]
enum Cell {
    Samples(Vec<f64>),
    Saved(f64),
    /// The server cannot run the row.
    Absent,
}

/// The figures of one row.
pub struct Line {
    row: Row,
    cells: Vec<Cell>,
    /// Samples from the server that does no work.
    pub limit: Vec<f64>,
}

impl Line {
    /// The columns that are to be measured.
    pub fn missing(&self) -> Vec<usize> {
        (0..self.cells.len()).filter(|&at| matches!(self.cells[at], Cell::Samples(_))).collect()
    }

    pub fn record(&mut self, column: usize, sample: f64) {
        if let Cell::Samples(samples) = &mut self.cells[column] {
            samples.push(sample);
        }
    }

    fn figure(&self, column: usize) -> Option<f64> {
        match &self.cells[column] {
            Cell::Samples(samples) => median(samples),
            Cell::Saved(figure) => Some(*figure),
            Cell::Absent => None,
        }
    }
}

pub struct Sheet<'a> {
    lab: &'a Lab<'a>,
    title: &'static str,
    decimals: usize,
    /// Pinion's come first.
    pub columns: Vec<Column<'a>>,
    pinion_count: usize,
    saved: Option<Saved>,
    lines: Vec<Line>,
}

impl<'a> Sheet<'a> {
    /// Pinion runs with `default_threads`, unless `--threads` is given.
    pub fn new(
        lab: &'a Lab<'a>,
        title: &'static str,
        decimals: usize,
        default_threads: &[u16],
    ) -> Result<Self> {
        let chosen = &lab.options.threads;
        let threads = if chosen.is_empty() { default_threads } else { chosen };
        let mut columns = Vec::new();
        for contender in lab.contenders {
            let counts = if contender.is_pinion() { threads } else { &[1] };
            columns.extend(counts.iter().map(|&count| Column { contender, threads: count.into() }));
        }
        let pinion_count = columns.iter().filter(|column| column.contender.is_pinion()).count();
        let saved = lab.options.peer_figures.as_ref().map(|path| {
            Saved::open(path, lab.options.scale)
                .with_context(|| format!("cannot use {}", path.display()))
        });
        let saved = saved.transpose()?;
        Ok(Self { lab, title, decimals, columns, pinion_count, saved, lines: Vec::new() })
    }

    pub fn begin(&self, row: &Row) -> Line {
        let cells = self.columns.iter().map(|&Column { contender, .. }| {
            match self.saved.as_ref().and_then(|saved| saved.get(row, contender)) {
                Some(figure) => Cell::Saved(figure),
                None if contender.name == row.without => Cell::Absent,
                None => Cell::Samples(Vec::new()),
            }
        });
        Line { row: *row, cells: cells.collect(), limit: Vec::new() }
    }

    /// Takes a server out of a row. That is a failure, unless it is a peer that lacks the command.
    pub fn fail(&self, line: &mut Line, index: usize, error: &Error) {
        let column = self.columns[index];
        line.cells[index] = Cell::Absent;
        if column.contender.is_pinion() || !format!("{error:#}").contains("ERR unknown command") {
            self.lab.fail(&format!("{} on {}", line.row.label(), column.title()), error);
        }
    }

    pub fn finish(&mut self, line: Line) -> Result<()> {
        for index in line.missing().into_iter().filter(|&index| index >= self.pinion_count) {
            if let (Some(saved), Some(figure)) = (&mut self.saved, line.figure(index)) {
                saved.add(&line.row, self.columns[index].contender, figure)?;
            }
        }
        eprintln!("{}", self.cells_of(&line, !line.limit.is_empty()).join("  "));
        self.lines.push(line);
        Ok(())
    }

    /// Adds the figures and their summary to the lab's report.
    pub fn publish(self) {
        if !self.lines.is_empty() {
            self.lab.note(self.to_string().trim_end());
        }
    }

    fn best_peer(&self, line: &Line) -> Option<f64> {
        (self.pinion_count..self.columns.len()).filter_map(|at| line.figure(at)).reduce(f64::min)
    }

    fn lead(&self, line: &Line, column: usize) -> Option<f64> {
        Some(self.best_peer(line)? / line.figure(column)?)
    }

    /// A title for each of Pinion's columns.
    fn titles(&self, prefix: &str) -> impl Iterator<Item = String> {
        self.columns[..self.pinion_count].iter().map(move |it| format!("{prefix} {}", it.threads))
    }

    fn cells_of(&self, line: &Line, shows_limit: bool) -> Vec<String> {
        let mut cells = vec![line.row.label()];
        cells.extend((0..self.columns.len()).map(|at| number(line.figure(at), self.decimals)));
        cells.extend((0..self.pinion_count).map(|at| number(self.lead(line, at), 2)));
        if shows_limit {
            let limit = median(&line.limit);
            let multiple = line.figure(0).zip(limit).map(|(own, limit)| own / limit);
            cells.extend([number(limit, self.decimals), number(multiple, 2)]);
        }
        cells
    }

    fn write_lines(&self, f: &mut impl Write, title: &str, lines: &[&Line]) -> fmt::Result {
        let shows_limit = lines.iter().any(|line| !line.limit.is_empty());
        let mut header = vec![title.to_owned()];
        header.extend(self.columns.iter().map(Column::title));
        header.extend(self.titles("Lead"));
        if shows_limit {
            header.extend(["No work".to_owned(), format!("{} to that", self.columns[0].title())]);
        }
        let body = lines.iter().map(|line| self.cells_of(line, shows_limit));
        write_aligned(f, [header].into_iter().chain(body).collect())
    }

    /// The mean lead and the rows that are behind, in each family and in all.
    fn write_summary(&self, f: &mut impl Write) -> fmt::Result {
        let mut header = vec!["Geometric mean".to_owned(), "Rows with a peer".to_owned()];
        header.extend(self.titles("Lead").chain(self.titles("Behind")));
        let mut table = vec![header];
        let families = self.lines.chunk_by(|a, b| a.row.family == b.row.family);
        let groups = families.map(|lines| (lines[0].row.family, lines));
        for (name, lines) in groups.chain([("All", &self.lines[..])]) {
            let leads = |at| lines.iter().filter_map(move |line| self.lead(line, at));
            let mut cells =
                vec![name.to_owned(), format!("{} of {}", leads(0).count(), lines.len())];
            let own = 0..self.pinion_count;
            cells.extend(own.clone().map(|at| number(geometric_mean(leads(at)), 2)));
            cells.extend(own.map(|at| leads(at).filter(|&lead| lead < 1.0).count().to_string()));
            table.push(cells);
        }
        write_aligned(f, table)
    }

    fn write_worst(&self, f: &mut impl Write) -> fmt::Result {
        let least =
            |line| (0..self.pinion_count).filter_map(|at| self.lead(line, at)).reduce(f64::min);
        let mut ranked: Vec<_> =
            self.lines.iter().filter_map(|it| Some((least(it)?, it))).collect();
        if ranked.len() <= WORST_COUNT {
            return Ok(());
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let worst: Vec<_> = ranked[..WORST_COUNT].iter().map(|&(_, line)| line).collect();
        self.write_lines(f, "The worst rows", &worst)
    }

    /// The cost of each row that has more of something, as a multiple of the row that it repeats.
    fn write_growth(&self, f: &mut impl Write) -> fmt::Result {
        let mut table = Vec::new();
        for base in &self.lines {
            for suffix in GROWTH_SUFFIXES {
                let name = format!("{}{suffix}", base.row.name());
                if let Some(line) = self.lines.iter().find(|line| line.row.name() == name) {
                    let growth =
                        |at| number(line.figure(at).zip(base.figure(at)).map(|(a, b)| a / b), 2);
                    table.push(
                        [name].into_iter().chain((0..self.columns.len()).map(growth)).collect(),
                    );
                }
            }
        }
        if table.is_empty() {
            return Ok(());
        }
        let titles = self.columns.iter().map(Column::title);
        table.insert(0, ["Growth of the cost".to_owned()].into_iter().chain(titles).collect());
        write_aligned(f, table)
    }
}

impl fmt::Display for Sheet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "A number in a heading is Pinion's thread count.\n")?;
        if self.lines.iter().flat_map(|line| &line.cells).any(|it| matches!(it, Cell::Saved(_))) {
            writeln!(f, "**Some of the peers' figures are from an earlier run.**\n")?;
        }
        self.write_lines(f, self.title, &Vec::from_iter(&self.lines))?;
        self.write_growth(f)?;
        if self.pinion_count > 0 {
            self.write_worst(f)?;
            self.write_summary(f)?;
        }
        Ok(())
    }
}

fn number(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or("-".to_owned(), |figure| format!("{figure:.decimals$}"))
}

fn geometric_mean(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let logarithms: Vec<f64> = ratios.map(f64::ln).collect();
    (!logarithms.is_empty())
        .then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_win_and_an_equal_loss_cancel_in_the_mean() {
        assert_eq!(number(geometric_mean([4.0, 0.25, 8.0].into_iter()), 2), "2.00");
        assert_eq!(geometric_mean([].into_iter()), None);
    }
}
