//! One order: whatever a master's clients observed, a single thread could have produced.

use std::collections::{BTreeMap, BTreeSet};

use super::versions::Versions;
use crate::history::{History, Life, Step};

pub fn check(history: &History, versions: &Versions) {
    let mut on_replicas = BTreeSet::new();
    for life in &history.lives {
        check_sequence(history, life);
        on_replicas.extend(life.steps.iter().filter_map(|step| match step {
            Step::RanOnReplica(origin) => Some(*origin),
            _ => None,
        }));
    }
    for call in history.calls.iter().filter(|call| call.answer.is_some()) {
        let expected = versions.outcomes.get(&call.origin).map(|outcome| &outcome.reply);
        let reply = call.success().map(|answer| &answer.reply);
        let is_replicas_read = on_replicas.contains(&call.origin) && !call.operation.writes();
        assert!(
            reply == expected || is_replicas_read,
            "order: {:?} got {reply:?}, where one thread gives {expected:?}",
            call.operation,
        );
    }
}

/// The order must keep to that of each connection, and to real time.
fn check_sequence(history: &History, life: &Life) {
    let mut last_numbers = BTreeMap::new();
    let mut last_sent_ms = 0;
    for step in &life.steps {
        let (Step::RanOnMaster(origin) | Step::RanOnReplica(origin)) = step else { continue };
        let call = history.call(*origin);
        let last_number = last_numbers.insert(origin.link, origin.number);
        assert!(last_number < Some(origin.number), "order: {call:?} was overtaken in its pipeline");
        assert!(
            call.answer.as_ref().is_none_or(|answer| answer.time_ms >= last_sent_ms),
            "order: {call:?} comes after an operation that was sent only at {last_sent_ms} ms",
        );
        last_sent_ms = last_sent_ms.max(call.sent_ms);
    }
}
