//! Writing the replies and notices of batches to their connections, in order.
//!
//! A connection has at most one share in flight, and a core gets batches back in ticket order. So
//! appending as they come gives each connection its replies and pushes in the server's order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use pinion_engine::tracking::Alert;
use pinion_engine::{CallerFlags, Notice, NoticeKind};
use pinion_order::Fence;
use pinion_resp::{Protocol, Reply};

use super::connection::{Block, Grace, Link};
use super::front::Front;
use super::timers::Timer;
use super::wait::Wait;
use crate::os::{clock, memory};
use crate::runtime::batch::{Batch, Bulletin, Fences, HUGE_BYTES, Join, Share, Sink};
use crate::runtime::clients::Profile;
use crate::runtime::plan::{BATCH_BYTES, BATCH_OPS, Stop};

/// The next share of a connection is sized to produce about this much output.
const SHARE_OUTPUT_BYTES: usize = 1 << 20;
/// Under `maxmemory` no share has more operations, since the last share's replies may foretell
/// nothing. Past the clients' allowance, the second figure holds.
pub(super) const LIMITED_SHARE_OPS: usize = 256;
const SHORT_SHARE_OPS: usize = 32;
/// A notice of this length is sent from the batch's one copy.
const SHARED_NOTICE_BYTES: usize = 16 << 10;
/// A core keeps no more batches for reuse than this.
const SPARE_BATCHES: usize = 16;
const LARGE_BATCH_BYTES: usize = 1 << 20;
/// After a request of this share of `maxmemory`, free pages go back to the kernel at once.
const PURGING_SHARE: usize = 32;

/// The notices of a batch that are yet to be delivered.
struct Pending<'a> {
    notices: &'a [Notice],
    bytes: &'a Bytes,
    /// The connections that have got one.
    notified: Vec<usize>,
    /// The bytes that they have got.
    sent_bytes: u64,
    /// The connection, the prefix and the key of each broadcast invalidation that is being gathered.
    broadcasts: Vec<(usize, &'a [u8], &'a [u8])>,
    wait: Wait,
}

impl<'a> Pending<'a> {
    #[inline]
    fn new(bulletin: Option<&'a Bulletin>, wait: Wait) -> Self {
        static NO_BYTES: Bytes = Bytes::new();
        let (notices, bytes) = bulletin.map_or((&[][..], &NO_BYTES), |b| (&b.notices, &b.bytes));
        Self { notices, bytes, notified: Vec::new(), sent_bytes: 0, broadcasts: Vec::new(), wait }
    }
}

impl Front {
    /// Delivers one of the core's own batches.
    pub(super) fn take_back(
        &mut self,
        batch: Arc<Batch>,
        bulletin: Option<&Bulletin>,
        fences: Fences,
    ) {
        let oldest = self.in_flight.pop_front();
        debug_assert!(oldest.is_some_and(|oldest| Arc::ptr_eq(&oldest, &batch)));
        self.deliver(batch, bulletin, fences);
    }

    pub(super) fn deliver(
        &mut self,
        batch: Arc<Batch>,
        bulletin: Option<&Bulletin>,
        fences: Fences,
    ) {
        let wait = Wait::new(fences, Some(&batch), &self.runtime.watermarks);
        let (mut pending, mut next_op, mut sent_bytes) = (Pending::new(bulletin, wait), 0, 0);
        self.replies.exchange(&batch);
        batch.report_large_calls(&self.replies, self.runtime);
        for share in batch.shares.iter().filter(|share| !batch.is_withdrawn(share)) {
            self.replies.skip(&batch, next_op..share.ops.start);
            next_op = share.ops.end;
            sent_bytes += self.deliver_share(&batch, share, &mut pending);
        }
        self.replies.exchange(&batch);
        self.runtime.cores[self.index].sent_bytes.fetch_add(sent_bytes as u64, Relaxed);
        self.turn_bytes += sent_bytes;
        self.finish_notices(pending);
        // Under `maxmemory`, a core keeps one large batch, so that a burst leaves little behind.
        let is_large = |batch: &Batch| batch.buffer_bytes() >= LARGE_BATCH_BYTES;
        let is_surplus = match batch.bytes.len().max(sent_bytes) {
            ..BATCH_BYTES => false,
            HUGE_BYTES.. if batch.buffer_bytes() >= HUGE_BYTES => true,
            _ => {
                self.rules.config.maxmemory > 0
                    && is_large(&batch)
                    && self.spare_batches.iter().any(|spare| is_large(spare))
            }
        };
        let limit_bytes = self.rules.config.maxmemory as usize;
        if is_surplus && limit_bytes > 0 && batch.bytes.len() > limit_bytes / PURGING_SHARE {
            // The value that it replaced would stay resident beside the next such request.
            drop(batch);
            memory::purge();
        } else if !is_surplus && self.spare_batches.len() < SPARE_BATCHES {
            self.spare_batches.push(batch);
        }
    }

