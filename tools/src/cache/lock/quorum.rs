//! Asking several servers at once. Each has a thread, so that a stalled one delays no other.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::bail;
use redis::Cmd;

use crate::connection::Connection;
use crate::server::{ServerUrl, explain, is_cluster_node};

struct Question {
    command: Cmd,
    /// `None` is a failure.
    answers: Sender<Option<i64>>,
}

pub struct Quorum {
    servers: Vec<Sender<Question>>,
    timeout: Duration,
}

impl Quorum {
    pub fn new(servers: Vec<ServerUrl>, timeout: Duration) -> Self {
        let start = |server| {
            let (sender, questions) = mpsc::channel();
            thread::spawn(move || serve(&server, timeout, &questions));
            sender
        };
        Self { servers: servers.into_iter().map(start).collect(), timeout }
    }

    pub fn majority(&self) -> usize {
        self.servers.len() / 2 + 1
    }

    /// Whether a majority is left without `count` servers.
    pub fn can_spare(&self, count: usize) -> bool {
        self.servers.len() - count >= self.majority()
    }

    /// Sends a command to all, and yields the answers that come within the timeout. `None` is a failure.
    pub fn ask(&self, command: &Cmd) -> impl Iterator<Item = Option<i64>> + use<> {
        let (sender, answers) = mpsc::channel();
        let deadline = Instant::now() + self.timeout;
        for server in &self.servers {
            let question = Question { command: command.clone(), answers: sender.clone() };
            server.send(question).expect("a server's thread outlives the quorum");
        }
        iter::from_fn(move || {
            answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        })
    }
}

fn serve(server: &ServerUrl, timeout: Duration, questions: &Receiver<Question>) {
    let mut connection = None;
    let mut is_failing = false;
    while let Ok(question) = questions.recv() {
        // For a server that has fallen behind, only the latest question still matters.
        let Question { command, answers } = questions.try_iter().last().unwrap_or(question);
        let answer = query(server, timeout, &mut connection, &command);
        if let (Err(error), false) = (&answer, is_failing) {
            eprintln!("pinion: {server}: {error}");
        }
        is_failing = answer.is_err();
        // The asker stops listening once it has a majority.
        _ = answers.send(answer.ok());
    }
}

/// A node would grant only the locks whose names fall into its slots.
fn connect(server: &ServerUrl, timeout: Duration) -> anyhow::Result<Connection> {
    let mut connection = server.connect(timeout)?;
    match is_cluster_node(&mut connection) {
        Ok(true) => bail!("this is a node of a cluster, and a lock needs independent servers"),
        Err(error) if error.code().is_none() => Err(explain(error)),
        // A user may be allowed to lock, and not to run INFO.
        _ => Ok(connection),
    }
}

/// Keeps the connection only if all went well. Each script may be run twice.
fn query(
    server: &ServerUrl,
    timeout: Duration,
    kept: &mut Option<Connection>,
    command: &Cmd,
) -> anyhow::Result<i64> {
    let was_kept = kept.is_some();
    let mut connection = kept.take().map_or_else(|| connect(server, timeout), Ok)?;
    match command.query(&mut connection) {
        Err(error) if was_kept && error.is_connection_dropped() => {
            query(server, timeout, kept, command)
        }
        answer => answer.inspect(|_| *kept = Some(connection)).map_err(explain),
    }
}
