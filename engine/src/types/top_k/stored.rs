//! A top-k list as RedisBloom stores it. Numbers in strings are little-endian.
//!
//! ```text
//! list     | k | width | depth | decay | string of counters | string of k places | item … |
//! counter  | fingerprint 4 | count 4 |
//! place    | fingerprint 4 | item's length 4 | unused 8 | count 4 | spare 4 |
//! item     | bytes | NUL |
//! ```
//!
//! RedisBloom ignores the spare bytes. Those of the first place hold how many random numbers have been
//! drawn, and any value will do there.

use bytes::{Buf, BufMut};

use super::{Sketch, fingerprint_of};
use crate::types::extension::{Damaged, Decoder, Encoder};

const PLACE_LEN: usize = 24;
const DRAW_COUNT_AT: usize = 20;

const DAMAGED: Damaged = Damaged("a top-k list is damaged, or too large");

pub fn save(sketch: &Sketch, out: &mut dyn Encoder) {
    out.unsigned(sketch.leaders.k() as u64);
    out.unsigned(sketch.grid.width.into());
    out.unsigned(sketch.grid.depth.into());
    out.double(sketch.decay.base);
    sketch.grid.cells.save(out);
    let mut places = Vec::with_capacity(sketch.leaders.k() * PLACE_LEN);
    for leader in sketch.leaders.places() {
        places.put_u32_le(leader.fingerprint);
        places.put_u32_le(leader.item.unwrap_or_default().len() as u32);
        places.put_u64_le(0);
        places.put_u32_le(leader.count);
        places.put_u32_le(0);
    }
    (&mut places[DRAW_COUNT_AT..]).put_u32_le(sketch.decay.draw_count);
    out.string(&places);
    for leader in sketch.leaders.places() {
        let parts: [&[u8]; 2] = match leader.item {
            // A lone NUL would be a vacancy to RedisBloom.
            Some(b"") => [b"\0", b"\0"],
            item => [item.unwrap_or_default(), b"\0"],
        };
        out.string_of_parts(parts[0].len() + 1, &mut parts.into_iter());
    }
}

pub fn load(input: &mut dyn Decoder) -> Result<Sketch, Damaged> {
    let k = input.unsigned()?;
    let width = input.unsigned()?;
    let depth = input.unsigned()?;
    let decay = input.double()?;
    let mut sketch = Sketch::new(k, width, depth, decay).ok_or(DAMAGED)?;
    let counters = input.string()?;
    let places = input.string()?;
    if counters.len() != sketch.grid.cells.len() || places.len() != sketch.leaders.k() * PLACE_LEN {
        return Err(DAMAGED);
    }
    sketch.grid.cells.write(0, &counters);
    sketch.decay.draw_count = (&places[DRAW_COUNT_AT..]).get_u32_le();
    for (place, mut fields) in places.chunks(PLACE_LEN).enumerate() {
        let fingerprint = fields.get_u32_le();
        let len = fields.get_u32_le() as usize;
        fields.advance(size_of::<u64>());
        let count = fields.get_u32_le();
        let stored = input.string()?;
        let (_nul, item) = stored.split_last().ok_or(DAMAGED)?;
        // RedisBloom saves an item only up to its first NUL, and an empty one as it does a vacancy.
        let is_vacant = item.is_empty() && count == 0 && fingerprint != fingerprint_of(b"");
        if !is_vacant {
            sketch.leaders.put(place, &item[..len.min(item.len())], fingerprint, count);
        }
    }
    Ok(sketch)
}
