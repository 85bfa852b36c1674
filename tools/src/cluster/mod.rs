//! `pinion cluster`, `pinion placement` and `pinion join`.

mod apply;
mod join;
mod local;
pub(crate) mod node;
mod placement;
mod plan;
mod process;
mod rebalance;
mod retry;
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
    /// Write a new server's configuration file, with the master that the sentinels name
    #[command(after_help = "Example:\n  pinion join pinion.conf --as c:6379 --master-name main \
        --sentinels a:26379,b:26379,c:26379")]
    Join(join::Options),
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
    /// Form, grow or shrink a cluster until it has just these shards, with even shares
    #[command(
        after_help = "Example:\n  pinion cluster apply a:6379,b:6379 c:6379,d:6379 e:6379,f:6379"
    )]
    Apply(apply::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Join(options) => options.run().map(|()| ExitCode::SUCCESS),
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
            Self::Apply(options) => options.run()?,
            Self::Rebalance(options) => options.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
