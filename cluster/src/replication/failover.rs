//! FAILOVER: a master pauses writes, waits for a replica to have them all, and swaps roles with it.
//!
//! The pause lasts until the target has answered as a master, or until this server is one again. So
//! a client's write is never taken by a server whose stream the other does not continue.
//!
//! Under a roster the target must claim, so it refuses the sync until it has won, and is asked again.

use super::replicas::Replica;
use super::roles::Change;
use super::{Endpoint, EpochAction, Refusal, Replicator};
use crate::roster::Mode;

const NOT_MEMBER: &str = "NOTMEMBER FAILOVER needs a replica that can be a member of the roster. \
                          INFO replication names the members";

/// The arguments of FAILOVER.
#[derive(Clone, Debug, Default)]
pub struct FailoverRequest {
    /// `None` for whichever replica catches up first.
    pub target: Option<(String, i64)>,
    pub timeout_ms: Option<u64>,
    /// Whether the target takes over at the timeout even if it is behind.
    pub is_forced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Stage {
    /// Writes from before the pause may have yet to reach the stream.
    Pausing,
    Waiting,
    /// This server is the target's replica, and tells it to become the master.
    HandingOver,
    /// The target has agreed, or why not.
    Answered(Result<(), String>),
}

pub(super) struct Failover {
    target: Option<Endpoint>,
    deadline_ms: Option<u64>,
    is_forced: bool,
    stage: Stage,
    /// Until when the target may be claiming.
    claim_deadline_ms: Option<u64>,
}

enum Step {
    HandOver {
        target: Endpoint,
        reason: &'static str,
    },
    /// The target knows nothing of rosters.
    SwitchOff,
    End(Result<(), String>),
}

impl Replicator {
    /// Needs an epoch.
    pub fn fail_over(&mut self, request: FailoverRequest) -> Result<(), Refusal> {
        let FailoverRequest { target, timeout_ms, is_forced } = request;
        let named = target.map(|(host, port)| {
            self.replicas.iter().find(|replica| {
                let endpoint = &replica.endpoint;
                endpoint.host.eq_ignore_ascii_case(&host) && i64::from(endpoint.port) == port
            })
        });
        let refusal = match named {
            _ if self.failover.is_some() => "ERR FAILOVER already in progress.",
            _ if !self.leads() => "ERR FAILOVER is not valid when server is a replica.",
            _ if self.replicas.is_empty() => "ERR FAILOVER requires connected replicas.",
            _ if is_forced && (timeout_ms.is_none() || named.is_none()) => {
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
            }
            Some(None) => "ERR FAILOVER target HOST and PORT is not a replica.",
            Some(Some(it)) if !it.is_online() => "ERR FAILOVER target replica is not online.",
            Some(Some(it)) if self.is_barred(it) => NOT_MEMBER,
            None if self.replicas.iter().all(|it| self.is_barred(it)) => NOT_MEMBER,
            _ => {
                log::info!("FAILOVER requested");
                self.failover = Some(Failover {
                    target: named.flatten().map(|replica| replica.endpoint.clone()),
                    deadline_ms: timeout_ms.map(|ms| self.now_ms.saturating_add(ms)),
                    is_forced,
                    stage: Stage::Pausing,
                    claim_deadline_ms: None,
                });
                self.epoch_actions.push_back(EpochAction::PauseWrites);
                self.after_release(Change::WritesPaused);
                return Ok(());
            }
        };
        Err(Refusal(refusal))
    }

    /// Whether a roster keeps a replica from taking over, however well it keeps up.
    fn is_barred(&self, replica: &Replica) -> bool {
        self.keeper.is_leading()
            && match replica.introduction.offer {
                Some(_) => !self.keeper.is_willing(replica.id),
                None => self.settings.safe_failover == Mode::Required,
            }
    }

    /// FAILOVER ABORT. Needs an epoch.
    pub fn abort_failover(&mut self) -> Result<(), Refusal> {
        self.failover.as_ref().ok_or(Refusal("ERR No failover in progress."))?;
        self.end_failover(Err("Failover manually aborted".into()));
        Ok(())
    }

    /// The stream has every write that it will get.
    pub(super) fn handle_writes_paused(&mut self) {
        self.ask_for_acks();
        self.move_failover(&Stage::Pausing, Stage::Waiting);
    }

