//! Which replica to promote.
//!
//! Whatever the chosen replica lacks is lost for good, so offsets count only if they were read after
//! the election and belong to this master's stream. The order is total, so that two leaders with the
//! same facts choose the same replica.

use std::cmp::Reverse;

use super::context::Context;
use super::group::{Group, MASTER};
use super::voting::Prospect;

/// A replica is out if it lost the master this many times `down-after-milliseconds` before the
/// master failed.
const MAX_LAG_FACTOR: u64 = 10;
/// For how many ping periods a reply to PING counts, and for how many info periods one to INFO.
const PING_LIFE: u64 = 5;
const INFO_LIFE: u64 = 3;

impl Group {
    /// The best of the replicas that have answered an INFO sent at or after `since_ms`.
    pub(super) fn choose_replica(&self, cx: &Context, since_ms: u64) -> Option<usize> {
        let is_guarded = self.is_guarded(cx);
        let has_lost_data = !is_guarded && self.has_master_lost_data(cx);
        // A master that is up keeps this sentinel's roster current, and is not disturbed in vain.
        let may_win = |index| {
            self.may_claim(cx, index)
                && (self.master().health.is_down()
                    || self.prospect(cx, index) != Prospect::Outsider)
        };
        let candidates = self.replicas().filter(|&index| {
            self.nodes[index].has_info_since(since_ms)
                && self.is_eligible(cx, index)
                && (!is_guarded || may_win(index))
                && (!has_lost_data || self.nodes[index].info.refuses_sync)
        });
        candidates.min_by_key(|&index| {
            let info = &self.nodes[index].info;
            let lacks_history = !self.has_masters_history(cx, index);
            let prospect = is_guarded.then(|| self.prospect(cx, index));
            (prospect, lacks_history, info.priority(), Reverse(info.offset), &info.run_id)
        })
    }

    /// Whether the master has restarted empty, and a replica that can replace it has kept the data.
    pub(super) fn has_master_lost_data(&self, cx: &Context) -> bool {
        self.replicas().any(|index| {
            self.nodes[index].info.refuses_sync
                && self.nodes[index].has_info_since(self.master_since_ms)
                && self.follows_master(cx, index)
                && self.is_eligible(cx, index)
        })
    }

    fn is_eligible(&self, cx: &Context, index: usize) -> bool {
        let node = &self.nodes[index];
        node.instance.is_usable()
            && cx.now_ms - node.instance.health.good_reply_ms <= PING_LIFE * cx.timing.ping_ms
            && node.has_info_since(cx.now_ms.saturating_sub(INFO_LIFE * cx.timing.info_ms))
            && (node.info.priority() > 0 || self.has_replaced_master(cx, index))
            // A member has every acknowledged write, however long it has been away.
            && (self.is_guarded(cx)
                || node.info.link_down_ms.is_none_or(|down_ms| down_ms <= self.max_link_down_ms(cx)))
    }

    fn max_link_down_ms(&self, cx: &Context) -> u64 {
        let master = &self.nodes[MASTER];
        let health = &master.instance.health;
        // Without having seen the master at work, there is no telling when it failed.
        if !health.has_ever_replied || !master.info.is_master {
            return u64::MAX;
        }
        let outage_ms = health.down_since_ms().map_or(0, |since_ms| cx.now_ms - since_ms);
        outage_ms + MAX_LAG_FACTOR * self.options.down_after_ms
    }

    /// The offset of a server that follows another master, or none, or has never synced, says
    /// nothing about how much of this master's data it has.
    fn has_masters_history(&self, cx: &Context, index: usize) -> bool {
        let info = &self.nodes[index].info;
        let has_synced = info.is_link_up || info.link_down_ms.is_some() || info.refuses_sync;
        info.replication_id == self.nodes[MASTER].info.replication_id
            || has_synced && self.follows_master(cx, index)
    }
}
