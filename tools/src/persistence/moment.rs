//! `--until` and `--before`: the data as it stood earlier, from a log and its history.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use pinion_persistence::log::{Event, Place, Recovery, Stop, Timeline, Unknown};
use pinion_persistence::replay::Listing;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::dataset::Dataset;
use super::source::Source;
use crate::time::{self, Shown};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Moment {
    /// The data just before this time: RFC 3339, Unix seconds, `5m ago` or `now`. The server may run
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<i64>,
    /// The data just before the write that `pinion log` shows at this place. The server may run
    #[arg(long, value_name = "PLACE", value_parser = parse_place)]
    before: Option<Place>,
}

fn parse_place(text: &str) -> anyhow::Result<Place> {
    let parse = |(segment, offset): (&str, &str)| {
        Some(Place { segment: segment.parse().ok()?, offset: offset.parse().ok()? })
    };
    text.trim().split_once(':').and_then(parse).context("a place looks like 12:4052")
}

impl Moment {
    pub fn is_given(&self) -> bool {
        self.until.is_some() || self.before.is_some()
    }

    /// Returns the data, without the keys that had expired by then, and words that say of when it is.
    pub fn read(&self, log: &Path, source: &Source) -> anyhow::Result<(Dataset, String)> {
        let timeline = open_timeline(log)?;
        let (stop, unix_micros) = match (self.until, self.before) {
            (Some(until), _) => (find_time(&timeline, until)?, Some(until)),
            (_, Some(place)) => find_place(&timeline, place)?,
            (None, None) => unreachable!("one is given"),
        };
        let read = |recovery: Recovery| Dataset::from_log_before(recovery, stop.before, source);
        let mut dataset = timeline.with_era(stop.era, read)??;
        unix_micros.into_iter().for_each(|micros| dataset.set_time(micros / 1000));
        let as_of = unix_micros.map(|time| format!(", as of {}", Shown(time)));
        // The log may have been turned off then, which its files do not show.
        let logged = stop.logged_micros.map(|time| format!(" (last logged at {})", Shown(time)));
        Ok((dataset, as_of.into_iter().chain(logged).collect()))
    }
}

pub fn open_timeline(log: &Path) -> anyhow::Result<Timeline> {
    // All the files of an era are open at once, and there may be hundreds.
    let files = Resource::Nofile;
    let limit = getrlimit(files);
    _ = setrlimit(files, Rlimit { current: limit.maximum, ..limit });
    Ok(Timeline::open(log)?)
}

fn find_time(timeline: &Timeline, unix_micros: i64) -> anyhow::Result<Stop> {
    let wanted = Shown(unix_micros);
    let now = time::now_micros();
    // Most likely its zone is wrong, and the export would have just what was to be left out.
    ensure!(unix_micros <= now, "{wanted} is yet to come: it is now {}", Shown(now));
    timeline.find(unix_micros)?.map_err(|unknown| match unknown {
        Unknown::Untimed => anyhow!("this log is of format 1, which has no times; use --before"),
        Unknown::TooEarly { earliest } => {
            anyhow!("{wanted} is too early: the history starts at {}", Shown(earliest))
        }
        Unknown::Gap { from, to } => anyhow!(
            "the data is not known between {} and {}, when the log was off, replaced or damaged; \
             give either of these times",
            Shown(from),
            Shown(to)
        ),
        Unknown::SetBack { to } => anyhow!(
            "{wanted} came twice, as the clock was then set back to {}; find the write with \
             `pinion log`, and use --before",
            Shown(to)
        ),
        Unknown::Damaged(ending) => anyhow!("{ending}, before {wanted}"),
    })
}

/// Also returns the time of the write.
fn find_place(timeline: &Timeline, before: Place) -> anyhow::Result<(Stop, Option<i64>)> {
    let mut era = 0;
    let mut found = None;
    timeline.walk(|event| match event {
        Event::Base { era: next, .. } => {
            era = next;
            Ok(())
        }
        Event::Record(payload) if payload.place.segment == before.segment => Listing::default()
            .read(&payload, |write| {
                if write.place == before {
                    found = Some((
                        Stop { era, before, logged_micros: None },
                        payload.stamp.map(|it| it.unix_micros),
                    ));
                }
                anyhow::Ok(())
            }),
        _ => Ok(()),
    })?;
    let Some(found) = found else { bail!("no write starts at {before}; `pinion log` lists them") };
    Ok(found)
}
