//! What INFO can only know by looking regularly: recent rates, and the peak of memory.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::stats::Traffic;
use crate::admin::Admin;
use crate::admin::client::list::collect_script_calls;
use crate::os::memory;
use crate::runtime::Job;

const PERIOD: Duration = Duration::from_millis(200);
/// Rates are means over this many periods.
const WINDOW: usize = 8;

#[derive(Default)]
pub struct Samples {
    recent: VecDeque<(Instant, Traffic)>,
}

impl Samples {
    /// The recent growth of a count, per second.
    pub(super) fn rate(&self, count: fn(&Traffic) -> u64) -> f64 {
        match (self.recent.front(), self.recent.back()) {
            (Some((start, first)), Some((end, last))) if start < end => {
                count(last).saturating_sub(count(first)) as f64 / (*end - *start).as_secs_f64()
            }
            _ => 0.0,
        }
    }
}

pub fn keep_sampling(admin: &Admin) {
    let job = Job::on(admin.runtime.all_shards(), |cx| {
        collect_script_calls(cx);
        let (admin, traffic) = (Admin::of(cx), Traffic::count(cx));
        let samples = &mut *admin.samples.lock();
        admin.eviction.note_memory(memory::used_bytes());
        if samples.recent.len() > WINDOW {
            samples.recent.pop_front();
        }
        samples.recent.push_back((Instant::now(), traffic));
        keep_sampling(admin);
    });
    admin.runtime.submit_after(PERIOD, job);
}
