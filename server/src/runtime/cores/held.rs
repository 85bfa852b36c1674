//! Output that waits behind a fence.
//!
//! A reply that shows a write must not leave before the write is safe. It waits in its own
//! connection, with everything that follows it there, and holds up nothing else: the connection
//! itself runs on until [`MAX_HELD_BYTES`] of its requests and replies are waiting.
//!
//! If the disk fails, the writes that waited for it get an error. If the master is deposed, the
//! connection is closed instead, since nobody knows yet whether its writes will survive.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use pinion_engine::Error;
use pinion_order::{Fence, Mark, Watermarks};
use pinion_resp::{Protocol, Reply};

use super::front::Front;
use super::wait::{Wait, is_void};
use crate::runtime::batch::{Batch, Fences, Replies, Sink};
use crate::runtime::clients::Flush;

/// Requests count too, since their effects wait in the log's queue.
pub const MAX_HELD_BYTES: usize = 1 << 20;
const MAX_SPARE_BYTES: usize = 1 << 10;

/// A stretch of output with one fence.
#[derive(Default)]
struct Stretch {
    fence: Fence,
    bytes: Vec<u8>,
    /// Each with its position in `bytes`.
    attachments: Vec<(usize, Bytes)>,
    /// The replies that an error replaces if a position fails, in rising order.
    writes: Vec<(Range<usize>, Fence)>,
    output_bytes: usize,
    request_bytes: usize,
}

impl Sink for Stretch {
    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    fn attach(&mut self, bytes: Bytes) {
        self.attachments.push((self.bytes.len(), bytes));
    }
}

impl Stretch {
    /// Returns its buffer.
    fn send(self, watermarks: &Watermarks<Error>, sink: &mut impl Sink) -> Vec<u8> {
        let mut attachments = VecDeque::from(self.attachments);
        let mut copy = |range: Range<usize>, sink: &mut dyn Sink| {
            let mut at = range.start;
            // No reply starts with an attachment, so these belong to one that was replaced.
            while attachments.pop_front_if(|it| it.0 <= range.start).is_some() {}
            while let Some((position, bytes)) = attachments.pop_front_if(|it| it.0 <= range.end) {
                sink.buffer().extend_from_slice(&self.bytes[at..position]);
                sink.attach(bytes);
                at = position;
            }
            sink.buffer().extend_from_slice(&self.bytes[at..range.end]);
        };
        let (mut at, mut verdict) = (0, (Fence::NONE, None));
        for (reply, fence) in self.writes {
            if verdict.0 != fence {
                let failure = |mark| watermarks.failure(mark, fence.position(mark));
                verdict = (fence, Mark::ALL.into_iter().find_map(failure));
            }
            if let Some(error) = &verdict.1 {
                copy(at..reply.start, sink);
                Reply::new(sink.buffer(), Protocol::Resp2).error(error.text());
                at = reply.end;
            }
        }
        copy(at..self.bytes.len(), sink);
        self.bytes
    }
}

/// All the output of one connection that waits, oldest first.
#[derive(Default)]
pub struct Held {
    stretches: VecDeque<Stretch>,
    /// A guarded master holds the replies to every write, so their buffer is used again.
    spare: Vec<u8>,
    output_bytes: usize,
    request_bytes: usize,
}

