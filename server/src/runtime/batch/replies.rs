//! Reading a batch's replies back in the order of its operations.
//!
//! Each part has the replies of its own operations, one after the other. Long runs of bytes are not
//! among them but *attached*: they stay where they are, in a stored value or a buffer of their own,
//! until the socket has taken them. So a request for a large value costs no memory of that size,
//! however often it is repeated and however slowly it is read.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use pinion_resp::{Attachment, Protocol, Reply};

use super::{Action, Batch, Join, Op, Part};

/// A reply that is this long gets a buffer of its own, so that the part's stays small.
const LONG_REPLY_BYTES: usize = 64 << 10;

/// Where replies go.
pub trait Sink {
    /// The buffer to append to. It may be another after each [`Self::attach`].
    fn buffer(&mut self) -> &mut Vec<u8>;

    fn attach(&mut self, bytes: Bytes);
}

impl Sink for Vec<u8> {
    #[inline]
    fn buffer(&mut self) -> &mut Vec<u8> {
        self
    }

    fn attach(&mut self, bytes: Bytes) {
        self.extend_from_slice(&bytes);
    }
}

/// The replies of one part.
#[derive(Default)]
pub struct PartReplies {
    pub bytes: Vec<u8>,
    /// Where each ends.
    pub ends: Vec<usize>,
    pub attachments: Vec<Attachment>,
}

impl PartReplies {
    /// Follows the reply that begins at `start`. Returns whether that has left `bytes`.
    #[inline]
    pub fn set_aside_if_long(&mut self, start: usize) -> bool {
        let is_long = self.bytes.len() - start >= LONG_REPLY_BYTES;
        if is_long {
            set_aside(start, &mut self.bytes, &mut self.attachments);
        }
        is_long
    }
}

#[derive(Default)]
struct Source {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    attachments: VecDeque<Attachment>,
    /// The next reply, and where it starts.
    next: usize,
    start: usize,
}

/// A cursor over the replies of all parts.
pub struct Replies {
    by_shard: Vec<Source>,
    sum: usize,
    has_attachments: bool,
}

impl Replies {
    pub fn new(shard_count: usize) -> Self {
        let by_shard = (0..shard_count).map(|_| Source::default()).collect();
        Self { by_shard, sum: 0, has_attachments: false }
    }

    /// Takes a batch's reply buffers. Called again, it gives them back.
    pub fn exchange(&mut self, batch: &Batch) {
        let had_attachments = std::mem::take(&mut self.has_attachments);
        for shard in batch.shards.iter() {
            let (source, part) =
                (&mut self.by_shard[shard], &mut batch.parts[shard].lock().replies);
            std::mem::swap(&mut source.bytes, &mut part.bytes);
            std::mem::swap(&mut source.ends, &mut part.ends);
            source.next = 0;
            source.start = 0;
            if had_attachments || !part.attachments.is_empty() {
                source.attachments = std::mem::take(&mut part.attachments).into();
                self.has_attachments |= !source.attachments.is_empty();
            }
        }
    }

    /// Appends the replies of `ops`, which follow those that were last written or skipped. Returns
    /// their length.
    #[inline]
    pub fn write(&mut self, batch: &Batch, ops: Range<usize>, sink: &mut impl Sink) -> usize {
        if self.has_attachments {
            return ops.map(|op| self.write_with_attachments(batch, op, sink)).sum();
        }
        match batch.shards.first() {
            Some(shard) if !batch.has_joins && !batch.shards.has_several() && !ops.is_empty() => {
                let source = &mut self.by_shard[shard];
                source.next += ops.len() - 1;
                let bytes = source.take();
                sink.buffer().extend_from_slice(bytes);
                bytes.len()
            }
            _ => self.join(batch, ops, sink.buffer()),
        }
    }

    fn write_with_attachments(
        &mut self,
        batch: &Batch,
        index: usize,
        sink: &mut impl Sink,
    ) -> usize {
        let op = &batch.ops[index];
        let source = &mut self.by_shard[usize::from(op.shard)];
        if matches!(op.action, Action::Canned(_)) || !matches!(op.join, Join::Whole | Join::Element)
        {
            return self.join(batch, index..index + 1, sink.buffer());
        }
        // No reply starts with an attachment, so these belong to ones that were dropped or skipped.
        while source.attachments.pop_front_if(|it| it.position <= source.start).is_some() {}
        let mut at = source.start + if op.join == Join::Element { ELEMENT_HEADER_LEN } else { 0 };
        let end = source.ends[source.next];
        let mut len = end - at;
        while let Some(attachment) = source.attachments.pop_front_if(|it| it.position <= end) {
            sink.buffer().extend_from_slice(&source.bytes[at..attachment.position]);
            at = attachment.position;
            len += attachment.bytes.len();
            sink.attach(attachment.bytes);
        }
        sink.buffer().extend_from_slice(&source.bytes[at..end]);
        source.take();
        len
    }

