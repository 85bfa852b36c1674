//! Encoding arrays, as Redis 8.8 does.
//!
//! ```text
//! array    | count | 0, or 1 and the index before the cursor | element | … |
//! element  | index | tag | string, or eight bytes of an integer or a double |
//! ```
//!
//! Pinion writes no doubles: the string says the same.

use std::io;

use pinion_engine::types::Array;
use pinion_engine::types::array::{Digits, Item};

use super::Output;
use crate::rdb::format::array_tag as tag;

/// What Redis keeps inside a pointer.
const SHORT_INTEGERS: std::ops::Range<i64> = -(1 << 61)..1 << 61;
const MAX_SHORT_STRING_LEN: usize = 7;

impl Output<'_> {
    pub(super) fn array(&mut self, array: &Array) -> io::Result<()> {
        self.count(array.count());
        self.length(u64::from(array.cursor() > 0));
        if let Some(last_written) = array.cursor().checked_sub(1) {
            self.length(last_written);
        }
        let mut digits = Digits::default();
        array.iter().try_for_each(|(index, item)| {
            self.length(index);
            if let Item::Integer(value) = item
                && SHORT_INTEGERS.contains(&value)
            {
                self.length(tag::INTEGER);
                return self.raw(&value.to_le_bytes());
            }
            let text = item.bytes(&mut digits);
            let is_short = text.len() <= MAX_SHORT_STRING_LEN;
            self.length(if is_short { tag::SHORT_STRING } else { tag::STRING });
            self.string(text)
        })
    }
}
