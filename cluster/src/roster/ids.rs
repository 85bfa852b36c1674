//! The names of groups, copies and voters, and the numbers of terms.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use super::Malformed;

/// The number of a master's time in office. No two masters of a group have the same.
pub type Term = u64;

/// A term's high half is its *generation*, which rises only when a roster is made without asking
/// the voters of the one before.
const GENERATION_SHIFT: u32 = 32;

pub(super) fn generation(term: Term) -> u64 {
    term >> GENERATION_SHIFT
}

/// A term that is `count` generations after `term`. It is random, since nobody promises it.
pub(super) fn term_of_later_generation(term: Term, count: u64, rng: &mut fastrand::Rng) -> Term {
    let first = (generation(term) + count).saturating_mul(1 << GENERATION_SHIFT);
    first.saturating_add(rng.u64(..1 << 24))
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(super) u64);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                write!(out, "{:016x}", self.0)
            }
        }

        impl FromStr for $name {
            type Err = Malformed;

            fn from_str(text: &str) -> Result<Self, Malformed> {
                u64::from_str_radix(text, 16).map(Self).or(Err(Malformed))
            }
        }
    };
}

id! {
    /// Names a master with its replicas, from when they are guarded until that is switched off.
    GroupId
}
id! {
    /// Names one node's data, for as long as it cannot have lost any.
    CopyId
}
id! {
    /// Stands for a sentinel or a cluster node, whatever has become of its voter's file.
    Seat
}

impl Seat {
    /// `name` is the id of the sentinel or the node.
    pub fn of(name: impl AsRef<[u8]>) -> Self {
        Self(u64::from_be_bytes(Sha256::digest(name).as_chunks().0[0]))
    }
}

/// Names a voter's file. One that has lost its file has forgotten its promises, so it is another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VoterId {
    pub seat: Seat,
    pub(super) incarnation: u64,
}

impl fmt::Display for VoterId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{:016x}", self.seat, self.incarnation)
    }
}

impl FromStr for VoterId {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let (seat, incarnation) = text.split_once('-').ok_or(Malformed)?;
        let incarnation = u64::from_str_radix(incarnation, 16).or(Err(Malformed))?;
        Ok(Self { seat: seat.parse()?, incarnation })
    }
}
