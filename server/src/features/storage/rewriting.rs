//! Starting and stopping the log, and giving it a new base.
//!
//! A base and the records after it must meet exactly. So a snapshot starts as the last change of its
//! batch, and the log is cut when that same batch is handed back.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use pinion_engine::Context;
use pinion_persistence::disk::Directory;
use pinion_persistence::log::{Base, Catalog, Cut, Durability, Garbage, Log, Membership};
use pinion_persistence::rdb::Format;
use tempfile::NamedTempFile;

use super::snapshot::{self, Snapshot};
use super::tasks::{self, TaskKind};
use super::write_back::WriteBack;
use super::{LogKeeper, layout};
use crate::config::Config;
use crate::features::storage::Storage;
use crate::runtime::{Epoch, RuntimeContext};

/// Locks the log's directory, and keeps it locked.
pub(super) fn open_catalog(storage: &Storage, config: &Config) -> io::Result<Arc<Catalog>> {
    let path = layout(config).log;
    let mut state = storage.state.lock();
    if let Some(catalog) = state.catalogs.iter().find(|catalog| catalog.path() == path) {
        return Ok(catalog.clone());
    }
    let catalog = Catalog::open(Arc::new(Directory::locked(&path)?))?;
    state.catalogs.push(catalog.clone());
    Ok(catalog)
}

/// Makes `next` the log from the end of this batch on.
pub(super) fn switch(cx: &mut Epoch, next: Option<Arc<LogKeeper>>) {
    let mut state = Storage::of(cx).state.lock();
    // A running rewrite belongs to the old log, and a new one is of no use until it has had its own.
    state.abandon(TaskKind::Rewrite);
    state.rewrites.is_scheduled =
        next.as_ref().is_some_and(|keeper| !keeper.log.status().is_committed);
    state.log = next.clone();
    drop(state);
    cx.change_rules(|rules| rules.logs = next.is_some());
    Storage::of(cx).follower().log_switched();
    if next.is_none() {
        Storage::of(cx).follower().log_ended(cx);
    }
    cx.with_log(move |writer| writer.switch(next.map(|keeper| keeper as _)));
}

/// Starts a log that owes nothing to the present one. That stays on disk, and is what a start would
/// load, until a rewrite has given the new one its base.
pub(super) fn start_afresh(cx: &mut Epoch) -> io::Result<()> {
    let keeper = new_log(cx)?;
    switch(cx, Some(keeper));
    Ok(())
}

/// The part of [`start_afresh`] that can fail. The caller must switch to the log, or close it.
pub(super) fn new_log(cx: &mut Context) -> io::Result<Arc<LogKeeper>> {
    let storage = Storage::of(cx);
    let config = cx.rules().config.clone();
    let log = Log::tentative(open_catalog(storage, &config)?)?;
    let doubted = |it| Membership { durability: Durability::Doubtful, ..it };
    log.set_membership(storage.membership().map(doubted))?;
    LogKeeper::start(storage, log, config.appendfsync)
}

/// Starts a rewrite, unless a snapshot is running. Must be the last change of an epoch's batch.
///
/// With the log off, it writes a log that has a base and no records, as Redis writes an AOF then.
pub(super) fn start(cx: &mut Epoch) -> bool {
    let storage = Storage::of(cx);
    let config = cx.rules().config.clone();
    let format = Format { checksum: true, ..snapshot::format(&config) };
    let Some(snapshot) = Snapshot::start(cx, format) else { return false };
    let keeper = storage.state.lock().log.clone();
    let subject = match keeper {
        Some(keeper) => Ok(Subject::InUse(keeper)),
        None => {
            open_catalog(storage, &config).and_then(Log::tentative).map(Box::new).map(Subject::Idle)
        }
    };
    // The snapshot has this batch's writes, so the records that follow it start after this batch.
    let (sender, cut) = mpsc::channel();
    cx.with_log(move |writer| _ = sender.send(writer.cut()));
    log::info!("Background append only file rewriting started");
    tasks::spawn(storage, TaskKind::Rewrite, snapshot.is_abandoned.clone(), move || {
        let cut = cut.recv().expect("the batch is handed back");
        match subject? {
            Subject::InUse(keeper) => {
                // There is no cut if the server has taken its log away to stop.
                let cut = cut.ok_or(io::ErrorKind::Interrupted)?;
                let result = rewrite(storage, &keeper.log, snapshot, cut);
                storage.runtime.with_journal(|journal| journal.follow_log(storage.runtime));
                result?
            }
            Subject::Idle(log) => rewrite(storage, &log, snapshot, log.cut())?,
        };
        log::info!("Background AOF rewrite finished successfully");
        // Only now, so that whoever WAITAOF answers finds the rewrite over.
        Ok(move |_: &mut Context| storage.follower().log_advanced())
    });
    true
}

/// The log that a rewrite gives a base.
enum Subject {
    InUse(Arc<LogKeeper>),
    Idle(Box<Log>),
}

fn rewrite(storage: &Storage, log: &Log, snapshot: Snapshot, cut: Cut) -> io::Result<Garbage> {
    let is_abandoned = snapshot.is_abandoned.clone();
    let write = |path: &Path| {
        let file = File::create_new(path)?;
        let out =
            WriteBack::new(&file, storage.runtime.rules().config.aof_rewrite_incremental_fsync);
        snapshot.write(out)?.finish_seekable()?;
        file.sync_data()
    };
    commit_base(storage, log, cut, &is_abandoned, write)
}

/// Gives the log that [`start_afresh`] has just started a synced file as its base.
///
/// It happens as this batch is handed back. All clients wait for three syncs, and in return no later
/// write is acknowledged while a start would still find the old log.
pub(super) fn take_as_base(cx: &mut Epoch, file: NamedTempFile) {
    let storage = Storage::of(cx);
    storage.state.lock().rewrites.is_scheduled = false;
    let keeper = storage.state.lock().log.clone().expect("the log is on");
    cx.with_log(move |writer| {
        let cut = writer.cut().expect("the log is on");
        let log = &keeper.log;
        let rename = |path: &Path| Ok(file.persist(path).map(drop)?);
        match commit_base(storage, log, cut, &AtomicBool::new(false), rename) {
            Ok(garbage) => storage.runtime.reclaimer.discard(Box::new(garbage)),
            // A log with no base is due for a rewrite.
            Err(error) => log::warn!("Cannot keep the master's snapshot: {error}"),
        }
    });
}

/// Has `create` put a synced snapshot of the data as of `cut` at a path, and makes that the base.
fn commit_base(
    storage: &Storage,
    log: &Log,
    cut: Cut,
    is_abandoned: &AtomicBool,
    create: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<Garbage> {
    let id = log.catalog().new_id();
    let path = log.catalog().base_path(id);
    let commit = |len| {
        let _no_save = storage.renaming.lock();
        // Whoever abandoned it may have committed a later log in the same directory.
        if is_abandoned.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let config = storage.runtime.rules().config.clone();
        let known_files = layout(&config).fingerprints()?;
        log.catalog().keep_history(config.aof_history_seconds > 0);
        log.commit(cut, Some(Base { id, len }), &known_files)
    };
    let len = create(&path).and_then(|()| Ok(path.metadata()?.len()));
    // A broken log cannot tell whether its manifest names the file.
    let may_be_named = len.is_ok();
    len.and_then(commit).inspect_err(|_| {
        if !(may_be_named && log.status().breakage.is_some()) {
            drop(fs::remove_file(&path));
        }
    })
}
