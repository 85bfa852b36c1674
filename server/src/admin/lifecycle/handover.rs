//! The first step of a shutdown: a master has a replica take its place.
//!
//! It is a manual failover, which loses no write, run by the cluster's node or by a sentinel. The
//! server goes on serving meanwhile. **Whatever becomes of the handover, the shutdown follows**, and
//! soon if nobody can take over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pinion_cluster::sentinel::{HELLO_CHANNEL, is_relieving_name, leaving_message};
use pinion_engine::pubsub::Topic;
use pinion_engine::{NoticeKind, Recipient};

use crate::admin::Admin;
use crate::features::{cluster, replication};
use crate::runtime::{Client, Epoch, RuntimeContext};

/// How long a sentinel may take to show that it has begun. Redis's never do.
const SENTINEL_PATIENCE: Duration = Duration::from_millis(250);
/// How long its failover may take.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(5);
/// How long the old master goes on redirecting, so that busy clients move before it closes them.
const LINGER: Duration = Duration::from_millis(300);
/// How long it stays for rosters that still count on its vote.
const VOTER_LINGER: Duration = Duration::from_secs(3);

pub struct Handover {
    started: Instant,
    step: Step,
}

enum Step {
    InCluster,
    /// The sentinels that have yet to be asked, and when the latest one was.
    UnderSentinel(Vec<Recipient>, Option<Instant>),
    Redirecting(Instant),
}

/// The connections on which sentinels listen to this server.
pub fn sentinels(admin: &Admin) -> Vec<Recipient> {
    let is_sentinel = |it: &Recipient| {
        let client = admin.runtime.clients.get(it.id);
        client.is_some_and(|client| client.session.lock().name.starts_with(b"sentinel-"))
    };
    let subscriptions = admin.runtime.shared.subscriptions.read();
    let listeners: Vec<_> =
        subscriptions.of(Topic::Channel).subscribers(HELLO_CHANNEL.as_bytes()).collect();
    drop(subscriptions);
    listeners.into_iter().filter(is_sentinel).collect()
}

impl Handover {
    /// `None` unless this is a master that has a replica in sync.
    pub fn start(cx: &mut Epoch) -> Option<Self> {
        let admin = Admin::of(cx);
        let rules = cx.rules();
        if rules.loading || rules.replication.is_replica || !has_synced_replica(admin) {
            return None;
        }
        let step = match cluster::with_node(admin.cluster, |node| node.retire()) {
            Some(()) => Step::InCluster,
            None => Step::UnderSentinel(sentinels(admin), None),
        };
        Some(Self { started: Instant::now(), step })
    }

    /// Returns whether the shutdown must wait for it some more.
    pub fn advance(&mut self, cx: &mut Epoch) -> bool {
        let admin = Admin::of(cx);
        if self.started.elapsed().as_secs() >= cx.rules().config.shutdown_timeout {
            return false;
        }
        // The node's decision comes a moment before the change of role that follows from it.
        let is_relieved = replication::status(admin.replication).master.is_some()
            || cluster::with_node(admin.cluster, |node| !node.me().is_master()) == Some(true);
        match &mut self.step {
            Step::Redirecting(since) => {
                let is_needed = cluster::with_node(admin.cluster, |node| node.is_needed_as_voter());
                since.elapsed() < if is_needed == Some(true) { VOTER_LINGER } else { LINGER }
            }
            _ if is_relieved => {
                log::warn!("A replica has taken over");
                self.step = Step::Redirecting(Instant::now());
                true
            }
            Step::InCluster => {
                let is_open = cluster::with_node(admin.cluster, |node| {
                    node.is_retiring() || !node.me().is_master()
                });
                is_open == Some(true)
            }
            Step::UnderSentinel(..) if self.started.elapsed() > FAILOVER_PATIENCE => {
                log::warn!("No replica has taken over in time");
                false
            }
            Step::UnderSentinel(unasked, asked) => {
                let is_relieving =
                    |client: &Arc<Client>| is_relieving_name(&client.session.lock().name);
                if admin.runtime.clients.present().iter().any(is_relieving) {
                    // The chosen replica leaves before this server is told to follow it.
                    if has_synced_replica(admin) {
                        *asked = Some(Instant::now());
                    }
                    return asked.is_some_and(|asked| asked.elapsed() < 4 * SENTINEL_PATIENCE);
                }
                if asked.is_some_and(|asked| asked.elapsed() < SENTINEL_PATIENCE) {
                    return true;
                }
                *asked = Some(Instant::now());
                let sentinel = unasked.pop().filter(|_| has_synced_replica(admin));
                sentinel.map(|sentinel| ask(cx, sentinel)).is_some()
            }
        }
    }
}

fn has_synced_replica(admin: &Admin) -> bool {
    replication::acknowledged(admin.replication, 0).applied > 0
}

/// One at a time, or each would start a failover of its own.
fn ask(cx: &mut Epoch, sentinel: Recipient) {
    log::warn!("Asking a sentinel for a failover before the shutdown");
    let message = leaving_message(&Admin::of(cx).run_id);
    cx.outputs.send([sentinel], NoticeKind::Push, |push| {
        push.push(3);
        ["message", HELLO_CHANNEL, &message].iter().for_each(|word| push.bulk(word));
    });
}
