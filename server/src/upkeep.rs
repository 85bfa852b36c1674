//! Jobs that come back for as long as the server runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pinion_engine::ShardSet;

use crate::admin::latency;
use crate::host::ServerContext;
use crate::job::Job;
use crate::links::Links;
use crate::server::Server;

const EXPIRY_PERIOD: Duration = Duration::from_millis(100);
/// The rest between steps while many keys are expiring, which is the clients' share of the core.
const EXPIRY_PAUSE: Duration = Duration::from_millis(1);
const LINK_LIFETIME: Duration = Duration::from_secs(10);

pub fn start(server: &Server) {
    (0..server.cores.len()).for_each(|shard| expire(server, shard, EXPIRY_PERIOD));
    age_links(server);
}

fn expire(server: &Server, shard: usize, delay: Duration) {
    let job = Job::on(ShardSet::one(shard), move |cx| {
        let started = Instant::now();
        let mut delay = if cx.expire_step(shard) { EXPIRY_PAUSE } else { EXPIRY_PERIOD };
        latency::record(cx.server(), "expire-cycle", started.elapsed());
        let retry_ms = cx.next_retry_ms(shard);
        if retry_ms.is_some_and(|retry_ms| retry_ms <= cx.now_ms()) {
            let server = cx.server();
            server.submit(Job::on(server.all_shards(), move |cx| cx.retry_step(shard)));
        }
        if let Some(alarm_ms) = cx.turn_step(shard).into_iter().chain(retry_ms).min() {
            delay = delay.min(Duration::from_millis((alarm_ms - cx.now_ms()).max(1) as u64));
        }
        expire(cx.server(), shard, delay);
    });
    server.submit_after(delay, job);
}

/// Drops the links that no waiter needs any more.
fn age_links(server: &Server) {
    let job = Job::on(ShardSet::one(0), |cx| {
        let server = cx.server();
        if !cx.rules().links.shards.is_empty() {
            server.submit(Job::epoch(server.cores.len(), |cx| {
                let links = Arc::new(Links::of_waiters(cx));
                cx.change_rules(|rules| rules.links = links);
            }));
        }
        age_links(server);
    });
    server.submit_after(LINK_LIFETIME, job);
}
