//! A filter as RedisBloom 2.0 and later store it.
//!
//! ```text
//! filter  | items | layers | options | expansion (version 4) | layer … |
//! layer   | capacity | error rate | probes | bits per item | bits | power | bytes | items |
//! ```

use super::{Bloom, Options, Shape};
use crate::types::extension::{Damaged, Decoder, Encoder};

const FIRST_VERSION_WITH_EXPANSION: u16 = 4;
/// What every filter of an earlier version has.
const OLD_EXPANSION: u32 = 2;

const DAMAGED: Damaged = Damaged("a Bloom filter is damaged");

pub fn save(filter: &Bloom, out: &mut dyn Encoder) {
    out.unsigned(filter.count());
    out.unsigned(filter.layers().len() as u64);
    out.unsigned(filter.options().bits().into());
    out.unsigned(filter.expansion().into());
    for layer in filter.layers() {
        let shape = layer.shape();
        out.unsigned(shape.capacity);
        out.double(shape.error_rate);
        out.unsigned(shape.probes);
        out.double(shape.bits_per_item);
        out.unsigned(shape.bit_len);
        out.unsigned(shape.power);
        out.string_of_parts(shape.byte_len(), &mut layer.bytes());
        out.unsigned(shape.count);
    }
}

pub fn load(input: &mut dyn Decoder, version: u16) -> Result<Bloom, Damaged> {
    let count = input.unsigned()?;
    let layer_count = input.unsigned()?;
    let options = Options::from_bits(narrow(input)?).ok_or(DAMAGED)?;
    let expansion =
        if version >= FIRST_VERSION_WITH_EXPANSION { narrow(input)? } else { OLD_EXPANSION };
    let mut filter = Bloom::without_layers(options, expansion);
    (0..layer_count).try_for_each(|_| load_layer(input, &mut filter))?;
    if layer_count > 0 && filter.count() == count { Ok(filter) } else { Err(DAMAGED) }
}

fn load_layer(input: &mut dyn Decoder, filter: &mut Bloom) -> Result<(), Damaged> {
    let capacity = input.unsigned()?;
    let error_rate = input.double()?;
    let probes = input.unsigned()?;
    let bits_per_item = input.double()?;
    let bit_len = input.unsigned()?;
    let power = input.unsigned()?;
    let bytes = input.string()?;
    let count = input.unsigned()?;
    let shape = Shape { capacity, count, error_rate, bits_per_item, probes, bit_len, power };
    if bytes.len() != shape.byte_len() {
        return Err(DAMAGED);
    }
    filter
        .push_layer(shape, &bytes)
        .or(Err(Damaged("a Bloom filter is damaged, or larger than 2 GiB")))
}

fn narrow(input: &mut dyn Decoder) -> Result<u32, Damaged> {
    input.unsigned()?.try_into().or(Err(DAMAGED))
}
