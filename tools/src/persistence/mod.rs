//! `pinion check`, `pinion export` and `pinion log`, which work on a server's files.

mod check;
mod dataset;
mod export;
mod list;
mod moment;
mod source;
mod unsupported;

use std::process::ExitCode;

pub(crate) use dataset::Dataset;
pub(crate) use source::Source;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify a snapshot, a log, or both in a server's directory
    #[command(after_help = "Examples:\n  pinion check /var/lib/pinion\n  pinion check dump.rdb")]
    Check(check::Options),
    /// Write the data, or what it was at an earlier time, as files that any server starts from
    #[command(
        after_help = "Examples:\n  pinion export /var/lib/pinion /var/lib/redis/dump.rdb\n  \
        pinion export --until 2030-01-31T09:30:00Z /var/lib/pinion earlier.rdb\n  \
        pinion export --format aof --dialect valkey /var/lib/pinion /var/lib/valkey/appendonlydir"
    )]
    Export(export::Options),
    /// List the writes in a log and its history, with their times. The server may run
    #[command(arg = crate::tls::renamed_key_option().hide(true))]
    #[command(
        after_help = "Each line has a time, a place for `pinion export --before`, a database \
        and a command.\n\nExamples:\n  pinion log /var/lib/pinion --command flushall\n  \
        pinion log /var/lib/pinion --key 'user:42:*' --since '10m ago'"
    )]
    Log(list::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        crate::progress::show_warnings()?;
        match self {
            Self::Check(options) => options.run(),
            Self::Log(options) => options.run().map(|()| ExitCode::SUCCESS),
            Self::Export(options) => options.run().map(|()| ExitCode::SUCCESS),
        }
    }
}
