//! The source's side. It names one step at a time, and is told how that went.

use super::Verdict;

/// Steps without a new low of the backlog, after which only a freeze will empty it.
const MAX_STALLED_STEPS: u32 = 16;
const LOST: &str = "The slots have gone to another node";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Connect, begin the import, and start tracking the slots' keys.
    Open,
    /// Send some of the keys that the target lacks or has stale.
    Copy,
    /// Wait until the target and its replicas have applied what was sent.
    Sync,
    /// Hold the slots' commands, and record that so that a restart or a failover leads to
    /// [`Export::resume`].
    Freeze,
    Commit,
    /// After a short rest, send [`super::Order::Settle`], on a new connection if need be.
    Settle,
    /// Release the slots and close the connection.
    Finish(Outcome),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Done,
    Copied { is_walking: bool, backlog: usize },
    Answered(Verdict),
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Cancelled,
    Failed(String),
    /// The target may have claimed the slots, but is out of reach for good, or has been replaced by a
    /// node that lacks them. The source keeps them, and must first take a new epoch, which outranks
    /// that claim.
    Abandoned,
}

/// Who has the slots, as far as the source knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// The source has all.
    Kept,
    /// It has only some, or some are being moved key by key.
    Disturbed,
    /// The target has, or has had, all.
    Passed,
    /// The source has none, and the target not all.
    Lost,
}

/// Who stands for the node that the slots were sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Itself,
    /// Its successor, whose data says whether it took them.
    Replaced,
    /// Nobody who can be asked: it has been forgotten, or replaced by a Redis node.
    Gone,
}

/// The source's view of the cluster after a step.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    pub ownership: Ownership,
    pub target: Target,
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pass {
    /// Every key.
    Bulk,
    /// What changed while the target applied the bulk.
    CatchUp,
    Frozen,
}

#[derive(Clone, Debug)]
pub struct Export {
    step: Step,
    pass: Pass,
    least_backlog: usize,
    stalled_steps: u32,
}

impl Export {
    pub fn start() -> Self {
        Self { step: Step::Open, pass: Pass::Bulk, least_backlog: usize::MAX, stalled_steps: 0 }
    }

    /// An export that an earlier process had frozen, and may have committed.
    pub fn resume() -> Self {
        Self { step: Step::Settle, pass: Pass::Frozen, ..Self::start() }
    }

    pub fn step(&self) -> &Step {
        &self.step
    }

    /// The state in a word or two, for operators.
    pub fn state(&self) -> &'static str {
        match (&self.step, self.pass) {
            (Step::Finish(Outcome::Success), _) => "success",
            (Step::Finish(Outcome::Cancelled), _) => "cancelled",
            (Step::Finish(_), _) => "failed",
            (Step::Open, _) => "connecting",
            (Step::Commit | Step::Settle, _) => "failover-granted",
            (_, Pass::Bulk) => "snapshotting",
            (_, Pass::CatchUp) => "replicating",
            (_, Pass::Frozen) => "failover-paused",
        }
    }

    /// Takes the result of the current step, and moves on to the next.
    pub fn advance(&mut self, report: Report, outlook: Outlook) {
        self.step = match self.step {
            Step::Finish(_) => return,
            Step::Commit | Step::Settle => in_doubt(report, outlook),
            _ if outlook.is_cancelled => Step::Finish(Outcome::Cancelled),
            _ if outlook.ownership != Ownership::Kept => failed("The slots have changed hands"),
            _ => self.while_copying(report),
        };
    }

    /// Whether [`Step::Finish`] may be carried out now. If not, the export must be resumed.
    ///
    /// A source that is replaced sees its slots go. If it then succeeds its successor, it has them again,
    /// and they are as much in doubt as before.
    pub fn may_finish(&self, ownership: Ownership) -> bool {
        let has_seen_slots_go = [Step::Finish(Outcome::Success), failed(LOST)].contains(&self.step);
        !has_seen_slots_go || matches!(ownership, Ownership::Passed | Ownership::Lost)
    }

    fn while_copying(&mut self, report: Report) -> Step {
        match (report, &self.step, self.pass) {
            (Report::Failed(reason), ..) => failed(&reason),
            (Report::Copied { is_walking: true, .. }, ..) => Step::Copy,
            (Report::Copied { backlog: 0, .. }, _, Pass::Frozen) => Step::Sync,
            (Report::Copied { backlog, .. }, _, pass) => match (pass, self.gains_on(backlog)) {
                (Pass::Frozen, _) | (_, true) => Step::Copy,
                (Pass::Bulk, false) => Step::Sync,
                (Pass::CatchUp, false) => Step::Freeze,
            },
            (_, Step::Sync, Pass::Bulk) => self.begin(Pass::CatchUp),
            (_, Step::Freeze, _) => self.begin(Pass::Frozen),
            (_, Step::Sync, _) => Step::Commit,
            _ => Step::Copy,
        }
    }

    fn begin(&mut self, pass: Pass) -> Step {
        self.pass = pass;
        self.least_backlog = usize::MAX;
        self.stalled_steps = 0;
        Step::Copy
    }

    /// Whether further steps will shorten the backlog.
    fn gains_on(&mut self, backlog: usize) -> bool {
        self.stalled_steps = if backlog < self.least_backlog { 0 } else { self.stalled_steps + 1 };
        self.least_backlog = self.least_backlog.min(backlog);
        backlog > 0 && self.stalled_steps < MAX_STALLED_STEPS
    }
}