impl Held {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.output_bytes + self.request_bytes >= MAX_HELD_BYTES
    }

    #[inline]
    pub fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    /// The stretch for output that waits for `fence`, and for all output before it.
    fn stretch(&mut self, fence: Fence) -> &mut Stretch {
        if !self.stretches.back().is_some_and(|last| last.fence.covers(fence)) {
            let bytes = std::mem::take(&mut self.spare);
            self.stretches.push_back(Stretch { fence, bytes, ..Stretch::default() });
        }
        self.stretches.back_mut().expect("there is one by now")
    }

    /// Adds what `write` writes, whose length it returns. An error replaces it if its own fence fails.
    pub fn add(&mut self, fences: Fences, write: impl FnOnce(&mut dyn Sink) -> usize) -> usize {
        let stretch = self.stretch(fences.all);
        let (earlier_len, len) = (stretch.bytes.len(), write(stretch));
        if fences.own != Fence::NONE {
            stretch.writes.push((earlier_len..stretch.bytes.len(), fences.own));
        }
        stretch.output_bytes += len;
        self.output_bytes += len;
        len
    }

    /// Counts requests whose replies are the latest that were added.
    pub fn add_requests(&mut self, len: usize) {
        if let Some(last) = self.stretches.back_mut() {
            last.request_bytes += len;
            self.request_bytes += len;
        }
    }

    /// Adds the replies of `ops`, and notes those that depend on the batch's own positions.
    pub fn add_replies(
        &mut self,
        replies: &mut Replies,
        wait: &Wait,
        fence: Fence,
        batch: &Batch,
        ops: Range<usize>,
    ) -> usize {
        if wait.own == Fence::NONE {
            let stretch = self.stretch(fence);
            let len = replies.write(batch, ops, stretch);
            stretch.output_bytes += len;
            self.output_bytes += len;
            return len;
        }
        let stretch = self.stretch(fence);
        let (mut start, mut len) = (ops.start, 0);
        for unit in batch.ops[ops].chunk_by(|a, b| a.unit == b.unit) {
            let earlier_len = stretch.bytes.len();
            len += replies.write(batch, start..start + unit.len(), stretch);
            start += unit.len();
            let mut own = Fence::NONE;
            if wait.writing_units.binary_search(&unit[0].unit).is_ok() {
                own = own.with(Mark::Logged, wait.own.position(Mark::Logged));
            }
            // Only the operation that ends an epoch asks for a save.
            if start == batch.ops.len() {
                own = own.with(Mark::Saved, wait.own.position(Mark::Saved));
            }
            if own != Fence::NONE && stretch.bytes.len() > earlier_len {
                stretch.writes.push((earlier_len..stretch.bytes.len(), own));
            }
        }
        stretch.output_bytes += len;
        self.output_bytes += len;
        len
    }

    /// Sends on what waits for no more than `reached`. It stops at output that must never be sent.
    pub fn release(
        &mut self,
        reached: Fence,
        watermarks: &Watermarks<Error>,
        sink: &mut impl Sink,
    ) -> Release {
        let mut release = Release::Nothing;
        while let Some(stretch) = self.stretches.pop_front_if(|it| reached.covers(it.fence)) {
            if is_void(stretch.fence, watermarks) {
                *self = Self::default();
                return Release::Void;
            }
            release = Release::Some;
            self.output_bytes -= stretch.output_bytes;
            self.request_bytes -= stretch.request_bytes;
            let mut buffer = stretch.send(watermarks, sink);
            if buffer.capacity() <= MAX_SPARE_BYTES {
                buffer.clear();
                self.spare = buffer;
            }
        }
        release
    }
}

pub enum Release {
    Nothing,
    Some,
    /// The rest has been dropped, and the connection must be closed.
    Void,
}

impl Front {
    /// Has [`Self::pass_fences`] look at a connection that is about to hold output.
    pub(super) fn begin_holding(&mut self, key: usize, fence: Fence) {
        if self.connections[key].held.is_empty() {
            self.holding.push(key);
            self.runtime.cores[self.index].holding_connections.store(self.holding.len(), Relaxed);
            // No mail comes for a fence that was passed, by failing, before the batch came back.
            self.is_watching_fences &= !self.runtime.watermarks.reached().covers(fence);
        }
    }

    /// Sends on the output whose fences have been passed, and asks to hear of the rest.
    pub(super) fn pass_fences(&mut self) {
        let watermarks = &self.runtime.watermarks;
        while !self.holding.is_empty() {
            let reached = watermarks.reached();
            for key in std::mem::take(&mut self.holding) {
                // The key may have gone to another connection, which does no harm.
                let Some(connection) = self.connections.get_mut(key) else { continue };
                let mut sink = connection.link.sink(&mut self.reactor);
                let release = connection.held.release(reached, watermarks, &mut sink);
                if !connection.held.is_empty() {
                    self.holding.push(key);
                }
                match release {
                    Release::Nothing => {}
                    Release::Some => {
                        connection.report_to_feed();
                        self.review(key);
                    }
                    Release::Void => self.close(key, Flush::Nothing),
                }
            }
            self.runtime.cores[self.index].holding_connections.store(self.holding.len(), Relaxed);
            self.is_watching_fences =
                !self.holding.is_empty() && watermarks.watch(self.index, reached);
            if self.is_watching_fences {
                return;
            }
        }
    }
}
