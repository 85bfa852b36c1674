//! `pinion`, the command line for operators.

mod analyze;
mod backup;
mod cache;
mod cluster;
mod connection;
mod destination;
mod fleet;
mod input;
mod login;
mod operate;
mod output;
mod persistence;
mod progress;
mod server;
mod table;
mod text;
mod time;
mod tls;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

/// The readers of other people's text, for their fuzz targets.
pub mod parsers {
    pub use crate::cluster::topology::Topology;
    pub use crate::server::ServerUrl;
    pub use crate::table::Table;
    pub use crate::text::open as open_text;
    pub use crate::time::parse as parse_time;
}

const EXIT_USAGE: u8 = 2;

/// Tools for the operators of Pinion servers.
#[derive(Parser)]
#[command(name = "pinion", version, disable_help_flag = true, arg = login::help_option())]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    login: login::Options,
    #[command(flatten)]
    tls: tls::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Persistence(persistence::Command),
    #[command(flatten)]
    Backup(backup::Command),
    /// Show memory by key prefix and type, the spread of TTLs, and the largest keys
    #[command(
        after_help = "Examples:\n  pinion analyze dump.rdb\n  pinion analyze -p 7000 --depth 2"
    )]
    Analyze(Box<analyze::Options>),
    #[command(flatten)]
    Cache(cache::Command),
    #[command(flatten)]
    Cluster(cluster::Command),
    #[command(flatten)]
    Operate(operate::Command),
}

/// The whole of `pinion`.
pub fn main() -> ExitCode {
    let CommandLine { command, tls, .. } = match CommandLine::try_parse_from(login::install()) {
        Ok(line) => line,
        Err(error) if error.use_stderr() => {
            eprint!("{}", server::hide_logins(error.to_string()));
            return ExitCode::from(EXIT_USAGE);
        }
        Err(help) => help.exit(),
    };
    let result = tls.install().and_then(|()| match command {
        Command::Persistence(command) => command.run(),
        Command::Backup(command) => command.run(),
        Command::Analyze(options) => options.run().map(|()| ExitCode::SUCCESS),
        Command::Cache(command) => command.run(),
        Command::Cluster(command) => command.run(),
        Command::Operate(command) => command.run(),
    });
    result.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough. An error from elsewhere has a context around it.
        let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
        if outermost.is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            eprintln!("pinion: {}", server::hide_logins(format!("{error:#}")));
        }
        ExitCode::FAILURE
    })
}
