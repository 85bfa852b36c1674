//! Ending an attempt, and starting the next one neither too soon nor too late.

use super::{LINK_TICK_MS, LinkAction, LinkFailure, LinkState, MasterLink, Stage};
use crate::replication::Replicator;
use crate::replication::handshake::Handshake;

/// The rest after a failure doubles from the first of these to the second.
const MIN_REST_MS: u64 = 25;
const MAX_REST_MS: u64 = 1000;
/// After data that could not be used it goes on doubling, since each attempt costs a snapshot.
const MAX_REST_AFTER_BAD_DATA_MS: u64 = 30_000;
/// A link that has been up for this long is forgiven its earlier failures.
const STEADY_MS: u64 = 600_000;

#[derive(Default)]
pub(super) struct Backoff {
    started_ms: u64,
    rest_ms: u64,
}

impl Backoff {
    fn next_rest_ms(&mut self, now_ms: u64, was_up: bool, is_bad_data: bool) -> u64 {
        let has_lasted = |time_ms| was_up && now_ms - self.started_ms > time_ms;
        self.rest_ms = match is_bad_data {
            true if has_lasted(STEADY_MS) => MAX_REST_MS,
            true => (self.rest_ms * 2).clamp(MAX_REST_MS, MAX_REST_AFTER_BAD_DATA_MS),
            false if has_lasted(self.rest_ms) => MIN_REST_MS,
            false => (self.rest_ms * 2).clamp(MIN_REST_MS, MAX_REST_MS),
        };
        self.rest_ms
    }
}

impl MasterLink {
    pub(super) fn connect_if_due(&mut self, replicator: &mut Replicator) -> Stage {
        let now_ms = replicator.now_ms;
        // Until the data is loaded, its position is not known.
        let rest_ms = match replicator.has_loaded {
            true => replicator.upstream_mut().retry_ms.saturating_sub(now_ms),
            false => LINK_TICK_MS,
        };
        if rest_ms > 0 {
            self.actions.push_back(LinkAction::Rest(rest_ms));
            return Stage::Resting;
        }
        self.backoff.started_ms = now_ms;
        let mut requests = Vec::new();
        let offer = replicator.keeper().offer();
        self.has_offered = offer.is_some();
        let handshake = Handshake::start(&replicator.settings, offer, &mut requests);
        let upstream = replicator.upstream_mut();
        upstream.state = LinkState::Connecting;
        self.actions.push_back(LinkAction::Connect(upstream.address.clone()));
        self.actions.push_back(LinkAction::Send(requests));
        Stage::Handshaking(handshake)
    }

    pub(super) fn go_down(&mut self, failure: &LinkFailure, replicator: &mut Replicator) -> Stage {
        let now_ms = replicator.now_ms;
        replicator.tell_keeper(|keeper| {
            // The command has been left out of the data.
            if matches!(failure, LinkFailure::Command(_)) {
                keeper.renew_copy();
            }
            keeper.handle_master_lost();
        });
        // A master that is claiming will soon wait for this copy, and not for long.
        let longest_rest_ms = match replicator.keeper.is_guarded() {
            true => (replicator.settings.safe_failover_timeout_ms / 8).max(MIN_REST_MS),
            false => MAX_REST_MS,
        };
        let upstream = replicator.upstream_mut();
        let was_up = std::mem::take(&mut upstream.is_fed);
        let was_loading = std::mem::take(&mut upstream.is_loading_first_keys);
        let reason = failure.to_string();
        if upstream.last_error.replace(reason.clone()).as_ref() != Some(&reason) {
            let event =
                if was_up { "Connection with master lost" } else { "Cannot sync with master" };
            log::warn!("{event} ({}): {reason}", upstream.address);
        }
        upstream.state = LinkState::Connect;
        upstream.is_refusing |= *failure == LinkFailure::EmptyMaster;
        if was_up {
            upstream.changed_ms = now_ms;
        }
        let has_wasted_snapshot = self.snapshot.take().is_some();
        let is_bad_data = has_wasted_snapshot
            || matches!(failure, LinkFailure::Snapshot(_) | LinkFailure::Command(_));
        let rest_ms = self.backoff.next_rest_ms(now_ms, was_up, is_bad_data);
        upstream.retry_ms =
            now_ms + if is_bad_data { rest_ms } else { rest_ms.min(longest_rest_ms) };
        self.input = Vec::new();
        self.silent_since_ms = None;
        let refusal = format!("Failover target rejected psync request: {reason}");
        // The update's release also means that the history has all that the feed applied.
        if replicator.handle_handover_answer(Err(refusal)) || was_up || was_loading {
            self.actions.push_back(LinkAction::Update);
        }
        Stage::Resting
    }
}
