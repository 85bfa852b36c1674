//! CLIENT, apart from client-side caching.

pub(super) mod control;
mod filter;
pub(super) mod list;
pub(super) mod session;

use pinion_engine::{CallerFlags, Command, Error, Flag, Group};
pub use session::client_name;

use crate::admin::Admin;
use crate::features::replication;
use crate::runtime::Client;

/// What the subcommands have in common.
const CLIENT: Command = Command {
    group: Group::Connection,
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale],
    ..Command::BASE
};

/// What the TYPE filters choose by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Normal,
    Master,
    Replica,
    PubSub,
    /// A sentinel's connection for polls, which its own CLIENT KILL TYPE must spare.
    Voter,
}

impl Kind {
    fn named(name: &[u8]) -> Result<Self, Error> {
        match &name.to_ascii_lowercase()[..] {
            b"normal" => Ok(Self::Normal),
            b"master" | b"primary" => Ok(Self::Master),
            b"slave" | b"replica" => Ok(Self::Replica),
            b"pubsub" => Ok(Self::PubSub),
            _ => Err(Error::quoting("ERR Unknown client type '", name, "'")),
        }
    }

    fn of(admin: &Admin, client: &Client) -> Self {
        if client.addresses.is_none() {
            Self::Master
        } else if replication::unsent_bytes(admin.replication, client.id).is_some() {
            Self::Replica
        } else if replication::is_polling(admin.replication, client.id) {
            Self::Voter
        } else if client.session.lock().profile.flags.contains(CallerFlags::SUBSCRIBED) {
            Self::PubSub
        } else {
            Self::Normal
        }
    }
}

/// As [`addresses`], but a master has those of its link.
fn listed_addresses(admin: &Admin, client: &Client) -> (String, String) {
    let link = replication::master_addresses(admin.replication, client.id);
    link.map_or_else(|| addresses(client), |(peer, local)| (peer.to_string(), local.to_string()))
}

/// The client's address and the server's, as Redis prints them.
pub(super) fn addresses(client: &Client) -> (String, String) {
    use pinion_net::Address::Unix;
    match &client.addresses {
        Some((_, Unix(path))) => {
            let address = format!("{}:0", path.display());
            (address.clone(), address)
        }
        Some((peer, local)) => (peer.to_string(), local.to_string()),
        None => Default::default(),
    }
}
