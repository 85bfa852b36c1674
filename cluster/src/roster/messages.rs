//! What nodes and voters tell each other, and what a node saves. Each is one line of `text`.

use std::fmt;
use std::str::FromStr;

use super::text::{self, Reader, Words, Writer, fields};
use super::{CopyId, GroupId, Malformed, Member, Roster, Seat, State, Term, Version, VoterId};

/// What a copy keeps with its log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub(super) group: GroupId,
    pub(super) copy: CopyId,
    /// The copy's id before it last may have lost data.
    pub(super) former: Option<CopyId>,
    /// The highest in which it has led or followed. With 0, no roster names the copy.
    pub(super) term: Term,
    /// Whether it has given up claiming on any roster up to its term, so that a master may refound.
    pub(super) is_sealed: bool,
    /// If it has served as the master and knows of no later one: its roster, with every copy that
    /// it may have proposed and with no voters.
    pub(super) led: Option<Roster>,
}

/// What a node with no working master says of itself. Voters pass it on to the group's other nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Report {
    /// It is saved. With [`Identity::led`], it says that the node has stopped serving that term.
    pub identity: Identity,
    pub offset: u64,
    /// Members whose place it has, and whose data it may have lost.
    pub replaces: Vec<CopyId>,
    pub may_be_promoted: bool,
    pub is_replica: bool,
    /// Whether it asks the members of the roster that it has led to seal themselves.
    pub is_refounding: bool,
    pub life_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Ask {
    Look(Option<Report>),
    Claim(Term),
    Store(Roster),
    /// Stores a new group's roster, in place of any group that the sender has ended.
    Found(Roster, Option<GroupId>),
}

/// From a node to a voter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The same in each repetition, and in the answer.
    pub(super) round: u64,
    /// `None` asks which group the voter takes the sender to be in.
    pub(super) group: Option<GroupId>,
    pub(super) ask: Ask,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub(super) round: u64,
    pub(super) voter: VoterId,
    pub(super) is_granted: bool,
    pub(super) promise: Term,
    /// Left out if it is the one that the request brought.
    pub(super) roster: Option<Roster>,
    pub(super) reports: Vec<Report>,
}

/// From a replica to its master, in the handshake and whenever it changes. It applies to the
/// acknowledgements that follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub(super) place: Option<Place>,
    pub(super) name: String,
    /// Whether it has logged what it acknowledges, and may be promoted.
    pub(super) is_willing: bool,
    /// Whether it is about to stop, and so asks to be dropped while it still answers.
    pub(super) is_leaving: bool,
    /// Whether it reaches enough voters to claim.
    pub(super) hears_voters: bool,
    /// For how long after each acknowledgement it will not serve in the master's place.
    pub(super) lease_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub group: GroupId,
    pub copy: CopyId,
    pub term: Term,
}

/// A server's answer to the [`Offer`] in a handshake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Greeting {
    pub(super) group: Option<GroupId>,
    /// `None` unless it is in office.
    pub(super) term: Option<Term>,
    /// Whether it is a replica, and passes its master's stream on.
    pub(super) is_relay: bool,
    /// Whether it has yet to find out which group it is in.
    pub(super) is_undecided: bool,
    /// A group that it knows to be over.
    pub(super) ended: Option<GroupId>,
}

impl Request {
    /// Whether a voter that grants it has something to save.
    pub fn changes_voter(&self) -> bool {
        !matches!(self.ask, Ask::Look(_))
    }
}

impl Greeting {
    pub fn is_in_office(&self) -> bool {
        self.term.is_some()
    }
}

/// From a sentinel to a server, whose reply is a [`Request`] or nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Poll {
    pub voter: VoterId,
    /// The server's address.
    pub name: String,
    /// For how long the server must be silent to count as down.
    pub patience_ms: u64,
    /// For how long the server may keep the poll waiting.
    pub wait_ms: u64,
    /// The other sentinels, each with whether it has said that it cannot be a voter.
    pub peers: Vec<(Seat, bool)>,
    /// To the reply to the poll before.
    pub answer: Option<Answer>,
}

fields!(Version: term, serial);
fields!(Member: copy, name);
fields!(Roster: group, version, state, members, voters, next_voters; if |it| !it.members.is_empty());
fields!(Identity: group, copy, former, term, is_sealed, led);
fields!(Report: identity, offset, replaces, may_be_promoted, is_replica, is_refounding, life_ms);
fields!(Request: round, group, ask; if |it| match &it.ask {
    Ask::Look(_) => true,
    Ask::Claim(_) => it.group.is_some(),
    Ask::Store(roster) | Ask::Found(roster, _) => it.group == Some(roster.group),
});
fields!(Answer: round, voter, is_granted, promise, roster, reports);
fields!(Place: group, copy, term);
fields!(Offer: place, name, is_willing, is_leaving, hears_voters, lease_ms);
fields!(Greeting: group, term, is_relay, is_undecided, ended);
fields!(Poll: voter, name, patience_ms, wait_ms, peers, answer);

impl Words for State {
    fn write(&self, out: &mut Writer) {
        out.word(match self {
            Self::Founding => "founding",
            Self::On => "on",
            Self::Off => "off",
        });
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        match input.word()? {
            "founding" => Ok(Self::Founding),
            "on" => Ok(Self::On),
            "off" => Ok(Self::Off),
            _ => Err(Malformed),
        }
    }
}

impl Words for Ask {
    fn write(&self, out: &mut Writer) {
        match self {
            Self::Look(report) => {
                out.word("look");
                report.write(out);
            }
            Self::Claim(term) => {
                out.word("claim");
                term.write(out);
            }
            Self::Store(roster) => {
                out.word("store");
                roster.write(out);
            }
            Self::Found(roster, ended) => {
                out.word("found");
                roster.write(out);
                ended.write(out);
            }
        }
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        match input.word()? {
            "look" => input.read().map(Self::Look),
            "claim" => input.read().map(Self::Claim),
            "store" => input.read().map(Self::Store),
            "found" => Ok(Self::Found(input.read()?, input.read()?)),
            _ => Err(Malformed),
        }
    }
}

macro_rules! tagged {
    ($($name:ty = $tag:literal),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(&text::encode($tag, self))
            }
        }

        impl FromStr for $name {
            type Err = Malformed;

            fn from_str(line: &str) -> Result<Self, Malformed> {
                text::decode($tag, line)
            }
        }
    )*};
}

tagged!(
    Identity = "copy-1",
    Request = "request-1",
    Answer = "answer-1",
    Offer = "offer-1",
    Greeting = "greeting-1",
    Poll = "poll-1"
);