    pub(super) fn deliver_notices(&mut self, bulletin: &Bulletin, fences: Fences) {
        let wait = Wait::new(fences, None, &self.runtime.watermarks);
        self.finish_notices(Pending::new(Some(bulletin), wait));
    }

    /// The most operations for a connection's next share.
    #[inline]
    pub(super) fn share_ops_limit(&self) -> usize {
        match &*self.rules.config {
            config if config.maxmemory == 0 => BATCH_OPS,
            config if self.runtime.account.is_past_allowance(config) => SHORT_SHARE_OPS,
            _ => LIMITED_SHARE_OPS,
        }
    }

    /// Returns the bytes of the replies.
    #[inline]
    fn deliver_share(&mut self, batch: &Batch, share: &Share, pending: &mut Pending) -> usize {
        let (key, mut start, mut len) = (share.connection, share.ops.start, 0);
        // A notice follows the whole reply of the command or transaction that caused it.
        while let Some(notice) =
            pending.notices.first().filter(|notice| (notice.op as usize) < share.ops.end)
        {
            let (op, unit) = (notice.op as usize, batch.ops[notice.op as usize].unit);
            let unit_end =
                op + batch.ops[op..].iter().take_while(|other| other.unit == unit).count();
            if unit_end > start {
                len += self.write_replies(batch, share, start..unit_end, &pending.wait);
                start = unit_end;
            }
            // Only a share's last command changes the session, and so the form of what follows it.
            if unit_end == share.ops.end && self.connections[key].stop == Stop::Session {
                self.connections[key].renew_profile();
            }
            self.write_notices(pending, unit_end);
        }
        len += self.write_replies(batch, share, start..share.ops.end, &pending.wait);

        let connection = &mut self.connections[key];
        if let Some(block) = &mut connection.block {
            block.muted = batch.ops[share.ops.end - 1].join == Join::Dropped;
        }
        connection.share_request_bytes = connection.intake.planned_bytes();
        connection.held.add_requests(connection.share_request_bytes);
        connection.intake.commit();
        if connection.entry.bytes > 0 && self.runtime.account.is_filling(&self.rules.config) {
            connection.intake.shrink();
        }
        if connection.stop == Stop::Full || len > SHARE_OUTPUT_BYTES {
            let fitting = share.ops.len() * SHARE_OUTPUT_BYTES / len.max(1);
            connection.intake.max_ops = fitting.clamp(1, BATCH_OPS);
        }
        connection.in_flight = false;
        connection.share_reply_bytes = len;
        connection.sent_bytes += len as u64;
        connection.report_to_feed();
        if connection.stop == Stop::Session {
            connection.renew_profile();
            if connection.intake.profile().flags.contains(CallerFlags::SUBSCRIBED) {
                self.watch_for_departure(key);
            }
        }
        self.review(key);
        len
    }

