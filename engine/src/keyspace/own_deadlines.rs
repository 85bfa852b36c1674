//! The keys of a replica that its own clients have made to expire. The master knows nothing of
//! those deadlines, so it will never say to delete them.
//!
//! A note here is only a reason to look at its key. Notes are not kept up on a master, and a server
//! can be one so briefly that it has not yet forgotten them.

use std::collections::{BTreeMap, BTreeSet};

use super::Key;
use crate::table::Named;
use crate::{CallerFlags, Context};

/// How many keys one step may deal with.
const KEYS_PER_STEP: usize = 1_024;

/// When each key, or the first of its fields, is due.
#[derive(Default)]
pub(super) struct OwnDeadlines {
    by_name: BTreeMap<Box<[u8]>, i64>,
    by_time: BTreeSet<(i64, Box<[u8]>)>,
}

impl OwnDeadlines {
    fn set(&mut self, name: &[u8], due_ms: Option<i64>) {
        if let Some((name, old_ms)) = self.by_name.remove_entry(name) {
            self.by_time.remove(&(old_ms, name));
        }
        if let Some(due_ms) = due_ms {
            self.by_name.insert(name.into(), due_ms);
            self.by_time.insert((due_ms, name.into()));
        }
    }

    fn first_due(&self, now_ms: i64) -> Option<Box<[u8]>> {
        self.by_time.first().filter(|(due_ms, _)| *due_ms < now_ms).map(|(_, name)| name.clone())
    }
}

impl Context<'_> {
    /// Follows a change to a key of a replica. A deadline that the master sets is the master's.
    #[inline(never)]
    pub(crate) fn note_own_deadline(&mut self, holder: usize, key: Key) {
        let is_from_master = self.caller.is(CallerFlags::REPLAY);
        let database = &mut self.shards[holder].databases[self.caller.db];
        let noted_ms = database.own_deadlines.by_name.get(key.name).copied();
        if is_from_master && noted_ms.is_none() {
            return;
        }
        let due_ms = database.entries.get(key.hash, key.name).and_then(Named::due_ms);
        if due_ms != noted_ms {
            database.own_deadlines.set(key.name, due_ms.filter(|_| !is_from_master));
        }
    }

    /// A replica's step of active expiry. Returns whether more is due.
    pub(super) fn expire_own_step(&mut self, holder: usize, max_fields: usize) -> bool {
        let (now_ms, mut budget) = (self.now_ms(), KEYS_PER_STEP);
        for db in 0..self.shards[holder].databases.len() {
            self.caller.db = db;
            while let Some(name) = self.shards[holder].databases[db].own_deadlines.first_due(now_ms)
            {
                let key = Key::new(&name);
                let entry = self.shards[holder].databases[db].entries.get(key.hash, key.name);
                let is_due = entry.and_then(Named::due_ms).is_some_and(|due_ms| due_ms < now_ms);
                let unfinished = is_due && self.expire_due(key, max_fields);
                self.note_own_deadline(holder, key);
                self.end_unit();
                budget -= 1;
                if unfinished || budget == 0 {
                    return true;
                }
            }
        }
        false
    }

    /// On a master every deadline is dealt with anyway, and its replicas come to share them.
    pub(super) fn forget_own_deadlines(&mut self, holder: usize) {
        let databases = self.shards[holder].databases.iter_mut();
        for database in databases.filter(|it| !it.own_deadlines.by_name.is_empty()) {
            self.host.discard(Box::new(std::mem::take(&mut database.own_deadlines)));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Settings, Standalone};

    #[test]
    fn a_key_that_lost_its_deadline_during_a_brief_promotion_stays() {
        let mut engine =
            Standalone::new(1, Settings { is_replica: true, ..Settings::default() }, 0);
        engine.run("SET kept old PX 10");
        engine.run("SET due old PX 10");
        engine.shard.settings.is_replica = false;
        engine.run("SET kept new");
        engine.shard.settings.is_replica = true;
        engine.now_ms = 11;
        assert!(!engine.with_context(|cx| cx.expire_step(0)));
        assert_eq!(engine.run("DBSIZE"), "1");
        assert_eq!(engine.run("GET kept"), "\"new\"");
    }
}
