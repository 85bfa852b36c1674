//! `pinion top`: it asks for INFO at intervals, and shows what has changed.

mod nodes;
mod screen;
mod view;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use pinion_resp::Info;

use self::nodes::Nodes;
use self::screen::Screen;
use self::view::Sample;
use crate::connection::Connection;
use crate::server::{ServerUrl, default_url, explain};
use crate::text::printable;

const TIMEOUT: Duration = Duration::from_secs(3);
const INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    /// HOST:PORT, or redis://USER:PASSWORD@HOST:PORT. The default password is $REDISCLI_AUTH.
    #[arg(default_value = default_url())]
    server: ServerUrl,
    /// The time over which rates are measured, such as 500ms.
    #[arg(long, default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Print one report and exit, as happens anyway if the output is not a terminal.
    #[arg(long)]
    once: bool,
}

fn parse_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    anyhow::ensure!(INTERVALS.contains(&interval), "it must be from 100ms to 1h");
    Ok(interval)
}

/// A connection, and the last thing that was read from it.
struct Watch {
    server: ServerUrl,
    connection: Connection,
    nodes: Nodes,
    last: Sample,
}

impl Watch {
    fn open(server: &ServerUrl) -> anyhow::Result<Self> {
        let mut connection =
            server.connect(TIMEOUT).with_context(|| format!("Cannot use {server}"))?;
        let mut nodes = Nodes::default();
        let last = sample(server, &mut connection, &mut nodes)?;
        Ok(Self { server: server.clone(), connection, nodes, last })
    }

    /// Describes the time since the last call.
    fn advance(&mut self) -> anyhow::Result<Vec<String>> {
        let now = sample(&self.server, &mut self.connection, &mut self.nodes)?;
        let before = std::mem::replace(&mut self.last, now);
        Ok(view::lines(&before, &self.last))
    }
}

fn sample(
    server: &ServerUrl,
    connection: &mut Connection,
    nodes: &mut Nodes,
) -> anyhow::Result<Sample> {
    let started = Instant::now();
    redis::cmd("PING").exec(connection).or_else(ignore_refusal).context("PING failed")?;
    let round_trip = started.elapsed();
    let text: String =
        redis::cmd("INFO").arg("all").query(connection).map_err(explain).context("INFO failed")?;
    let report = Info::new(text);
    let taken = Instant::now();
    // A node that is loading, or a user without the right, is still shown the rest.
    let nodes = report.is("cluster_enabled", "1").then(|| nodes.sample(server, connection).ok());
    Ok(Sample { report, taken, round_trip, nodes: nodes.flatten().unwrap_or_default() })
}

/// A server that is loading refuses PING, and is still worth watching.
fn ignore_refusal(error: redis::RedisError) -> anyhow::Result<()> {
    if error.is_io_error() { Err(explain(error)) } else { Ok(()) }
}

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let mut watch = Watch::open(&options.server)?;
    if options.once || !io::stdout().is_terminal() {
        std::thread::sleep(options.interval);
        writeln!(io::stdout(), "{}\n{}", options.server, watch.advance()?.join("\n"))?;
    } else {
        show(watch, options)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs until the user leaves. It outlasts a restart of the server.
fn show(watch: Watch, options: &Options) -> io::Result<()> {
    let screen = Screen::enter()?;
    let mut watch = Ok(watch);
    let title = format!("{}   (q quits)", options.server);
    let mut lines = Vec::new();
    while screen.show(&title, &lines, options.interval)? {
        lines = Vec::new();
        watch = match watch {
            Ok(mut watch) => watch.advance().map(|new| lines = new).map(|()| watch),
            Err(_) => Watch::open(&options.server),
        };
        lines.extend(watch.as_ref().err().map(|error| printable(format!("{error:#}"))));
    }
    Ok(())
}
