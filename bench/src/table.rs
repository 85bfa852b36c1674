//! The tables of workloads and of memory shapes, and their parser.
//!
//! They are text, so that a row is one line and new rows can be tried with no build. The head of
//! `tables/workloads.txt` describes the format. A table lives as long as the process, which lets
//! a row be `Copy`.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};

use crate::load::{Company, Distribution, Effect, Load, MAX_KEYS, Preload, Role, Workload};

pub static WORKLOADS: LazyLock<Table> =
    LazyLock::new(|| Table::built_in(include_str!("../tables/workloads.txt")));
pub static SHAPES: LazyLock<Table> =
    LazyLock::new(|| Table::built_in(include_str!("../tables/shapes.txt")));

/// The workload of a row of [`WORKLOADS`], which must exist.
pub fn workload(name: &str) -> Workload<'static> {
    WORKLOADS.iter().find(|row| row.name() == name).expect("a row of the table").load.workload
}

/// How the measured server is deployed and reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployment {
    Plain,
    Unix,
    Tls,
    /// A cluster node that owns every slot.
    Cluster,
    /// A master with one replica.
    Master,
    /// A replica, whose master gets the requests.
    Replica,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub family: &'static str,
    /// The line, with its definitions written out.
    pub text: &'static str,
    pub load: Load<'static>,
    pub deployment: Deployment,
    /// More flags for the server.
    pub flags: &'static str,
    /// How far `maxmemory` is above what the preloaded data takes.
    pub headroom_bytes: Option<u64>,
    /// Each request has a connection of its own.
    pub reconnects: bool,
    /// The server that does no work is measured too.
    pub has_limit: bool,
    /// A peer that lacks an option which the row uses.
    pub without: &'static str,
    /// What a shape's memory is divided by.
    pub things_per_request: u64,
}

