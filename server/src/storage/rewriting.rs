//! Starting and stopping the log, and giving it a new base.
//!
//! A base and the records after it must meet exactly. So a snapshot starts as the last change of its
//! batch, and the log is cut when that same batch retires.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use pinion_engine::Context;
use pinion_persistence::disk::Directory;
use pinion_persistence::log::{Base, Catalog, Cut, Garbage, Log};
use pinion_persistence::rdb::Format;
use tempfile::NamedTempFile;

use super::snapshot::{self, Snapshot};
use super::tasks::{self, TaskKind};
use super::write_back::WriteBack;
use super::{LogKeeper, keeper, layout};
use crate::config::Config;
use crate::host::ServerContext;
use crate::server::Server;
use crate::waits;

/// Locks the log's directory, and keeps it locked.
pub(super) fn open_catalog(server: &Server, config: &Config) -> io::Result<Arc<Catalog>> {
    let (path, mut state) = (layout(config).log, server.storage.state.lock());
    if let Some(catalog) = state.catalogs.iter().find(|catalog| catalog.path() == path) {
        return Ok(catalog.clone());
    }
    let catalog = Catalog::open(Arc::new(Directory::locked(&path)?))?;
    state.catalogs.push(catalog.clone());
    Ok(catalog)
}

/// Makes `next` the log from the end of this batch on. Needs an epoch.
pub(super) fn switch(cx: &mut Context, next: Option<Arc<LogKeeper>>) {
    let mut state = cx.server().storage.state.lock();
    // A running rewrite belongs to the old log, and a new one is of no use until it has had its own.
    state.abandon(TaskKind::Rewrite);
    state.rewrites.is_scheduled =
        next.as_ref().is_some_and(|keeper| !keeper.log.status().is_committed);
    state.log = next.clone();
    drop(state);
    cx.change_rules(|rules| rules.logs = next.is_some());
    if next.is_none() {
        waits::end_log_waits(cx);
    }
    let server = cx.server();
    cx.after_retiring(move |journal| journal.switch_log(server, next));
}

/// Starts a log that owes nothing to the present one. That stays on disk, and is what a start would
/// load, until a rewrite has given the new one its base. Needs an epoch.
pub(super) fn start_afresh(cx: &mut Context) -> io::Result<()> {
    let (server, config) = (cx.server(), cx.rules().config.clone());
    let log = Log::tentative(open_catalog(server, &config)?)?;
    switch(cx, Some(LogKeeper::start(server, log, config.appendfsync)?));
    Ok(())
}

/// Starts a rewrite, unless a snapshot is running. Must be the last change of an epoch's batch.
///
/// With the log off, it writes a log that has a base and no records, as Redis writes an AOF then.
pub(super) fn start(cx: &mut Context) -> bool {
    let server = cx.server();
    let config = cx.rules().config.clone();
    let format = Format { checksum: true, ..snapshot::format(&config) };
    let Some(snapshot) = Snapshot::start(cx, format) else { return false };
    let keeper = server.storage.state.lock().log.clone();
    let subject = match keeper {
        Some(keeper) => Ok(Subject::InUse(keeper)),
        None => {
            open_catalog(server, &config).and_then(Log::tentative).map(Box::new).map(Subject::Idle)
        }
    };
    // The snapshot has this batch's writes, so the records that follow it start after this batch.
    let (sender, cut) = mpsc::channel();
    cx.after_retiring(move |journal| _ = sender.send(journal.cut_log()));
    log::info!("Background append only file rewriting started");
    tasks::spawn(server, TaskKind::Rewrite, snapshot.is_abandoned.clone(), move || {
        let cut = cut.recv().expect("the batch retires");
        match subject? {
            Subject::InUse(keeper) => {
                // There is no cut if the server has taken its log away to stop.
                let cut = cut.ok_or(io::ErrorKind::Interrupted)?;
                let result = rewrite(server, &keeper.log, snapshot, cut);
                keeper::release(server);
                result?
            }
            Subject::Idle(log) => rewrite(server, &log, snapshot, log.cut())?,
        };
        log::info!("Background AOF rewrite finished successfully");
        Ok(|_: &mut Context| {})
    });
    true
}

/// The log that a rewrite gives a base.
enum Subject {
    InUse(Arc<LogKeeper>),
    Idle(Box<Log>),
}

fn rewrite(server: &Server, log: &Log, snapshot: Snapshot, cut: Cut) -> io::Result<Garbage> {
    let is_abandoned = snapshot.is_abandoned.clone();
    let write = |path: &Path| {
        let file = File::create_new(path)?;
        let out = WriteBack::new(&file, server.rules().config.aof_rewrite_incremental_fsync);
        snapshot.write(out)?.finish_seekable()?;
        file.sync_data()
    };
    commit_base(server, log, cut, &is_abandoned, write)
}

/// Gives the log that [`start_afresh`] has just started a synced file as its base.
///
/// It happens while this batch retires. All clients wait for three syncs, and in return no later
/// write is acknowledged while a start would still find the old log.
pub(super) fn take_as_base(cx: &mut Context, file: NamedTempFile) {
    let server = cx.server();
    server.storage.state.lock().rewrites.is_scheduled = false;
    cx.after_retiring(move |journal| {
        let cut = journal.cut_log().expect("the log is on");
        let log = &journal.log().expect("the log is on").log;
        let rename = |path: &Path| Ok(file.persist(path).map(drop)?);
        match commit_base(server, log, cut, &AtomicBool::new(false), rename) {
            Ok(garbage) => server.reclaimer.discard(Box::new(garbage)),
            // A log with no base is due for a rewrite.
            Err(error) => log::warn!("Cannot keep the master's snapshot: {error}"),
        }
    });
}

/// Has `create` put a synced snapshot of the data as of `cut` at a path, and makes that the base.
fn commit_base(
    server: &Server,
    log: &Log,
    cut: Cut,
    is_abandoned: &AtomicBool,
    create: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<Garbage> {
    let id = log.catalog().new_id();
    let path = log.catalog().base_path(id);
    let commit = |len| {
        let _no_save = server.storage.renaming.lock();
        // Whoever abandoned it may have committed a later log in the same directory.
        if is_abandoned.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let known_files = layout(&server.rules().config).fingerprints()?;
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
