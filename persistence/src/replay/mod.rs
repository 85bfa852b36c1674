//! Turning stored files back into data: a snapshot, and then the commands that followed it.
//!
//! The server and the offline tools must make the same data of the same files, so both go through
//! the loops here and differ only in their [`Target`].
//!
//! A command that is unknown stops a replay before anything after it is applied: what it did cannot
//! be known, and later commands may build on it. For one that is known and fails, see [`Failures`].

mod failures;
mod listing;
mod offline;
mod slots;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use failures::{Failures, check_database, fatal};
pub use listing::{Listing, Write};
pub use offline::Offline;
use pinion_engine::{CallerFlags, Shared};
use pinion_resp::{Limits, Parsed, Parser, Request, Span, write_request};

use crate::log::{self, Payload, Place, Recovered, Recovery};
use crate::redis_aof::{self, RedisAof, TornTail};

/// Why a [`Target`] failed.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] log::Error),
    #[error(transparent)]
    RedisAof(#[from] redis_aof::Error),
    #[error("{}: {cause}", path.display())]
    Target { path: PathBuf, cause: Cause },
    #[error("{}: at byte {offset}: {problem}", path.display())]
    Refused { path: PathBuf, offset: usize, problem: String },
}

/// How a stream of commands is to be understood, which depends on who wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Those that all its requests have.
    pub flags: CallerFlags,
    /// Whether it goes on after a command that fails.
    pub skips_failures: bool,
}

impl Reading {
    /// A log holds only effects, each of which has succeeded on the same data before.
    pub const LOG: Self = Self { flags: CallerFlags::REPLAY, skips_failures: false };
    pub const LOG_WITH_PUBLIC_NAMES: Self =
        Self { flags: CallerFlags::REPLAY.union(CallerFlags::PUBLIC_NAMES), ..Self::LOG };
    pub const REDIS_AOF: Self = Self { skips_failures: true, ..Self::LOG_WITH_PUBLIC_NAMES };
}

/// What files are replayed into. The methods are called in the order in which they stand.
pub trait Target {
    /// Its commands and its number of databases.
    fn shared(&self) -> Arc<Shared>;

    /// Replaces all data with a snapshot. Expired keys must stay, since commands may refer to them.
    fn load(&mut self, snapshot: &[u8]) -> Result<(), Cause>;

    fn begin(&mut self, reading: Reading);

    /// Takes whole requests with no open transaction. It may apply them later, and so may report
    /// the failure of earlier ones.
    fn apply(&mut self, requests: &[u8]) -> Result<(), Cause>;

    /// Returns once all requests have been applied.
    fn finish(&mut self) -> Result<(), Cause>;
}

/// Replays a log up to its last readable record. The caller must look at how it ends.
pub fn log(recovery: Recovery, target: &mut impl Target) -> Result<Recovered, Error> {
    log_before(recovery, None, target)
}

/// As [`log()`], but applies nothing from `end` on, which must not lie inside a transaction.
pub fn log_before(
    recovery: Recovery,
    end: Option<Place>,
    target: &mut impl Target,
) -> Result<Recovered, Error> {
    if let Some((path, base)) = recovery.base()? {
        target.load(&base).map_err(in_file(&path))?;
    }
    let reading = match recovery.manifest.has_declared_names() {
        true => Reading::LOG,
        false => Reading::LOG_WITH_PUBLIC_NAMES,
    };
    target.begin(reading);
    let shared = target.shared();
    let directory = recovery.directory();
    let mut spans = Vec::new();
    let recovered = recovery.replay(|mut payload| {
        match end {
            Some(end) if end <= payload.place => return Ok(()),
            Some(end) if end.segment == payload.place.segment => {
                let len = end.offset - payload.place.offset;
                payload.bytes = payload.bytes.get(..len).unwrap_or(payload.bytes);
            }
            _ => {}
        }
        for_each_request(&payload, &mut spans, |place, request| {
            check(&shared, reading, request).map_err(|problem| refusal(&payload, place, problem))
        })?;
        target.apply(payload.bytes).map_err(in_file(&directory))
    })?;
    target.finish().map_err(in_file(&directory))?;
    Ok(recovered)
}

/// Replays Redis's append-only files. Returns the unfinished end that was left out, if any.
pub fn redis_aof(aof: &RedisAof, target: &mut impl Target) -> Result<Option<TornTail>, Error> {
    if let Some((path, snapshot)) = aof.snapshot() {
        target.load(snapshot).map_err(in_file(path))?;
    }
    target.begin(Reading::REDIS_AOF);
    let shared = target.shared();
    let check = |request: Request| check(&shared, Reading::REDIS_AOF, request);
    let mut commands = aof.commands().checked_by(&check);
    let mut select = Vec::new();
    write_request(&mut select, ["SELECT", "0"]);
    for run in &mut commands {
        let run = run?;
        if run.starts_file {
            target.apply(&select).map_err(in_file(aof.path()))?;
        }
        target.apply(&run.bytes).map_err(in_file(aof.path()))?;
    }
    target.finish().map_err(in_file(aof.path()))?;
    Ok(commands.torn_tail().cloned())
}

fn in_file(path: &Path) -> impl Fn(Cause) -> Error {
    move |cause| Error::Target { path: path.into(), cause }
}

fn refusal(payload: &Payload, place: Place, problem: String) -> Error {
    Error::Refused { path: payload.path.into(), offset: place.offset, problem }
}

/// Passes on each request of a record with its place. `spans` is only room to work in.
fn for_each_request<E: From<Error>>(
    payload: &Payload,
    spans: &mut Vec<Span>,
    mut visit: impl FnMut(Place, Request) -> Result<(), E>,
) -> Result<(), E> {
    let mut at = 0;
    while at < payload.bytes.len() {
        let place = Place { offset: payload.place.offset + at, ..payload.place };
        let (request, len) = first_request(&payload.bytes[at..], spans)
            .map_err(|problem| refusal(payload, place, problem))?;
        visit(place, request)?;
        at += len;
    }
    Ok(())
}

/// The request that `bytes` start with, and its length.
fn first_request<'a>(
    bytes: &'a [u8],
    spans: &'a mut Vec<Span>,
) -> Result<(Request<'a>, usize), String> {
    spans.clear();
    // The parser takes less than 4 GiB.
    let bytes = &bytes[..bytes.len().min(u32::MAX as usize)];
    match Parser::default().parse(bytes, 0, Limits::TRUSTED, spans, &mut Vec::new()) {
        Ok(Parsed::Request { end }) => Ok((Request::new(bytes, spans), end)),
        _ => Err("no whole command starts here".into()),
    }
}

/// Refuses a request that cannot be run at all, while its place in its file is still known.
fn check(shared: &Shared, reading: Reading, request: Request) -> Result<(), String> {
    match shared.commands.resolve_as(reading.flags, request) {
        Ok(command) => check_database(shared, command, request).map_err(|error| error.to_string()),
        // The usual error would quote the arguments, which are the user's data.
        Err(rejection) if rejection.command.is_none() => {
            let name = request.word(0);
            Err(format!(
                "unknown command '{}'. If `rename-command` gave it this name, that setting is needed",
                name[..name.len().min(128)].escape_ascii()
            ))
        }
        Err(rejection) => Err(rejection.error.to_string()),
    }
}
