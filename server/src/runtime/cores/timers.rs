//! What a core does when its time comes: timeouts, delayed jobs, and upkeep.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinion_engine::{CallerFlags, Recipient, ShardSet};

use super::connection::{Grace, Link};
use super::front::Front;
use crate::runtime::batch::Job;
use crate::runtime::clients::{Flush, Modes};
use crate::runtime::hub::RuntimeContext;

const UPKEEP_PERIOD: Duration = Duration::from_secs(1);
/// Longer delays are cut to this, which no process outlives.
const MAX_DELAY: Duration = Duration::from_secs(100 * 365 * 86_400);
/// A spare batch with larger buffers is dropped at the next upkeep.
const MAX_SPARE_BATCH_BYTES: usize = 64 << 10;

/// A larger input buffer is shrunk at the next upkeep even if its connection is never idle.
const MAX_SPARE_INPUT_BYTES: usize = 256 << 10;

/// A core that had less traffic than this since the last upkeep frees its network buffers.
const QUIET_BYTES: usize = 16 << 10;

pub enum Timer {
    Job(Arc<Job>),
    /// That of a blocked connection.
    Timeout(usize),
    /// With the output that the client had yet to read.
    Stall(Recipient, usize),
    Grace(Recipient),
    Upkeep,
}

pub type TimerId = (Instant, u64);

pub struct Timers {
    by_time: BTreeMap<TimerId, Timer>,
    serial: u64,
}

impl Default for Timers {
    fn default() -> Self {
        let mut timers = Self { by_time: BTreeMap::new(), serial: 0 };
        timers.add(UPKEEP_PERIOD, Timer::Upkeep);
        timers
    }
}

impl Timers {
    pub fn add(&mut self, delay: Duration, timer: Timer) -> TimerId {
        self.serial += 1;
        let id = (Instant::now() + delay.min(MAX_DELAY), self.serial);
        self.by_time.insert(id, timer);
        id
    }

    pub fn cancel(&mut self, id: TimerId) {
        self.by_time.remove(&id);
    }
}

impl Front {
    pub fn until_next_timer(&self) -> Duration {
        let next = self.timers.by_time.first_key_value();
        next.map_or(UPKEEP_PERIOD, |((time, _), _)| time.saturating_duration_since(Instant::now()))
    }

    pub(super) fn fire_timers(&mut self, now: Instant) {
        while let Some(entry) =
            self.timers.by_time.first_entry().filter(|entry| entry.key().0 <= now)
        {
            match entry.remove() {
                Timer::Job(job) => self.jobs.push_back(job),
                Timer::Timeout(key) => self.time_out(key),
                Timer::Stall(client, unsent_bytes) => self.check_stall(client, unsent_bytes),
                Timer::Grace(client) => self.end_grace(client),
                Timer::Upkeep => {
                    self.upkeep();
                    self.timers.add(UPKEEP_PERIOD, Timer::Upkeep);
                }
            }
        }
    }

    /// The job comes before the client's next command, so it cannot end a later wait.
    fn time_out(&mut self, key: usize) {
        let connection = &self.connections[key];
        let shards = connection.block.as_ref().map_or(ShardSet::EMPTY, |block| block.shards);
        let id = connection.client.id;
        self.jobs.push_back(Job::on(shards, move |cx| _ = cx.end_wait(id, None)));
    }

    fn end_grace(&mut self, client: Recipient) {
        let Some(key) = self.key_of(client) else { return };
        let connection = &mut self.connections[key];
        if let Some(block) = connection.block.as_mut().filter(|it| it.grace == Grace::Running) {
            // While its earlier writes are held, the wait has not begun.
            block.grace = if connection.held.is_empty() { Grace::Over } else { Grace::Due };
            self.review(key);
        }
    }

    fn upkeep(&mut self) {
        self.spare_batches.retain(|batch| batch.buffer_bytes() <= MAX_SPARE_BATCH_BYTES);
        if std::mem::take(&mut self.traffic_bytes) < QUIET_BYTES {
            self.reactor.release_buffers();
        }
        let timeout_ms = self.rules.config.timeout as i64 * 1000;
        for key in self.connections.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            let connection = &mut self.connections[key];
            let (profile, idle_ms) =
                (connection.intake.profile(), self.now_ms - connection.last_active_ms);
            let is_exempt = matches!(connection.link, Link::Feed(_))
                || (connection.in_flight || connection.has_input || connection.is_waiting())
                || !connection.held.is_empty()
                || profile.flags.contains(CallerFlags::SUBSCRIBED)
                || profile.modes.contains(Modes::MONITOR);
            if !is_exempt && timeout_ms > 0 && idle_ms > timeout_ms {
                log::debug!("Closing client {}, which is idle", connection.client.id);
                self.close(key, Flush::Little);
                continue;
            }
            if idle_ms > UPKEEP_PERIOD.as_millis() as i64
                || connection.intake.input_capacity() > MAX_SPARE_INPUT_BYTES
            {
                connection.intake.shrink();
            }
            self.review(key);
        }
    }
}
