//! One request to all voters that matter, repeated to each until it has answered.

use std::collections::BTreeMap;

use super::{Action, Keeper};
use crate::roster::messages::{Ask, Report};
use crate::roster::{Answer, CopyId, Electorate, Request, Roster, Rule, State, Version, VoterId};

/// How often within `safe-failover-timeout` a request is repeated.
const REPEATS: u64 = 2;

/// How far the request has got with one voter.
#[derive(Clone, Copy)]
enum Exchange {
    Unsent,
    Sent(u64),
    Answered { is_granted: bool, version: Option<Version> },
}

pub(super) struct Round {
    request: Request,
    pub started_ms: u64,
    voters: BTreeMap<VoterId, Exchange>,
    /// The newest among the answers.
    pub newest: Option<Roster>,
    pub reports: BTreeMap<CopyId, Report>,
    /// Whether a voter has said no.
    pub is_refused: bool,
}

impl Round {
    fn include(&mut self, voters: impl Iterator<Item = VoterId>) {
        voters.for_each(|voter| _ = self.voters.entry(voter).or_insert(Exchange::Unsent));
    }

    /// What was on its way to a voter that is now out of reach is lost.
    pub fn follow(&mut self, electorate: &Electorate) {
        self.include(electorate.present());
        // A sentinel that was told to forget the master, and then to watch it again, learns from
        // the roster which group that is.
        let is_store = matches!(self.request.ask, Ask::Store(_));
        for (&voter, exchange) in &mut self.voters {
            if !electorate.reaches(voter) && (is_store || matches!(exchange, Exchange::Sent(_))) {
                *exchange = Exchange::Unsent;
            }
        }
    }

    pub fn is_granted_by(&self, voter: VoterId) -> bool {
        matches!(self.voters.get(&voter), Some(Exchange::Answered { is_granted: true, .. }))
    }

    pub fn granters(&self) -> impl Iterator<Item = VoterId> {
        self.voters.keys().copied().filter(|&voter| self.is_granted_by(voter))
    }

    /// Whether a majority of the roster's voters have granted the request.
    pub fn has_majority_of(&self, roster: &Roster) -> bool {
        roster.has_majority(|voter| self.is_granted_by(voter))
    }

    /// The newest roster, once a majority of its own voters have granted the request. No later one
    /// can have been stored by then, since any two majorities share a voter.
    pub fn read_roster(&self) -> Option<&Roster> {
        self.newest.as_ref().filter(|it| self.has_majority_of(it) || !Rule::MajorityRead.holds())
    }

    /// Whether a majority of the roster's voters have answered with that very roster.
    pub fn shows_stored(&self, roster: &Roster) -> bool {
        roster.has_majority(|voter| {
            matches!(self.voters.get(&voter),
                Some(Exchange::Answered { version, .. }) if *version == Some(roster.version))
        })
    }

    /// Whether some voter has answered with another roster, or with none.
    pub fn shows_gap(&self, roster: &Roster) -> bool {
        self.voters.values().any(|exchange| {
            matches!(exchange, Exchange::Answered { version, .. } if *version != Some(roster.version))
        })
    }

    /// Whether every voter that can be reached has answered.
    pub fn is_complete(&self, electorate: &Electorate) -> bool {
        self.voters.iter().all(|(&voter, exchange)| {
            matches!(exchange, Exchange::Answered { .. }) || !electorate.reaches(voter)
        })
    }

    fn hear(&mut self, answer: Answer) {
        let Answer { voter, is_granted, roster, reports, .. } = answer;
        let version = roster.as_ref().map(|roster| roster.version);
        self.voters.insert(voter, Exchange::Answered { is_granted, version });
        self.is_refused |= !is_granted;
        // Of two reports of one copy, the later has at least the term and the seal of the earlier.
        let age = |it: &Report| {
            (it.identity.term, it.identity.is_sealed, it.is_refounding, it.replaces.len())
        };
        for report in reports {
            if self.reports.get(&report.identity.copy).is_none_or(|it| age(it) <= age(&report)) {
                self.reports.insert(report.identity.copy, report);
            }
        }
        let Some(roster) = roster else { return };
        // Asked with no group, voters may name different ones.
        let is_newer = match &self.newest {
            Some(newest) if newest.group == roster.group => roster.version > newest.version,
            Some(newest) => newest.state != State::On && roster.state != State::Off,
            None => true,
        };
        if is_newer {
            self.include(roster.all_voters());
            self.newest = Some(roster);
        }
    }
}

impl Keeper {
    /// Ends the present round. Answers to it count no more.
    pub(super) fn ask(&mut self, ask: Ask) {
        let roster = match &ask {
            Ask::Store(roster) | Ask::Found(roster, _) => Some(roster.clone()),
            Ask::Look(_) | Ask::Claim(_) => None,
        };
        let group = roster.as_ref().map(|roster| roster.group).or(self.group());
        let mut round = Round {
            request: Request { round: self.rng.u64(..), group, ask },
            started_ms: self.site.now_ms,
            voters: BTreeMap::new(),
            newest: None,
            reports: BTreeMap::new(),
            is_refused: false,
        };
        round.include(self.electorate.present());
        round.include(roster.iter().chain(&self.watch.roster).flat_map(Roster::all_voters));
        self.round = Some(round);
        self.has_moved = true;
    }

    /// Asks once, and waits for no answer.
    pub(super) fn tell(&mut self, ask: Ask) {
        self.ask(ask);
        self.send_requests();
        self.round = None;
    }

    pub fn handle_answer(&mut self, answer: Answer) {
        let Some(round) = self.round.as_mut().filter(|it| it.request.round == answer.round) else {
            return;
        };
        if round.request.group.is_some() {
            self.highest_term = self.highest_term.max(answer.promise);
        }
        round.hear(answer);
    }

    pub(super) fn send_requests(&mut self) {
        let Some(round) = &mut self.round else { return };
        let period_ms = self.site.timeout_ms.div_ceil(REPEATS);
        for (&voter, exchange) in &mut round.voters {
            let is_due = |timer: &mut super::Timer| match *exchange {
                Exchange::Unsent => true,
                Exchange::Sent(sent_ms) => timer.reached(sent_ms + period_ms),
                Exchange::Answered { .. } => false,
            };
            if self.electorate.reaches(voter) && is_due(&mut self.timer) {
                *exchange = Exchange::Sent(self.site.now_ms);
                self.timer.reached(self.site.now_ms + period_ms);
                self.actions.push_back(Action::Ask(voter, round.request.clone()));
            }
        }
    }
}
