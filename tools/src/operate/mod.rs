//! The subcommands for running a server: `ping`, `top`, `doctor` and `completions`.

mod doctor;
mod ping;
mod top;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check that a server is healthy or, with --ready, fit for clients.
    Ping(Box<ping::Options>),
    /// Show a server's load, rates, latency, memory and replication, live.
    Top(Box<top::Options>),
    /// Check this host and a server's configuration, and say what to change.
    #[command(arg = crate::login::renamed_user_option())]
    Doctor(doctor::Options),
    /// Print the script that completes `pinion` in a shell.
    Completions { shell: Shell },
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Ping(options) => options.run().map(|()| ExitCode::SUCCESS),
            Self::Top(options) => top::run(&options),
            Self::Doctor(options) => doctor::run(options),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut crate::CommandLine::command(),
                    "pinion",
                    &mut script,
                );
                io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
