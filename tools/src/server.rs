//! Naming a server, and connecting to it.

use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::builder::{TypedValueParser, ValueParserFactory};
use clap::error::ErrorKind;
use clap::{Arg, Command};
use pinion_resp::Info;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisError, RedisResult};

use crate::connection::Connection;
use crate::{login, tls};

/// OpenSSL's words for an answer that is no TLS at all.
const NOT_TLS: [&str; 3] = ["wrong version number", "record layer failure", "unexpected eof"];

const SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];
pub const DEFAULT_PORT: u16 = 6379;

pub fn default_url() -> &'static str {
    login::address_or(DEFAULT_PORT)
}

/// Where a server is, and how to log in. It is displayed without the password.
#[derive(Clone)]
pub struct ServerUrl(pub ConnectionInfo);

/// Reads `redis://[user][:password@]host[:port][/db]` or `host:port`. What it leaves out comes
/// from the options of `redis-cli`. Unlike clap's own parsers, it does not quote what it refuses.
#[derive(Clone)]
pub struct UrlParser;

impl TypedValueParser for UrlParser {
    type Value = ServerUrl;

    fn parse_ref(
        &self,
        _: &Command,
        _: Option<&Arg>,
        text: &OsStr,
    ) -> Result<ServerUrl, clap::Error> {
        ServerUrl::parse(&text.to_string_lossy())
            .map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, format!("{error}\n")))
    }
}

/// The `redis` crate is built without TLS, and so does not know the schemes that ask for it.
fn parse_url(url: &str) -> RedisResult<ConnectionInfo> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    if !["rediss", "valkeys"].contains(&scheme.to_lowercase().as_str()) {
        return url.into_connection_info();
    }
    let server = format!("redis://{rest}").into_connection_info()?;
    let ConnectionAddr::Tcp(host, port) = server.addr().clone() else { return Ok(server) };
    let insecure = rest.ends_with("#insecure");
    Ok(server.set_addr(ConnectionAddr::TcpTls { host, port, insecure, tls_params: None }))
}

impl ValueParserFactory for ServerUrl {
    type Parser = UrlParser;

    fn value_parser() -> UrlParser {
        UrlParser
    }
}

impl ServerUrl {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        const ADVICE: &str = "name a server as redis://[user][:password@]host[:port][/db], \
                              with special characters in the password percent-encoded";
        let text = text.trim();
        let url = if text.contains("://") { text.into() } else { format!("redis://{text}") };
        let server = Self(parse_url(&url).map_err(|error| anyhow!("{error}; {ADVICE}"))?);
        // The resolver would take `6380` for the address 0.0.24.236, which would get the password.
        if let Some(number) = server.host().filter(|host| host.parse::<u32>().is_ok()) {
            bail!("{number} is no host; for a port, write -p {number} or HOST:{number}");
        }
        let lacks_port = redis::parse_redis_url(&url).is_some_and(|url| url.port().is_none());
        let server = match (server.host(), login::port()) {
            (Some(host), Some(port)) if lacks_port => server.at(host, port),
            _ => server,
        };
        Ok(server.with_default_password())
    }

    /// With the password of `-a` or `REDISCLI_AUTH`, and the user of `--user`, unless it has its own.
    pub fn with_default_password(self) -> Self {
        let mut settings = self.0.redis_settings().clone();
        if let (None, Some(password)) = (settings.password(), login::password()) {
            settings = settings.set_password(password);
        }
        if let (None, Some(user)) = (settings.username(), login::user()) {
            settings = settings.set_username(user);
        }
        Self(self.0.set_redis_settings(settings))
    }

    /// Another node, which takes the same credentials.
    pub(crate) fn at(&self, host: &str, port: u16) -> Self {
        let address = match self.0.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host: host.into(), port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host.into(), port),
        };
        Self(self.0.clone().set_addr(address))
    }

    /// `None` for a Unix socket.
    pub(crate) fn host_and_port(&self) -> Option<(&str, u16)> {
        match self.0.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Some((host, *port))
            }
            _ => None,
        }
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.host_and_port().map(|(host, _)| host)
    }

    pub(crate) fn db(&self) -> i64 {
        self.0.redis_settings().db()
    }

    /// `timeout` bounds connecting, and then each read and write.
    pub fn connect(&self, timeout: Duration) -> anyhow::Result<Connection> {
        Connection::open(&self.0, timeout).map_err(|error| self.explain_first_contact(&error))
    }

    /// A port that disagrees about TLS hangs up, stays silent, or answers with nonsense.
    fn explain_first_contact(&self, error: &RedisError) -> anyhow::Error {
        let cause = explain(error.clone());
        let hung_up = error.is_connection_dropped() && !error.is_connection_refusal();
        let uses_tls = match self.0.addr() {
            ConnectionAddr::Tcp(..) => tls::is_asked_for(),
            ConnectionAddr::TcpTls { .. } => true,
            _ => return cause,
        };
        let is_garbled = NOT_TLS.iter().any(|reason| cause.to_string().contains(reason));
        if uses_tls && (hung_up || is_garbled || error.is_timeout()) {
            anyhow!("{cause}; does this port speak TLS?")
        } else if !uses_tls && (hung_up || error.kind() == redis::ErrorKind::Parse) {
            anyhow!("{cause}; if this port speaks TLS, use --tls")
        } else {
            cause
        }
    }
}

