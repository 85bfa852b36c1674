//! Snapshots, the log and recovery.
//!
//! | Module | Holds |
//! |---|---|
//! | [`rdb`] | Redis's snapshot format, and [`commands`] those that carry it, such as DUMP |
//! | [`log`] | Pinion's own log, over a real or a simulated [`disk`] |
//! | [`redis_aof`] | Redis's append-only files, for imports and exports |
//! | [`foreign`] | Which of the files in a directory a start takes |
//! | [`replay`] | The loops that turn those files into data |
//! | [`backup`] | The index of a cluster's backup |

pub mod backup;
pub mod commands;
pub mod disk;
pub mod foreign;
pub mod log;
pub mod rdb;
pub mod redis_aof;
pub mod replay;
