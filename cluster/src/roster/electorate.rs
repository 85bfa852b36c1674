//! Who ought to vote, as a node's carrier sees it. A roster follows this, but only its own voters
//! count.

use super::{Roster, Seat, VoterId, Voters};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Voter(VoterId),
    /// Nothing has been heard from it.
    Unknown,
    /// It is known to be a program that keeps no rosters.
    Unsupported,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Electorate {
    /// What the voters call this node. Empty until one has said.
    pub name: String,
    /// The sentinels, or the cluster's masters that own slots.
    pub seats: Vec<(Seat, Support)>,
    /// Those to which a request can be sent now, whether or not they have a seat.
    pub reachable: Vec<VoterId>,
    /// For how long a master must be silent to be replaced. 0 if that is not known.
    pub patience_ms: u64,
}

impl Electorate {
    /// The other methods rely on the order.
    pub(super) fn sort(&mut self) {
        self.seats.sort_by_key(|(seat, _)| *seat);
        self.seats.dedup_by_key(|(seat, _)| *seat);
        self.reachable.sort();
    }

    pub(super) fn reaches(&self, voter: VoterId) -> bool {
        self.reachable.binary_search(&voter).is_ok()
    }

    /// The voters that have seats and can be reached.
    pub(super) fn present(&self) -> impl Iterator<Item = VoterId> {
        self.seats.iter().filter_map(|(_, support)| match *support {
            Support::Voter(voter) if self.reaches(voter) => Some(voter),
            _ => None,
        })
    }

    pub(super) fn is_majority(&self, count: usize) -> bool {
        2 * count > self.seats.len()
    }

    pub(super) fn has_unsupported(&self) -> bool {
        self.seats.iter().any(|(_, support)| *support == Support::Unsupported)
    }

    /// The voters that a roster should have. Silence neither adds one nor removes one.
    pub(super) fn voters_for(&self, roster: &Roster) -> Voters {
        let mut named: Vec<_> = roster.all_voters().collect();
        named.sort();
        let voter_at = |&(seat, support): &(Seat, Support)| match support {
            Support::Voter(voter) if self.reaches(voter) => Some(voter),
            Support::Voter(voter) if named.binary_search(&voter).is_ok() => Some(voter),
            Support::Unsupported => None,
            _ => named.binary_search_by_key(&seat, |it| it.seat).ok().map(|index| named[index]),
        };
        self.seats.iter().filter_map(voter_at).collect()
    }

    /// Whether so many of a roster's voters have been replaced that it will never have a majority.
    pub(super) fn has_replaced_voters_of(&self, roster: &Roster) -> bool {
        let kept = self.voters_for(roster);
        self.is_majority(self.present().count())
            && !roster.has_majority(|it| self.reaches(it) || kept.binary_search(&it).is_ok())
    }
}
