//! `pinion check` and `pinion export`, which work on the files of a server that is stopped.

mod check;
mod dataset;
mod export;
mod source;
mod unsupported;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify a snapshot, a log, or both in a server's directory
    #[command(after_help = "Examples:\n  pinion check /var/lib/pinion\n  pinion check dump.rdb")]
    Check(check::Options),
    /// Write a log or a snapshot as files that Redis or Valkey starts from
    #[command(
        after_help = "Examples:\n  pinion export /var/lib/pinion /var/lib/redis/dump.rdb\n  \
        pinion export --format aof --dialect valkey /var/lib/pinion /var/lib/valkey/appendonlydir"
    )]
    Export(export::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        crate::progress::show_warnings()?;
        match self {
            Self::Check(options) => options.run(),
            Self::Export(options) => options.run().map(|()| ExitCode::SUCCESS),
        }
    }
}
