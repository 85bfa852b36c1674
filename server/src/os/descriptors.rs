//! The limit on open files, which bounds the number of clients.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::Config;

/// Raises the limit on open files as far as it goes, and lowers `maxclients` to what that allows.
pub fn fit_limit(config: &mut Config) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        log::warn!("Cannot raise the limit on open files: {error}");
    }
    let room = room_for_clients(config).max(1);
    if room < config.maxclients {
        log::warn!(
            "maxclients is lowered from {} to {room}; raise `ulimit -n` for more",
            config.maxclients
        );
        config.lower_maxclients(room);
    }
}

/// How many clients the limit on open files leaves room for.
pub fn room_for_clients(config: &Config) -> usize {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    limit.saturating_sub(config.own_descriptors())
}
