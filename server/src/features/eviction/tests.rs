//! The gate and its steps, with no process. A limit of one byte is always exceeded.

use std::sync::Arc;

use super::Eviction;
use crate::config::MaxmemoryPolicy;
use crate::features::replication::Replication;
use crate::features::storage::Storage;
use crate::runtime::tests::Rig;
use crate::runtime::{Admission, Hooks, MemoryGate, MemoryHook, Pause, Rules};

fn over_the_limit(policy: MaxmemoryPolicy) -> (Rig, Box<dyn MemoryGate>) {
    let rig = Rig::new(|rules| {
        let config = Arc::make_mut(&mut rules.config);
        config.maxmemory = 1;
        config.maxmemory_policy = policy;
    });
    let storage = Box::leak(Box::new(Storage::new(rig.runtime).unwrap()));
    let replication = Box::leak(Box::new(Replication::new(rig.runtime, storage)));
    let eviction = &*Box::leak(Box::new(Eviction::new(rig.runtime, replication)));
    rig.runtime.install(Hooks { features: vec![eviction], ..Hooks::default() });
    (rig, eviction.new_gate())
}

#[test]
fn without_eviction_writes_are_refused_unless_the_limit_is_lifted() {
    let (rig, mut gate) = over_the_limit(MaxmemoryPolicy::NoEviction);
    let verdict = gate.admit(&rig.rules, true);
    assert_eq!((verdict.admission, verdict.step.is_some()), (Admission::OutOfMemory, false));
    let paused = Rules { pause: Pause::Writes, ..Rules::clone(&rig.rules) };
    assert_eq!(gate.admit(&paused, true).admission, Admission::All);
}

#[test]
fn clients_wait_for_a_probe_and_are_refused_once_only_other_keys_are_left() {
    let (mut rig, mut gate) = over_the_limit(MaxmemoryPolicy::VolatileLru);
    rig.ask("SET kept 1, SET a 1 EX 1000, SET b 1 EX 1000");
    let probe = gate.admit(&rig.rules, true);
    assert_eq!((probe.admission, gate.is_probing()), (Admission::None, true));
    let mut verdict = probe;
    while let Some(step) = verdict.step {
        rig.run_job(step);
        assert!(!gate.is_probing());
        verdict = gate.admit(&rig.rules, true);
    }
    assert_eq!(verdict.admission, Admission::OutOfMemory);
    assert_eq!(rig.ask("KEYS *").0, "kept");
}
