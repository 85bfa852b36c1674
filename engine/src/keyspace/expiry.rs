//! Active expiry: deleting expired keys that nobody reads.

use pinion_resp::OwnedRequest;

use super::{Key, Shard};
use crate::Context;

/// How many entries one step may examine.
const EXAMINED_PER_STEP: usize = 16_384;
/// How many keys one step may delete before it stops taking further segments.
const EXPIRED_PER_STEP: usize = 1_024;
/// How many fields of one hash a step may delete.
const FIELDS_PER_STEP: usize = 1_024;

impl Shard {
    /// Lists the due keys of one segment in `names`. Returns their database and how many entries it
    /// examined.
    fn sweep(&mut self, now_ms: i64, names: &mut OwnedRequest) -> Option<(usize, usize)> {
        (0..self.databases.len()).find_map(|_| {
            let db = self.next_sweep;
            self.next_sweep = (db + 1) % self.databases.len();
            let database = &mut self.databases[db];
            let due = |entry: &super::Entry| names.push(entry.name());
            Some((db, database.entries.sweep(&mut database.next_sweep, now_ms, due)?))
        })
    }
}

impl Context<'_> {
    /// Takes one bounded step of expiry on a held shard. Returns whether so much has expired that
    /// the next step should follow soon.
    pub fn expire_step(&mut self, shard: usize) -> bool {
        let holder = self.held.rank(shard);
        if self.settings().is_replica {
            return self.settings().active_expiry && self.expire_own_step(holder, FIELDS_PER_STEP);
        }
        self.forget_own_deadlines(holder);
        let settings = self.settings();
        if !settings.deletes_expired || !settings.active_expiry || settings.is_importing {
            return false;
        }
        let (mut examined, mut expired, mut unfinished) = (0, 0, false);
        let (mut names, now_ms) = (OwnedRequest::default(), self.now_ms());
        while examined < EXAMINED_PER_STEP && expired < EXPIRED_PER_STEP && !unfinished {
            names.clear();
            let Some((db, count)) = self.shards[holder].sweep(now_ms, &mut names) else {
                return false;
            };
            self.caller.db = db;
            for key in names.as_request().iter().map(Key::new) {
                unfinished |= self.expire_due(key, FIELDS_PER_STEP);
                self.end_unit();
            }
            examined += count + 1;
            expired += names.as_request().len();
        }
        unfinished || expired * 20 > examined
    }
}