/// A failure in plain words, and once: the library gives an error itself as its source.
pub fn explain(error: RedisError) -> anyhow::Error {
    match (error.code(), error.detail()) {
        (Some("NOAUTH"), _) => anyhow!("Authentication required; use -a or set REDISCLI_AUTH"),
        (Some("WRONGPASS"), _) => anyhow!("wrong password, or the user is unknown or disabled"),
        (Some(code), Some(detail)) => anyhow!("{code} {detail}"),
        _ if error.is_timeout() => anyhow!("no answer in time"),
        _ if error.kind() == redis::ErrorKind::Parse => {
            anyhow!("the answer is not in Redis's protocol")
        }
        _ if error.is_connection_dropped() && !error.is_connection_refusal() => {
            anyhow!("the server closed the connection")
        }
        _ => anyhow!("{error}"),
    }
}

/// Whether an argument that should be something else names a server.
pub fn is_url(argument: &str) -> bool {
    let is_known = |scheme: &str| SCHEMES.contains(&scheme.to_lowercase().as_str());
    argument.split_once("://").is_some_and(|(scheme, _)| is_known(scheme))
}

/// Takes the `user:password` of any of this run's arguments out of a message that may quote them.
pub fn hide_logins(message: String) -> String {
    std::env::args_os().fold(message, |message, argument| {
        let argument = argument.to_string_lossy();
        let address = argument.split_once("://").map_or(&*argument, |(_, address)| address);
        match address.rsplit_once('@') {
            Some((login, _)) if login.contains(':') => {
                message.replace(&format!("{login}@"), "***@")
            }
            _ => message,
        }
    })
}

pub fn is_cluster_node(connection: &mut Connection) -> RedisResult<bool> {
    let info: String = redis::cmd("INFO").arg("cluster").query(connection)?;
    Ok(Info::new(info).is("cluster_enabled", "1"))
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.addr().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_the_same_however_it_is_typed() {
        for text in ["db:6380", " db:6380\r\n", "REDIS://db:6380/", "valkeys://user:pass@db:6380"] {
            assert_eq!(ServerUrl::parse(text).unwrap().host_and_port(), Some(("db", 6380)));
        }
    }

    #[test]
    fn a_port_alone_is_not_taken_for_a_host() {
        for text in ["6380", "redis://6380", "6380:6379"] {
            assert!(
                ServerUrl::parse(text).err().unwrap().to_string().contains("-p 6380"),
                "{text}"
            );
        }
    }
}
