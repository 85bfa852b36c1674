//! Reading the data at start-up: from Pinion's log, or else from Redis's files.
//!
//! A start either has all the data that the files hold, or is refused: a server that ran with less
//! would save over the rest. Nothing on disk is cut or replaced until all has been read.

use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, bail};
use pinion_cluster::replication::Position;
use pinion_persistence::foreign::{Import, Layout};
use pinion_persistence::log::{Ending, Log, Recovery, StreamPosition};
use pinion_persistence::rdb::{self, MappedFile};
use pinion_persistence::replay;

use super::replaying::ServerTarget;
use super::{
    Dataset, LogKeeper, change_count, history, key_count, layout, rewriting, saving, schedule,
};
use crate::config::Config;
use crate::features::storage::Storage;
use crate::runtime::{Epoch, RuntimeContext};

/// Loads the data, starts the log, and lets clients in. Runs on a thread of its own.
/// `on_loaded` runs in the operation that ends loading, so that no command comes before it.
pub fn load(
    storage: &'static Storage,
    on_loaded: fn(&mut Epoch, Option<Position>),
) -> anyhow::Result<()> {
    let config = storage.runtime.rules().config.clone();
    let started = Instant::now();
    let layout = layout(&config);
    for directory in [&config.dir, &layout.log].into_iter().filter(|path| path.is_dir()) {
        if let Err(error) = saving::remove_stale_drafts(directory) {
            log::warn!("Cannot delete unfinished snapshots in {}: {error}", directory.display());
        }
    }
    let position = if config.appendonly {
        load_with_log(storage, &config, &layout)?
    } else {
        if layout.log.exists() {
            log::warn!("appendonly is no, so the log in {} is not loaded", layout.log.display());
        }
        load_snapshot_file(storage, &layout)?
    };
    let keys = storage.runtime.run_epoch(move |cx| {
        cx.change_rules(|rules| rules.loading = false);
        on_loaded(cx, position);
        cx.shards_mut().iter_mut().for_each(|shard| shard.stats.reset());
        let changes = change_count(cx);
        Storage::of(cx).state.lock().saved_changes = changes;
        key_count(cx)
    });
    log::info!(
        "DB loaded from disk: {keys} keys in {:.3} seconds",
        started.elapsed().as_secs_f64()
    );
    schedule::watch(storage);
    Ok(history::watch(storage)?)
}

/// Where loaded data stands in the replication stream, if its files say so.
type LoadResult = anyhow::Result<Option<Position>>;

fn load_with_log(storage: &'static Storage, config: &Config, layout: &Layout) -> LoadResult {
    let in_log = || format!("Cannot use the log in {}", layout.log.display());
    let catalog = match rewriting::open_catalog(storage, config) {
        // Redis starts here, and the configuration has not asked for more than Redis would do.
        Err(error)
            if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem)
                && !config.is_given("appendonly")
                && matches!(Recovery::is_in(&layout.log), Ok(false)) =>
        {
            log::warn!("{}: {error}. Writes are not logged, as with `appendonly no`", in_log());
            storage.runtime.run_epoch(|cx| {
                cx.change_rules(|rules| Arc::make_mut(&mut rules.config).appendonly = false);
            });
            return import(storage, config, layout);
        }
        catalog => catalog.with_context(in_log)?,
    };
    let Some(recovery) = Recovery::open(catalog.disk()).with_context(in_log)? else {
        let position = import(storage, config, layout)?;
        return start_first_log(storage).with_context(in_log).map(|()| position);
    };
    layout.require_known(&recovery.manifest.known_files)?;
    storage.load_progress.begin_files(recovery.paths());
    let has_declared_names = recovery.manifest.has_declared_names();
    let mut target = ServerTarget::new(storage);
    let recovered = replay::log(recovery, &mut target).with_context(in_log)?;
    let position = recovered.position.map(from_stamp).or(target.position);
    match &recovered.ending {
        Ending::Clean => {}
        Ending::Torn { path, offset } if config.aof_load_truncated => {
            log::warn!(
                "The log ends in an unfinished write, which is cut: {}, byte {offset}",
                path.display()
            );
        }
        Ending::Torn { path, offset } | Ending::Damaged { path, offset } => bail!(
            "The log is damaged: {}, byte {offset}. Restore a backup, or keep what precedes the damage with \
             `pinion check --repair {}`",
            path.display(),
            layout.log.display()
        ),
    }
    if !has_declared_names && storage.runtime.shared.commands.renames_logged_commands() {
        // Its records may depend on today's `rename-command` lines, which a new base does not.
        return start_first_log(storage).with_context(in_log).map(|()| position);
    }
    let log = Log::resume(catalog, recovered).with_context(in_log)?;
    storage.state.lock().membership = log.membership();
    log.prepare();
    storage.runtime.run_epoch(move |cx| {
        // Not `config`: CONFIG SET may have changed the policy during the load.
        let keeper = LogKeeper::start(storage, log, cx.rules().config.appendfsync);
        keeper.map(|keeper| rewriting::switch(cx, Some(keeper)))
    })?;
    Ok(position)
}