    #[inline]
    fn write_replies(
        &mut self,
        batch: &Batch,
        share: &Share,
        ops: Range<usize>,
        wait: &Wait,
    ) -> usize {
        let fence = wait.of_replies(
            self.runtime,
            batch,
            &batch.ops[ops.clone()],
            ops.end == batch.ops.len(),
        );
        let connection = &mut self.connections[share.connection];
        if fence == Fence::NONE && connection.held.is_empty() {
            return self.replies.write(batch, ops, &mut connection.link.sink(&mut self.reactor));
        }
        self.begin_holding(share.connection, fence);
        self.connections[share.connection].held.add_replies(
            &mut self.replies,
            wait,
            fence,
            batch,
            ops,
        )
    }

    pub(super) fn watch_for_departure(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        if let Link::Socket(conn) = connection.link
            && !std::mem::replace(&mut connection.is_watched, true)
        {
            self.runtime.departures.watch(connection.client.id, self.reactor.socket(conn));
        }
    }

    #[inline]
    fn finish_notices(&mut self, mut pending: Pending) {
        if pending.notices.is_empty() && pending.notified.is_empty() {
            return;
        }
        self.write_notices(&mut pending, usize::MAX);
        self.runtime.cores[self.index].sent_bytes.fetch_add(pending.sent_bytes, Relaxed);
        for key in pending.notified {
            // It may have closed since.
            self.connections.get_mut(key).into_iter().for_each(|it| it.is_notified = false);
            self.review(key);
        }
    }

    /// Delivers the notices of the operations before `end_op`.
    fn write_notices(&mut self, pending: &mut Pending, end_op: usize) {
        while let Some((notice, rest)) =
            pending.notices.split_first().filter(|(n, _)| (n.op as usize) < end_op)
        {
            pending.notices = rest;
            // Another core's client may have got its notice there, and have moved here since.
            let is_here = notice.recipient.core as usize == self.index;
            let Some(key) = is_here.then(|| self.key_of(notice.recipient)).flatten() else {
                continue;
            };
            let bytes = &pending.bytes[notice.bytes.clone()];
            if !std::mem::replace(&mut self.connections[key].is_notified, true) {
                pending.notified.push(key);
            }
            if notice.kind == NoticeKind::Invalidation
                && let Alert::Broadcast { prefix_len, key: name } = Alert::decode(bytes)
            {
                pending.broadcasts.push((key, &name[..prefix_len], name));
            } else if self.follow_notice(key, notice.kind) {
                // The first byte of a push depends on the protocol, and the rest can be shared.
                let is_shared = bytes.len() >= SHARED_NOTICE_BYTES
                    && !matches!(notice.kind, NoticeKind::Invalidation | NoticeKind::Flush);
                let own_len = if is_shared { 1 } else { bytes.len() };
                let rest = is_shared.then(|| pending.bytes.slice_ref(&bytes[own_len..]));
                let fences = pending.wait.of_notice(notice.kind, bytes);
                pending.sent_bytes += self.write_unasked(key, fences, rest, |dialect, reply| {
                    dialect.write(notice.kind, &bytes[..own_len], reply);
                });
            }
        }
        if !pending.broadcasts.is_empty() {
            self.write_broadcasts(pending);
        }
    }

