//! The commands that need the server, and the table of all commands.

mod connection;
mod transactions;

use anyhow::anyhow;
use pinion_engine::Registry;

use crate::config::Config;
use crate::{acl, admin, cluster, eviction, lifecycle, pubsub, replication, sentinel, storage};

pub fn registry(config: &Config) -> anyhow::Result<&'static Registry> {
    let own = [
        connection::COMMANDS,
        transactions::COMMANDS,
        lifecycle::COMMANDS,
        pinion_persistence::commands::COMMANDS,
    ];
    let modules = [
        acl::COMMANDS.concat(),
        admin::COMMANDS.concat(),
        cluster::commands(config),
        eviction::COMMANDS.concat(),
        pubsub::COMMANDS.concat(),
        replication::COMMANDS.concat(),
        storage::COMMANDS.concat(),
    ];
    let data = pinion_engine::commands::all().map(storage::extend);
    let all = data.chain(own.concat()).chain(modules.concat()).collect();
    let mut registry =
        Registry::new(if config.sentinel_mode { sentinel::commands(all) } else { all });
    for (name, new_name) in &config.rename_command {
        registry.rename(name, new_name).map_err(|reason| anyhow!("rename-command: {reason}"))?;
    }
    Ok(Box::leak(Box::new(registry)))
}
