//! Writing the snapshot file, `dump.rdb`.
//!
//! The file is only ever replaced whole, by renaming a synced draft. A save that has been abandoned
//! never gets that far, so an older snapshot cannot take the place of a newer one.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pinion_cluster::replication::Position;
use pinion_engine::{CallerFlags, Context};
use pinion_persistence::disk::{sync_directory, try_lock};
use pinion_persistence::foreign::{Layout, fingerprint};
use pinion_persistence::rdb::{FileWriter, Header};
use tempfile::NamedTempFile;

use super::snapshot::{self, Snapshot, UsageSource};
use super::tasks::{self, TaskKind};
use super::write_back::WriteBack;
use super::{change_count, history, layout};
use crate::features::storage::Storage;
use crate::runtime::{Epoch, RuntimeContext};

const DRAFT_PREFIX: &str = "temp-pinion-";

/// Saves while every client waits, in place of any save that is running. Holds every shard.
/// `position` is that of the data in the replication stream, if it is known.
pub fn save_now(cx: &mut Context, position: Option<Position>) -> io::Result<()> {
    let storage = Storage::of(cx);
    let config = cx.rules().config.clone();
    storage.state.lock().abandon(TaskKind::Save);
    let header =
        Header { aux: position.map(Position::to_aux).unwrap_or_default(), ..snapshot::header(cx) };
    let layout = layout(&config);
    let usage = UsageSource::new(cx);
    let result = replace_snapshot(storage, &layout, &AtomicBool::new(false), |file| {
        let mut writer = FileWriter::new(file, &header, snapshot::format(&config))?;
        for (db, database) in
            cx.shards().iter().flat_map(|shard| shard.databases().iter().enumerate())
        {
            database
                .entries()
                .iter()
                .try_for_each(|entry| writer.write_entry(db, entry, usage.of(entry)))?;
        }
        writer.finish_seekable().map(drop)
    });
    match &result {
        Ok(()) => note_success(cx, change_count(cx)),
        Err(error) => {
            log::warn!("Cannot save {}: {error}", layout.snapshot.display());
            history::make_room(storage, error);
        }
    }
    result
}

/// Makes a synced draft, which holds the data as it is now, the snapshot file. Holds every shard.
pub(super) fn take_as_snapshot(cx: &mut Context, draft: NamedTempFile) {
    let layout = layout(&cx.rules().config);
    match put_in_place(Storage::of(cx), &layout, draft, &AtomicBool::new(false)) {
        Ok(()) => note_success(cx, change_count(cx)),
        Err(error) => {
            log::warn!("Cannot keep the master's snapshot: {error}");
            Storage::of(cx).state.lock().saves.is_scheduled = true;
        }
    }
}

/// Starts a background save, unless a snapshot is running.
pub(super) fn start(cx: &mut Epoch) -> bool {
    let storage = Storage::of(cx);
    let config = cx.rules().config.clone();
    let Some(mut snapshot) = Snapshot::start(cx, snapshot::format(&config)) else { return false };
    let changes = change_count(cx);
    let is_abandoned = snapshot.is_abandoned.clone();
    // In a transaction, later writes may be in the same batch.
    let position = (!cx.caller.is(CallerFlags::IN_TRANSACTION))
        .then(|| storage.follower().position_after_batch(cx));
    log::info!("Background saving started");
    tasks::spawn(storage, TaskKind::Save, is_abandoned.clone(), move || {
        snapshot
            .header
            .aux
            .extend(position.and_then(|wait| wait()).into_iter().flat_map(Position::to_aux));
        let write = |file: WriteBack| snapshot.write(file)?.finish_seekable().map(drop);
        replace_snapshot(storage, &layout(&config), &is_abandoned, write)?;
        log::info!("Background saving terminated with success");
        Ok(move |cx: &mut Context| note_success(cx, changes))
    });
    true
}

/// `changes` were made before the snapshot started.
fn note_success(cx: &mut Context, changes: u64) {
    let state = &mut *Storage::of(cx).state.lock();
    state.saved_changes = changes.max(state.saved_changes);
    state.last_save_ms = cx.now_ms();
    state.saves.failure = None;
    log::info!("DB saved on disk");
}

fn replace_snapshot(
    storage: &Storage,
    layout: &Layout,
    is_abandoned: &AtomicBool,
    write: impl FnOnce(WriteBack) -> io::Result<()>,
) -> io::Result<()> {
    let draft = new_draft(directory_of(layout))?;
    write(WriteBack::new(
        draft.as_file(),
        storage.runtime.rules().config.rdb_save_incremental_fsync,
    ))?;
    draft.as_file().sync_data()?;
    put_in_place(storage, layout, draft, is_abandoned)
}

fn directory_of(layout: &Layout) -> &Path {
    layout.snapshot.parent().expect("`dir` is absolute")
}

fn put_in_place(
    storage: &Storage,
    layout: &Layout,
    draft: NamedTempFile,
    is_abandoned: &AtomicBool,
) -> io::Result<()> {
    let _only_save = storage.renaming.lock();
    // A full sync abandons the save before it changes the log, so this is not the new one.
    let keeper = storage.state.lock().log.clone();
    if is_abandoned.load(Relaxed) {
        return Err(io::ErrorKind::Interrupted.into());
    }
    // The log learns of the file first, so that after a crash it knows whichever is there.
    let edit_known = |change: &dyn Fn(&mut Vec<u64>)| {
        keeper.as_ref().map_or(Ok(()), |k| k.log.edit_known_files(change))
    };
    let new = fingerprint(draft.path())?;
    edit_known(&|known| known.push(new))?;
    // Freeing a large file's blocks is slow, and happens when it is last closed. Clients may be waiting.
    let replaced = File::open(&layout.snapshot);
    draft.persist(&layout.snapshot)?;
    sync_directory(directory_of(layout))?;
    storage.runtime.reclaimer.discard(Box::new(replaced));
    let present = layout.fingerprints()?;
    edit_known(&|known| {
        *known = present.iter().copied().filter(|file| known.contains(file)).collect()
    })
}

/// A file that is deleted unless it is persisted, and that is locked while this process has it.
pub fn new_draft(directory: &Path) -> io::Result<NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    let permissions = fs::Permissions::from_mode(0o666);
    let draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .suffix(".rdb")
        .permissions(permissions)
        .tempfile_in(directory)?;
    try_lock(draft.as_file())?;
    Ok(draft)
}

/// Deletes the drafts of servers that died while saving.
pub(super) fn remove_stale_drafts(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
            && try_lock(&File::open(entry.path())?)?
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