fn in_doubt(report: Report, outlook: Outlook) -> Step {
    match (outlook.ownership, report) {
        (Ownership::Passed, _) => Step::Finish(Outcome::Success),
        (Ownership::Lost, _) => failed(LOST),
        (_, Report::Answered(Verdict::Refused)) => match outlook.target {
            Target::Itself => failed("The target did not take the slots"),
            Target::Replaced | Target::Gone => Step::Finish(Outcome::Abandoned),
        },
        (_, Report::Failed(_)) if outlook.is_cancelled || outlook.target == Target::Gone => {
            Step::Finish(Outcome::Abandoned)
        }
        _ => Step::Settle,
    }
}

fn failed(reason: &str) -> Step {
    Step::Finish(Outcome::Failed(reason.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALM: Outlook =
        Outlook { ownership: Ownership::Kept, target: Target::Itself, is_cancelled: false };

    #[test]
    fn writes_that_outpace_the_copy_lead_to_a_freeze() {
        let mut export = Export::start();
        for backlog in 1..100 {
            match export.step() {
                Step::Freeze => return,
                Step::Copy => export.advance(Report::Copied { is_walking: false, backlog }, CALM),
                _ => export.advance(Report::Done, CALM),
            }
        }
        panic!("still at {:?}", export.step());
    }

    #[test]
    fn slots_that_were_seen_to_go_and_are_back_are_not_released() {
        let mut export = Export::resume();
        export.advance(Report::Done, Outlook { ownership: Ownership::Lost, ..CALM });
        assert!(export.may_finish(Ownership::Lost) && !export.may_finish(Ownership::Kept));
        let mut export = Export::resume();
        export.advance(Report::Answered(Verdict::Refused), CALM);
        assert!(export.may_finish(Ownership::Kept));
    }

    #[test]
    fn only_a_silent_target_is_abandoned() {
        for outlook in
            [Outlook { is_cancelled: true, ..CALM }, Outlook { target: Target::Gone, ..CALM }]
        {
            let mut export = Export::resume();
            let silence = Report::Failed("timeout".into());
            export.advance(silence.clone(), CALM);
            export.advance(silence.clone(), Outlook { target: Target::Replaced, ..CALM });
            export.advance(Report::Answered(Verdict::Taken), outlook);
            assert_eq!(export.step(), &Step::Settle);
            export.advance(silence, outlook);
            assert_eq!(export.step(), &Step::Finish(Outcome::Abandoned));
        }
    }
}
