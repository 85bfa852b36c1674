//! Whom a command runs for.

use pinion_resp::Protocol;

/// What CLIENT ID reports. Never reused.
pub type ClientId = u64;

/// The address of a client, for what is sent to it outside its replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Recipient {
    pub id: ClientId,
    /// The core that has the client's connection.
    pub core: u32,
    /// The connection's number on that core.
    pub connection: u32,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct CallerFlags: u32 {
        const IN_TRANSACTION = 1;
        const IN_SCRIPT = 1 << 1;
        /// The request comes from a log or a master. Nothing expires for it and nothing blocks.
        const REPLAY = 1 << 2;
        /// Reads do not count as uses of a key.
        const NO_TOUCH = 1 << 3;
        /// The keys that this request reads are remembered for invalidation.
        const TRACKS_READS = 1 << 4;
        /// The client has a subscription.
        const SUBSCRIBED = 1 << 5;
        /// [`crate::Host::permit`] would allow any command, so it need not be asked.
        const UNRESTRICTED = 1 << 6;
        /// CLIENT IMPORT-SOURCE: while the server is in import mode, nothing expires for it.
        const IMPORT_SOURCE = 1 << 7;
        /// A script or a transaction, whose client's earlier writes may be on their way to the replicas'
        /// stream and the log.
        const FOLLOWS_WRITES = 1 << 11;
        /// READONLY: a cluster replica may answer reads of its master's slots.
        const READS_REPLICA = 1 << 12;
        /// The request follows ASKING.
        const ASKING = 1 << 13;
        /// The client is connected over TLS, so it is redirected to TLS ports.
        const TLS = 1 << 14;
        /// The request was run by a Redis master, which passes it on as its client sent it.
        const FROM_REDIS = 1 << 15;
        /// Likewise, by a master that may have read it differently than this server does.
        const FROM_OTHER = 1 << 16;
        /// The replayed request may name its command as the writer's clients did.
        const PUBLIC_NAMES = 1 << 17;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub client: Recipient,
    pub db: usize,
    pub protocol: Protocol,
    pub flags: CallerFlags,
}

impl Caller {
    /// The server itself, at work such as expiry.
    pub const SERVER: Self = Self {
        client: Recipient { id: 0, core: 0, connection: 0 },
        db: 0,
        protocol: Protocol::Resp2,
        flags: CallerFlags::UNRESTRICTED,
    };

    #[inline]
    pub fn is(&self, flags: CallerFlags) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether a blocking command may wait, rather than time out at once.
    pub fn may_block(&self) -> bool {
        !self.is(CallerFlags::IN_TRANSACTION | CallerFlags::IN_SCRIPT | CallerFlags::REPLAY)
    }
}
