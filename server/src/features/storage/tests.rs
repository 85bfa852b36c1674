//! Storage's decisions, with no server, disk or clock.

use std::time::{Duration, Instant};

use pinion_persistence::log::Status;

use super::State;
use super::schedule::{Due, Facts};
use crate::config::{Config, SaveRule};

struct Situation {
    state: State,
    config: Config,
    log: Option<Status>,
    changes: u64,
    start: Instant,
}

impl Situation {
    /// `save 60 100`, and a sound log of 1,000 bytes that may be rewritten when it has doubled.
    fn new() -> Self {
        let mut config = Config::default();
        config.save = vec![SaveRule { seconds: 60, changes: 100 }];
        config.auto_aof_rewrite_min_size = 0;
        let log = Status { is_committed: true, base_bytes: 1000, ..Status::default() };
        Self { state: State::default(), config, log: Some(log), changes: 0, start: Instant::now() }
    }

    fn log(&mut self) -> &mut Status {
        self.log.as_mut().unwrap()
    }

    fn due_after(&self, seconds: u64) -> Option<Due> {
        self.state.due(&Facts {
            config: &self.config,
            log: self.log.clone(),
            changes: self.changes,
            unix_ms: seconds as i64 * 1000,
            now: self.start + Duration::from_secs(seconds),
        })
    }

    /// The first second at which something is due.
    fn wait_seconds(&self) -> Option<u64> {
        (0..5000).find(|&seconds| self.due_after(seconds).is_some())
    }

    fn fail_rewrite(&mut self) {
        self.state.rewrites.note_end(Some("no room".into()), self.start);
    }

    fn refusal(&self) -> Option<String> {
        self.state.refusal(&self.config, self.log.clone()).map(|error| error.to_string())
    }
}

#[test]
fn a_save_rule_needs_both_its_changes_and_its_time() {
    let mut it = Situation::new();
    it.state.saved_changes = 1000;
    it.changes = 1099;
    assert_eq!(it.wait_seconds(), None);
    it.changes = 1100;
    assert_eq!(it.wait_seconds(), Some(60));
    assert_eq!(it.due_after(60), Some(Due::Save));
    // The last save was made while the clock was a year ahead.
    it.state.last_save_ms = 365 * 86_400_000;
    assert_eq!(it.wait_seconds(), Some(0));
}

#[test]
fn a_failed_save_stops_writes_and_is_tried_again_without_further_changes() {
    let mut it = Situation::new();
    it.state.saves.note_end(Some("no room".into()), it.start);
    assert_eq!(it.wait_seconds(), Some(2));
    assert!(it.refusal().unwrap().starts_with("MISCONF Redis is configured to save"));
    it.config.stop_writes_on_bgsave_error = false;
    assert_eq!(it.refusal(), None);
    it.config.stop_writes_on_bgsave_error = true;
    it.config.save.clear();
    assert_eq!((it.wait_seconds(), it.refusal()), (None, None));
}

#[test]
fn a_log_is_rewritten_once_it_has_grown_by_the_percentage_and_past_the_size() {
    for (record_bytes, percentage, min_size, is_due) in [
        (999, 100, 0, false),
        (1000, 100, 0, true),
        (1000, 100, 2000, false),
        (1001, 100, 2000, true),
        (9000, 0, 0, false),
    ] {
        let mut it = Situation::new();
        it.log().record_bytes = record_bytes;
        it.config.auto_aof_rewrite_percentage = percentage;
        it.config.auto_aof_rewrite_min_size = min_size;
        assert_eq!(it.due_after(0), is_due.then_some(Due::Rewrite), "{record_bytes}");
    }
}

#[test]
fn only_a_rewrite_that_can_wait_backs_off() {
    let mut it = Situation::new();
    it.log().record_bytes = 5000;
    let waits = [(); 11].map(|()| {
        it.fail_rewrite();
        it.wait_seconds().unwrap()
    });
    assert_eq!(waits, [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 1024]);
    it.log().is_committed = false;
    assert_eq!(it.wait_seconds(), Some(2));
    it.state.rewrites.is_scheduled = true;
    assert_eq!(it.wait_seconds(), Some(0));
}

#[test]
fn a_scheduled_rewrite_precedes_a_save_and_needs_no_log() {
    let mut it = Situation::new();
    it.log = None;
    it.state.saves.is_scheduled = true;
    assert_eq!(it.due_after(0), Some(Due::Save));
    it.state.rewrites.is_scheduled = true;
    assert_eq!(it.due_after(0), Some(Due::Rewrite));
}

#[test]
fn a_broken_log_stops_writes_until_its_successor_has_a_base() {
    let mut it = Situation::new();
    let refusal = Some("MISCONF Errors writing to the AOF file: I/O error".to_owned());
    it.log().breakage = Some("I/O error".into());
    it.state.saves.is_scheduled = true;
    it.fail_rewrite();
    assert_eq!(it.due_after(1), None);
    assert_eq!(it.due_after(2), Some(Due::NewLog("I/O error".into())));
    assert_eq!(it.refusal(), refusal);

    it.state.last_breakage = it.log().breakage.take();
    it.log().is_committed = false;
    assert_eq!(it.refusal(), refusal);
    it.log().is_committed = true;
    assert_eq!(it.refusal(), None);
}
