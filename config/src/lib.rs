//! Configuration as Redis takes it: files, the command line, and CONFIG GET, SET and REWRITE.
//!
//! A directive is one row of the table in `table/`, which has a file for each feature. The field of
//! [`Config`], its parsing, CONFIG and the manual all follow from that row. Nothing here touches a
//! running server: a change yields a new [`Config`], and the caller puts it into effect.

mod args;
mod commands;
mod definitions;
mod directive;
mod draft;
mod error;
mod files;
pub mod host;
mod line;
mod load;
mod manual;
mod origins;
mod passwords;
mod refusals;
mod rewrite;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod types;

pub use args::Startup;
pub use error::{Error, RewriteError, SetError};
pub use files::{read_file, replace_file};
pub use line::{join_words, split_comment, split_lines};
pub use passwords::FilePasswords;
pub use table::Config;
pub use types::*;

/// The words of a configuration line that follow its keyword.
pub type Words = Vec<Vec<u8>>;

/// Requests are addressed with 32-bit offsets, so larger limits cannot be honoured.
const MAX_REQUEST_BYTES: usize = 3 << 30;

impl Config {
    /// `proto-max-bulk-len`, cut to what a request can hold.
    pub fn max_bulk_bytes(&self) -> usize {
        self.proto_max_bulk_len.min(MAX_REQUEST_BYTES)
    }

    /// `client-query-buffer-limit`, cut to what a request can hold.
    pub fn max_query_bytes(&self) -> usize {
        self.client_query_buffer_limit.min(MAX_REQUEST_BYTES)
    }

    /// The port that INFO and the log name.
    pub fn reported_port(&self) -> u16 {
        if self.port == 0 { self.tls_port } else { self.port }
    }

    /// The port at which replicas and sentinels reach this server.
    pub fn replication_port(&self) -> u16 {
        if self.tls_replication && self.tls_port != 0 { self.tls_port } else { self.port }
    }

    /// The settings before any line is read.
    fn initial(sentinel_mode: bool) -> Self {
        let defaults = Self::default();
        if sentinel_mode { table::with_sentinel_defaults(defaults) } else { defaults }
    }
}

impl Default for Config {
    fn default() -> Self {
        let mut config = Self::blank();
        for directive in directive::all().iter().filter(|directive| !directive.default.is_empty()) {
            let words = directive.split_value(directive.default.as_bytes());
            (directive.set)(&mut config, &words).expect("the table's defaults are valid");
        }
        // Loading a configuration raises this to what the host can afford.
        config.threads = 1;
        config.dir = std::env::current_dir().unwrap_or_else(|_| ".".into());
        config.start_dir.clone_from(&config.dir);
        config
    }
}
