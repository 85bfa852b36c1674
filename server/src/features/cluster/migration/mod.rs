//! Moving keys and slots between nodes. `pinion_cluster::migration` has the protocol for slots.

mod commands;
mod export;
mod import;
mod jobs;
mod keys;
mod recovery;
mod requests;

use parking_lot::Mutex;

pub use self::commands::COMMANDS;
pub(super) use self::import::fail_upset_imports;
pub use self::keys::COMMANDS as KEY_COMMANDS;
pub(super) use self::recovery::recover;
use crate::features::cluster::Cluster;
use crate::runtime::Fields;

/// What the server's threads share.
#[derive(Default)]
pub struct Migrations {
    idle_targets: keys::IdleTargets,
    /// Never held across a call into the rest of the cluster.
    jobs: Mutex<jobs::Jobs>,
}

/// How many atomic moves are under way.
pub fn active_count(cluster: &Cluster) -> usize {
    jobs::Jobs::of(cluster).active().count()
}

/// Adds `migrate_cached_sockets` to INFO's stats section.
pub fn info_stats(cluster: &Cluster, fields: &mut Fields) {
    fields.add("migrate_cached_sockets", cluster.migrations.idle_targets.count());
}
