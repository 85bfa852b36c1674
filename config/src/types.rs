//! The values that directives hold, beyond numbers and text.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

/// An enum whose variants have names in the configuration.
pub(crate) trait Named: Copy + PartialEq + 'static {
    const NAMES: &[(&str, Self)];
}

macro_rules! named_enums {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),+ $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            /// The value as a configuration file spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl Named for $name {
            const NAMES: &[(&str, Self)] = &[$(($text, Self::$variant)),+];
        }

        /// The first variant. A directive's default is in the table.
        impl Default for $name {
            fn default() -> Self {
                Self::NAMES[0].1
            }
        }
    )*};
}

named_enums! {
    /// How the cores wait for sockets.
    IoBackend { Auto = "auto", IoUring = "io_uring", Epoll = "epoll" }

    /// The least severe message that is logged.
    LogLevel {
        Debug = "debug", Verbose = "verbose", Notice = "notice", Warning = "warning",
        Nothing = "nothing",
    }

    /// The form of the log's lines.
    LogFormat { Legacy = "legacy", Logfmt = "logfmt", Json = "json" }

    /// The form of the time in the log.
    TimestampFormat { Legacy = "legacy", Iso8601 = "iso8601", Milliseconds = "milliseconds" }

    /// Where syslog files the server's messages.
    SyslogFacility {
        User = "user", Local0 = "local0", Local1 = "local1", Local2 = "local2", Local3 = "local3",
        Local4 = "local4", Local5 = "local5", Local6 = "local6", Local7 = "local7",
    }

    /// The init system that is told when the server is ready.
    Supervised { Upstart = "upstart", Systemd = "systemd", Auto = "auto", No = "no" }

    /// Who may do something dangerous. `Local` means loopback and Unix socket clients.
    Permission { No = "no", Yes = "yes", Local = "local" }

    /// The channels that a new ACL user may use.
    PubsubDefault { AllChannels = "allchannels", ResetChannels = "resetchannels" }

    /// Whether a TLS client must show a certificate.
    TlsClientAuth { No = "no", Yes = "yes", Optional = "optional" }

    /// The field of a client's certificate that names its ACL user.
    CertificateUser { CommonName = "CN", Uri = "URI", Off = "off" }

    /// Which keys make room at `maxmemory`.
    MaxmemoryPolicy {
        VolatileLru = "volatile-lru", VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random", VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllkeysLru = "allkeys-lru", AllkeysLfu = "allkeys-lfu", AllkeysRandom = "allkeys-random",
        AllkeysLrm = "allkeys-lrm", NoEviction = "noeviction",
    }

    /// When the log is synced to disk.
    AppendFsync { EverySec = "everysec", Always = "always", No = "no" }

    /// Whether a master and its replicas guard against losing writes in a failover.
    SafeFailover { Auto = "auto", Required = "required", Off = "off" }

    /// What a cluster node puts in redirections.
    EndpointType { Ip = "ip", Hostname = "hostname", Unknown = "unknown-endpoint" }
}

impl MaxmemoryPolicy {
    /// Whether keys record how often they are used, rather than when.
    pub fn counts_uses(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllkeysLfu)
    }

    /// Whether only a change to a key counts as a use of it.
    pub fn ignores_reads(self) -> bool {
        matches!(self, Self::VolatileLrm | Self::AllkeysLrm)
    }
}

impl Permission {
    /// Whether a client has the permission.
    pub fn allows(self, client_is_local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && client_is_local)
    }
}

/// One word of `bind`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress {
    /// An address or host name; `*` is every IPv4 address and `::*` every IPv6 address.
    pub host: String,
    /// Written with a leading `-`: the server starts even if the machine lacks the address.
    pub optional: bool,
}

impl BindAddress {
    /// The address to listen on. As in Redis, a host name stands for its first IPv4 address.
    pub fn resolve(&self, port: u16) -> io::Result<SocketAddr> {
        match self.host.as_str() {
            "*" => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
            "::*" => Ok((Ipv6Addr::UNSPECIFIED, port).into()),
            host => (host, port)
                .to_socket_addrs()?
                .find(|address| address.is_ipv6() == host.contains(':'))
                .ok_or_else(|| io::ErrorKind::AddrNotAvailable.into()),
        }
    }
}

/// The master that `replicaof` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterAddress {
    pub host: String,
    pub port: u16,
}

/// Take a snapshot once `seconds` have passed and at least `changes` writes were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveRule {
    pub seconds: u64,
    pub changes: u64,
}

/// When a client with unsent output is dropped. Zero bytes means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    /// Dropped at once above this.
    pub hard_bytes: u64,
    /// Dropped after staying above this for `soft_seconds`.
    pub soft_bytes: u64,
    pub soft_seconds: u64,
}

/// `client-output-buffer-limit`, by class of client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

/// `maxmemory-clients`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientMemoryLimit {
    #[default]
    Unlimited,
    Bytes(u64),
    /// A share of `maxmemory`.
    Percent(u8),
}

bitflags::bitflags! {
    /// The SHUTDOWN options that a signal stands for.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ShutdownFlags: u8 {
        const SAVE = 1;
        const NOSAVE = 1 << 1;
        const NOW = 1 << 2;
        const FORCE = 1 << 3;
        const SAFE = 1 << 4;
        const FAILOVER = 1 << 5;
    }

    /// The versions that `tls-protocols` names.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct TlsProtocols: u8 {
        const V1_0 = 1;
        const V1_1 = 1 << 1;
        const V1_2 = 1 << 2;
        const V1_3 = 1 << 3;
    }
}
