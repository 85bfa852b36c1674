//! Refusals, and how they are worded.

use pinion_engine::Error;

use super::UserName;

/// In the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
        }
    }
}

/// Why a user may not run a request, or log in.
pub struct Denial {
    pub(super) reason: Reason,
    pub(super) user: UserName,
    pub(super) command: &'static str,
    /// The command, key or channel that is refused.
    pub(super) object: Vec<u8>,
}

impl Denial {
    pub fn error(&self) -> Error {
        match self.reason {
            Reason::Auth => {
                Error::fixed("WRONGPASS invalid username-password pair or user is disabled.")
            }
            Reason::Command => Error::quoting("NOPERM ", &self.explanation(), ""),
            Reason::Key => Error::fixed("NOPERM No permissions to access a key"),
            Reason::Channel => Error::fixed("NOPERM No permissions to access a channel"),
        }
    }

    /// For a command that was allowed when it was queued.
    pub(super) fn error_in_exec(&self) -> Error {
        let permission = match self.reason {
            Reason::Auth | Reason::Command => "execute the command or subcommand",
            Reason::Key => "touch the specified keys",
            Reason::Channel => "access one of the channels used as arguments",
        };
        Error::coded(format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the \
             EXEC call. This command is no longer allowed for the following reason: no permission \
             to {permission}"
        ))
    }

    /// Names the user and the object.
    pub(super) fn explanation(&self) -> Vec<u8> {
        let verb = if self.reason == Reason::Command { "run" } else { "access" };
        let middle = format!(" has no permissions to {verb} the '");
        let user = self.user.as_bytes();
        let noun = self.reason.name().as_bytes();
        [b"User ", user, middle.as_bytes(), &self.object, b"' ", noun].concat()
    }
}
