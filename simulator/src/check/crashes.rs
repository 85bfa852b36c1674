//! A crash leaves a prefix of the order, with all that the server has promised.
//!
//! A reply *promises* the data that it was made from, since a read shows a write as much as its own
//! reply does. What was loaded or came in a full sync is promised too, being on disk already.

use std::collections::BTreeMap;

use super::versions::{Version, Versions};
use crate::history::{Ending, History, Step};
use crate::server::{Fsync, MAX_UNSYNCED_MS};

struct Promise {
    version: Version,
    /// From when a power cut must leave it.
    durable_ms: u64,
}

pub fn check(history: &History, versions: &Versions) {
    let mut by_node = BTreeMap::<_, Vec<Promise>>::new();
    for life in &history.lives {
        let node = life.node;
        let promises = by_node.entry(node).or_default();
        // The latest full sync's snapshot. The process may die before that is its log's base.
        let mut snapshot = None;
        for step in &life.steps {
            let (call, version) = match step {
                Step::Loaded(data) => {
                    let Some(version) = versions.find(data) else {
                        panic!("crash: node {node} has loaded {data:?}, which is no prefix");
                    };
                    let last = promises.last().map(|promise| promise.version);
                    assert!(
                        last.is_none_or(|last| versions.includes(version, last)),
                        "crash: node {node} has loaded {data:?}, which lacks what it had promised",
                    );
                    *promises = vec![Promise { version, durable_ms: 0 }];
                    continue;
                }
                Step::FullSync(data) => {
                    promises.clear();
                    snapshot = versions.find(data);
                    continue;
                }
                Step::RanOnMaster(origin) => {
                    (history.call(*origin), Some(versions.outcomes[origin].version))
                }
                Step::RanOnReplica(origin) => {
                    let call = history.call(*origin);
                    (call, call.surveyed().and_then(|data| versions.find(&data)))
                }
                Step::Promoted(_)
                | Step::PartialSync
                | Step::InOffice(_)
                | Step::Overwritten(_) => continue,
            };
            let Some((answer, version)) = call.success().zip(version) else { continue };
            promises.extend(snapshot.take().map(|version| Promise { version, durable_ms: 0 }));
            let durable_ms = match life.fsync {
                Fsync::Always => 0,
                Fsync::EverySecond => answer.time_ms + MAX_UNSYNCED_MS,
                Fsync::No => u64::MAX,
            };
            promises.push(Promise { version, durable_ms });
        }
        match life.ending {
            Some((Ending::Shutdown, _)) => promises.iter_mut().for_each(|it| it.durable_ms = 0),
            Some((Ending::PowerCut, cut_ms)) => promises.retain(|it| it.durable_ms <= cut_ms),
            Some((Ending::LostDisk, _)) => promises.clear(),
            // The syncs stop with the process, and a power cut may come before the next start.
            Some((Ending::Kill, kill_ms)) => {
                let unsynced = promises.iter_mut().filter(|it| it.durable_ms > kill_ms);
                unsynced.for_each(|it| it.durable_ms = u64::MAX);
            }
            None => {}
        }
    }
}
