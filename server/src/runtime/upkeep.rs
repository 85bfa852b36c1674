//! Jobs that come back for as long as the server runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pinion_engine::ShardSet;

use crate::runtime::batch::Job;
use crate::runtime::hub::{Runtime, RuntimeContext};
use crate::runtime::rules::links::Links;

const EXPIRY_PERIOD: Duration = Duration::from_millis(100);
/// The rest between steps while many keys are expiring, which is the clients' share of the core.
const EXPIRY_PAUSE: Duration = Duration::from_millis(1);
const LINK_LIFETIME: Duration = Duration::from_secs(10);

pub fn start(runtime: &Runtime) {
    (0..runtime.cores.len()).for_each(|shard| expire(runtime, shard, EXPIRY_PERIOD));
    age_links(runtime);
}

fn expire(runtime: &Runtime, shard: usize, delay: Duration) {
    let job = Job::on(ShardSet::one(shard), move |cx| {
        let started = Instant::now();
        let mut delay = if cx.expire_step(shard) { EXPIRY_PAUSE } else { EXPIRY_PERIOD };
        cx.runtime().record_latency("expire-cycle", started.elapsed());
        let retry_ms = cx.next_retry_ms(shard);
        if retry_ms.is_some_and(|retry_ms| retry_ms <= cx.now_ms()) {
            let runtime = cx.runtime();
            runtime.submit(Job::on(runtime.all_shards(), move |cx| cx.retry_step(shard)));
        }
        if let Some(alarm_ms) = cx.turn_step(shard).into_iter().chain(retry_ms).min() {
            delay = delay.min(Duration::from_millis((alarm_ms - cx.now_ms()).max(1) as u64));
        }
        expire(cx.runtime(), shard, delay);
    });
    runtime.submit_after(delay, job);
}

/// Drops the links that no waiter needs any more.
fn age_links(runtime: &Runtime) {
    let job = Job::on(ShardSet::one(0), |cx| {
        let runtime = cx.runtime();
        if !cx.rules().links.is_empty() {
            runtime.submit(runtime.epoch_job(|cx| {
                let links = Arc::new(Links::of_waiters(cx));
                cx.change_rules(|rules| rules.links = links);
            }));
        }
        age_links(runtime);
    });
    runtime.submit_after(LINK_LIFETIME, job);
}
