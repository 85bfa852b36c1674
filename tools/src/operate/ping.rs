//! `pinion ping`, for probes that run a command.
//!
//! A server is *healthy* if it answers at all: restarting one that is loading, is busy with a script
//! or has a full disk would only do harm. It is *ready* if clients should be sent to it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use pinion_resp::Info;
use redis::ConnectionAddr;

use crate::connection::Connection;
use crate::server::{ServerUrl, default_url, explain};

#[derive(clap::Args)]
#[command(after_help = "The exit status is 0 if the check passes, and otherwise 1.")]
pub struct Options {
    /// HOST:PORT, or redis://USER:PASSWORD@HOST:PORT.
    #[arg(default_value = default_url())]
    server: ServerUrl,
    /// The server's Unix socket, instead of its port.
    #[arg(short, long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Fail while it is loading, or is a replica that has never synced. This needs its password.
    #[arg(long)]
    ready: bool,
    /// How long to wait for each answer.
    #[arg(long, default_value = "2s", value_parser = parse_timeout)]
    timeout: Duration,
}

fn parse_timeout(text: &str) -> anyhow::Result<Duration> {
    Some(humantime::parse_duration(text)?).filter(|it| !it.is_zero()).context("it must be above 0")
}

impl Options {
    pub fn run(self) -> anyhow::Result<()> {
        let server = match self.socket {
            Some(path) => ServerUrl(self.server.0.set_addr(ConnectionAddr::Unix(path))),
            None => self.server,
        };
        let check = if self.ready { readiness } else { health };
        let verdict = server.connect(self.timeout).and_then(|mut it| check(&mut it));
        println!("{server}: {}", verdict.with_context(|| server.to_string())?);
        Ok(())
    }
}

fn health(connection: &mut Connection) -> anyhow::Result<&'static str> {
    match redis::cmd("PING").exec(connection) {
        // A server that is full says so to any request, and then hangs up.
        Err(error) if error.code().is_none() => Err(explain(error)),
        _ => Ok("healthy"),
    }
}

fn readiness(connection: &mut Connection) -> anyhow::Result<&'static str> {
    let info: String = redis::cmd("INFO").query(connection).map_err(explain)?;
    match obstacle(&Info::new(info)) {
        Some(reason) => bail!("not ready: {}", reason.escape_debug()),
        None => Ok("ready"),
    }
}

/// Pinion gives the verdict of its `/readyz`. That of another server is worked out here.
fn obstacle(info: &Info) -> Option<&str> {
    if info.has("ready") {
        info.is("ready", "0").then(|| info.text("ready_reason").unwrap_or_default())
    } else if info.is("loading", "1") {
        Some("loading")
    } else {
        let is_unsynced = info.is("master_link_down_since_seconds", "-1");
        is_unsynced.then_some("it has not synced with its master")
    }
}
