//! What is special about a sentinel's configuration.
//!
//! Sentinel has no rows: its settings are `sentinel` lines, which its state machine reads and
//! writes. It does change the defaults of some rows.

use crate::Config;

const PORT: u16 = 26379;

/// A sentinel is of no use unless its peers reach it, and it holds no data to share among threads.
pub(crate) fn with_sentinel_defaults(config: Config) -> Config {
    Config { sentinel_mode: true, port: PORT, protected_mode: false, threads: 1, ..config }
}
