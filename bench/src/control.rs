//! A blocking connection for the commands around a measurement.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pinion_resp::{Client, Info, Value};

use crate::load::dial_tcp;

/// How long a server may take over anything before it counts as stuck.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// A connection on which an error reply is an error.
pub struct Control(Client<TcpStream>);

impl Control {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        Ok(Self(Client::new(dial_tcp(address)?)))
    }

    pub fn call(&mut self, words: &[&str]) -> Result<Value> {
        self.call_bytes(words)
    }

    pub fn call_bytes(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Value> {
        let name = String::from_utf8_lossy(words.first().context("an empty command")?.as_ref());
        match self.0.call(words).with_context(|| format!("no reply to {name}"))? {
            Value::Error(text) => bail!("{name} failed: {}", String::from_utf8_lossy(&text)),
            reply => Ok(reply),
        }
    }

    pub fn key_count(&mut self) -> Result<u64> {
        Ok(self.call(&["DBSIZE"])?.as_integer().context("DBSIZE is not a number")?.try_into()?)
    }

    /// One field of a section of INFO.
    pub fn info(&mut self, section: &str, field: &str) -> Result<String> {
        let reply = self.call(&["INFO", section])?;
        let info = Info::new(reply.as_str().context("INFO is not text")?);
        info.get(field).with_context(|| format!("INFO {section} has no {field}"))
    }
}

/// Polls until `is_done`, and returns how long that took.
pub fn wait_for(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<Duration> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(start.elapsed())
}
