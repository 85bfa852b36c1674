//! The recent bytes of a stream. All replicas read from this one copy.
//!
//! It grows in the server's one ordered step, so adding to it must take no time that depends on the
//! length: a short run is copied into a block, and a long one becomes a block by reference.

use std::collections::VecDeque;

use bytes::Bytes;

pub const BLOCK_BYTES: usize = 16 << 10;

pub struct Backlog {
    /// Each with the offset at which it starts. None is empty.
    blocks: VecDeque<(u64, Bytes)>,
    /// The block that short runs are added to, which follows the others.
    open: Vec<u8>,
    open_start: u64,
}

impl Backlog {
    pub fn starting_at(start: u64) -> Self {
        Self { blocks: VecDeque::new(), open: Vec::new(), open_start: start }
    }

    pub fn start(&self) -> u64 {
        self.blocks.front().map_or(self.open_start, |(start, _)| *start)
    }

    pub fn allocated_bytes(&self) -> usize {
        (self.open_start - self.start()) as usize + self.open.capacity()
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.open.reserve_exact(BLOCK_BYTES - self.open.len());
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.open.len()));
            self.open.extend_from_slice(fitting);
            if self.open.len() == BLOCK_BYTES {
                let full = std::mem::take(&mut self.open);
                self.push(full.into());
            }
            bytes = rest;
        }
    }

    pub fn append_shared(&mut self, bytes: Bytes) {
        self.push(Bytes::copy_from_slice(&self.open));
        self.open.clear();
        self.push(bytes);
    }

    fn push(&mut self, block: Bytes) {
        let start = self.open_start;
        self.open_start += block.len() as u64;
        if !block.is_empty() {
            self.blocks.push_back((start, block));
        }
    }

    /// Frees the blocks that end at or before `offset`, which is within the stream.
    pub fn discard_before(&mut self, offset: u64) {
        let has_ended = |(start, block): &mut (u64, Bytes)| *start + block.len() as u64 <= offset;
        while self.blocks.pop_front_if(has_ended).is_some() {}
        // The end of one huge write would keep all of it, for as long as nothing else is written.
        if let Some((start, block)) = self.blocks.front_mut()
            && let unneeded = offset.saturating_sub(*start) as usize
            && unneeded >= 64 * BLOCK_BYTES
            && block.len() - unneeded <= unneeded / 4
        {
            *block = Bytes::copy_from_slice(&block[unneeded..]);
            *start = offset;
        }
    }

    /// Appends the length of up to `max_blocks` blocks to `out`, from `offset` on, which must still
    /// be held.
    pub fn read(&self, offset: u64, max_blocks: usize, out: &mut Vec<u8>) {
        let first = self.blocks.partition_point(|(start, it)| start + it.len() as u64 <= offset);
        let blocks = self.blocks.range(first..).map(|(start, block)| (*start, &block[..]));
        let mut room = max_blocks * BLOCK_BYTES;
        for (start, block) in blocks.chain([(self.open_start, &self.open[..])]) {
            let unread = &block[offset.saturating_sub(start) as usize..];
            out.extend_from_slice(&unread[..unread.len().min(room)]);
            room = room.saturating_sub(unread.len());
            if room == 0 {
                return;
            }
        }
    }
}
