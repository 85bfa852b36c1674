//! Where a server is, and whether two addresses mean the same one.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use crate::is_host;

/// An IP address or host name, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads what `Display` writes.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let (host, port) = name.rsplit_once(':')?;
        Self::parse(host.trim_matches(['[', ']']), port)
    }

    pub fn parse(host: &str, port: &str) -> Option<Self> {
        let port = port.parse().ok().filter(|&port| port > 0)?;
        is_host(host).then(|| Self { host: host.into(), port })
    }

    pub(super) fn is_name(&self) -> bool {
        self.host.parse::<IpAddr>().is_err()
    }
}

/// `host:port`, with brackets around an IPv6 address.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The last address that each host name resolved to.
#[derive(Default)]
pub(super) struct Names(BTreeMap<String, Lookup>);

#[derive(Default)]
struct Lookup {
    ip: Option<IpAddr>,
    is_running: bool,
}

impl Names {
    /// Look-ups that may run at once. Each takes a thread of the driver's.
    const MAX_RUNNING: usize = 64;

    pub fn ip(&self, address: &Address) -> Option<IpAddr> {
        address.host.parse().ok().or_else(|| self.0.get(&address.host)?.ip)
    }

    pub fn same(&self, one: &Address, other: &Address) -> bool {
        one.port == other.port
            && (one.host.eq_ignore_ascii_case(&other.host)
                || self.ip(one).is_some_and(|ip| self.ip(other) == Some(ip)))
    }

    /// Returns whether a look-up should start.
    pub fn begin(&mut self, name: &str) -> bool {
        self.0.values().filter(|lookup| lookup.is_running).count() < Self::MAX_RUNNING
            && !std::mem::replace(&mut self.0.entry(name.into()).or_default().is_running, true)
    }

    /// Returns whether the name has a new address.
    pub fn record(&mut self, name: &str, found: Option<IpAddr>) -> bool {
        let earlier = self.0.remove(name).and_then(|lookup| lookup.ip);
        let ip = found.or(earlier);
        if ip.is_some() {
            self.0.insert(name.into(), Lookup { ip, is_running: false });
        }
        ip != earlier
    }
}
