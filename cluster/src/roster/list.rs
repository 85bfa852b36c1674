//! The roster itself: who has the group's writes, and who keeps that list.

use std::sync::Arc;

use super::{CopyId, GroupId, Term, VoterId};

/// In ascending order. All groups of a cluster have the same voters, so they share the list.
pub type Voters = Arc<[VoterId]>;

/// Of two rosters of one group, the one with the higher version is the newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub term: Term,
    pub serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The master is about to switch on. Whoever would replace it must first make that fail.
    Founding,
    On,
    /// The group is guarded no longer. Every later roster says so too.
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub copy: CopyId,
    /// What the voters call the copy's node: its address, or its id in a cluster.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    pub group: GroupId,
    pub version: Version,
    pub state: State,
    /// The master, then its replicas. It is never empty.
    pub members: Vec<Member>,
    pub voters: Voters,
    /// While the voters change, the new ones. A majority of each list is then needed.
    pub next_voters: Option<Voters>,
}

impl Roster {
    pub fn master(&self) -> &Member {
        &self.members[0]
    }

    pub fn has_member(&self, copy: CopyId) -> bool {
        self.members.iter().any(|member| member.copy == copy)
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.name.clone()).collect()
    }

    fn voter_lists(&self) -> impl Iterator<Item = &Voters> {
        [&self.voters].into_iter().chain(&self.next_voters)
    }

    /// Those that are in both lists come twice.
    pub(super) fn all_voters(&self) -> impl Iterator<Item = VoterId> {
        self.voter_lists().flat_map(|voters| voters.iter().copied())
    }

    pub fn has_majority(&self, counts: impl Fn(VoterId) -> bool) -> bool {
        self.voter_lists().all(|voters| is_majority(voters, &counts))
    }
}

pub(super) fn is_majority(voters: &[VoterId], counts: impl Fn(VoterId) -> bool) -> bool {
    2 * voters.iter().filter(|&&voter| counts(voter)).count() > voters.len()
}
