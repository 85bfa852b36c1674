//! What a core does about memory before it plans a batch.
//!
//! Planning refuses writes, so it must know whether room can be made before the step that makes it
//! has run. While steps keep finding victims, it assumes so. Otherwise the step goes alone, as a
//! *probe*, and the clients wait for its answer.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::{budget, steps};
use crate::features::eviction::Eviction;
use crate::runtime::{Admission, Job, MemoryGate, MemoryVerdict, Rules};

/// One per core.
pub struct Gate {
    eviction: &'static Eviction,
    /// The epoch of the latest probe, and whether it found that nothing can be freed.
    probe: Option<(u64, Arc<OnceLock<bool>>)>,
}

impl MemoryGate for Gate {
    fn is_probing(&self) -> bool {
        self.probe.as_ref().is_some_and(|(_, answer)| answer.get().is_none())
    }

    fn admit(&mut self, rules: &Rules, has_requests: bool) -> MemoryVerdict {
        let (admission, step) = self.decide(rules, has_requests);
        let ceiling_bytes = budget::ceiling_bytes(self.eviction, rules)
            .filter(|_| admission != Admission::OutOfMemory);
        MemoryVerdict { admission, step, ceiling_bytes }
    }
}

impl Gate {
    pub fn new(eviction: &'static Eviction) -> Self {
        Self { eviction, probe: None }
    }

    /// Decides on the next batch, and returns the job that must lead it, if any.
    fn decide(&mut self, rules: &Rules, has_requests: bool) -> (Admission, Option<Arc<Job>>) {
        let eviction = self.eviction;
        let probe = self.probe.take();
        let Some(limit_bytes) = budget::limit_bytes(rules) else { return (Admission::All, None) };
        let counted_bytes = budget::counted_bytes(eviction, &rules.config);
        if eviction.is_behind.load(Relaxed) {
            return (Admission::Light, Some(steps::job(eviction, drop)));
        }
        if counted_bytes <= limit_bytes {
            return (Admission::All, None);
        }
        let verdict = |is_full| if is_full { Admission::OutOfMemory } else { Admission::All };
        if budget::policy(&rules.config).is_none() {
            // While values are being freed, each write finds out as it runs.
            return (verdict(eviction.runtime.reclaimer.pending() == 0), None);
        }
        if eviction.has_victims.load(Relaxed) || !has_requests {
            return (Admission::All, Some(steps::job(eviction, drop)));
        }
        let fresh = probe.filter(|(epoch, _)| *epoch == rules.epoch);
        if let Some(is_full) = fresh.and_then(|(_, answer)| answer.get().copied()) {
            return (verdict(is_full), None);
        }
        let answer = self.probe.insert((rules.epoch, Arc::default())).1.clone();
        (Admission::None, Some(steps::job(eviction, move |is_full| _ = answer.set(is_full))))
    }
}
