//! Reading the data at start-up: from Pinion's log, or else from Redis's files.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use pinion_cluster::replication::Position;
use pinion_engine::scripting::RestorePolicy;
use pinion_engine::{Context, Error, Shard};
use pinion_persistence::foreign::{Import, Layout};
use pinion_persistence::log::{Ending, Log, Recovery};
use pinion_persistence::rdb::{self, LoadOptions, Loaded, MappedFile};
use pinion_persistence::replay;

use super::replaying::ServerTarget;
use super::{Kind, LogKeeper, change_count, key_count, layout, rewriting, saving, schedule};
use crate::config::Config;
use crate::host::ServerContext;
use crate::server::Server;
use crate::{clock, replication};

/// A snapshot that has been read into shards of its own.
pub struct Dataset {
    #[expect(clippy::vec_box, reason = "shards travel boxed")]
    shards: Vec<Box<Shard>>,
    pub loaded: Loaded,
}

impl Dataset {
    /// Reads a snapshot on all cores. The server's data is not touched.
    pub fn read(server: &Server, snapshot: &[u8], drop_expired: bool) -> Result<Self, rdb::Error> {
        let rules = server.rules();
        let options = LoadOptions {
            drop_expired,
            key_delay: Duration::from_micros(rules.config.key_load_delay.max(0) as u64),
            ..LoadOptions::at(clock::unix_ms())
        };
        let shard = |index| Shard::new(index, server.shared.clone(), rules.settings(), 0).into();
        let mut shards: Vec<_> = (0..server.cores.len()).map(shard).collect();
        let loaded = rdb::load(snapshot, &mut shards, options, &server.storage.load_progress)?;
        server.storage.state.lock().last_load = (loaded.keys, loaded.expired_keys);
        Ok(Self { shards, loaded })
    }

    pub fn contains(&self, db: usize, name: &[u8]) -> bool {
        let hash = pinion_engine::Key::new(name).hash;
        self.shards.iter().any(|shard| shard.databases()[db].entries().get(hash, name).is_some())
    }

    /// Replaces all keys and functions, with no effect recorded. Holds every shard.
    pub(super) fn adopt(self, cx: &mut Context) -> Result<Loaded, Error> {
        cx.shared().scripts.restore_libraries(&self.loaded.functions, RestorePolicy::Flush)?;
        cx.replace_keys(self.shards);
        Ok(self.loaded)
    }

    /// Replaces all keys and functions, and starts the log afresh. Must be the last change of an
    /// epoch's batch. If it fails, nothing has changed.
    pub fn install(self, cx: &mut Context) -> Result<Loaded, Error> {
        let loaded = self.adopt(cx)?;
        if cx.rules().logs {
            // Its file would be known only to the new log, which a crash could yet undo.
            cx.server().storage.state.lock().abandon(Kind::Save);
            rewriting::start_afresh(cx).expect("the log's directory is open already");
            schedule::start_due(cx);
        }
        Ok(loaded)
    }
}

/// Loads the data, starts the log, and lets clients in. Runs on a thread of its own.
pub fn load(server: &'static Server) -> anyhow::Result<()> {
    let (config, started) = (server.rules().config.clone(), Instant::now());
    let layout = layout(&config);
    if let Err(error) = saving::remove_stale_drafts(&config.dir) {
        log::warn!("Cannot delete unfinished snapshots in {}: {error}", config.dir.display());
    }
    let position = if config.appendonly {
        load_with_log(server, &config, &layout)?
    } else {
        if layout.log.exists() {
            log::warn!("appendonly is no, so the log in {} is not loaded", layout.log.display());
        }
        load_snapshot_file(server, &layout)?
    };
    let keys = server.run_epoch(move |cx| {
        replication::resume(cx, position);
        cx.change_rules(|rules| rules.loading = false);
        crate::cluster::take_loaded_data(cx);
        cx.shards_mut().iter_mut().for_each(|shard| shard.stats.reset());
        let changes = change_count(cx);
        cx.server().storage.state.lock().saved_changes = changes;
        key_count(cx)
    });
    log::info!(
        "DB loaded from disk: {keys} keys in {:.3} seconds",
        started.elapsed().as_secs_f64()
    );
    schedule::watch(server);
    Ok(())
}

/// Where loaded data stands in the replication stream, if its files say so.
type LoadResult = anyhow::Result<Option<Position>>;

fn load_with_log(server: &'static Server, config: &Config, layout: &Layout) -> LoadResult {
    let in_log = || format!("Cannot use the log in {}", layout.log.display());
    let catalog = rewriting::open_catalog(server, config).with_context(in_log)?;
    let Some(recovery) = Recovery::open(catalog.disk()).with_context(in_log)? else {
        let position = import(server, config, layout)?;
        return start_first_log(server).with_context(in_log).map(|()| position);
    };
    layout.require_known(&recovery.manifest.known_files)?;
    server.storage.expect_bytes(recovery.paths());
    let has_declared_names = recovery.manifest.has_declared_names();
    let mut target = ServerTarget::new(server);
    let recovered = replay::log(recovery, &mut target).with_context(in_log)?;
    let position = target.position;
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
    if !has_declared_names && server.shared.commands.renames_logged_commands() {
        // Its records may depend on today's `rename-command` lines, which a new base does not.
        return start_first_log(server).with_context(in_log).map(|()| position);
    }
    let log = Log::resume(catalog, recovered).with_context(in_log)?;
    log.prepare();
    let keeper = LogKeeper::start(server, log, config.appendfsync)?;
    server.run_epoch(move |cx| rewriting::switch(cx, Some(keeper)));
    Ok(position)
}

/// Gives the loaded data a log, and waits until a start would find that.
fn start_first_log(server: &'static Server) -> anyhow::Result<()> {
    server.run_epoch(|cx| rewriting::start_afresh(cx).map(|()| rewriting::start(cx)))?;
    let mut state = server.storage.state.lock();
    server.storage.task_ended.wait_while(&mut state, |state| state.task.is_some());
    state.rewrites.count = 0;
    state.rewrites.failure.clone().map_or(Ok(()), |failure| bail!(failure))
}

fn import(server: &'static Server, config: &Config, layout: &Layout) -> LoadResult {
    let appendonly = config.is_given("appendonly").then_some(config.appendonly);
    if layout.choose_import(appendonly)? != Some(Import::RedisAof) {
        return load_snapshot_file(server, layout);
    }
    log::info!("Importing Redis's append-only file");
    let aof = layout.open_redis_aof()?;
    server.storage.expect_bytes(aof.paths().map(PathBuf::from));
    let torn_tail = replay::redis_aof(&aof, &mut ServerTarget::new(server));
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

fn load_snapshot_file(server: &Server, layout: &Layout) -> LoadResult {
    if !layout
        .snapshot
        .try_exists()
        .with_context(|| format!("Cannot read {}", layout.snapshot.display()))?
    {
        return Ok(None);
    }
    server.storage.expect_bytes([layout.snapshot.clone()]);
    let snapshot = map(&layout.snapshot)?;
    let position = Position::from_aux(&rdb::aux_fields(&snapshot));
    // Replicas that go on from the position must see those keys deleted.
    let drop_expired = position.is_none() && !server.rules().replication.is_replica;
    let context = || format!("Cannot load {}", layout.snapshot.display());
    let dataset = Dataset::read(server, &snapshot, drop_expired).with_context(context)?;
    server.run_epoch(|cx| dataset.adopt(cx)).with_context(context)?;
    Ok(position)
}
