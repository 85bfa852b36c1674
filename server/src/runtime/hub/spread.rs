//! How many cores serve connections.
//!
//! A core that is woken for each request spends more on waking than on the request, and a request
//! whose reply comes from another core waits for that one to wake too. So connections gather on as
//! few cores as the load needs, and spread as it rises:
//!
//! | What the cores report | Their number |
//! |---|---|
//! | One is nearly always busy | doubles |
//! | They wait for processors, and do no more than half as many did | halves, and stays so for a while |
//! | Half as many would have had time to spare, for half a second | halves |

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

/// How often a core reports, and how much is looked at for one decision.
pub const REPORT_PERIOD_MS: i64 = 10;
const REVIEW_PERIOD_MS: i64 = 2 * REPORT_PERIOD_MS;
/// Shares of a core's time.
const HIGH_DEMAND: f64 = 0.8;
const LOW_DEMAND: f64 = 0.5;
const CALM_MS: i64 = 500;
/// The cores are crowded if they wait for a processor this long, as a share of the time that they run.
const CROWDED_SHARE: f64 = 0.25;
/// Crowded cores must do this many times the work of half as many, as it was measured this recently.
const LEAST_GAIN: f64 = 1.15;
const COMPARISON_LIFETIME_MS: i64 = 2000;
/// After more cores have been of no use, they are tried again this much later, and less and less often.
const FIRST_RETRY_MS: i64 = 250;
const LAST_RETRY_MS: i64 = 4000;

/// What one core did since its last report.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub elapsed: Duration,
    pub busy: Duration,
    /// Ready to run, while something else had the processor.
    pub delayed: Duration,
    pub operations: u64,
}

pub struct Spread {
    active_cores: AtomicUsize,
    policy: Mutex<Policy>,
}

impl Spread {
    pub fn new(core_count: usize) -> Self {
        Self { active_cores: AtomicUsize::new(1), policy: Mutex::new(Policy::new(core_count)) }
    }

    /// The cores below this number serve connections.
    #[inline]
    pub fn active_cores(&self) -> usize {
        self.active_cores.load(Relaxed)
    }

    pub fn report(&self, core: usize, load: Load, now_ms: i64) {
        let mut policy = self.policy.lock();
        policy.report(core, load, now_ms);
        if policy.active_cores != self.active_cores() {
            self.active_cores.store(policy.active_cores, Relaxed);
        }
    }
}

/// The reports of one period.
struct Summary {
    /// Of the busiest core's time, and of all cores' in units of one.
    top_demand: f64,
    total_demand: f64,
    is_crowded: bool,
    operations_per_ms: f64,
}

struct Policy {
    active_cores: usize,
    /// By core, since `since_ms`.
    loads: Vec<Load>,
    since_ms: i64,
    changed_ms: i64,
    /// When the cores last doubled, and the rate of operations before that.
    narrower: (i64, f64),
    /// When the load was last too much for half the cores.
    needed_ms: i64,
    retry_at_ms: i64,
    retry_delay_ms: i64,
}

impl Policy {
    fn new(core_count: usize) -> Self {
        Self {
            active_cores: 1,
            loads: vec![Load::default(); core_count],
            since_ms: 0,
            changed_ms: i64::MIN,
            narrower: (0, 0.0),
            needed_ms: 0,
            retry_at_ms: 0,
            retry_delay_ms: FIRST_RETRY_MS,
        }
    }

    fn report(&mut self, core: usize, load: Load, now_ms: i64) {
        let sum = &mut self.loads[core];
        sum.elapsed += load.elapsed;
        sum.busy += load.busy;
        sum.delayed += load.delayed;
        sum.operations += load.operations;
        if now_ms - self.since_ms >= REVIEW_PERIOD_MS {
            let summary = self.summarize();
            self.loads.fill(Load::default());
            let began_ms = std::mem::replace(&mut self.since_ms, now_ms);
            self.review(&summary, began_ms, now_ms);
        }
    }

    fn summarize(&self) -> Summary {
        let (active, reported) =
            (&self.loads[..self.active_cores], |it: &&Load| !it.elapsed.is_zero());
        let loads = || active.iter().filter(reported);
        let share = |part: Duration, load: &Load| part.div_duration_f64(load.elapsed);
        let demands = || loads().map(|load| share(load.busy + load.delayed, load));
        let busy: f64 = loads().map(|load| share(load.busy, load)).sum();
        let total_demand = demands().sum();
        let rate = |load: &Load| load.operations as f64 / load.elapsed.as_secs_f64() / 1000.0;
        Summary {
            top_demand: demands().fold(0.0, f64::max),
            total_demand,
            is_crowded: total_demand - busy > busy * CROWDED_SHARE,
            operations_per_ms: self.loads.iter().filter(reported).map(rate).sum(),
        }
    }

