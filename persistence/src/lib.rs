//! Snapshots, the log and recovery.

pub mod commands;
pub mod disk;
pub mod foreign;
pub mod log;
pub mod rdb;
pub mod redis_aof;
pub mod replay;
