//! The CLUSTER subcommands about membership and ownership.

pub mod debug;
pub mod membership;
pub mod ownership;
pub mod reports;

use pinion_engine::{Arity, Command, Flag, Group};

const REPORT: Command = Command {
    group: Group::Cluster,
    arity: Arity::Exactly(2),
    flags: &[Flag::Loading, Flag::Stale],
    ..Command::BASE
};

const ORDER: Command = Command { flags: &[Flag::Admin, Flag::Stale, Flag::Epoch], ..REPORT };
