//! `pinion restore`: each key goes by RESTORE to whichever server owns it now.
//!
//! All that can be known to fail is checked before the first write: the files, the databases, and
//! that no key will be overwritten unasked. A restore that is cut short can be run again.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use pinion_cluster::node::SlotSet;
use pinion_persistence::backup::{INDEX_NAME, Index};
use pinion_persistence::rdb::{Dialect, Format, MappedFile, Quoted, Record, Version, payload};
use pinion_resp::Info;

use super::snapshot::{self, Contents, Value};
use crate::destination::{Destination, Pipeline};
use crate::fleet::{self, Holder};
use crate::server::{ServerUrl, default_url, explain, is_url};
use crate::{input, progress, time};

const MAX_REPORTED_KEYS: u64 = 100;

#[derive(clap::Args)]
pub struct Options {
    /// An RDB file, or the folder of a cluster's backup
    input: PathBuf,
    /// The server, or any node of a cluster, as redis://[user][:password@]host[:port]
    #[arg(short, long, value_name = "URL", default_value = default_url())]
    server: ServerUrl,
    /// What to do with keys and functions that are there already. Without it, there must be no keys
    #[arg(long, value_enum)]
    existing: Option<Existing>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Existing {
    /// Leave them as they are
    Keep,
    /// Overwrite those that the backup has
    Replace,
}

struct Input {
    path: PathBuf,
    file: MappedFile,
    slots: Option<SlotSet>,
}

impl Input {
    fn open(path: PathBuf, slots: Option<SlotSet>) -> anyhow::Result<Self> {
        let file = input::open_snapshot(&path)?;
        Ok(Self { path, file, slots })
    }

    fn open_all(path: &Path) -> anyhow::Result<Vec<Self>> {
        if !path.is_dir() {
            return Ok(vec![Self::open(path.into(), None)?]);
        }
        let index_path = path.join(INDEX_NAME);
        let text = fs::read_to_string(&index_path).with_context(|| {
            format!("{} is no whole backup of a cluster: {INDEX_NAME}", path.display())
        })?;
        let index = Index::parse(&text).map_err(|it| anyhow!("{}: {it}", index_path.display()))?;
        let mut inputs = Vec::new();
        for part in index.0 {
            let slots = part.slots.into_iter().flatten().collect();
            let input = Self::open(path.join(part.name), Some(slots))?;
            let path = input.path.display();
            let len = input.file.len() as u64;
            let listed = part.len;
            ensure!(len == listed, "{path} has {len} bytes, but had {listed} when it was taken");
            inputs.push(input);
        }
        Ok(inputs)
    }

    fn verify(&self) -> anyhow::Result<Contents> {
        snapshot::verify(&self.file, self.slots.as_ref())
            .with_context(|| self.path.display().to_string())
    }
}

impl Options {
    pub fn run(&self) -> anyhow::Result<()> {
        ensure!(!is_url(&self.input.to_string_lossy()), "a URL is no file; put --server before it");
        let names_db = self.server.db() != 0;
        ensure!(!names_db, "keys go to the databases that they came from; name none in the URL");
        let inputs = Input::open_all(&self.input)?;
        let contents = inputs.iter().map(Input::verify).collect::<anyhow::Result<Vec<_>>>()?;
        let mut holders = fleet::connect(&self.server)?;
        let last_db = contents.iter().map(|contents| contents.last_db).max().unwrap_or(0);
        holders.iter_mut().try_for_each(|holder| self.require_fit(holder, last_db))?;
        let functions: BTreeSet<_> = contents.iter().flat_map(|it| &it.functions).collect();
        for holder in &mut holders {
            functions.iter().try_for_each(|source| self.load_function(holder, source))?;
        }

        let mut loader = Loader::new(self, &holders)?;
        for Input { file, slots, .. } in &inputs {
            snapshot::read("Restoring", file, slots.as_ref(), |key, value| loader.add(key, value))?;
        }
        loader.flush()?;
        let Loader { restored, kept, expired, refused, .. } = loader;
        println!("Restored {restored} keys; {kept} were there already, and {expired} have expired");
        ensure!(refused == 0, "keys that could not be restored: {refused}");
        let types: BTreeSet<_> = contents.into_iter().flat_map(|it| it.module_data).collect();
        let types = Vec::from_iter(types).join(", ");
        ensure!(types.is_empty(), "the global data of {types}, such as an index, is not restored");
        Ok(())
    }

    fn replaces(&self) -> bool {
        self.existing == Some(Existing::Replace)
    }

    fn require_fit(&self, holder: &mut Holder, last_db: usize) -> anyhow::Result<()> {
        let url = holder.node.url.clone();
        ensure!(!holder.info.has("master_host"), "{url} is a replica; name its master");
        let keys: u64 = holder.databases().iter().map(|(_, keys)| keys).sum();
        ensure!(
            keys == 0 || self.existing.is_some(),
            "{url} has {keys} keys already; say `--existing keep` or `--existing replace`"
        );
        if last_db > 0 {
            let has_db = || format!("the backup has keys in database {last_db}");
            ensure!(holder.slots.is_none(), "{}, and a cluster has only database 0", has_db());
            holder.node.order("SELECT", last_db).with_context(has_db)?;
        }
        Ok(())
    }

