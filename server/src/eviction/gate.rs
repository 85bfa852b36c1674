//! What a core does about memory before it plans a batch.
//!
//! Planning refuses writes, so it must know whether room can be made before the step that makes it
//! has run. While steps keep finding victims, it assumes so. Otherwise the step goes alone, as a
//! *probe*, and the clients wait for its answer.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::{Exemption, budget, steps};
use crate::job::Job;
use crate::rules::Rules;
use crate::server::Server;

/// Which requests a batch takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    All,
    /// Memory is over the limit and nothing can be freed, so writes that need more are refused.
    OutOfMemory,
    /// Steps are behind, so connections that send much wait for them.
    Light,
    /// The batch is a probe.
    None,
}

/// One per core.
#[derive(Default)]
pub struct Gate {
    /// The epoch of the latest probe, and whether it found that nothing can be freed.
    probe: Option<(u64, Arc<OnceLock<bool>>)>,
    /// The core's large batch buffers.
    pub buffers: Exemption,
}

impl Gate {
    #[inline]
    pub fn is_probing(&self) -> bool {
        self.probe.as_ref().is_some_and(|(_, answer)| answer.get().is_none())
    }

    /// Decides on the next batch, and returns the job that must lead it, if any.
    #[inline]
    pub fn admit(
        &mut self,
        server: &Server,
        rules: &Rules,
        has_requests: bool,
    ) -> (Admission, Option<Arc<Job>>) {
        let probe = self.probe.take();
        let Some(limit_bytes) = budget::limit_bytes(rules) else { return (Admission::All, None) };
        let (eviction, counted_bytes) =
            (&server.eviction, budget::counted_bytes(server, &rules.config));
        if eviction.is_behind.load(Relaxed) {
            return (Admission::Light, Some(steps::job(server, drop)));
        }
        if counted_bytes <= limit_bytes {
            return (Admission::All, None);
        }
        let verdict = |is_full| if is_full { Admission::OutOfMemory } else { Admission::All };
        if budget::policy(&rules.config).is_none() {
            // While values are being freed, each write finds out as it runs.
            return (verdict(server.reclaimer.pending() == 0), None);
        }
        if eviction.has_victims.load(Relaxed) || !has_requests {
            return (Admission::All, Some(steps::job(server, drop)));
        }
        let fresh = probe.filter(|(epoch, _)| *epoch == rules.epoch);
        if let Some(is_full) = fresh.and_then(|(_, answer)| answer.get().copied()) {
            return (verdict(is_full), None);
        }
        let answer = self.probe.insert((rules.epoch, Arc::default())).1.clone();
        (Admission::None, Some(steps::job(server, move |is_full| _ = answer.set(is_full))))
    }
}
