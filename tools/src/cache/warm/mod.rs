//! `pinion warm`: filling a cache before it takes traffic.

mod columns;
mod file;
mod hottest;
mod json_lines;
mod target;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use target::Target;

use crate::server::{ServerUrl, default_url, is_url};

const MAX_TTL: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(clap::Args)]
pub struct Warm {
    /// A CSV file with a header, or a JSON Lines file.
    #[arg(required_unless_present = "from", requires = "ttl")]
    file: Option<std::path::PathBuf>,
    /// The server to fill, or any node of a cluster, as redis://[user][:password@]host[:port][/db].
    #[arg(short, long, value_name = "URL", default_value = default_url())]
    server: ServerUrl,
    /// The longest TTL, such as 90s or 1h. Copied keys never outlive their originals.
    #[arg(long, value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// Shortens each TTL by a random amount up to this.
    #[arg(long, value_name = "PERCENT", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=100))]
    jitter: u64,
    /// Overwrites keys that exist. They are kept otherwise, since they may be newer.
    #[arg(long)]
    replace: bool,
    /// Copies the hottest keys of this server.
    #[arg(long, value_name = "URL", conflicts_with_all = ["file", "Layout"])]
    from: Option<ServerUrl>,
    /// How many of its keys to copy.
    #[arg(long, value_name = "PERCENT", default_value_t = 20.0, conflicts_with = "file")]
    hottest: f64,
    #[command(flatten, next_help_heading = "Reading a file")]
    layout: file::Layout,
}

impl Warm {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let is_sensible = |ttl| (Duration::from_millis(1)..=MAX_TTL).contains(&ttl);
        ensure!(self.ttl.is_none_or(is_sensible), "--ttl must be from 1ms to 100 years");
        ensure!(
            self.hottest > 0.0 && self.hottest <= 100.0,
            "--hottest must be above 0, up to 100"
        );
        let names_server = self.file.as_ref().is_some_and(|file| is_url(&file.to_string_lossy()));
        ensure!(!names_server, "a URL is no file; put --from or --server before it");
        let mut target = Target::connect(self.server, self.ttl, self.jitter, self.replace)?;
        let mut bad_rows = 0;
        if let Some(path) = &self.file {
            bad_rows = file::load(path, &self.layout, &mut target)?;
        } else if let Some(source) = &self.from {
            hottest::copy(source, self.hottest, &mut target)?;
        }
        target.flush()?;
        println!("{} keys written, {} already there", target.written, target.kept);
        ensure!(target.refused == 0, "keys that the server refused: {}", target.refused);
        ensure!(bad_rows == 0, "bad rows left out: {bad_rows}");
        Ok(ExitCode::SUCCESS)
    }
}