    #[inline]
    fn join(&mut self, batch: &Batch, ops: Range<usize>, out: &mut Vec<u8>) -> usize {
        let earlier_len = out.len();
        for op in &batch.ops[ops] {
            let bytes = match &op.action {
                Action::Canned(bytes) => &batch.bytes[bytes.start as usize..bytes.end as usize],
                _ => self.by_shard[usize::from(op.shard)].take(),
            };
            match op.join {
                Join::Whole => out.extend_from_slice(bytes),
                Join::Dropped => {}
                Join::Element => out.extend_from_slice(&bytes[ELEMENT_HEADER_LEN..]),
                Join::Addend => self.sum += usize::from(bytes == b":1\r\n"),
                Join::Total => {
                    let total = std::mem::take(&mut self.sum) + usize::from(bytes == b":1\r\n");
                    Reply::new(out, Protocol::Resp2).count(total);
                }
            }
        }
        out.len() - earlier_len
    }

    /// The bytes that shards have written, before any is taken.
    #[inline]
    pub fn total_len(&self, batch: &Batch) -> usize {
        let len = |source: &Source| {
            source.bytes.len() + source.attachments.iter().map(|it| it.bytes.len()).sum::<usize>()
        };
        batch.shards.iter().map(|shard| len(&self.by_shard[shard])).sum()
    }

    /// What each operation adds to its client's output, before any reply is taken.
    pub fn lens(&self, batch: &Batch) -> Vec<usize> {
        let mut by_shard: Vec<_> = self.by_shard.iter().map(Source::lens).collect();
        let len = |op: &Op| {
            let len = match &op.action {
                Action::Canned(bytes) => bytes.len(),
                _ => by_shard[usize::from(op.shard)].next().expect("each operation has a reply"),
            };
            match op.join {
                Join::Whole | Join::Total => len,
                Join::Element => len.saturating_sub(ELEMENT_HEADER_LEN),
                Join::Dropped | Join::Addend => 0,
            }
        };
        batch.ops.iter().map(len).collect()
    }

    pub fn skip(&mut self, batch: &Batch, ops: Range<usize>) {
        for op in batch.ops[ops].iter().filter(|op| !matches!(op.action, Action::Canned(_))) {
            self.by_shard[usize::from(op.shard)].take();
        }
    }
}

const ELEMENT_HEADER_LEN: usize = b"*1\r\n".len();

impl Source {
    fn lens(&self) -> impl Iterator<Item = usize> {
        let mut attachments = self.attachments.iter().peekable();
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let attached = std::iter::from_fn(|| attachments.next_if(|it| it.position <= end));
            attached.map(|it| it.bytes.len()).sum::<usize>() + end
                - std::mem::replace(&mut start, end)
        })
    }

    #[inline]
    fn take(&mut self) -> &[u8] {
        let end = self.ends[self.next];
        self.next += 1;
        &self.bytes[std::mem::replace(&mut self.start, end)..end]
    }
}

/// Moves the latest reply of a part, which begins at `start`, out of the part's buffer and attaches
/// it. Of the reply and what precedes it, the shorter is copied.
#[cold]
fn set_aside(start: usize, replies: &mut Vec<u8>, attachments: &mut Vec<Attachment>) {
    let inner = attachments.split_off(attachments.partition_point(|it| it.position <= start));
    // The first bytes stay, since delivery may have to cut off the header of an element.
    let start = start + ELEMENT_HEADER_LEN;
    let len = replies.len() - start;
    let reply = if len >= super::HUGE_BYTES && len > start {
        let earlier = replies[..start].to_vec();
        Bytes::from(std::mem::replace(replies, earlier)).slice(start..)
    } else {
        Bytes::from(replies.split_off(start))
    };
    let mut at = 0;
    let mut attach = |bytes| attachments.push(Attachment { position: start, bytes });
    for Attachment { position, bytes } in inner {
        attach(reply.slice(at..position - start));
        attach(bytes);
        at = position - start;
    }
    attach(reply.slice(at..));
}

impl Part {
    pub(super) fn clear(&mut self) {
        self.done = 0;
        self.replies.bytes.clear();
        self.replies.ends.clear();
        self.replies.attachments.clear();
        self.outputs.clear();
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.replies.bytes.capacity()
            + self.outputs.effect_bytes.capacity()
            + self.outputs.notice_bytes.capacity()
    }
}
