//! `pinion log`: the writes in a log and its history, a line for each.

use std::io::{self, BufWriter, Write as _};

use anyhow::ensure;
use pinion_engine::glob;
use pinion_persistence::commands::DATA_COMMANDS;
use pinion_persistence::log::Event;
use pinion_persistence::replay::{Listing, Write};
use pinion_resp::Request;

use super::moment::open_timeline;
use super::source::Source;
use crate::text::Word;
use crate::time::{self, Shown};

const MAX_WORDS: usize = 12;
const MAX_WORD_BYTES: usize = 64;
/// These name no key, and may change any.
const OF_ALL_KEYS: [&str; 3] = ["flushall", "flushdb", "swapdb"];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// Only writes to this key, or to those that match this pattern, as for KEYS. May be repeated
    #[arg(long, value_name = "PATTERN")]
    key: Vec<String>,
    /// Only this command, as it is logged: EXPIRE is PEXPIREAT, for example. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    command: Vec<String>,
    /// Only writes from this time on: RFC 3339, Unix seconds, or such as `5m ago`
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<i64>,
    /// Only writes before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<i64>,
    /// Shorten nothing
    #[arg(long)]
    full: bool,
}

impl Options {
    pub fn run(&self) -> anyhow::Result<()> {
        let timeline = open_timeline(&self.source.find_log()?)?;
        let mut out = BufWriter::new(io::stdout().lock());
        let mut listing = Listing::default();
        let mut is_first = true;
        let mut is_damaged = false;
        timeline.walk(|event| {
            match event {
                Event::Base { unix_micros: Some(time), continues: false, .. }
                    if !is_first && self.is_in_period(Some(time)) && self.command.is_empty() =>
                {
                    writeln!(out, "{} - - (all data is replaced by a snapshot)", Shown(time))?;
                }
                Event::Base { .. } => {}
                Event::Record(payload) => {
                    let time = payload.stamp.map(|stamp| stamp.unix_micros);
                    listing.read(&payload, |write| {
                        if self.is_in_period(time) && self.selects(write.request) {
                            self.print(&mut out, time, &write)?;
                        }
                        anyhow::Ok(())
                    })?;
                }
                Event::Damage(ending) => {
                    is_damaged = true;
                    log::warn!("{ending}");
                }
            }
            is_first = false;
            anyhow::Ok(())
        })?;
        out.flush()?;
        ensure!(!is_damaged, "the writes after the damage are not listed");
        Ok(())
    }

    /// A record of format 1 has no time, and is older than any that has one.
    fn is_in_period(&self, time: Option<i64>) -> bool {
        time >= self.since && self.until.is_none_or(|until| time < Some(until))
    }

    fn selects(&self, request: Request) -> bool {
        let is = |name: &str| request.word(0).eq_ignore_ascii_case(name.as_bytes());
        (self.command.is_empty() || self.command.iter().any(|name| is(name)))
            && (self.key.is_empty() || OF_ALL_KEYS.into_iter().any(is) || self.names_key(request))
    }

    fn names_key(&self, request: Request) -> bool {
        let Ok(command) = DATA_COMMANDS.resolve(request) else { return false };
        let mut is_named = false;
        command.visit_keys(request, |position, _| {
            let key = request.word(position);
            let mut patterns = self.key.iter().map(String::as_bytes);
            is_named |= patterns.any(|pattern| pattern == key || glob::matches(pattern, key));
        });
        is_named
    }

    fn print(&self, out: &mut impl io::Write, time: Option<i64>, write: &Write) -> io::Result<()> {
        match time {
            Some(time) => write!(out, "{}", Shown(time))?,
            None => write!(out, "-")?,
        }
        write!(out, " {} db{}", write.place, write.db)?;
        let (max_words, max_bytes) =
            if self.full { (usize::MAX, usize::MAX) } else { (MAX_WORDS, MAX_WORD_BYTES) };
        for word in write.request.iter().take(max_words) {
            write!(out, " {}", Word::shortened(word, max_bytes))?;
        }
        match write.request.len().saturating_sub(max_words) {
            0 => writeln!(out),
            more => writeln!(out, " ... ({more} more)"),
        }
    }
}
