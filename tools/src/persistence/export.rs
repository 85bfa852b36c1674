//! `pinion export`: writes the data in the files of Redis or Valkey.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use pinion_engine::types::Kind;
use pinion_persistence::rdb::{self, Format, Version};
use pinion_persistence::redis_aof;

use super::dataset::Dataset;
use super::moment::Moment;
use super::source::Source;
use super::unsupported::ByType;
use crate::output::{self, Draft};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// The RDB file, or the missing or empty AOF directory, to write
    output: PathBuf,
    #[command(flatten)]
    moment: Moment,
    #[arg(long, value_enum, default_value = "rdb")]
    format: Output,
    /// Whose encoding to use for hash field TTLs. Data without them loads in both
    #[arg(long, value_enum, default_value = "redis")]
    dialect: Dialect,
    /// The newest version to write: 9 for Redis 5 and 6, 10 for Redis 7.0
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    rdb_version: Option<Version>,
    /// Leave out the keys of this type, as TYPE or `pinion check` names it. May be repeated
    #[arg(long, value_name = "TYPE")]
    skip_type: Vec<String>,
    /// Replace the RDB file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    /// A snapshot, for a server with `appendonly no`
    Rdb,
    /// An `appenddirname` directory, for a server with `appendonly yes`
    Aof,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dialect {
    Redis,
    Valkey,
}

fn parse_version(text: &str) -> Result<Version, &'static str> {
    text.parse().ok().and_then(Version::for_export).ok_or("it must be from 9 to 14")
}

impl Options {
    pub fn run(&self) -> anyhow::Result<()> {
        ensure!(
            matches!(self.format, Output::Rdb) || self.rdb_version != Some(Version::REDIS_5),
            "Redis 5 and 6 read no AOF directory. Export a snapshot, and name it as their \
             `appendfilename` if they have `appendonly yes`"
        );
        self.require_vacancy()?;
        let (path, mut dataset, time) = if self.moment.is_given() {
            let log = self.source.find_log()?;
            let (dataset, time) = self.moment.read(&log, &self.source)?;
            (log, dataset, time)
        } else {
            let (path, dataset) = Dataset::of(&self.source.find()?, &self.source)?;
            (path, dataset, String::new())
        };
        let unsupported = dataset.unsupported.iter();
        ByType::new(unsupported.filter(|data| !self.skips(&data.type_name))).require_none(&path)?;
        let omissions = self.omissions(&dataset);
        dataset.skipped =
            Kind::ALL.iter().copied().filter(|kind| self.skips(kind.name())).collect();
        let output = self.output.display();
        match self.format {
            Output::Rdb => self.write_rdb(&mut dataset).with_context(|| output.to_string())?,
            Output::Aof => {
                let aux = vec![("aof-base".into(), "1".into())];
                let write = |file: &mut File| dataset.write(file, self.rdb_format(), aux);
                redis_aof::write_directory(&self.output, &self.source.appendfilename, write)?;
            }
        }
        println!("Wrote {} keys from {} to {output}{time}", dataset.key_count(), path.display());
        omissions.iter().for_each(|omission| println!("{omission}"));
        Ok(())
    }

    fn skips(&self, type_name: &str) -> bool {
        self.skip_type.iter().any(|skipped| skipped.eq_ignore_ascii_case(type_name))
    }

    /// A line for each `--skip-type`, in which a misspelt name shows as zero keys.
    fn omissions(&self, dataset: &Dataset) -> Vec<String> {
        let describe = |name: &String| {
            let is_named = |type_name: &str| type_name.eq_ignore_ascii_case(name);
            let held = dataset.entries().filter(|(_, entry)| is_named(entry.kind().name()));
            let (keys, global): (Vec<_>, Vec<_>) = (dataset.unsupported.iter())
                .filter(|data| is_named(&data.type_name))
                .partition(|data| data.key.is_some());
            let also = if global.is_empty() { "" } else { " and the global data" };
            format!("Left out {} keys{also} of type {name}", held.count() + keys.len())
        };
        self.skip_type.iter().map(describe).collect()
    }

    fn require_vacancy(&self) -> anyhow::Result<()> {
        match self.format {
            Output::Rdb => output::require_vacant_file(&self.output, self.force),
            Output::Aof => output::require_vacant_directory(&self.output),
        }
    }

    fn rdb_format(&self) -> Format {
        let dialect = match self.dialect {
            Dialect::Redis => rdb::Dialect::Redis,
            Dialect::Valkey => rdb::Dialect::Valkey,
        };
        Format {
            dialect,
            max_version: self.rdb_version.unwrap_or(Version::NEWEST),
            ..Format::default()
        }
    }

    fn write_rdb(&self, dataset: &mut Dataset) -> io::Result<()> {
        let draft = Draft::of(&self.output)?;
        dataset.write(draft.file(), self.rdb_format(), Vec::new())?;
        draft.finish(self.force)
    }
}
