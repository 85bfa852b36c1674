//! What a command declares about itself. Routing, ACLs, COMMAND and the manual all read this.

mod args;
mod keys;
mod names;
mod registry;

pub use args::Args;
pub use keys::{Access, Keys, Search};
use pinion_resp::{Reply, Request};
pub use registry::{Registered, Registry, Rejection};

use crate::types::Kind;
use crate::{Context, Error, Shared};

pub type CommandResult = Result<(), Error>;

/// A command, or a subcommand. Write it as a literal that ends in `..Command::BASE`.
#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case. A subcommand is `client|list`; its parent and their HELP are made for it.
    pub name: &'static str,
    /// The arguments, as in `key [NX | XX] score member [score member ...]`.
    pub syntax: &'static str,
    /// One sentence.
    pub summary: &'static str,
    pub group: Group,
    /// Further groups whose ACL categories the command belongs to.
    pub also_in: &'static [Group],
    pub arity: Arity,
    /// Every key that `run` may touch, since only their shards are held for it.
    pub keys: &'static [Keys],
    pub flags: &'static [Flag],
    pub split: Option<Split>,
    /// Whether a request may touch keys that it does not name. Called while planning, with no shard.
    pub needs_all_shards: Option<fn(Request, &Shared) -> bool>,
    /// Writes one reply. If it fails, what it wrote is replaced by the error.
    pub run: fn(&mut Context, Args, &mut Reply) -> CommandResult,
}

impl Command {
    pub const BASE: Self = Self {
        name: "",
        syntax: "",
        summary: "",
        group: Group::Server,
        also_in: &[],
        arity: Arity::AtLeast(1),
        keys: &[],
        flags: &[],
        split: None,
        needs_all_shards: None,
        run: |_, args, _| Err(args.wrong_arity()),
    };
}

/// How many words a request has, counting the names of the command and subcommand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

impl Arity {
    #[inline]
    pub fn allows(self, words: usize) -> bool {
        match self {
            Self::Exactly(count) => words == count,
            Self::AtLeast(count) => words >= count,
        }
    }
}

/// Lets a command with one [`Keys::Range`] over all its arguments run once for each key, on that
/// key's shard alone, and says how to join the replies. No such run may fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Each reply is an array of one element.
    Concatenate,
    /// Each reply is 0 or 1.
    Sum,
    /// Each reply is `OK`.
    AllOk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    String,
    Bitmap,
    HyperLogLog,
    List,
    Hash,
    Set,
    SortedSet,
    Geo,
    Stream,
    Array,
    /// The commands of a type that is an [`crate::types::extension::Extension`].
    Extension(Kind),
    /// Commands for keys of any type; the ACL category `keyspace`.
    Generic,
    PubSub,
    Transactions,
    Scripting,
    Connection,
    Server,
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    // These mean what they do in Redis's COMMAND reply.
    Write,
    ReadOnly,
    DenyOom,
    Admin,
    PubSub,
    NoScript,
    Blocking,
    Loading,
    Stale,
    SkipMonitor,
    SkipSlowlog,
    Fast,
    NoAuth,
    NoMulti,
    AllowBusy,
    Asking,
    NoMandatoryKeys,
    /// Not a write, but may have an effect, so it waits while writes are paused.
    MayReplicate,
    /// In the ACL category `dangerous`, as every `Admin` command is.
    Dangerous,
    /// May answer by [`Context::offload`], so its connection's next requests wait for it.
    Offloads,
    /// Runs with every shard held.
    AllShards,
    /// Changes how its connection's next requests are planned, so they wait for it.
    Session,
    /// Changes how any connection's requests are planned. Implies `AllShards` and `Session`.
    Epoch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlagSet(u32);

impl FlagSet {
    pub const fn of(mut flags: &[Flag]) -> Self {
        let mut bits = 0;
        while let [flag, rest @ ..] = flags {
            bits |= 1 << *flag as u32;
            flags = rest;
        }
        Self(bits)
    }

    #[inline]
    pub fn has(self, flag: Flag) -> bool {
        self.0 & 1 << flag as u32 != 0
    }

    #[inline]
    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn complement(self) -> Self {
        Self(!self.0)
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
