//! Keeping a master that has restarted empty from wiping its replicas.
//!
//! Such a master offers a full sync like any other, and its replicas may hold the only copy of the
//! data. But refusing wrongly is harmful too: the replica goes stale, and a sentinel promotes it. So
//! a master is refused only if it seems to be a new process, knows nothing of the replica's stream,
//! and either began with no key or turns out to lack most of the replica's.

use pinion_resp::Info;

use super::{Generation, ReplicationId, StreamDialect};
use crate::roster::Greeting;

/// Where run ids cannot be compared, a master counts as a new process if it started, or was lost,
/// less than this long ago. It is well under the time for which a master keeps an unused stream's
/// id by default, so a master that merely went on without the replica is not taken for one.
const RESTART_WINDOW_SECONDS: u64 = 600;

/// What a replica knows about a master before it takes its data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MasterFacts {
    /// `None` if the master does not let the replica run INFO.
    pub run_id: Option<String>,
    pub uptime_seconds: Option<u64>,
    /// The names of its stream.
    pub ids: Vec<ReplicationId>,
    /// Whether it has no key.
    pub is_empty: bool,
    /// Whether its process began with no key, whatever clients have written since. `None` if it does
    /// not say, as Redis before 7.0 does not.
    pub started_empty: Option<bool>,
    pub dialect: StreamDialect,
    pub generation: Generation,
    /// `None` if it knows nothing of rosters, or was not asked.
    pub greeting: Option<Greeting>,
}

impl MasterFacts {
    pub fn from_info(text: &str) -> Self {
        let info = Info::new(text);
        // A replica that has restarted serves no sync until it has its own master's data.
        let is_replica = info.is("role", "slave");
        let started_empty = match info.get::<u64>("rdb_last_load_keys_loaded") {
            _ if is_replica => Some(false),
            _ if info.has("master_started_empty") => Some(info.is("master_started_empty", "1")),
            // Redis does not count the keys that it replays from an append-only file.
            Some(0) if !info.is("aof_enabled", "0") => None,
            loaded => loaded.map(|keys| keys == 0),
        };
        let ids = ["master_replid", "master_replid2"].map(|name| info.text(name));
        Self {
            run_id: info.get("run_id"),
            uptime_seconds: info.get("uptime_in_seconds"),
            ids: ids.into_iter().flatten().filter_map(ReplicationId::parse).collect(),
            is_empty: info.is("role", "master") && info.numbered("db").next().is_none(),
            started_empty,
            dialect: StreamDialect::of(&info),
            generation: match info.text("redis_version") {
                Some(version) if !info.has("pinion_version") => Generation::from_version(version),
                _ => Generation::Current,
            },
            greeting: None,
        }
    }
}

/// A replica's trust in the server at its master's address.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    is_waived: bool,
    /// That of the process with which it last synced.
    run_id: Option<String>,
    /// Whether a snapshot has been refused since then, and the process that sent it, if it said.
    has_refused: bool,
    refused_run_id: Option<String>,
}

impl Guard {
    /// Lets the next sync through, whatever it brings.
    pub fn waive(&mut self) {
        self.is_waived = true;
    }

    pub fn note_sync(&mut self, master: &MasterFacts) {
        *self = Self { run_id: master.run_id.clone(), ..Self::default() };
    }

    pub(super) fn note_refused_snapshot(&mut self, master: &MasterFacts) {
        self.has_refused = true;
        self.refused_run_id = master.run_id.clone();
    }

    /// Whether a replica that has keys, from the stream `own_id`, must keep them from this master
    /// whatever its snapshot holds.
    pub fn refuses(&self, master: &MasterFacts, own_id: ReplicationId) -> bool {
        let has_lost_data = match (&self.run_id, &master.run_id) {
            (_, Some(_)) if master.run_id == self.refused_run_id => true,
            (Some(known), Some(now)) => {
                known != now && (master.started_empty == Some(true) || master.is_empty)
            }
            _ => master.is_empty,
        };
        has_lost_data && self.applies(master, own_id)
    }

    /// Whether it must keep them if the snapshot lacks most of them. `down_seconds` is how long ago
    /// this process lost the master, if it ever had it.
    pub(super) fn doubts(
        &self,
        master: &MasterFacts,
        own_id: ReplicationId,
        down_seconds: Option<u64>,
    ) -> bool {
        let is_new_process = match (&self.run_id, &master.run_id) {
            (Some(known), Some(now)) => known != now,
            _ => {
                let age_seconds = master.uptime_seconds.or(down_seconds);
                self.has_refused || age_seconds.is_some_and(|age| age < RESTART_WINDOW_SECONDS)
            }
        };
        is_new_process && master.started_empty != Some(false) && self.applies(master, own_id)
    }

    fn applies(&self, master: &MasterFacts, own_id: ReplicationId) -> bool {
        !self.is_waived && !master.ids.contains(&own_id)
    }
}
