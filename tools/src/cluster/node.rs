//! A connection to one node, whose errors name it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use pinion_resp::Info;
use redis::{FromRedisValue, ToRedisArgs};

use super::topology::Topology;
use crate::connection::Connection;
use crate::server::{ServerUrl, explain};

/// How long a node may take to answer.
pub const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(20);

pub struct Node {
    pub url: ServerUrl,
    connection: Connection,
}

impl Node {
    pub fn connect(url: &ServerUrl, timeout: Duration) -> anyhow::Result<Self> {
        let connection = url.connect(timeout).with_context(|| format!("cannot reach {url}"))?;
        Ok(Self { url: url.clone(), connection })
    }

    /// Sends the words of `command`, then the `arguments`.
    pub fn call<R: FromRedisValue>(
        &mut self,
        command: &str,
        arguments: impl ToRedisArgs,
    ) -> anyhow::Result<R> {
        let reply = request(command, arguments).query(&mut self.connection);
        reply.map_err(explain).with_context(|| format!("{command} on {}", self.url))
    }

    /// One pipeline of `command`, with each of the `arguments` in turn.
    pub fn call_for_each<R: FromRedisValue>(
        &mut self,
        command: &str,
        arguments: impl Iterator<Item = impl ToRedisArgs>,
    ) -> anyhow::Result<Vec<R>> {
        let mut pipeline = redis::pipe();
        arguments.for_each(|argument| _ = pipeline.add_command(request(command, argument)));
        let replies = pipeline.query(&mut self.connection);
        replies.map_err(explain).with_context(|| format!("{command} on {}", self.url))
    }

    /// [`Self::call`], for a command whose reply says nothing.
    pub fn order(&mut self, command: &str, arguments: impl ToRedisArgs) -> anyhow::Result<()> {
        self.call(command, arguments)
    }

    pub fn ask<R: FromRedisValue>(&mut self, command: &str) -> anyhow::Result<R> {
        self.call(command, None::<&str>)
    }

    pub fn info(&mut self) -> anyhow::Result<Info> {
        self.ask::<String>("INFO").map(Info::new)
    }

    pub fn is_serving(&mut self) -> anyhow::Result<bool> {
        Ok(Info::new(self.ask::<String>("CLUSTER INFO")?).is("cluster_state", "ok"))
    }

    pub fn topology(&mut self) -> anyhow::Result<Topology> {
        let text: String = self.ask("CLUSTER NODES")?;
        Topology::parse(&text, &self.url)
    }
}

fn request(command: &str, arguments: impl ToRedisArgs) -> redis::Cmd {
    let mut request = redis::Cmd::new();
    request.arg(command.split(' ').collect::<Vec<_>>()).arg(arguments);
    request
}

/// Polls until `condition` holds. `description` completes "timed out waiting until".
pub fn wait_until(
    description: &str,
    mut condition: impl FnMut() -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while !condition()? {
        ensure!(Instant::now() < deadline, "timed out waiting until {description}");
        sleep(POLL_PERIOD);
    }
    Ok(())
}
