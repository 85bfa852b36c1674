//! A node whose data cores make no progress must look dead, though its bus could still answer.
//!
//! The probe is a job that reports as soon as it runs. It does not wait for its batch to be logged,
//! so a slow disk is not taken for a stuck core. It also does the node's chores in the data.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::features::cluster::Cluster;
use crate::features::cluster::control::ledger;
use crate::runtime::Job;

/// How long the cores may take over a probe before the bus stops with them.
const GRACE: Duration = Duration::from_millis(200);
/// How often a stopped bus looks whether the cause is a busy script.
const POLL_PERIOD: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Watchdog {
    /// When the probe was submitted, and where it reports.
    probe: Option<(Instant, Receiver<()>)>,
}

impl Watchdog {
    /// Blocks for as long as some shard is stuck, unless a busy script has it. Such a node still
    /// answers clients, and a failover would lose the writes that the script goes on to make.
    pub fn await_cores(&mut self, cluster: &Cluster) {
        if let Some((sent, answer)) = &self.probe {
            if sent.elapsed() < GRACE {
                return;
            }
            while answer.try_recv().is_err() {
                if cluster.runtime.busy.lock().is_some() {
                    return;
                }
                if answer.recv_timeout(POLL_PERIOD).is_ok() {
                    break;
                }
            }
        }
        let (sender, answer) = mpsc::channel();
        cluster.runtime.submit(Job::on(cluster.runtime.all_shards(), move |cx| {
            sender.send(()).expect("the bus keeps a probe until it is answered");
            ledger::show(cx);
            Cluster::of(cx).listings.free_if_idle();
        }));
        self.probe = Some((Instant::now(), answer));
    }
}
