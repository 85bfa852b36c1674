//! `pinion backup` and `pinion restore`, which work on running servers of any make.

mod download;
mod restore;
pub(crate) mod snapshot;
mod take;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a verified snapshot from a running server, or one from each master of a cluster
    #[command(after_help = "Examples:\n  pinion backup --server 192.0.2.1:6379 monday.rdb\n  \
        pinion backup -p 7000 monday/")]
    Backup(Box<take::Options>),
    /// Load a backup, or any snapshot, into a running server or a cluster of any size
    #[command(after_help = "Examples:\n  pinion restore -p 7000 monday/\n  \
        pinion restore --existing keep before-the-flush.rdb")]
    Restore(Box<restore::Options>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        crate::progress::show_warnings()?;
        match self {
            Self::Backup(options) => options.run()?,
            Self::Restore(options) => options.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
