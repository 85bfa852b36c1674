//! Replicas follow the same order as their masters.
//!
//! A replica's data must be one that a master has had, so with no part of a transaction and no gap.
//! Only a full sync may take writes away from it. A partial one that joined it to a stream which
//! lacks some of its writes would lead to data that no master has had.

use super::versions::Versions;
use crate::history::{History, Step};

pub fn check(history: &History, versions: &Versions) {
    for life in &history.lives {
        let node = life.node;
        let mut last = None;
        for step in &life.steps {
            let data = match step {
                Step::Loaded(data) | Step::FullSync(data) => {
                    last = None;
                    Some(data.clone())
                }
                Step::Promoted(data) => Some(data.clone()),
                Step::RanOnReplica(origin) => history.call(*origin).surveyed(),
                Step::RanOnMaster(origin) => {
                    last = Some(versions.outcomes[origin].version);
                    None
                }
                Step::PartialSync | Step::InOffice(_) | Step::Overwritten(_) => None,
            };
            let Some(data) = data else { continue };
            let Some(version) = versions.find(&data) else {
                panic!("replica: node {node} has shown {data:?}, which no master has had");
            };
            assert!(
                last.replace(version).is_none_or(|last| versions.includes(version, last)),
                "replica: node {node} has gone back to {data:?} without a full sync",
            );
        }
    }
}
