//! The leader's way from its election to the promotion of a replica.
//!
//! ```text
//! Election ─▶ Selection ─┬──────────────────────────────────┬─▶ Promotion ─▶ switch
//!                        └─▶ Pause ─▶ CatchUp (if manual) ──┘
//! ```
//!
//! A manual failover of a master that is up loses no acknowledged write: the master's writes stay
//! paused from before its final offset is read until it is a replica itself. `demotion` has
//! the way to the same end where the master refuses to pause.

use pinion_resp::Value;

use super::context::{Action, Context};
use super::demotion::Demotion;
use super::group::{Group, MASTER, Who};
use super::info::ServerInfo;
use super::link::Expect;

/// How long the choice waits for a replica that is connected but slow to answer.
const SELECTION_PATIENCE_MS: u64 = 500;
/// By how much a pause outlasts the steps that rely on it.
const PAUSE_MARGIN_MS: u64 = 1000;

/// Where SENTINEL SIMULATE-FAILURE makes the process exit.
#[derive(Clone, Copy, Default)]
pub struct Crashes {
    pub after_election: bool,
    pub after_promotion: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Election,
    Selection,
    Pause { replica: usize, is_sent: bool },
    Demotion { replica: usize, stage: Demotion },
    CatchUp { replica: usize, offset: u64 },
    Promotion { replica: usize, is_sent: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Failover {
    pub epoch: u64,
    pub is_manual: bool,
    pub step: Step,
    /// When the step began. Pause, Demotion and CatchUp count as one.
    step_ms: u64,
}

impl Failover {
    pub fn new(epoch: u64, is_manual: bool, now_ms: u64) -> Self {
        Self { epoch, is_manual, step: Step::Election, step_ms: now_ms }
    }

    /// The chosen replica.
    pub fn replica(&self) -> Option<usize> {
        match self.step {
            Step::Election | Step::Selection => None,
            Step::Pause { replica, .. }
            | Step::Demotion { replica, .. }
            | Step::CatchUp { replica, .. }
            | Step::Promotion { replica, .. } => Some(replica),
        }
    }
}

impl Group {
    pub(super) fn advance_failover(&mut self, cx: &mut Context) {
        let Some(failover) = self.failover else { return };
        let (limit_ms, reason) = match failover.step {
            Step::Election => (self.step_limit_ms(cx), "-failover-abort-not-elected"),
            Step::Selection => (self.step_limit_ms(cx), "-failover-abort-no-good-slave"),
            Step::Promotion { .. } if !failover.is_manual && !self.is_guarded(cx) => {
                (self.options.failover_timeout_ms, "-failover-abort-slave-timeout")
            }
            _ => (self.step_limit_ms(cx), "-failover-abort-slave-timeout"),
        };
        if cx.reached(failover.step_ms + limit_ms) {
            self.abort_failover(cx, reason);
            // The group waits for a member, which must be promoted as soon as it is back.
            if self.is_guarded(cx) && !matches!(failover.step, Step::Election) {
                self.allow_retry(cx);
            }
            return;
        }
        match failover.step {
            Step::Election => self.await_votes(cx, failover),
            Step::Selection => self.select(cx, failover),
            Step::Pause { .. } | Step::Demotion { .. } | Step::CatchUp { .. }
                if self.master().health.is_down() =>
            {
                self.begin(cx, Step::Selection);
            }
            Step::Pause { replica, is_sent: false } => self.pause(cx, failover, replica),
            Step::Demotion { replica, stage: Demotion::Rejoining } => {
                self.await_rejoining(cx, failover.epoch, replica);
            }
            Step::Pause { is_sent: true, .. } | Step::Demotion { .. } => {}
            Step::CatchUp { replica, offset } => self.await_catch_up(cx, replica, offset),
            Step::Promotion { replica, is_sent } => self.promote(cx, failover, replica, is_sent),
        }
    }

    pub(super) fn abort_failover(&mut self, cx: &mut Context, reason: &'static str) {
        self.warn(cx, reason, Who::Node(MASTER));
        if self.failover.take().is_some_and(|failover| failover.is_manual) {
            self.allow_retry(cx);
        }
        self.unpause(cx, MASTER);
        cx.again();
    }

    pub(super) fn unpause(&mut self, cx: &mut Context, node: usize) {
        if std::mem::take(&mut self.nodes[node].paused_until_ms) > cx.now_ms {
            self.send(cx, Who::Node(node), Expect::Nothing, &["CLIENT", "UNPAUSE"]);
        }
    }

    /// What was sent on a lost link may not have arrived, and a master that restarted is not paused.
    pub(super) fn repeat_lost_step(&mut self, node: usize) {
        let Some(Failover { step, .. }) = &mut self.failover else { return };
        match *step {
            Step::Pause { replica, .. }
            | Step::Demotion { replica, .. }
            | Step::CatchUp { replica, .. }
                if node == MASTER =>
            {
                *step = Step::Pause { replica, is_sent: false };
            }
            Step::Promotion { replica, .. } if node == replica => {
                *step = Step::Promotion { replica, is_sent: false };
            }
            _ => {}
        }
    }

    pub(super) fn step_limit_ms(&self, cx: &Context) -> u64 {
        cx.timing.election_timeout_ms.min(self.options.failover_timeout_ms)
    }

    fn begin(&mut self, cx: &mut Context, step: Step) {
        self.failover = self.failover.map(|own| Failover { step, step_ms: cx.now_ms, ..own });
        self.nodes.iter_mut().for_each(|node| node.info_sent_ms = None);
        cx.again();
    }

    /// Moves on within the time limit that is running.
    pub(super) fn proceed(&mut self, step: Step) {
        self.failover = self.failover.map(|own| Failover { step, ..own });
    }

    fn await_votes(&mut self, cx: &mut Context, failover: Failover) {
        let has_votes = failover.is_manual || self.count_votes(cx, failover.epoch);
        if !has_votes || cx.is_unsaved {
            return;
        }
        self.warn(cx, "+elected-leader", Who::Node(MASTER));
        if cx.crashes.after_election {
            cx.actions.push(Action::Crash);
        }
        self.warn(cx, "+failover-state-select-slave", Who::Node(MASTER));
        self.begin(cx, Step::Selection);
    }

    /// Chooses by offsets that were read after the election.
    fn select(&mut self, cx: &mut Context, failover: Failover) {
        let is_master_down = self.master().health.is_down();
        if !is_master_down && !failover.is_manual {
            self.abort_failover(cx, "-failover-abort-master-is-back");
            return self.allow_retry(cx);
        }
        let mut usable = self.nodes[self.replicas()].iter().filter(|n| n.instance.is_usable());
        if !usable.all(|node| node.has_info_since(failover.step_ms))
            && !cx.reached(failover.step_ms + SELECTION_PATIENCE_MS)
        {
            return;
        }
        let Some(replica) = self.choose_replica(cx, failover.step_ms) else {
            return self.ask_master_to_claim(cx);
        };
        self.warn(cx, "+selected-slave", Who::Node(replica));
        if is_master_down || self.has_replaced_master(cx, replica) {
            self.begin_promotion(cx, replica);
        } else {
            self.note(cx, "+failover-state-wait-catch-up", Who::Node(replica));
            self.begin(cx, Step::Pause { replica, is_sent: false });
        }
    }

    fn pause(&mut self, cx: &mut Context, failover: Failover, replica: usize) {
        if !self.master().link.is_up() {
            return;
        }
        let pause_ms = 2 * self.step_limit_ms(cx) + PAUSE_MARGIN_MS;
        self.nodes[MASTER].paused_until_ms = cx.now_ms + pause_ms;
        let words = ["CLIENT", "PAUSE", &pause_ms.to_string(), "WRITE"];
        self.send(cx, Who::Node(MASTER), Expect::Pause(failover.epoch), &words);
        self.proceed(Step::Pause { replica, is_sent: true });
    }

    /// The chosen replica, if the failover of `epoch` is stopping the master's writes.
    fn pausing_for(&self, epoch: u64) -> Option<usize> {
        match self.failover.filter(|failover| failover.epoch == epoch)?.step {
            Step::Pause { replica, is_sent: true }
            | Step::Demotion { replica, stage: Demotion::Demoting } => Some(replica),
            _ => None,
        }
    }

    /// The offset is read only now, when every earlier write has been given one.
    pub(super) fn receive_pause(&mut self, cx: &mut Context, epoch: u64, reply: &Value) {
        match (self.pausing_for(epoch), reply.as_error()) {
            (None, _) => {}
            (_, None) => self.send(cx, Who::Node(MASTER), Expect::FinalOffset(epoch), &["INFO"]),
            (Some(replica), Some(_)) => self.begin_demotion(cx, epoch, replica),
        }
    }

    pub(super) fn receive_final_offset(&mut self, cx: &mut Context, epoch: u64, reply: &Value) {
        let Some(replica) = self.pausing_for(epoch) else { return };
        match reply.as_str().and_then(ServerInfo::parse) {
            Some(ServerInfo { offset, is_writable: false, .. }) => {
                self.receive_info(cx, MASTER, cx.now_ms, reply);
                self.proceed(Step::CatchUp { replica, offset });
            }
            _ => self.abort_failover(cx, "-failover-abort-pause-refused"),
        }
    }

    fn await_catch_up(&mut self, cx: &mut Context, replica: usize, offset: u64) {
        let (info, master) = (&self.nodes[replica].info, &self.nodes[MASTER].info);
        if info.replication_id == master.replication_id && info.offset >= offset {
            self.begin_promotion(cx, replica);
        } else if self.nodes[MASTER].is_demoted && !info.is_link_up {
            // A demoted master serves no sync, so the replica cannot catch up as things are.
            self.proceed(Step::Demotion { replica, stage: Demotion::Rejoining });
        }
    }

    fn begin_promotion(&mut self, cx: &mut Context, replica: usize) {
        self.note(cx, "+failover-state-send-slaveof-noone", Who::Node(replica));
        self.begin(cx, Step::Promotion { replica, is_sent: false });
    }

    fn promote(&mut self, cx: &mut Context, failover: Failover, replica: usize, is_sent: bool) {
        let node = &self.nodes[replica];
        // An INFO of the same millisecond may have been sent before the order.
        let has_obeyed = node.ordered_ms.is_some_and(|ms| node.has_info_since(ms + 1));
        if node.instance.health.is_down() {
            self.abort_failover(cx, "-failover-abort-slave-timeout");
            self.allow_retry(cx);
        } else if !is_sent && node.instance.link.is_up() {
            // SLAVEOF would hold the link up until the claim had ended, and INFO and PING with it.
            let is_claim = self.is_guarded(cx);
            self.nodes[replica].ordered_ms = is_claim.then_some(cx.now_ms);
            match is_claim {
                true => self.send(cx, Who::Node(replica), Expect::Nothing, &["ROSTER", "CLAIM"]),
                false => self.change_role(cx, replica, ["NO", "ONE"]),
            }
            self.note(cx, "+failover-state-wait-promotion", Who::Node(replica));
            self.proceed(Step::Promotion { replica, is_sent: true });
        } else if is_sent && node.info.is_serving() && node.has_info_since(failover.step_ms) {
            let address = node.instance.address.clone();
            if node.ordered_ms.is_some() {
                self.change_role(cx, replica, ["NO", "ONE"]);
            }
            self.warn(cx, "+promoted-slave", Who::Node(replica));
            self.warn(cx, "+failover-state-reconf-slaves", Who::Node(MASTER));
            self.switch_master(cx, &address, failover.epoch, "leader");
            if cx.crashes.after_promotion {
                cx.actions.push(Action::Crash);
            }
            self.start_repointing(cx, replica);
        } else if is_sent && has_obeyed && !node.info.is_promotion_pending {
            self.nodes[replica].failed_claim_ms = Some(cx.now_ms);
            self.warn(cx, "-failover-claim-lost", Who::Node(replica));
            match failover.is_manual {
                true => self.abort_failover(cx, "-failover-abort-no-good-slave"),
                false => self.begin(cx, Step::Selection),
            }
        }
    }
}
