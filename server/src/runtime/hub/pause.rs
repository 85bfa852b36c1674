//! Holding clients' commands back. Each purpose has a pause of its own, and the strictest applies.

use std::time::Duration;

use pinion_engine::{Context, ShardSet};

use crate::os::clock;
use crate::runtime::batch::Job;
use crate::runtime::hub::{Epoch, Runtime, RuntimeContext};
use crate::runtime::rules::Pause;

/// A timer cannot be cancelled, so none is set for longer than this.
const MAX_TIMER_MS: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    ClientPause,
    Failover,
    Shutdown,
}

#[derive(Clone, Copy)]
struct Hold {
    purpose: Purpose,
    pause: Pause,
    /// On the steady clock.
    deadline_ms: Option<i64>,
}

/// The pauses in force, at most one for each purpose.
#[derive(Default)]
pub struct Pauses(Vec<Hold>);

/// Pauses clients for `duration_ms`, or until [`end`]. If the purpose has a pause
/// already, the stricter kind and the later deadline hold.
pub fn start(cx: &mut Epoch, purpose: Purpose, pause: Pause, duration_ms: Option<i64>) {
    let deadline_ms = duration_ms.map(|duration_ms| clock::steady_ms().saturating_add(duration_ms));
    let mut hold = Hold { purpose, pause, deadline_ms };
    if let Some(earlier) = find(cx.runtime(), purpose) {
        hold.pause = pause.max(earlier.pause);
        hold.deadline_ms = deadline_ms.zip(earlier.deadline_ms).map(|(new, old)| new.max(old));
    }
    edit(cx, |holds| {
        holds.retain(|other| other.purpose != purpose);
        holds.push(hold);
    });
    if let Some(deadline_ms) = deadline_ms {
        watch_deadline(cx, purpose, deadline_ms);
    }
}

/// Ends the pause of one purpose, if there is one.
pub fn end(cx: &mut Epoch, purpose: Purpose) {
    if find(cx.runtime(), purpose).is_some() {
        edit(cx, |holds| holds.retain(|hold| hold.purpose != purpose));
    }
}

/// Whether the pause of one purpose is in force.
pub fn is_on(runtime: &Runtime, purpose: Purpose) -> bool {
    find(runtime, purpose).is_some()
}

fn find(runtime: &Runtime, purpose: Purpose) -> Option<Hold> {
    runtime.pauses.lock().0.iter().copied().find(|hold| hold.purpose == purpose)
}

fn edit(cx: &mut Epoch, change: impl FnOnce(&mut Vec<Hold>)) {
    let holds = &mut cx.runtime().pauses.lock().0;
    change(holds);
    let strictest = holds.iter().map(|hold| hold.pause).max().unwrap_or_default();
    cx.change_rules(|rules| rules.pause = strictest);
}

/// Ends a pause at its deadline, unless it has been ended or extended by then.
fn watch_deadline(cx: &mut Context, purpose: Purpose, deadline_ms: i64) {
    let (runtime, left_ms) = (cx.runtime(), deadline_ms - clock::steady_ms());
    let is_current =
        move || find(runtime, purpose).is_some_and(|hold| hold.deadline_ms == Some(deadline_ms));
    let job = match left_ms {
        ..=MAX_TIMER_MS => runtime.epoch_job(move |cx| {
            if is_current() {
                end(cx, purpose);
            }
        }),
        _ => Job::on(ShardSet::one(0), move |cx| {
            if is_current() {
                watch_deadline(cx, purpose, deadline_ms);
            }
        }),
    };
    runtime.submit_after(Duration::from_millis(left_ms.clamp(0, MAX_TIMER_MS) as u64), job);
}
