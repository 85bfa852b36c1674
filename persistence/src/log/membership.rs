//! What a log says of its place among the copies of a group's data.
//!
//! A copy that may succeed its master must have all that it ever acknowledged. Only the log can tell
//! whether that survived a stop, so the manifest keeps the copy's identity with how far it is to be
//! trusted. Doubt is written down by the start that finds it, or a second start would not see it.

use std::fmt;

/// What it would take for the log to lack a write that was acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The loss of the disk: each write is synced first, or the log has been closed.
    Synced,
    /// A power cut.
    Written,
    /// It may have happened. Only a new identity ends this.
    Doubtful,
}

const NAMES: [(Durability, &str); 3] = [
    (Durability::Synced, "synced"),
    (Durability::Written, "written"),
    (Durability::Doubtful, "doubtful"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub durability: Durability,
    /// One line, which means nothing to the log.
    pub identity: String,
}

impl Membership {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, identity) = text.split_once(' ')?;
        let (durability, _) = NAMES.into_iter().find(|(_, known)| *known == name)?;
        Some(Self { durability, identity: identity.into() })
    }

    /// Follows a start, after which records are written again.
    pub(super) fn reopen(&mut self, has_rebooted: bool) {
        self.durability = match self.durability {
            Durability::Written if has_rebooted => Durability::Doubtful,
            Durability::Synced => Durability::Written,
            unchanged => unchanged,
        };
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = NAMES.iter().find(|(durability, _)| *durability == self.durability);
        write!(f, "{} {}", name.expect("each has a name").1, self.identity)
    }
}
