//! `pinion placement`: what ways of sharding would do to a user's keys.

mod input;
mod schemes;

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

use self::schemes::Scheme;

const MAX_SHARDS: i64 = 1024;
const MAX_VIRTUAL_NODES: i64 = 4096;

#[derive(clap::Args)]
pub struct Options {
    /// One key on each line, as `redis-cli --scan` or KEYS prints them. The default is standard input.
    file: Option<PathBuf>,
    /// How many shards there are.
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=MAX_SHARDS))]
    from: u16,
    /// How many there will be.
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=MAX_SHARDS))]
    to: u16,
    /// The points that each shard has on the ring with virtual nodes.
    #[arg(long, default_value_t = 160, value_parser = clap::value_parser!(u16).range(2..=MAX_VIRTUAL_NODES))]
    virtual_nodes: u16,
    /// Read a CSV or TSV file, and take the keys from the column with this heading.
    #[arg(long)]
    column: Option<String>,
}

impl Options {
    pub fn run(self) -> anyhow::Result<()> {
        let keys = input::read(self.file.as_deref(), self.column.as_deref())?;
        let from = usize::from(self.from);
        let to = usize::from(self.to);
        let least = 100.0 * from.abs_diff(to) as f64 / from.max(to) as f64;
        let mut text = format!(
            "{} distinct keys, from {from} to {to} shards. An even spread must move {least:.1}%.\n\n",
            keys.len()
        );
        writeln!(
            text,
            "{:40}  {:>6}  {:>11}  {:>10}",
            "scheme", "moved", "skew before", "skew after"
        )?;
        let rings = [1, self.virtual_nodes].map(|points| Scheme::Ring { points });
        for scheme in [Scheme::Modulo].into_iter().chain(rings).chain([Scheme::Slots]) {
            let schemes::Effect { moved, skews: [before, after] } = scheme.effect(&keys, from, to);
            let name = scheme.name();
            let percent = moved * 100.0;
            writeln!(text, "{name:40}  {percent:>5.1}%  {before:>11.2}  {after:>10.2}")?;
        }
        writeln!(
            text,
            "\nSkew is the fullest shard's keys over the average. Only slots honour {{hash tags}}."
        )?;
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}