    /// Returns whether a failover was waiting for the answer.
    pub(super) fn handle_handover_answer(&mut self, answer: Result<(), String>) -> bool {
        let may_be_claiming =
            self.failover.as_ref().is_some_and(|it| it.claim_deadline_ms.is_some());
        (answer.is_ok() || !may_be_claiming)
            && self.move_failover(&Stage::HandingOver, Stage::Answered(answer))
    }

    fn move_failover(&mut self, from: &Stage, to: Stage) -> bool {
        let failover = self.failover.as_mut().filter(|failover| failover.stage == *from);
        failover.map(|failover| failover.stage = to).is_some()
    }

    pub(super) fn is_handing_over(&self) -> bool {
        self.failover.as_ref().is_some_and(|failover| failover.stage == Stage::HandingOver)
    }

    /// As INFO gives it.
    pub(super) fn failover_state(&self) -> &'static str {
        match self.failover.as_ref().map(|failover| &failover.stage) {
            None => "no-failover",
            Some(Stage::Pausing | Stage::Waiting) => "waiting-for-sync",
            Some(Stage::HandingOver | Stage::Answered(_)) => "failover-in-progress",
        }
    }

    pub(super) fn is_failover_due(&self) -> bool {
        self.due_step().is_some()
    }

    fn due_step(&self) -> Option<Step> {
        let failover = self.failover.as_ref()?;
        match &failover.stage {
            Stage::HandingOver
                if failover.claim_deadline_ms.is_some_and(|ms| self.now_ms >= ms) =>
            {
                return Some(Step::End(Err("The target has not won its claim".into())));
            }
            Stage::Pausing | Stage::HandingOver => return None,
            Stage::Answered(answer) => return Some(Step::End(answer.clone())),
            Stage::Waiting => {}
        }
        let is_wanted =
            |it: &&Endpoint| failover.target.as_ref().is_none_or(|target| target == *it);
        if !self.leads() {
            return Some(Step::End(Err("The master has stepped down".into())));
        }
        let wanted = || self.replicas.iter().filter(|it| is_wanted(&&it.endpoint));
        let is_guarded = self.keeper.is_leading();
        let may_win = |it: &&Replica| !is_guarded || self.keeper.is_member(it.id);
        // A write that is still held when the master steps down is never answered.
        let is_answered = self.confirmed().offset >= self.history.written_offset();
        let mut caught_up =
            wanted().filter(|it| is_answered && it.has_reached(self.history.offset()));
        if let Some(replica) = caught_up.find(may_win) {
            let target = replica.endpoint.clone();
            return Some(Step::HandOver { target, reason: "has caught up" });
        }
        let are_foreign =
            wanted().next().is_some() && wanted().all(|it| it.introduction.offer.is_none());
        if are_foreign && self.keeper.may_switch_off() {
            return Some(Step::SwitchOff);
        }
        failover.deadline_ms.filter(|&deadline_ms| self.now_ms >= deadline_ms)?;
        Some(match failover.target.clone().filter(|_| failover.is_forced) {
            Some(target) => Step::HandOver { target, reason: "time out exceeded" },
            None => Step::End(Err("Replica never caught up before timeout".into())),
        })
    }

    pub(super) fn advance_failover(&mut self) {
        match self.due_step() {
            Some(Step::HandOver { target, reason }) => {
                log::info!("FAILOVER to {target} {reason}, failing over.");
                self.move_failover(&Stage::Waiting, Stage::HandingOver);
                if let Some(failover) = self.failover.as_mut().filter(|_| self.keeper.is_guarded())
                {
                    let patience_ms = 2 * self.settings.claim_ms();
                    failover.claim_deadline_ms = Some(self.now_ms + patience_ms);
                }
                self.follow(Some(target));
            }
            Some(Step::SwitchOff) => _ = self.switch_off(),
            Some(Step::End(outcome)) => self.end_failover(outcome),
            None => {}
        }
    }

    /// Lets writes go on; after a failure, as a master.
    pub(super) fn end_failover(&mut self, outcome: Result<(), String>) {
        self.failover = None;
        if let Err(reason) = outcome {
            log::warn!("FAILOVER aborted: {reason}");
            match self.keeper.is_guarded() && self.upstream.is_some() {
                // It claims again by itself, unless the target has won after all.
                true => self.stand_by(),
                false if self.is_standing_by => {}
                false => self.follow(None),
            }
        }
        self.epoch_actions.push_back(EpochAction::ResumeWrites);
    }
}
