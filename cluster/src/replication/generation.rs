//! Telling how old another server is, since that limits what it can be sent.
//!
//! How a Redis replica introduces itself to its master does not tell its version. So the master connects
//! to such a replica as a client, and sends it some commands without their arguments. A server
//! answers "unknown command" before it asks for a password, so this needs none and changes nothing.

use std::fmt;

/// The servers that read the same snapshots and commands, from the oldest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// And 6.0.
    Redis5_0,
    Redis6_2,
    Redis7_0,
    /// And Redis up to 8.6, and Valkey. It needs other words than `Current` only once
    /// arrays, XNACK or idempotent producers are in use.
    Redis7_2,
    /// Pinion, and Redis 8.8 or later.
    #[default]
    Current,
}

impl Generation {
    /// Commands, each with the first generation that has it. Two for each where there are two,
    /// since one might have been renamed.
    pub const PROBES: [(&str, Self); 7] = [
        ("LMOVE", Self::Redis6_2),
        ("SMISMEMBER", Self::Redis6_2),
        ("LMPOP", Self::Redis7_0),
        ("SINTERCARD", Self::Redis7_0),
        ("WAITAOF", Self::Redis7_2),
        ("XNACK", Self::Current),
        ("ARSET", Self::Current),
    ];

    /// Judges by the texts of the errors that [`Self::PROBES`] got, in their order.
    pub fn from_probes(errors: &[String]) -> Self {
        let known = Self::PROBES.iter().zip(errors);
        let known = known.filter(|(_, error)| !error.starts_with("ERR unknown command"));
        known.map(|((_, generation), _)| *generation).max().unwrap_or(Self::Redis5_0)
    }

    /// Judges by INFO's `redis_version`.
    pub(super) fn from_version(version: &str) -> Self {
        match version.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u32>>()[..] {
            [..=5, _, ..] | [6, 0 | 1, ..] => Self::Redis5_0,
            [6, _, ..] => Self::Redis6_2,
            [7, 0 | 1, ..] => Self::Redis7_0,
            [7, _, ..] | [8, ..8, ..] => Self::Redis7_2,
            _ => Self::Current,
        }
    }

    /// A `redis_version` that loads the snapshots which it is sent.
    pub fn version(self) -> &'static str {
        match self {
            Self::Redis5_0 => "5.0.0",
            Self::Redis6_2 => "6.2.0",
            Self::Redis7_0 => "7.0.0",
            Self::Redis7_2 => "7.4.0",
            Self::Current => "8.8.0",
        }
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Redis {:.3}", self.version())
    }
}
