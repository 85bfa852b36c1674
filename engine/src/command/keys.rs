//! Where a request's keys are, and what the command does to them.

use pinion_resp::Request;
use pinion_resp::number::parse_i64;

use super::Command;

/// What a command does to a key. The comments give the flags that COMMAND reports.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// `RO`: looks at metadata, such as length or existence.
    Inspect,
    /// `RO access`
    Read,
    /// `RW access`: returns the value, and may store something that it derived from it.
    ReadAndCache,
    /// `RW insert`
    Insert,
    /// `RW update`
    Update,
    /// `RW delete`: removes parts of the value without returning them.
    Trim,
    /// `RW update delete`
    UpdateTrim,
    /// `RW access update`
    ReadWrite,
    /// `RW access insert`
    ReadInsert,
    /// `RW access delete`
    Pop,
    /// `OW update`
    Overwrite,
    /// `OW insert`
    Create,
    /// `RM delete`
    Remove,
    /// `not_key`: a shard channel, which has a slot as a key does.
    Channel,
    /// `variable_flags`: one of the above, depending on the request. COMMAND INFO, which has no
    /// request, shows the second.
    Depends(fn(Request) -> Access, &'static Access),
}

/// Positions count words from the command's name, which is 0.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    One {
        position: usize,
        access: Access,
    },
    /// Every `step`th word from `first` to `last`. A negative `last` counts from the end: -1 is the
    /// last word.
    Range {
        first: usize,
        last: isize,
        step: usize,
        access: Access,
    },
    /// The word at `count_at` says how many keys follow it.
    Counted {
        count_at: usize,
        access: Access,
    },
    /// Calls back with the position of each key, and returns whether the request made sense.
    /// Clients cannot call it, so COMMAND INFO gives them the searches in its place.
    Custom(fn(Request, &mut dyn FnMut(usize, Access)) -> bool, &'static [(Search, Access)]),
}

/// How a client finds keys: one of the key specifications in COMMAND INFO.
#[derive(Clone, Copy, Debug)]
pub enum Search {
    /// As [`Keys::Range`].
    Range { first: usize, last: isize, step: usize },
    /// The word at `count_at` says how many keys follow it, `step` words apart.
    Counted { count_at: usize, step: usize },
    /// The word after a keyword, which is sought from word `from` on.
    After { keyword: &'static str, from: isize },
    /// The first half of the words after a keyword.
    HalfAfter { keyword: &'static str, from: isize },
    /// All the words after a keyword, which is sought backwards from the end. A key with the
    /// keyword's name hides those before it, so the search is marked `incomplete`.
    AllAfterLast { keyword: &'static str },
    /// The client must ask COMMAND GETKEYS.
    Unknown,
}

impl Search {
    pub const fn at(position: usize) -> Self {
        Self::Range { first: position, last: position as isize, step: 1 }
    }
}

impl Keys {
    pub fn searches(&self) -> Vec<(Search, Access)> {
        match *self {
            Self::One { position, access } => vec![(Search::at(position), access)],
            Self::Range { first, last, step, access } => {
                vec![(Search::Range { first, last, step }, access)]
            }
            Self::Counted { count_at, access } => {
                vec![(Search::Counted { count_at, step: 1 }, access)]
            }
            Self::Custom(_, searches) => searches.to_vec(),
        }
    }
}

impl Command {
    /// Calls `visit` with the position of each key in a request of valid arity, and with an access
    /// that is never [`Access::Depends`]. Returns false if the request is too malformed to tell.
    pub fn visit_keys(&self, request: Request, mut visit: impl FnMut(usize, Access)) -> bool {
        let mut visit = |position, access| match access {
            Access::Depends(decide, _) => visit(position, decide(request)),
            access => visit(position, access),
        };
        self.keys.iter().all(|keys| {
            let (positions, step, access) = match *keys {
                Keys::One { position, access } => (position..position + 1, 1, access),
                Keys::Range { first, last, step, access } => {
                    let base = if last < 0 { request.len() } else { 0 };
                    (first..base.saturating_add_signed(last + 1), step, access)
                }
                Keys::Counted { count_at, access } => {
                    let count = request.get(count_at).and_then(parse_i64);
                    let Some(Ok(count)) = count.map(u32::try_from) else { return false };
                    (count_at + 1..count_at + 1 + count as usize, 1, access)
                }
                Keys::Custom(find, _) => return find(request, &mut visit),
            };
            let within = positions.end <= request.len();
            if within {
                positions.step_by(step).for_each(|position| visit(position, access));
            }
            within
        })
    }
}
