//! `pinion cluster` and `pinion placement`.

mod local;
pub(crate) mod node;
mod placement;
mod plan;
mod process;
mod rebalance;
mod status;
pub(crate) mod topology;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start, inspect and rebalance a cluster
    #[command(subcommand)]
    Cluster(Box<Action>),
    /// Show how ways of sharding would spread and move your keys
    #[command(after_help = "Examples:\n  redis-cli --scan | pinion placement --from 3 --to 4\n  \
        pinion placement keys.csv --column key --from 8 --to 12")]
    Placement(placement::Options),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start a cluster on this machine, or start a stopped one again
    #[command(after_help = "Examples:\n  pinion cluster up\n  \
        pinion cluster up --masters 4 --replicas 0 -- --cluster-node-timeout 2000")]
    Up(local::Up),
    /// Stop the nodes that `up` started, and keep their data
    Down(local::Down),
    /// Draw a cluster's slots, roles and lag, and fail if something is wrong
    Status(status::Options),
    /// Move slots until each master has its share
    #[command(after_help = "Examples:\n  pinion cluster rebalance 127.0.0.1:7000 --dry-run\n  \
        pinion cluster rebalance 127.0.0.1:7000 --weight 127.0.0.1:7002=0")]
    Rebalance(rebalance::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Cluster(action) => action.run(),
            Self::Placement(options) => options.run().map(|()| ExitCode::SUCCESS),
        }
    }
}

impl Action {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Status(options) => return options.run(),
            Self::Up(_) if crate::tls::is_asked_for() => {
                anyhow::bail!("`up` starts a cluster without TLS, and takes no TLS options")
            }
            Self::Up(options) => options.run()?,
            Self::Down(options) => options.run()?,
            Self::Rebalance(options) => options.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
