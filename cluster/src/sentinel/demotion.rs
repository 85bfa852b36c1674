//! Stopping the writes of a master that refuses CLIENT PAUSE, for a manual failover.
//!
//! The rights that Redis's manual gives a sentinel include SLAVEOF but no pause. So the master is
//! made a replica *first*, which makes it refuse writes, and its final offset is read after that.
//!
//! Its master is [`NOWHERE`], not the chosen replica: if that were behind, it would answer with a
//! full sync, and the last writes would be gone from both.
//!
//! ```text
//! Clearing ─▶ Demoting ─▶ CatchUp ─▶ Promotion
//!    ▲                       │ the replica has lost its link, and lacks some writes
//!    └────── Rejoining ◀─────┘
//! ```
//!
//! Before 7.0, Redis drops its replicas, and what it has yet to send them, when it becomes a replica.
//! Closing its clients one round trip earlier makes it likely that nothing is left to send. If
//! something was, it is made a master again until the replica is back.

use pinion_resp::Value;

use super::context::Context;
use super::failover::Step;
use super::group::{Group, MASTER, Who};
use super::link::Expect;

/// No server can listen on port 0.
const NOWHERE: [&str; 2] = ["127.0.0.1", "0"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demotion {
    /// The master's clients are being closed.
    Clearing,
    Demoting,
    /// The master is one again, and the replica has yet to get its link back.
    Rejoining,
}

impl Group {
    pub(super) fn begin_demotion(&mut self, cx: &mut Context, epoch: u64, replica: usize) {
        self.nodes[MASTER].paused_until_ms = 0;
        // A writable replica would go on taking writes. A master's INFO does not say whether it
        // would be one, but it is likely to be set up as its replica is.
        if self.nodes[replica].info.is_writable {
            return self.abort_failover(cx, "-failover-abort-pause-refused");
        }
        let words = ["CLIENT", "KILL", "TYPE", "normal"];
        self.send(cx, Who::Node(MASTER), Expect::Demotion(epoch), &words);
        self.proceed(Step::Demotion { replica, stage: Demotion::Clearing });
    }

    pub(super) fn receive_demotion(&mut self, cx: &mut Context, epoch: u64, reply: &Value) {
        let step = self.failover.filter(|failover| failover.epoch == epoch).map(|it| it.step);
        let Some(Step::Demotion { replica, stage }) = step else { return };
        let master = Who::Node(MASTER);
        match stage {
            // Closing the clients only helps, so a refusal of that does not matter.
            Demotion::Clearing => {
                self.nodes[MASTER].is_demoted = true;
                self.send(
                    cx,
                    master,
                    Expect::Demotion(epoch),
                    &["SLAVEOF", NOWHERE[0], NOWHERE[1]],
                );
                self.proceed(Step::Demotion { replica, stage: Demotion::Demoting });
            }
            Demotion::Demoting if reply.as_error().is_some() => {
                self.abort_failover(cx, "-failover-abort-pause-refused");
            }
            Demotion::Demoting => self.send(cx, master, Expect::FinalOffset(epoch), &["INFO"]),
            Demotion::Rejoining => {}
        }
    }

    pub(super) fn await_rejoining(&mut self, cx: &mut Context, epoch: u64, replica: usize) {
        let master = &self.nodes[MASTER];
        if !master.is_demoted && master.instance.link.is_up() && self.nodes[replica].info.is_link_up
        {
            self.begin_demotion(cx, epoch, replica);
        }
    }

    /// Makes a demoted master one again, unless a failover still relies on its taking no writes.
    /// This is tried until it is answered, however the failover has ended.
    pub(super) fn restore_master(&mut self, cx: &mut Context) {
        let is_wanted = self.failover.is_none_or(|failover| {
            matches!(failover.step, Step::Demotion { stage: Demotion::Rejoining, .. })
        });
        let master = &self.nodes[MASTER];
        if is_wanted && master.is_demoted && master.instance.link.is_ready_for(Expect::Restoration)
        {
            self.send(cx, Who::Node(MASTER), Expect::Restoration, &["SLAVEOF", "NO", "ONE"]);
            self.send(cx, Who::Node(MASTER), Expect::Info, &["INFO"]);
        }
    }
}
