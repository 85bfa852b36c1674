//! Redis Cluster in a running server. `pinion_cluster::node` makes the decisions.
//!
//! ```text
//! other nodes ⇄ bus thread ⇄ node ← CLUSTER commands
//!                             ├→ saver thread → nodes.conf
//!                             └→ epoch operation → the routing in the rules, replication, pause
//! ```
//!
//! This file assembles the parts, and each of those imports only from the rows below its own:
//!
//! ```text
//! bus   commands   migration
//! control
//! slots
//! view
//! ```
//!
//! An *epoch operation* is the server's: it holds every shard and may change the rules. The cluster's
//! own counters are always called the *config epoch* and the *current epoch*.

mod bus;
mod commands;
mod control;
pub mod migration;
pub mod slots;
mod view;

use std::sync::OnceLock;

use anyhow::{Context as _, ensure};
use pinion_cluster::node::wire::{MAX_IP_BYTES, MAX_PUBLICATION_BYTES, Publication};
use pinion_cluster::node::{BUS_PORT_OFFSET, Node, Routes};
use pinion_engine::{CallerFlags, Command, Context};

use self::control::Control;
use self::view::DISABLED;
use crate::config::Config;
use crate::features::replication::{self, Replication};
use crate::os::{listeners, threads};
use crate::runtime::{DebugCommand, Epoch, Runtime, RuntimeContext, after_release};

pub const DEBUG_SUBCOMMANDS: &[DebugCommand] = commands::debug::SUBCOMMANDS;

/// The commands that only a cluster node carries out.
const COMMANDS: &[&[Command]] = &[
    commands::membership::COMMANDS,
    commands::ownership::COMMANDS,
    commands::reports::COMMANDS,
    slots::COMMANDS,
    slots::LISTING_COMMANDS,
    migration::COMMANDS,
];

/// What the server's threads share.
pub struct Cluster {
    runtime: &'static Runtime,
    replication: &'static Replication,
    control: OnceLock<Control>,
    migrations: migration::Migrations,
    listings: slots::Listings,
    leaving: slots::Leaving,
}

impl Cluster {
    /// For its commands and jobs.
    pub fn of(cx: &mut Context) -> &'static Self {
        cx.feature()
    }

    pub fn new(runtime: &'static Runtime, replication: &'static Replication) -> Self {
        Self {
            runtime,
            replication,
            control: OnceLock::new(),
            migrations: Default::default(),
            listings: Default::default(),
            leaving: Default::default(),
        }
    }

    fn control(&self) -> &Control {
        self.control.get().expect("cluster mode has started")
    }
}

pub fn commands(config: &Config) -> Vec<Command> {
    let mut commands = COMMANDS.concat();
    if !config.cluster_enabled {
        // They stay declared, so that ACL rules and the manual can name them.
        // READONLY and READWRITE also serve a lone replica's redirects.
        let disabled =
            commands.iter_mut().filter(|it| !matches!(it.name, "readonly" | "readwrite"));
        disabled.for_each(|command| command.run = |_, _, _| Err(DISABLED));
    }
    [&commands, migration::KEY_COMMANDS].concat()
}

/// The port of the bus, if a cluster node can run with this configuration.
pub fn checked_bus_port(config: &Config) -> anyhow::Result<u16> {
    ensure!(config.replicaof.is_none(), "replicaof directive not allowed in cluster mode");
    let port = if config.tls_cluster { config.tls_port } else { config.port };
    ensure!(port != 0, "A cluster node needs a TCP port: tls-port with tls-cluster, else port");
    ensure!(
        has_valid_announced_ip(config),
        "cluster-announce-ip is longer than {MAX_IP_BYTES} bytes"
    );
    let bus_port = match config.cluster_port {
        0 => port.checked_add(BUS_PORT_OFFSET),
        port => Some(port),
    };
    bus_port.context("With a port above 55535, cluster-port must be set")
}

