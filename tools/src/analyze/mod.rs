//! `pinion analyze`: where the memory goes, in files or on a running server.

mod census;
mod scan;

use std::io::{self, Write};

use anyhow::Context;
use pinion_engine::Entry;
use pinion_engine::keyspace::is_marker;
use pinion_persistence::rdb;

use self::census::{Census, Key};
use crate::backup::snapshot::{self, Value};
use crate::persistence::{Dataset, Source};
use crate::server::{ServerUrl, default_url};
use crate::{input, time};

/// A key's slot in its table, which MEMORY USAGE also counts.
const BUCKET_BYTES: usize = size_of::<Entry>() + 1;

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.required(false).default_value(default_url()).help(
    "An RDB file, a stopped server's `dir`, or the URL of a server or of any node of a cluster"
)))]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// Another way to name a running server
    #[arg(short, long, value_name = "URL", conflicts_with = "path")]
    server: Option<ServerUrl>,
    #[command(flatten)]
    census: census::Options,
}

impl Options {
    pub fn run(self) -> anyhow::Result<()> {
        crate::progress::show_warnings()?;
        let mut census = Census::new(self.census);
        let path = &self.source.path;
        let name = self.source.path.to_string_lossy();
        if let Some(server) = &self.server {
            scan::count(server, &mut census)?;
        } else if !path.exists() && name.contains(':') {
            scan::count(&ServerUrl::parse(&name)?, &mut census)?;
        } else {
            count_files(&self.source, &mut census)?;
        }
        Ok(write!(io::stdout().lock(), "{census}")?)
    }
}

fn count_files(source: &Source, census: &mut Census) -> anyhow::Result<()> {
    let files = source.find()?;
    let (None, None, Some(path)) = (&files.log, &files.redis_aof, &files.snapshot) else {
        let (_, dataset) = Dataset::of(&files, source)?;
        let now_ms = time::now_micros() / 1000;
        let entries = dataset.entries().filter(|(_, entry)| !is_marker(entry.name()));
        entries.for_each(|(db, entry)| census.add(describe(db, entry, now_ms)));
        return Ok(());
    };
    let in_file = || path.display().to_string();
    let file = input::open_snapshot(path)?;
    // By now, most TTLs of an old snapshot may have run out.
    let now_ms = written_ms(&file).unwrap_or(time::now_micros() / 1000);
    let count = |record: &rdb::Record, value| {
        match value {
            Value::Known(entry) => census.add(describe(record.db, &entry, now_ms)),
            Value::Opaque(_) => census.add(Key {
                db: record.db,
                name: &record.name,
                type_name: &record.module_type().unwrap_or_default(),
                bytes: (record.name.len() + record.value.len()) as u64,
                ttl_ms: record.deadline_ms.map(|deadline_ms| deadline_ms.saturating_sub(now_ms)),
            }),
        }
        Ok(())
    };
    snapshot::read("Reading", &file, None, count).map(drop).with_context(in_file)
}

fn written_ms(snapshot: &[u8]) -> Option<i64> {
    let (_, seconds) = rdb::aux_fields(snapshot).into_iter().find(|(name, _)| name == b"ctime")?;
    pinion_resp::number::parse_i64(&seconds)?.checked_mul(1000)
}

fn describe(db: usize, entry: &Entry, now_ms: i64) -> Key<'_> {
    Key {
        db,
        name: entry.name(),
        type_name: entry.kind().name(),
        bytes: (BUCKET_BYTES + entry.memory_usage(usize::MAX)) as u64,
        ttl_ms: entry.deadline_ms().map(|deadline_ms| deadline_ms.saturating_sub(now_ms)),
    }
}
