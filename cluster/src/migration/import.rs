//! The target's side. It remembers nothing across a restart or a failover but which moves it has taken.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Take the slots.
    Commit,
    /// Take them never, unless that has happened.
    Settle,
}

/// What the target has of the import that an order names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    /// Every key that was sent.
    Intact,
    /// Less, as after a flush.
    Damaged,
    /// Nothing: the import has ended, or never began in this process.
    Absent,
}

/// Whether the target has taken the slots, once it has carried out its [`Decision`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Taken,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Claim the slots durably, then show their keys.
    Claim,
    /// End the import and delete its keys.
    Discard,
    Nothing,
}

pub fn decide(order: Order, staging: Staging) -> Decision {
    match (order, staging) {
        (_, Staging::Absent) => Decision::Nothing,
        (Order::Commit, Staging::Intact) => Decision::Claim,
        (Order::Commit, Staging::Damaged) | (Order::Settle, _) => Decision::Discard,
    }
}