    fn review(&mut self, summary: &Summary, began_ms: i64, now_ms: i64) {
        let half = self.active_cores.next_power_of_two() / 2;
        let (doubled_ms, narrower_rate) = self.narrower;
        let is_recent = now_ms - doubled_ms < COMPARISON_LIFETIME_MS;
        let is_useless = half > 0
            && summary.is_crowded
            && !(is_recent && summary.operations_per_ms >= narrower_rate * LEAST_GAIN);
        // Work of another kind may do better with more cores.
        let has_changed = !(0.5..2.0).contains(&(summary.operations_per_ms / narrower_rate));
        if summary.total_demand > LOW_DEMAND * half as f64 {
            self.needed_ms = now_ms;
        }
        // A rising load is followed at once. Otherwise the period after a change says too little.
        let is_settling = self.changed_ms == began_ms;
        if is_settling && (summary.is_crowded || self.changed_ms != doubled_ms) {
            return;
        }
        if is_useless {
            // If the comparison has only grown old, it is made again at once.
            let delay_ms = if is_recent { self.retry_delay_ms } else { 0 };
            self.retry_at_ms = now_ms + delay_ms;
            self.retry_delay_ms = (2 * delay_ms).clamp(FIRST_RETRY_MS, LAST_RETRY_MS);
            self.activate(half);
        } else if summary.top_demand >= HIGH_DEMAND
            && self.active_cores < self.loads.len()
            && (now_ms >= self.retry_at_ms || has_changed && now_ms - doubled_ms >= FIRST_RETRY_MS)
        {
            self.narrower = (now_ms, summary.operations_per_ms);
            self.needed_ms = now_ms;
            self.retry_at_ms = now_ms;
            self.activate(self.loads.len().min(2 * self.active_cores));
        } else if half > 0 && now_ms - self.needed_ms >= CALM_MS {
            self.needed_ms = now_ms - CALM_MS / 2;
            self.activate(half);
        }
    }

    fn activate(&mut self, count: usize) {
        self.active_cores = count;
        self.changed_ms = self.since_ms;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A server whose clients offer some cores' worth of work, on a host that has some to spare.
    struct Host {
        policy: Policy,
        now_ms: i64,
    }

    impl Host {
        fn new(core_count: usize) -> Self {
            Self { policy: Policy::new(core_count), now_ms: 0 }
        }

        /// Returns the number of active cores after each round of reports.
        fn run(&mut self, duration_ms: i64, offered: f64, processors: f64) -> Vec<usize> {
            let elapsed = Duration::from_millis(REPORT_PERIOD_MS as u64);
            let round = |_| {
                self.now_ms += REPORT_PERIOD_MS;
                let active = self.policy.active_cores;
                let demand = (offered / active as f64).min(1.0);
                let busy = demand.min(processors / active as f64);
                let load = Load {
                    elapsed,
                    busy: elapsed.mul_f64(busy),
                    delayed: elapsed.mul_f64(demand - busy),
                    operations: (busy * 10_000.0) as u64,
                };
                (0..active).for_each(|core| self.policy.report(core, load, self.now_ms));
                self.policy.active_cores
            };
            (0..duration_ms / REPORT_PERIOD_MS).map(round).collect()
        }
    }

    fn share_at(counts: &[usize], wanted: usize) -> f64 {
        counts.iter().filter(|&&count| count == wanted).count() as f64 / counts.len() as f64
    }

    #[test]
    fn the_cores_follow_the_load_up_and_down() {
        let mut host = Host::new(48);
        assert_eq!(share_at(&host.run(5000, 0.7, 48.0), 1), 1.0);
        assert_eq!(host.run(150, 100.0, 48.0).last(), Some(&48));
        assert_eq!(share_at(&host.run(5000, 100.0, 48.0), 48), 1.0);
        assert_eq!(host.run(3000, 3.0, 48.0).last(), Some(&8));
        assert_eq!(share_at(&host.run(5000, 3.0, 48.0), 8), 1.0);
        assert_eq!(host.run(3000, 0.1, 48.0).last(), Some(&1));
    }

    #[test]
    fn cores_that_would_find_no_processor_are_seldom_tried() {
        for processors in [1, 2, 4] {
            let counts = Host::new(16).run(60_000, 100.0, processors as f64);
            assert!(share_at(&counts, processors) > 0.95, "{processors} processors");
        }
    }

    #[test]
    fn crowded_cores_stay_while_they_get_more_done() {
        let counts = Host::new(4).run(60_000, 100.0, 3.0);
        assert!(share_at(&counts, 4) > 0.95);
    }
}
