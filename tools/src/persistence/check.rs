//! `pinion check`: loads files as a server would, and can cut a log at its first damage.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, bail, ensure};
use pinion_persistence::disk::{Directory, sync_directory};
use pinion_persistence::foreign::Layout;
use pinion_persistence::log::{Catalog, Ending};
use pinion_persistence::redis_aof::RedisAof;

use super::dataset::{Dataset, open_log};
use super::source::Source;
use super::unsupported::ByType;
use crate::progress;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// Cut the log at its first damage, after copying all of it to LOG.original
    #[arg(long)]
    repair: bool,
}

impl Options {
    /// Reports on every file, and fails if any has a problem.
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let files = self.source.find()?;
        ensure!(
            files.log.is_some() || !self.repair,
            "only a log can be repaired, not a snapshot or Redis's append-only file"
        );
        let logs = files.log.iter().map(|path| self.check_log(path, files.layout.as_ref()));
        let aofs = files.redis_aof.iter().map(|aof| self.check_aof(aof));
        let snapshots = files.snapshot.iter().map(|path| self.check_snapshot(path));
        let problems = logs.chain(aofs).chain(snapshots).filter_map(Result::err);
        let count = problems.map(|problem| eprintln!("pinion: {problem:#}")).count();
        Ok(if count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn check_snapshot(&self, path: &Path) -> anyhow::Result<()> {
        report(path, &Dataset::from_snapshot(path, &self.source)?)
    }

    fn check_aof(&self, aof: &RedisAof) -> anyhow::Result<()> {
        report(aof.path(), &Dataset::from_redis_aof(aof, &self.source)?)
    }

    fn check_log(&self, path: &Path, layout: Option<&Layout>) -> anyhow::Result<()> {
        let directory = if self.repair { Directory::locked(path) } else { Directory::shared(path) };
        let catalog = directory.and_then(|directory| Catalog::open(Arc::new(directory)));
        let catalog = catalog.with_context(|| path.display().to_string())?;
        let recovery = open_log(catalog.disk())?;
        let known_files = recovery.manifest.known_files.clone();
        let (dataset, recovered) = Dataset::from_log(recovery, &self.source)?;
        require_supported(path, &dataset)?;
        let summary =
            format!("{} keys after {} records", dataset.key_count(), recovered.record_count);
        match recovered.ending.clone() {
            Ending::Clean => println!("{}: OK, {summary}", path.display()),
            ending if self.repair => {
                let original = keep_original(path)?;
                recovered.discard_rest(&catalog).context("cannot cut the log")?;
                println!("{ending}");
                println!("Cut there, leaving {summary}. The original is in {}", original.display());
            }
            ending @ Ending::Torn { .. } => {
                println!("{}: OK, {summary}\n{ending}, which a start cuts off", path.display());
            }
            ending @ Ending::Damaged { .. } => {
                bail!("{ending}. With --repair, {summary} are kept and all later writes are lost")
            }
        }
        Ok(layout.map_or(Ok(()), |layout| layout.require_known(&known_files))?)
    }
}

fn report(path: &Path, dataset: &Dataset) -> anyhow::Result<()> {
    require_supported(path, dataset)?;
    println!("{}: OK, {} keys", path.display(), dataset.key_count());
    Ok(())
}

/// Lists the data that Pinion cannot hold, and fails if there is any.
fn require_supported(path: &Path, dataset: &Dataset) -> anyhow::Result<()> {
    let unsupported = ByType::new(&dataset.unsupported);
    write!(io::stdout().lock(), "{unsupported}")?;
    unsupported.require_none(path)
}

/// Copies a log to a durable directory beside it, which appears only once it is whole.
fn keep_original(log: &Path) -> anyhow::Result<PathBuf> {
    let original = log.with_added_extension("original");
    ensure!(!original.exists(), "{} exists; move it away first", original.display());
    copy_directory(log, &original)
        .with_context(|| format!("cannot copy the log to {}", original.display()))?;
    Ok(original)
}

fn copy_directory(from: &Path, to: &Path) -> io::Result<()> {
    let parent = to.with_file_name("");
    let draft = tempfile::tempdir_in(&parent)?;
    let entries = fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    let total = entries.iter().map(|entry| Ok(entry.metadata()?.len())).sum::<io::Result<_>>()?;
    let bar = progress::of_bytes("Copying", total);
    for entry in entries {
        let mut copy = File::create_new(draft.path().join(entry.file_name()))?;
        io::copy(&mut File::open(entry.path())?, &mut bar.wrap_write(&mut copy))?;
        copy.sync_all()?;
    }
    sync_directory(draft.path())?;
    fs::rename(draft.keep(), to)?;
    sync_directory(&parent)
}