    /// Writes one message for each connection and prefix.
    fn write_broadcasts(&mut self, pending: &mut Pending) {
        let fences = pending.wait.of_notice(NoticeKind::Invalidation, &[]);
        pending.broadcasts.sort_by_key(|&(key, prefix, _)| (key, prefix));
        // Clients with one prefix mostly have the same keys, which are then sorted once.
        let (mut latest, mut distinct) = (&pending.broadcasts[..0], Vec::new());
        for message in pending.broadcasts.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let names = message.iter().map(|&(_, _, name)| name);
            if !names.clone().eq(latest.iter().map(|&(_, _, name)| name)) {
                distinct.clear();
                distinct.extend(names);
                distinct.sort_unstable();
                distinct.dedup();
                latest = message;
            }
            pending.sent_bytes +=
                self.write_unasked(message[0].0, fences, None, |dialect, reply| {
                    dialect.invalidate(reply, |reply| reply.bulks(&distinct));
                });
        }
        pending.broadcasts.clear();
    }

    /// Follows a client into or out of a wait. Returns whether the notice is to be written.
    #[inline]
    fn follow_notice(&mut self, key: usize, kind: NoticeKind) -> bool {
        let connection = &mut self.connections[key];
        let mut muted = false;
        match kind {
            NoticeKind::Blocked { deadline_ms, shards } => {
                let delay = |deadline_ms: i64| {
                    Duration::from_millis((deadline_ms - clock::unix_ms()).max(0) as u64)
                };
                let timer = deadline_ms
                    .map(|deadline_ms| self.timers.add(delay(deadline_ms), Timer::Timeout(key)));
                let grace = Grace::of(connection.intake.cursor.last_command);
                connection.block = Some(Block { shards, timer, muted: false, grace });
            }
            NoticeKind::Unblocked { .. } => {
                let block = connection.block.take().expect("only a blocked client is unblocked");
                block.timer.into_iter().for_each(|timer| self.timers.cancel(timer));
                muted = block.muted;
                connection.last_active_ms = self.now_ms;
            }
            _ => {}
        }
        !muted
    }

    /// Sends what `write` writes and then `rest`, once `fences` are passed. Returns the length.
    #[inline(always)]
    fn write_unasked(
        &mut self,
        key: usize,
        fences: Fences,
        rest: Option<Bytes>,
        write: impl FnOnce(Dialect, &mut Reply),
    ) -> u64 {
        let connection = &mut self.connections[key];
        // The session itself may be ahead of the replies that have been written.
        let profile = connection.intake.profile();
        let (dialect, protocol) = (Dialect::of(profile), profile.protocol);
        let write = |sink: &mut dyn Sink| {
            let out = sink.buffer();
            let earlier_len = out.len();
            write(dialect, &mut Reply::new(out, protocol));
            let len = out.len() - earlier_len + rest.as_ref().map_or(0, Bytes::len);
            rest.into_iter().for_each(|rest| sink.attach(rest));
            len
        };
        let len = if connection.held.is_empty() && fences.all == Fence::NONE {
            write(&mut connection.link.sink(&mut self.reactor))
        } else {
            self.begin_holding(key, fences.all);
            self.connections[key].held.add(fences, write)
        } as u64;
        self.connections[key].sent_bytes += len;
        len
    }
}

/// How a connection can be sent what it did not ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Resp3,
    Resp2Subscriber,
    Resp2,
}

impl Dialect {
    fn of(profile: &Profile) -> Self {
        match profile.protocol {
            Protocol::Resp3 => Self::Resp3,
            Protocol::Resp2 if profile.flags.contains(CallerFlags::SUBSCRIBED) => {
                Self::Resp2Subscriber
            }
            Protocol::Resp2 => Self::Resp2,
        }
    }

    #[inline]
    fn write(self, kind: NoticeKind, bytes: &[u8], reply: &mut Reply) {
        match kind {
            NoticeKind::Push if self != Self::Resp3 => {
                reply.raw(b"*");
                reply.raw(&bytes[1..]);
            }
            NoticeKind::Flush => self.invalidate(reply, |reply| reply.null()),
            NoticeKind::Invalidation => match Alert::decode(bytes) {
                Alert::Key(key) | Alert::Broadcast { key, .. } => {
                    self.invalidate(reply, |reply| reply.bulks([key]));
                }
                Alert::BrokenRedirect(id) if self == Self::Resp3 => {
                    reply.push(2);
                    reply.bulk("tracking-redir-broken");
                    reply.integer(id as i64);
                }
                Alert::BrokenRedirect(_) => {}
            },
            _ => reply.raw(bytes),
        }
    }

    fn invalidate(self, reply: &mut Reply, write_keys: impl FnOnce(&mut Reply)) {
        let heading: &[&str] = match self {
            Self::Resp3 => &["invalidate"],
            Self::Resp2Subscriber => &["message", "__redis__:invalidate"],
            Self::Resp2 => return,
        };
        reply.push(heading.len() + 1);
        heading.iter().for_each(|word| reply.bulk(word));
        write_keys(reply);
    }
}
