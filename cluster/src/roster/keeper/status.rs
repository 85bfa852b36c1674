//! What operators, clients and the cluster's node are told.

use std::collections::BTreeSet;

use super::{Keeper, LogState, Mode, Stage};
use crate::roster::{CopyId, GroupId, Roster, Rule, Term};

/// Why a server that is not a replica serves no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// It expects to be the master soon.
    Claiming,
    /// It cannot be the master, so whoever takes it for that should find another.
    Deposed,
    /// It can neither reach a member nor drop it.
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Off,
    Claiming,
    Deposed,
    /// A replica in a guarded group, which may or may not be a member.
    Following,
    /// The master, and the only member.
    Alone,
    On,
}

impl Standing {
    /// As INFO gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Claiming | Self::Deposed => "claiming",
            Self::Alone => "alone",
            Self::Following | Self::On => "on",
        }
    }
}

/// A replica knows the roster only while it has no master.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub state: Standing,
    /// Why it is off, or what it waits for. Empty if all is well.
    pub reason: String,
    pub group: Option<GroupId>,
    pub copy: Option<CopyId>,
    pub term: Term,
    /// The names of their nodes, with the master's first.
    pub members: Vec<String>,
    /// `None` if it does not know.
    pub is_member: Option<bool>,
    /// How many the roster names, and how many of those can be reached.
    pub voters: usize,
    pub voters_up: usize,
    /// How often this process has gone on without the roster's leave.
    pub overrides: u64,
}

impl Keeper {
    /// What a master that stands by, or is in office, tells its clients.
    pub fn outage(&self) -> Option<Outage> {
        match &self.stage {
            Stage::Leading(office) => office.is_stalled.then_some(Outage::Stalled),
            Stage::Watching if self.watch.obstacle.is_some() && Rule::FollowRoster.holds() => {
                Some(Outage::Deposed)
            }
            _ => self.must_stand_by().then_some(Outage::Claiming),
        }
    }

    /// Whether `required` keeps a master from taking writes.
    pub fn is_requirement_unmet(&self) -> bool {
        self.site.mode == Mode::Required
            && (!self.is_leading() || self.disk.log == Some(LogState::Off))
    }

    pub fn override_count(&self) -> u64 {
        self.override_count
    }

    pub fn standing(&self) -> Standing {
        match &self.stage {
            Stage::Leading(office) if office.stored.members.len() == 1 => Standing::Alone,
            Stage::Leading(_) => Standing::On,
            Stage::Founding(_) => Standing::Off,
            Stage::Won(_) if self.site.is_master => Standing::Off,
            _ if !self.is_guarded() => Standing::Off,
            Stage::Watching if self.site.is_replica && self.order.is_none() => Standing::Following,
            _ if self.outage() == Some(Outage::Deposed) => Standing::Deposed,
            _ => Standing::Claiming,
        }
    }

    pub fn status(&self) -> Status {
        let roster = match &self.stage {
            Stage::Leading(office) => Some(&office.stored),
            _ => self.watch.roster.as_ref(),
        };
        let voters: BTreeSet<_> = match roster {
            Some(roster) => roster.all_voters().collect(),
            None => self.electorate.present().filter(|_| self.is_guarded()).collect(),
        };
        Status {
            state: self.standing(),
            reason: self.reason(),
            group: self.group(),
            copy: self.copy(),
            term: self.identity.as_ref().map_or(0, |identity| identity.term),
            members: roster.map(Roster::names).unwrap_or_default(),
            is_member: roster.map(|it| self.copy().is_some_and(|copy| it.has_member(copy))),
            voters: voters.len(),
            voters_up: voters.iter().filter(|&&voter| self.electorate.reaches(voter)).count(),
            overrides: self.override_count,
        }
    }

    fn reason(&self) -> String {
        match (&self.stage, self.standing()) {
            (Stage::Leading(office), _) if office.is_stalled => {
                let is_late =
                    |copy| office.followers.iter().any(|it| it.copy == copy && it.probe.is_some());
                let members =
                    office.proposal.iter().chain([&office.stored]).flat_map(|it| &it.members);
                let late: BTreeSet<_> =
                    members.filter(|it| is_late(it.copy)).map(|it| &*it.name).collect();
                format!(
                    "Waiting for {}, or for a majority of the voters to drop it. ROSTER RESET goes \
                     on without them, and may lose writes",
                    Vec::from_iter(late).join(" and ")
                )
            }
            (_, Standing::Off) => self.founding_obstacle().unwrap_or("it is switching on").into(),
            (_, Standing::Alone) => "no replica is a member, so there can be no failover".into(),
            (_, Standing::On) => String::new(),
            (_, Standing::Following | Standing::Deposed) => {
                self.watch.obstacle.clone().filter(|_| !self.has_master).unwrap_or_default()
            }
            (Stage::Succeeding { read, .. }, _) => {
                format!("Waiting for the read lease of {} to run out", read.master().name)
            }
            (_, Standing::Claiming) => "Waiting for a majority of the roster's voters. ROSTER \
                                        RESET goes on without them, and may lose writes"
                .into(),
        }
    }
}