/// Runs on the main thread once the cores run, before the data is loaded.
pub fn start(cluster: &'static Cluster) -> anyhow::Result<()> {
    let config = cluster.runtime.rules().config.clone();
    if !config.cluster_enabled {
        return Ok(());
    }
    let bus_port = checked_bus_port(&config)?;
    let control = Control::open(&config, bus_port, follow_routes)?;
    let listeners = listeners::bind(&config, bus_port).context("Cannot open the cluster bus")?;
    let control = cluster.control.get_or_init(|| control);
    control.file.save(control).context("Cannot write the cluster configuration")?;
    control.file.start_saver(cluster)?;
    control.voting.start_saver(control)?;
    replication::set_carrier(cluster.replication, control);
    replication::watch_links(cluster.replication, slots::follow_new_link);
    cluster.runtime.run_epoch(control::take_up_duties);
    threads::spawn("cluster-bus", move || {
        bus::run(cluster, listeners).expect("the reactor works")
    })?;
    Ok(())
}

fn follow_routes(cx: &mut Epoch, old: &Routes, recovers: bool) {
    slots::follow_routes(cx, old);
    migration::fail_upset_imports(cx);
    if recovers {
        migration::recover(cx);
        slots::drop_exported(cx);
    }
}

/// Saves what the node has learned lately, before the process exits.
pub fn stop(cluster: &Cluster) {
    let Some(control) = cluster.control.get() else { return };
    let is_unsaved = control.lock().node.has_unsaved_changes();
    if is_unsaved && let Err(error) = control.file.save(control) {
        log::warn!("Cannot write the cluster configuration: {error}");
    }
}

/// Runs in the epoch operation that ends loading, so that no client's command comes before it.
pub fn take_loaded_data(cx: &mut Epoch) {
    if !cx.rules().config.cluster_enabled {
        return;
    }
    control::report_data(cx);
    Cluster::of(cx).control().waker.wake();
}

/// Runs `action` on the node and has what follows carried out. `None` outside cluster mode.
pub fn with_node<R>(cluster: &Cluster, action: impl FnOnce(&mut Node) -> R) -> Option<R> {
    let control = cluster.control.get()?;
    let result = action(&mut control.lock().node);
    control.waker.wake();
    Some(result)
}

fn has_valid_announced_ip(config: &Config) -> bool {
    config.cluster_announce_ip.as_ref().is_none_or(|ip| ip.len() <= MAX_IP_BYTES)
}

/// Follows a CONFIG SET that succeeded.
pub fn reconfigure(cx: &mut Epoch, old: &Config) {
    let Some(control) = Cluster::of(cx).control.get() else { return };
    let config = cx.rules().config.clone();
    if !has_valid_announced_ip(&config) {
        log::warn!("Only the first {MAX_IP_BYTES} bytes of cluster-announce-ip reach other nodes");
    }
    control.lock().node.configure(control::settings(&config, control.bus_port));
    control::take_up_duties(cx);
    if config.tls_replication != old.tls_replication && cx.rules().replication.is_replica {
        let state = control.lock();
        let master = state.node.me().master().map(|id| state.node.members()[id].peer());
        drop(state);
        master.into_iter().for_each(|master| control::follow(cx, Some(master)));
    }
}

/// Passes a client's message on to other nodes when its batch is released. Returns false, and does
/// nothing, outside cluster mode.
pub fn publish(cx: &mut Context, is_sharded: bool, channel: &[u8], payload: &[u8]) -> bool {
    let Some(control) = Cluster::of(cx).control.get() else { return false };
    if channel.len() + payload.len() > MAX_PUBLICATION_BYTES {
        log::warn!("A published message is too long for the cluster bus, and stays on this node");
    } else if !cx.caller.is(CallerFlags::REPLAY) {
        let publication =
            Publication { is_sharded, channel: channel.into(), payload: payload.into() };
        after_release(cx, move || {
            let mut waiting = control.publications.lock();
            waiting.push(publication);
            if waiting.len() == 1 {
                control.waker.wake();
            }
        });
    }
    true
}
