//! What any core may know about a connection, and the list of all.

#![allow(unsafe_code)]

mod account;
mod departures;
mod list;
mod seat;
mod user_name;

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use pinion_engine::{CallerFlags, ClientId, Registered};
use pinion_net::Address;
use pinion_resp::Protocol;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use self::account::{Account, Entry};
pub use self::departures::Departures;
pub use self::list::Clients;
pub use self::seat::Seat;
pub use self::user_name::UserName;

bitflags::bitflags! {
    /// States that last until a command ends them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modes: u16 {
        const AUTHENTICATED = 1;
        const REPLY_OFF = 1 << 1;
        const MONITOR = 1 << 2;
        /// Client-side caching is on, in any of its forms.
        const TRACKING = 1 << 3;
        const NO_EVICT = 1 << 4;
        /// The connection closes once its replies are sent.
        const QUITTING = 1 << 5;
        /// CLIENT CAPA redirect: a replica outside a cluster sends the client to its master.
        const FOLLOWS_REDIRECTS = 1 << 6;
    }

    /// Requests that apply to the next command, or to the next transaction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct OneShot: u8 {
        const SKIP_REPLY = 1;
        /// CLIENT CACHING: inverts `TRACKS_READS`.
        const INVERT_TRACKING = 1 << 1;
        const ASKING = 1 << 2;
        /// A shard has redirected a command of the open transaction.
        const REDIRECTED = 1 << 3;
    }
}

/// The part of a session that planning reads. The connection's core keeps a copy, and renews it
/// after each command with [`pinion_engine::Flag::Session`].
#[derive(Clone, Default)]
pub struct Profile {
    pub protocol: Protocol,
    /// Of these, a session sets `NO_TOUCH`, `TRACKS_READS`, `SUBSCRIBED`, `READS_REPLICA` and
    /// `IMPORT_SOURCE`. The others say where the connection comes from.
    pub flags: CallerFlags,
    pub modes: Modes,
    pub user: UserName,
}

/// What a client's commands have set.
#[derive(Default)]
pub struct Session {
    pub profile: Profile,
    /// Taken by the core when it renews the profile.
    pub one_shot: OneShot,
    /// Likewise. Planning itself follows a plain SELECT.
    pub selected_db: Option<usize>,
    pub name: Vec<u8>,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
    /// The commands that its scripts have called, as far as the shards have reported them.
    pub script_calls: u64,
    /// Sums of [`kept_bytes`].
    pub subscription_bytes: usize,
    pub prefix_bytes: usize,
}

/// About what it takes to keep a name for a client, which is indexed both ways.
pub fn kept_bytes(name: &[u8]) -> usize {
    2 * (name.len() + 48)
}

/// What the connection's core last reported, for CLIENT LIST.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// On the steady clock, as is [`Client::created_ms`].
    pub last_active_ms: i64,
    pub last_command: Option<&'static Registered>,
    pub db: usize,
    /// How many commands are queued, inside MULTI.
    pub queued: Option<usize>,
    pub queued_bytes: usize,
    /// What the shards keep of the names that it watches, subscribes to or tracks.
    pub name_bytes: usize,
    pub input_bytes: usize,
    pub input_capacity: usize,
    pub unsent_bytes: usize,
    /// Whether it waits for a pause to end.
    pub paused: bool,
    pub blocked: bool,
    pub total_received_bytes: u64,
    pub total_sent_bytes: u64,
    pub total_commands: u64,
    /// Whether [`Clients`] has it among the notable ones. Only that sets it.
    pub is_noted: bool,
}

impl Activity {
    /// The memory that the connection holds.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Client>() + self.input_capacity + self.passing_bytes()
    }

    /// The part of that which most connections lack most of the time.
    #[inline]
    fn passing_bytes(&self) -> usize {
        self.queued_bytes + self.name_bytes + self.unsent_bytes
    }
}

/// What becomes of the output of a connection that is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    Nothing,
    /// The last few replies are sent, and a backlog is dropped. For a close that the peer has not
    /// asked for, which is often meant to free that memory.
    Little,
    All,
}

pub struct Client {
    pub id: ClientId,
    pub seat: Seat,
    /// Its own address and the server's. A feed has none.
    pub addresses: Option<(Address, Address)>,
    pub created_ms: i64,
    pub session: Mutex<Session>,
    pub activity: Mutex<Activity>,
    /// The socket, which the core clears before it closes it.
    pub descriptor: Mutex<Option<RawFd>>,
    /// Set once it is closed or killed, from when it is no longer listed.
    pub gone: AtomicBool,
}

impl Client {
    pub fn is_local(&self) -> bool {
        self.addresses.as_ref().is_none_or(|(peer, _)| is_local(peer))
    }

    /// Asks the kernel, since the client's core may not have seen the hang-up yet.
    pub fn is_connected(&self) -> bool {
        let descriptor = self.descriptor.lock();
        let Some(raw) = descriptor.filter(|_| !self.gone.load(Relaxed)) else { return false };
        // SAFETY: the socket stays open while its descriptor is set, and the lock is held.
        let socket = unsafe { BorrowedFd::borrow_raw(raw) };
        let hang_up = &mut [PollFd::new(&socket, PollFlags::RDHUP)];
        poll(hang_up, Some(&Timespec::default())) != Ok(1)
    }
}

pub fn is_local(peer: &Address) -> bool {
    match peer {
        Address::Tcp(address) => address.ip().to_canonical().is_loopback(),
        Address::Unix(_) => true,
    }
}
