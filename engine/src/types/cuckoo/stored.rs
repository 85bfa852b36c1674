//! A filter as RedisBloom 2.2 and later store it, and the header that CF.SCANDUMP gives ahead of the
//! slots. The header's numbers are little-endian.
//!
//! ```text
//! filter  | layers | buckets | items | deletions | bucket size | kicks | expansion | layer … |
//! layer   | buckets | slots |
//! header  | items 8 | buckets 8 | deletions 8 | layers 8 | bucket size 2 | kicks 2 | expansion 2 |
//! ```

use bytes::{Buf, BufMut};

use super::{Filter, Shape};
use crate::types::extension::{Damaged, Decoder, Encoder};

pub const HEADER_LEN: usize = 38;

const DAMAGED: Damaged = Damaged("a cuckoo filter is damaged, or larger than 2 GiB");

/// The numbers that both forms have, not yet checked.
struct Numbers {
    layer_count: u64,
    bucket_count: u64,
    item_count: u64,
    deletion_count: u64,
    bucket_size: u64,
    max_kicks: u64,
    expansion: u64,
}

impl Numbers {
    /// A filter whose slots are all free.
    fn to_filter(&self) -> Option<Filter> {
        let shape = Shape {
            bucket_count: self.bucket_count,
            bucket_size: self.bucket_size.try_into().ok()?,
            max_kicks: self.max_kicks.try_into().ok()?,
            expansion: self.expansion.try_into().ok()?,
        };
        let empty = Filter::empty(shape, self.layer_count.try_into().ok()?)?;
        Some(Filter { item_count: self.item_count, deletion_count: self.deletion_count, ..empty })
    }
}

impl Filter {
    pub(super) fn save(&self, out: &mut dyn Encoder) {
        out.unsigned(self.layer_count.into());
        out.unsigned(self.shape.bucket_count);
        out.unsigned(self.item_count);
        out.unsigned(self.deletion_count);
        out.unsigned(self.shape.bucket_size.into());
        out.unsigned(self.shape.max_kicks.into());
        out.unsigned(self.shape.expansion.into());
        for layer in self.layers() {
            out.unsigned(layer.bucket_count as u64);
            out.string_of_parts(layer.slots().len(), &mut self.slots.read(layer.slots()));
        }
    }

    pub(super) fn load(input: &mut dyn Decoder) -> Result<Self, Damaged> {
        let numbers = Numbers {
            layer_count: input.unsigned()?,
            bucket_count: input.unsigned()?,
            item_count: input.unsigned()?,
            deletion_count: input.unsigned()?,
            bucket_size: input.unsigned()?,
            max_kicks: input.unsigned()?,
            expansion: input.unsigned()?,
        };
        let mut filter = numbers.to_filter().ok_or(DAMAGED)?;
        for layer in filter.layers() {
            let bucket_count = input.unsigned()?;
            let slots = input.string()?;
            if bucket_count != layer.bucket_count as u64 || slots.len() != layer.slots().len() {
                return Err(DAMAGED);
            }
            filter.slots.write(layer.start, &slots);
        }
        Ok(filter)
    }

    pub(super) fn header(&self) -> Vec<u8> {
        let mut header = Vec::with_capacity(HEADER_LEN);
        header.put_u64_le(self.item_count);
        header.put_u64_le(self.shape.bucket_count);
        header.put_u64_le(self.deletion_count);
        header.put_u64_le(self.layer_count.into());
        header.put_u16_le(self.shape.bucket_size.into());
        header.put_u16_le(self.shape.max_kicks);
        header.put_u16_le(self.shape.expansion);
        header
    }

    /// A filter whose slots are all free, unless the header is damaged or asks for too much.
    pub(super) fn from_header(header: &[u8; HEADER_LEN]) -> Option<Self> {
        let mut header = &header[..];
        let numbers = Numbers {
            item_count: header.get_u64_le(),
            bucket_count: header.get_u64_le(),
            deletion_count: header.get_u64_le(),
            layer_count: header.get_u64_le(),
            bucket_size: header.get_u16_le().into(),
            max_kicks: header.get_u16_le().into(),
            expansion: header.get_u16_le().into(),
        };
        numbers.to_filter()
    }
}
