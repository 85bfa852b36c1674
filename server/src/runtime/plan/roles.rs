//! The few commands that planning must recognise.

use pinion_engine::{Flag, Group, Registered, Registry};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
    Select,
    Reset,
    Quit,
    Ping,
    Debug,
    ClientReply,
    /// SUBSCRIBE and its kin.
    Subscription,
}

impl Role {
    /// Whether it is queued inside MULTI, rather than run.
    #[inline]
    pub fn is_queued(self) -> bool {
        !matches!(
            self,
            Self::Multi | Self::Exec | Self::Discard | Self::Watch | Self::Reset | Self::Quit
        )
    }

    /// Whether CLIENT REPLY cannot silence it.
    pub fn always_replies(self) -> bool {
        matches!(self, Self::ClientReply | Self::Subscription | Self::Reset)
    }

    pub fn is_for_subscribers(self) -> bool {
        matches!(self, Self::Subscription | Self::Ping | Self::Quit | Self::Reset)
    }
}

/// By the id of each command: its role, and whether it [`Roles::counts_clients`].
pub struct Roles(Vec<(Role, bool)>);

impl Roles {
    pub fn new(commands: &Registry) -> Self {
        let role = |command: &Registered| match command.name {
            "multi" => Role::Multi,
            "exec" => Role::Exec,
            "discard" => Role::Discard,
            "watch" => Role::Watch,
            "unwatch" => Role::Unwatch,
            "select" => Role::Select,
            "reset" => Role::Reset,
            "quit" => Role::Quit,
            "ping" => Role::Ping,
            "client|reply" => Role::ClientReply,
            _ if command.parent_name() == "debug" => Role::Debug,
            _ if command.has(Flag::PubSub) && command.has(Flag::Session) => Role::Subscription,
            _ => Role::Plain,
        };
        let counts_clients = |command: &Registered| {
            matches!(command.name, "exec" | "info" | "client|list")
                || command.group == Group::Scripting
                || command.group == Group::PubSub && !command.has(Flag::Session)
        };
        Self(commands.all().map(|command| (role(command), counts_clients(command))).collect())
    }

    #[inline]
    pub fn of(&self, command: &Registered) -> Role {
        self.0[command.id].0
    }

    /// Whether a command may count subscribers or blocked clients.
    #[inline]
    pub fn counts_clients(&self, command: &Registered) -> bool {
        self.0[command.id].1
    }
}
