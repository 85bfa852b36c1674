//! The `pinion-bench` command.

use clap::Parser;
use pinion_bench::{compare, run};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Measures Pinion and other RESP servers.
#[derive(Parser)]
#[command(name = "pinion-bench", version)]
enum Command {
    Run(run::Options),
    Compare(Box<compare::Options>),
}

fn main() -> anyhow::Result<()> {
    let command = Command::parse();
    // Thousands of connections need more than the usual soft limit, here and in the servers.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    match command {
        Command::Run(options) => run::run(&options),
        Command::Compare(options) => compare::compare(&options),
    }
}
