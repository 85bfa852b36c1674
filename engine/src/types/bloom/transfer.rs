//! A filter in pieces, for BF.SCANDUMP and BF.LOADCHUNK: a header, then the bits of all layers as one
//! run of bytes. Numbers are little-endian.
//!
//! ```text
//! header  | items 8 | layers 4 | options 4 | expansion 4 | layer … |
//! layer   | bytes 8 | bits 8 | items 8 | error rate 8 | bits per item 8 | probes 4 | capacity 8 | power 1 |
//! ```

use super::{Bloom, Options, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadChunk {
    StartsOutside,
    CrossesLayers,
}

impl Bloom {
    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        let mut put = |fields: &[(u64, usize)]| {
            fields.iter().for_each(|(value, len)| header.extend(&value.to_le_bytes()[..*len]));
        };
        put(&[(self.count(), 8), (self.0.layers.len() as u64, 4)]);
        put(&[(self.0.options.bits().into(), 4), (self.0.expansion.into(), 4)]);
        for shape in self.0.layers.iter().map(|layer| layer.shape) {
            put(&[(shape.bit_len / 8, 8), (shape.bit_len, 8), (shape.count, 8)]);
            put(&[(shape.error_rate.to_bits(), 8), (shape.bits_per_item.to_bits(), 8)]);
            put(&[(shape.probes, 4), (shape.capacity, 8), (shape.power, 1)]);
        }
        header
    }

    /// A filter with no bit set, unless the header is damaged or asks for too much.
    pub fn from_header(mut header: &[u8]) -> Option<Self> {
        let mut take = |len: usize| {
            let mut number = [0; 8];
            number[..len].copy_from_slice(header.split_off(..len)?);
            Some(u64::from_le_bytes(number))
        };
        let count = take(8)?;
        let layer_count = take(4)?;
        let mut filter =
            Self::without_layers(Options::from_bits(take(4)? as u32)?, take(4)? as u32);
        for _ in 0..layer_count {
            let byte_len = take(8)?;
            let shape = Shape {
                bit_len: take(8).filter(|bit_len| bit_len / 8 == byte_len)?,
                count: take(8)?,
                error_rate: f64::from_bits(take(8)?),
                bits_per_item: f64::from_bits(take(8)?),
                probes: take(4)?,
                capacity: take(8)?,
                power: take(1)?,
            };
            filter.push_layer(shape, &[]).ok()?;
        }
        (header.is_empty() && layer_count > 0 && filter.count() == count).then_some(filter)
    }

    /// Up to `max_len` bytes from `offset` to the end of their layer. Empty past the last layer.
    pub fn chunk(&self, offset: usize, max_len: usize) -> Vec<u8> {
        let Some((layer, start)) = self.layer_at(offset) else { return Vec::new() };
        let bits = &self.0.layers[layer].bits;
        bits.read(start..bits.len().min(start + max_len)).collect::<Vec<_>>().concat()
    }

    pub fn load_chunk(&mut self, offset: usize, bytes: &[u8]) -> Result<(), BadChunk> {
        let (layer, start) = self.layer_at(offset).ok_or(BadChunk::StartsOutside)?;
        let bits = &mut self.0.layers[layer].bits;
        if bytes.len() > bits.len() - start {
            return Err(BadChunk::CrossesLayers);
        }
        bits.write(start, bytes);
        Ok(())
    }

    /// The layer that holds a byte of the run, and where in that layer it is.
    fn layer_at(&self, mut offset: usize) -> Option<(usize, usize)> {
        for (index, layer) in self.0.layers.iter().enumerate() {
            match offset.checked_sub(layer.bits.len()) {
                Some(beyond) => offset = beyond,
                None => return Some((index, offset)),
            }
        }
        None
    }
}
