//! FAILOVER: a master pauses writes, waits for a replica to have them all, and swaps roles with it.
//!
//! The pause lasts until the target has answered as a master, or until this server is one again. So
//! a client's write is never taken by a server whose stream the other does not continue.

use super::roles::Change;
use super::{Endpoint, EpochAction, Refusal, Replicator};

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
}

enum Step {
    HandOver { target: Endpoint, reason: &'static str },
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
            _ if self.upstream.is_some() => "ERR FAILOVER is not valid when server is a replica.",
            _ if self.replicas.is_empty() => "ERR FAILOVER requires connected replicas.",
            _ if is_forced && (timeout_ms.is_none() || named.is_none()) => {
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
            }
            Some(None) => "ERR FAILOVER target HOST and PORT is not a replica.",
            Some(Some(it)) if !it.is_online() => "ERR FAILOVER target replica is not online.",
            _ => {
                log::info!("FAILOVER requested");
                self.failover = Some(Failover {
                    target: named.flatten().map(|replica| replica.endpoint.clone()),
                    deadline_ms: timeout_ms.map(|ms| self.now_ms.saturating_add(ms)),
                    is_forced,
                    stage: Stage::Pausing,
                });
                self.epoch_actions.push_back(EpochAction::PauseWrites);
                self.after_release(Change::WritesPaused);
                return Ok(());
            }
        };
        Err(Refusal(refusal))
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
        self.move_failover(&Stage::HandingOver, Stage::Answered(answer))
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
            Stage::Pausing | Stage::HandingOver => return None,
            Stage::Answered(answer) => return Some(Step::End(answer.clone())),
            Stage::Waiting => {}
        }
        let is_wanted =
            |it: &&Endpoint| failover.target.as_ref().is_none_or(|target| target == *it);
        let caught_up = self.replicas.iter().filter(|it| it.has_reached(self.history.offset()));
        if let Some(target) = caught_up.map(|replica| &replica.endpoint).find(is_wanted) {
            return Some(Step::HandOver { target: target.clone(), reason: "has caught up" });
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
                self.follow(Some(target));
            }
            Some(Step::End(outcome)) => self.end_failover(outcome),
            None => {}
        }
    }

    /// Lets writes go on; after a failure, as a master.
    fn end_failover(&mut self, outcome: Result<(), String>) {
        self.failover = None;
        if let Err(reason) = outcome {
            log::warn!("FAILOVER aborted: {reason}");
            self.follow(None);
        }
        self.epoch_actions.push_back(EpochAction::ResumeWrites);
    }
}