    fn load_function(&self, holder: &mut Holder, source: &[u8]) -> anyhow::Result<()> {
        let replace = self.replaces().then_some("REPLACE");
        match holder.node.order("FUNCTION LOAD", (replace, source)) {
            Err(error) if is_library_clash(&error) => Ok(()),
            result => result,
        }
    }
}

fn is_library_clash(error: &anyhow::Error) -> bool {
    let text = error.root_cause().to_string();
    text.starts_with("ERR Library ") && text.ends_with("already exists")
}

/// How to write values for a server.
fn format_for(info: &Info) -> Format {
    let dialect = if info.has("valkey_version") { Dialect::Valkey } else { Dialect::Redis };
    let max_version = match info.text("redis_version") {
        // Valkey gives this version too, and may load more.
        Some(version) if version.starts_with("7.2.") && dialect == Dialect::Redis => {
            Version::COMMON
        }
        Some(version) if !info.has("pinion_version") => Version::loaded_by(version),
        _ => Version::NEWEST,
    };
    // Compressing would take longer than sending.
    Format { dialect, max_version, compression: false, ..Format::default() }
}

struct Loader<'a> {
    options: &'a Options,
    destination: Destination,
    format: Format,
    now_ms: i64,
    db: usize,
    pipeline: Pipeline,
    restored: u64,
    kept: u64,
    expired: u64,
    refused: u64,
}

impl<'a> Loader<'a> {
    fn new(options: &'a Options, holders: &[Holder]) -> anyhow::Result<Self> {
        let formats = holders.iter().map(|holder| format_for(&holder.info));
        let server = &options.server;
        Ok(Self {
            options,
            destination: Destination::open(server)
                .with_context(|| format!("cannot use {server}"))?,
            format: formats.min_by_key(|format| format.max_version).expect("there is a server"),
            now_ms: time::now_micros() / 1000,
            db: 0,
            pipeline: Pipeline::default(),
            restored: 0,
            kept: 0,
            expired: 0,
            refused: 0,
        })
    }

    fn add(&mut self, key: &Record, value: Value) -> anyhow::Result<()> {
        if key.deadline_ms.is_some_and(|deadline_ms| deadline_ms < self.now_ms) {
            self.expired += 1;
            return Ok(());
        }
        let payload = match value {
            Value::Known(entry) => payload::dump_for(&entry, self.format),
            Value::Opaque(version) => Ok(key.to_payload(version)),
        };
        let payload = match payload {
            Ok(payload) => payload,
            Err(too_new) => {
                self.refuse(&key.name, too_new.into());
                return Ok(());
            }
        };
        self.select(key.db)?;
        let mut command = redis::cmd("RESTORE");
        let replace = self.options.replaces();
        command.arg((&*key.name, key.deadline_ms.unwrap_or(0), &payload[..], "ABSTTL"));
        command.arg(replace.then_some("REPLACE"));
        if self.pipeline.push(&key.name, command, payload.len()) { self.flush() } else { Ok(()) }
    }

    fn select(&mut self, db: usize) -> anyhow::Result<()> {
        if self.db != db {
            self.flush()?;
            let Destination::Server(connection) = &mut self.destination else {
                unreachable!("a cluster gets only database 0");
            };
            redis::cmd("SELECT").arg(db).exec(connection.as_mut()).map_err(explain)?;
            self.db = db;
        }
        Ok(())
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        let pipeline = std::mem::take(&mut self.pipeline);
        let failure = || {
            let server = &self.options.server;
            let count = self.restored;
            format!("{server} failed after {count} keys; go on with `--existing keep` or `replace`")
        };
        let replies = self.destination.run(&pipeline).map_err(explain).with_context(failure)?;
        for ((key, _), reply) in pipeline.commands.iter().zip(replies) {
            match reply.extract_error() {
                Ok(_) => self.restored += 1,
                Err(error) if error.code() == Some("BUSYKEY") => self.kept += 1,
                Err(error) => self.refuse(key, explain(error)),
            }
        }
        Ok(())
    }

    fn refuse(&mut self, key: &[u8], reason: anyhow::Error) {
        self.refused += 1;
        if self.refused <= MAX_REPORTED_KEYS {
            progress::report(&format!("cannot restore {}: {reason}", Quoted(key)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_written_in_a_version_that_the_server_loads() {
        for (info, number) in [
            ("redis_version:6.2.14", 9),
            ("redis_version:7.2.4", 11),
            ("redis_version:7.2.4\r\nvalkey_version:9.1.0", 80),
            ("redis_version:7.4.1", 12),
        ] {
            assert_eq!(format_for(&Info::new(info)).max_version.number(), number, "{info}");
        }
    }
}