impl Row {
    pub fn name(&self) -> &'static str {
        self.load.workload.name
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.family, self.name())
    }

    fn parse(family: &'static str, text: &'static str) -> Result<Self> {
        let mut columns = text.split(" | ").map(str::trim);
        let name = columns.next().unwrap_or_default();
        let mut mix = vec![(1, columns.next().context("a row needs a name and a request")?)];
        let mut preloads = Vec::new();
        let workload = Workload { name, effect: Effect::Stable, ..Workload::of(&[]) };
        let mut row = Self {
            family,
            text,
            load: Load::new(workload, 16, 100_000),
            deployment: Deployment::Plain,
            flags: "",
            headroom_bytes: None,
            reconnects: false,
            has_limit: false,
            without: "",
            things_per_request: 1,
        };
        for clause in columns {
            row.apply(clause, &mut mix, &mut preloads).with_context(|| format!("in `{clause}`"))?;
        }
        row.load.workload.mix = mix.leak();
        row.load.workload.preloads = preloads.leak();
        Ok(row)
    }

    fn apply(
        &mut self,
        clause: &'static str,
        mix: &mut Vec<(u32, &'static str)>,
        preloads: &mut Vec<Preload<'static>>,
    ) -> Result<()> {
        let (keyword, rest) = first_word(clause);
        let (number, request) = first_word(rest);
        let count = || match number.replace(',', "").parse() {
            Ok(count @ 1..=MAX_KEYS) => Ok(count),
            _ => bail!("expected a number from 1 to {MAX_KEYS}"),
        };
        let company = |role| count().map(|count| Company { role, count: count as usize, request });
        let load = &mut self.load;
        match keyword {
            "keys" => load.keys = count()?,
            "value" => load.value_bytes = count()? as usize,
            "pipeline" => load.pipeline = count()? as usize,
            "connections" => load.connections = count()? as usize,
            "zipf" => load.distribution = Distribution::Zipf,
            "weight" => mix[0].0 = count()?.try_into()?,
            "or" => mix.push((count()?.try_into()?, request)),
            "fill" => preloads.push(Preload { request: rest, count: None }),
            "once" => preloads.push(Preload { request: rest, count: Some(1) }),
            "times" => preloads.push(Preload { request, count: Some(count()?) }),
            "ask" => load.workload.question = Some(rest),
            "greet" => load.workload.greeting = rest,
            "bystanders" => load.workload.company = Some(company(Role::Bystander)?),
            "blocked" => load.workload.company = Some(company(Role::Blocked)?),
            "subscribers" => load.workload.company = Some(company(Role::Subscriber)?),
            "workers" => load.workload.company = Some(company(Role::Worker)?),
            "grows" => load.workload.effect = Effect::Grows,
            "consumes" => load.workload.effect = Effect::Consumes,
            "unix" => self.deployment = Deployment::Unix,
            "tls" => self.deployment = Deployment::Tls,
            "cluster" => self.deployment = Deployment::Cluster,
            "master" => self.deployment = Deployment::Master,
            "replica" => self.deployment = Deployment::Replica,
            "flags" => self.flags = rest,
            "headroom" => self.headroom_bytes = Some(count()?),
            "reconnects" => self.reconnects = true,
            "limit" => self.has_limit = true,
            "without" => self.without = rest,
            "per" => self.things_per_request = count()?,
            _ => bail!("no such clause"),
        }
        Ok(())
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    definitions: HashMap<String, String>,
}

impl Table {
    fn built_in(text: &str) -> Self {
        Self::default().with_rows(text).expect("a test has read the table")
    }

    /// Another table, whose rows may use this one's definitions.
    pub fn with_rows(&self, text: &str) -> Result<Self> {
        let mut table = Self { rows: Vec::new(), definitions: self.definitions.clone() };
        let mut family = "rows";
        let mut names = HashSet::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
            let mut read_line = || {
                if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                    family = name.to_owned().leak();
                } else if line.starts_with('@') {
                    let (name, body) = line.split_once(" = ").context("expected @NAME = TEXT")?;
                    table.definitions.insert(name.trim().to_owned(), table.expand(body)?);
                } else if !line.is_empty() && !line.starts_with('#') {
                    let row = Row::parse(family, table.expand(line)?.leak())?;
                    ensure!(names.insert(row.name()), "two rows are named {}", row.name());
                    table.rows.push(row);
                }
                Ok(())
            };
            read_line().with_context(|| format!("line {number}"))?;
        }
        Ok(table)
    }

    /// Writes out each word that names a definition.
    fn expand(&self, text: &str) -> Result<String> {
        let words = text.split_whitespace().map(|word| match word.starts_with('@') {
            true => self.definitions.get(word).cloned().context(format!("{word} is not defined")),
            false => Ok(word.to_owned()),
        });
        Ok(words.collect::<Result<Vec<_>>>()?.join(" "))
    }
}

impl Deref for Table {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_are_written_out_and_later_clauses_win() {
        let text =
            "@few = keys 1,000 | fill A b\r\n[f]\r\nx  | GET k | @few | keys 7 | times 2 C\r\n";
        let row = Table::default().with_rows(text).unwrap()[0];
        assert_eq!((row.label().as_str(), row.load.keys), ("f/x", 7));
        assert_eq!(row.load.workload.mix, [(1, "GET k")]);
        let preloads = [("A b", None), ("C", Some(2))];
        let preloads = preloads.map(|(request, count)| Preload { request, count });
        assert_eq!(row.load.workload.preloads, preloads);
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        for (text, message) in [
            ("x", "line 1: a row needs a name and a request"),
            ("\nx | A | keys 0", "line 2: in `keys 0`: expected a number from 1 to 999999999999"),
            ("x | A | fast", "line 1: in `fast`: no such clause"),
            ("x | A | @b", "line 1: @b is not defined"),
            ("x | A\nx | B", "line 2: two rows are named x"),
        ] {
            assert_eq!(format!("{:#}", Table::default().with_rows(text).err().unwrap()), message);
        }
    }
}