fn from_stamp(StreamPosition { id, offset, db }: StreamPosition) -> Position {
    Position { id: id.into(), offset, db: db as usize }
}

/// Gives the loaded data a log, and waits until a start would find that.
fn start_first_log(storage: &'static Storage) -> anyhow::Result<()> {
    storage.runtime.run_epoch(|cx| rewriting::start_afresh(cx).map(|()| rewriting::start(cx)))?;
    let mut state = storage.state.lock();
    storage.task_ended.wait_while(&mut state, |state| state.task.is_some());
    // INFO counts the rewrites that a user could have seen.
    state.rewrites.count = 0;
    state.rewrites.failure.clone().map_or(Ok(()), |failure| bail!(failure))
}

fn import(storage: &'static Storage, config: &Config, layout: &Layout) -> LoadResult {
    let appendonly = config.is_given("appendonly").then_some(config.appendonly);
    if layout.choose_import(appendonly)? != Some(Import::RedisAof) {
        return load_snapshot_file(storage, layout);
    }
    log::info!("Importing Redis's append-only file");
    let aof = layout.open_redis_aof()?;
    storage.load_progress.begin_files(aof.paths().map(PathBuf::from));
    let torn_tail = replay::redis_aof(&aof, &mut ServerTarget::new(storage));
    match torn_tail.context("Cannot import Redis's append-only file")? {
        Some(tail) if !config.aof_load_truncated => bail!("{tail}, and aof-load-truncated is no"),
        Some(tail) => log::warn!("{tail}, and are left out"),
        None => {}
    }
    Ok(None)
}

pub(super) fn map(path: &Path) -> anyhow::Result<MappedFile> {
    MappedFile::open(path).with_context(|| format!("Cannot read {}", path.display()))
}

fn load_snapshot_file(storage: &Storage, layout: &Layout) -> LoadResult {
    if !layout
        .snapshot
        .try_exists()
        .with_context(|| format!("Cannot read {}", layout.snapshot.display()))?
    {
        return Ok(None);
    }
    storage.load_progress.begin_files([layout.snapshot.clone()]);
    let snapshot = map(&layout.snapshot)?;
    let position = Position::from_aux(&rdb::aux_fields(&snapshot));
    // Replicas that go on from the position must see those keys deleted.
    let drop_expired = position.is_none() && !storage.runtime.rules().replication.is_replica;
    let context = || format!("Cannot load {}", layout.snapshot.display());
    let dataset = Dataset::read(storage, &snapshot, drop_expired).with_context(context)?;
    storage.runtime.run_epoch(|cx| dataset.adopt(cx)).with_context(context)?;
    Ok(position)
}
