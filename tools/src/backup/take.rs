//! `pinion backup`.
//!
//! A file gets its name only once it has been read back whole and synced. The snapshots of a cluster's
//! masters are taken side by side, each of one moment of its own. Together they have each key once if
//! no slot has moved meanwhile, so the backup fails if one has.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, bail, ensure};
use indicatif::HumanBytes;
use pinion_persistence::backup::{INDEX_NAME, Index, Part};
use pinion_persistence::rdb::MappedFile;

use super::download::download;
use super::snapshot;
use crate::cluster::node::{Node, TIMEOUT};
use crate::fleet::{self, Holder};
use crate::output::{self, Draft};
use crate::server::{ServerUrl, default_url, is_url};

#[derive(clap::Args)]
pub struct Options {
    /// The RDB file to write or, for a cluster, a missing or empty folder
    output: PathBuf,
    /// The server, or any node of a cluster, as redis://[user][:password@]host[:port]
    #[arg(short, long, value_name = "URL", default_value = default_url())]
    server: ServerUrl,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

/// A snapshot that has been verified, and has yet to get its name.
struct Taken {
    draft: Draft,
    keys: u64,
    len: u64,
}

impl Options {
    pub fn run(&self) -> anyhow::Result<()> {
        let output = self.output.display();
        ensure!(!is_url(&output.to_string()), "a URL is no file; put --server before it");
        let (keys, len, source) = match &mut fleet::connect(&self.server)?[..] {
            [holder @ Holder { slots: None, .. }] => {
                output::require_vacant_file(&self.output, self.force)?;
                let Taken { draft, keys, len } = take(holder, &self.output)?;
                draft.finish(self.force).with_context(|| output.to_string())?;
                (keys, len, self.server.to_string())
            }
            masters => {
                let (keys, len) = take_cluster(masters, &self.output)?;
                (keys, len, format!("{} masters", masters.len()))
            }
        };
        println!("Wrote {keys} keys ({}) from {source} to {output}, verified", HumanBytes(len));
        Ok(())
    }
}

fn take(holder: &Holder, path: &Path) -> anyhow::Result<Taken> {
    let url = &holder.node.url;
    let draft = Draft::of(path).with_context(|| path.display().to_string())?;
    download(holder, draft.file()).with_context(|| format!("cannot back up {url}"))?;
    let file = MappedFile::of(draft.file())?;
    let contents = snapshot::verify(&file, holder.slots.as_ref())
        .with_context(|| format!("the snapshot of {url} cannot be verified"))?;
    Ok(Taken { keys: contents.keys, len: file.len() as u64, draft })
}

/// Returns the numbers of keys and of bytes.
fn take_cluster(masters: &mut [Holder], folder: &Path) -> anyhow::Result<(u64, u64)> {
    let in_folder = || folder.display().to_string();
    output::require_vacant_directory(folder).context("the backup of a cluster is a folder")?;
    masters.iter_mut().try_for_each(require_settled)?;
    fs::create_dir_all(folder).with_context(in_folder)?;
    let describe = |master: &Holder| {
        let slots: Vec<_> = master.slots.iter().flat_map(|slots| slots.ranges()).collect();
        Part { name: format!("slots-{}.rdb", slots[0].start()), len: 0, slots }
    };
    let mut parts: Vec<_> = masters.iter().map(describe).collect();
    let taken = thread::scope(|scope| {
        let takers: Vec<_> = (masters.iter_mut().zip(&parts))
            .map(|(master, part)| scope.spawn(move || take(master, &folder.join(&part.name))))
            .collect();
        let results = takers.into_iter().map(|taker| taker.join().expect("taking does not panic"));
        results.collect::<anyhow::Result<Vec<_>>>()
    })?;
    masters.iter_mut().try_for_each(require_settled)?;
    let keys = taken.iter().map(|taken| taken.keys).sum();
    for (part, taken) in parts.iter_mut().zip(taken) {
        part.len = taken.len;
        taken.draft.finish(false).with_context(in_folder)?;
    }
    let len = parts.iter().map(|part| part.len).sum();
    let index = Draft::of(&folder.join(INDEX_NAME)).with_context(in_folder)?;
    write!(index.file(), "{}", Index(parts)).with_context(in_folder)?;
    index.finish(false).with_context(in_folder)?;
    Ok((keys, len))
}

/// Fails unless, in its own view, a master has just the slots that are expected, and moves none.
fn require_settled(master: &mut Holder) -> anyhow::Result<()> {
    const ADVICE: &str = "try again when the resharding or the failover is over";
    // The first connection may have been idle for longer than the server's `timeout`.
    master.node = Node::connect(&master.node.url, TIMEOUT)?;
    let id: String = master.node.ask("CLUSTER MYID")?;
    let topology = master.node.topology()?;
    let url = &master.node.url;
    let own = topology.member(&id).with_context(|| format!("{url} does not list itself"))?;
    if let Some(slot) = own.open_slots.first() {
        bail!("{url} is moving slot {slot}; {ADVICE}");
    }
    ensure!(Some(&own.slots) == master.slots.as_ref(), "the slots of {url} have changed; {ADVICE}");
    Ok(())
}
