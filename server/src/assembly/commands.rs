//! The table of all commands: the engine's, and those that the server's parts declare.

use anyhow::anyhow;
use pinion_engine::Registry;

use crate::admin;
use crate::config::Config;
use crate::features::{acl, cluster, eviction, pubsub, replication, sentinel, storage};
use crate::runtime::plan;

pub fn registry(config: &Config) -> anyhow::Result<&'static Registry> {
    let own = [plan::COMMANDS, pinion_persistence::commands::COMMANDS];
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
