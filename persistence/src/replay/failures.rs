//! Which failures of replayed commands end a replay, be it of a file or of a master's stream.
//!
//! Redis passes on some commands that failed where they first ran: a script of Redis 6 that stopped
//! halfway, or a module's command. They fail here in the same way and leave the same data, so the
//! replay goes on, as Redis's does. It ends at an error which may mean that this server cannot do what
//! the writer did. The engine marks those of writes with [`Error::NO_REPLAY_CODE`].

use pinion_engine::{Error, Registered, Shared};
use pinion_resp::number::parse_i64;
use pinion_resp::{Request, Value};

use super::Reading;

/// The writer had the script, or it would not have passed the call on.
const MISSING_SCRIPT_CODE: &str = "NOSCRIPT ";
/// Past this many skipped failures, only each power of ten is reported.
const MAX_WARNINGS: u64 = 10;

/// Makes `error` one that ends any replay.
pub fn fatal(error: &Error) -> Error {
    error.ending_replay()
}

/// Refuses a SELECT that would fail, and so would send the writes after it to the wrong database.
pub fn check_database(
    shared: &Shared,
    command: &Registered,
    request: Request,
) -> Result<(), Error> {
    let exists = |number: i64| (0..shared.database_count as i64).contains(&number);
    if command.name != "select" || parse_i64(request.word(1)).is_some_and(exists) {
        return Ok(());
    }
    Err(Error::quoting("ERR there is no database ", request.word(1), "; raise `databases`"))
}

/// Watches the replies of one replay.
pub struct Failures {
    may_skip: bool,
    skipped: u64,
}

impl Failures {
    pub fn new(reading: Reading) -> Self {
        Self { may_skip: reading.skips_failures, skipped: 0 }
    }

    /// Looks through whole replies, those inside a transaction's too. Warns of the failures that are
    /// skipped, and returns the text of the first that is not.
    pub fn review(&mut self, mut replies: &[u8]) -> Result<(), String> {
        // Most replies have no such byte, and need no parsing.
        if !replies.contains(&b'-') {
            return Ok(());
        }
        while let Ok(Some((reply, len))) = Value::parse(replies) {
            let items = reply.as_items().unwrap_or(std::slice::from_ref(&reply));
            for error in items.iter().filter_map(Value::as_error) {
                self.note(&String::from_utf8_lossy(error))?;
            }
            replies = &replies[len..];
        }
        Ok(())
    }

    fn note(&mut self, error: &str) -> Result<(), String> {
        if let Some(reason) = error.strip_prefix(Error::NO_REPLAY_CODE) {
            return Err(reason.into());
        }
        let is_fatal = error.starts_with(MISSING_SCRIPT_CODE)
            || error.as_bytes() == Error::DB_OUT_OF_RANGE.text();
        if is_fatal || !self.may_skip {
            return Err(error.into());
        }
        self.skipped += 1;
        if self.skipped <= MAX_WARNINGS || self.skipped == 10_u64.pow(self.skipped.ilog10()) {
            let count = self.skipped;
            let error = error.escape_debug();
            log::warn!("A replayed command failed and is skipped ({count} so far): {error}");
        }
        Ok(())
    }
}
