//! Starting and stopping the log, and giving it a new base.

use std::fs::{self, File};
use std::io;
use std::sync::{Arc, mpsc};

use pinion_engine::Context;
use pinion_persistence::disk::Directory;
use pinion_persistence::log::{Base, Catalog, Cut, Log};
use pinion_persistence::rdb::Format;

use super::snapshot::{self, Snapshot};
use super::write_back::WriteBack;
use super::{Kind, LogKeeper, Task, keeper, layout};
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
    state.abandon(Kind::Rewrite);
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
pub(super) fn start(cx: &mut Context) -> bool {
    let (server, config) = (cx.server(), cx.rules().config.clone());
    let Some(keeper) = server.storage.state.lock().log.clone() else { return false };
    let Some(snapshot) =
        Snapshot::start(cx, Format { checksum: true, ..snapshot::format(&config) })
    else {
        return false;
    };
    let (sender, cut) = mpsc::channel();
    cx.after_retiring(move |journal| _ = sender.send(journal.cut_log()));
    log::info!("Background append only file rewriting started");
    Task::spawn(server, Kind::Rewrite, snapshot.is_abandoned.clone(), move || {
        let cut = cut.recv().ok().flatten().expect("the batch retires with the log in place");
        rewrite(server, &keeper, snapshot, cut)?;
        log::info!("Background AOF rewrite finished successfully");
        Ok(|_: &mut Context| {})
    });
    true
}

fn rewrite(server: &Server, keeper: &LogKeeper, snapshot: Snapshot, cut: Cut) -> io::Result<()> {
    let catalog = keeper.log.catalog();
    let id = catalog.new_id();
    let path = catalog.base_path(id);
    let written = File::create_new(&path).and_then(|file| {
        let out = WriteBack::new(&file, server.rules().config.aof_rewrite_incremental_fsync);
        snapshot.write(out)?.finish_seekable()?;
        file.sync_all()?;
        Ok(file.metadata()?.len())
    });
    let len = written.inspect_err(|_| drop(fs::remove_file(&path)))?;
    let no_save = server.storage.renaming.lock();
    let known_files = layout(&server.rules().config).fingerprints()?;
    let result = keeper.log.commit(cut, Some(Base { id, len }), &known_files);
    if result.is_err() && keeper.log.status().breakage.is_none() {
        drop(fs::remove_file(&path));
    }
    drop(no_save);
    keeper::release(server);
    result.map(drop)
}
