//! Every state that the data has had on some master, as a tree.
//!
//! Each write makes a new *version* of the data that it found. A master that starts from an older
//! version, after a power cut or a failover, begins a branch:
//!
//! ```text
//! empty ── w1 ── w2 ── w3 ── w4        node 0, until it is cut off
//!                 └─── w5 ── w6        node 1, promoted without w3 and w4
//! ```
//!
//! So "a prefix of the order" is "a version", and "has that write" is "descends from its version". A
//! history is linearizable across failovers if, beyond what `order` asks, the versions of all answered
//! operations of a group lie on one path, in an order that keeps to real time.

use std::collections::BTreeMap;

use pinion_resp::Value;

use crate::history::{History, Origin, Step};
use crate::model::Data;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(usize);

/// What one thread would have made of an operation, at its place in a master's order.
pub struct Outcome {
    pub reply: Value,
    /// The version that it made, or if it only read, the one that it saw.
    pub version: Version,
}

#[derive(Default)]
pub struct Versions {
    by_data: BTreeMap<Data, Version>,
    /// `None` for the empty data, and for any that a master began with and no write has led to.
    parents: Vec<Option<Version>>,
    pub outcomes: BTreeMap<Origin, Outcome>,
}

impl Versions {
    /// Replays each master's witness on the model.
    pub fn of(history: &History) -> Self {
        let mut versions = Self::default();
        versions.add(&Data::default());
        for life in &history.lives {
            let mut data = Data::default();
            let mut version = Version(0);
            for step in &life.steps {
                match step {
                    Step::Loaded(first) | Step::Promoted(first) => {
                        data = first.clone();
                        version = versions.add(&data);
                    }
                    Step::RanOnMaster(origin) => {
                        let operation = &history.call(*origin).operation;
                        let reply = operation.run(&mut data);
                        if operation.writes() {
                            let parent = std::mem::replace(&mut version, versions.add(&data));
                            versions.parents[version.0] = Some(parent);
                        }
                        let earlier = versions.outcomes.insert(*origin, Outcome { reply, version });
                        assert!(earlier.is_none(), "order: {operation:?} ran twice");
                    }
                    _ => {}
                }
            }
        }
        versions
    }

    fn add(&mut self, data: &Data) -> Version {
        *self.by_data.entry(data.clone()).or_insert_with(|| {
            self.parents.push(None);
            Version(self.parents.len() - 1)
        })
    }

    /// `None` if no master's order has ever led to this data.
    pub fn find(&self, data: &Data) -> Option<Version> {
        let is_explained = |version: &Version| version.0 == 0 || self.parents[version.0].is_some();
        self.by_data.get(data).copied().filter(is_explained)
    }

    /// Whether `later` has all the writes of `earlier`.
    pub fn includes(&self, later: Version, earlier: Version) -> bool {
        std::iter::successors(Some(later), |it| self.parents[it.0]).any(|it| it == earlier)
    }
}
