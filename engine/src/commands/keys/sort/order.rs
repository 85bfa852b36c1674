//! Putting SORT's elements in order.
//!
//! Each element gets a 64-bit *rank* that agrees with its order as far as 64 bits can: a number's
//! bits, or the first bytes of a text. Nearly every comparison is then one of two integers, and only
//! equal ranks go on to the bytes.

use std::cmp::Ordering;
use std::ops::Range;

use pinion_resp::number::parse_f64;

use super::options::Options;
use super::pattern::Pattern;
use crate::types::Stored;
use crate::{CallerFlags, CommandResult, Context, Error};

/// Copies of elements. Their texts lie in one buffer.
#[derive(Default)]
pub struct Elements {
    bytes: Vec<u8>,
    copies: Vec<Copied>,
}

#[derive(Clone, Copy)]
enum Copied {
    /// It is printed only if something needs its text.
    Integer(i64),
    Text {
        start: usize,
        len: u32,
    },
}

struct Item {
    rank: u64,
    position: usize,
}

impl Elements {
    pub fn with_capacity(count: usize) -> Self {
        Self { bytes: Vec::new(), copies: Vec::with_capacity(count) }
    }

    #[inline(always)]
    pub fn push(&mut self, element: Stored) {
        self.copies.push(match element {
            Stored::Integer(value) => Copied::Integer(value),
            Stored::Bytes(text) => {
                let start = self.bytes.len();
                self.bytes.extend_from_slice(text);
                Copied::Text {
                    start,
                    len: text.len().try_into().expect("an element is under 4 GiB"),
                }
            }
        });
    }

    pub fn len(&self) -> usize {
        self.copies.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Stored<'_>> + Clone {
        (0..self.len()).map(|position| self.get(position))
    }

    pub fn reverse(&mut self) {
        self.copies.reverse();
    }

    #[inline(always)]
    fn get(&self, position: usize) -> Stored<'_> {
        match self.copies[position] {
            Copied::Integer(value) => Stored::Integer(value),
            Copied::Text { start, len } => Stored::Bytes(&self.bytes[start..][..len as usize]),
        }
    }

    /// Keeps the elements that sorting would put at the positions in `window`, in that order.
    pub fn sort(
        &mut self,
        cx: &mut Context,
        options: &Options,
        window: Range<usize>,
    ) -> CommandResult {
        let (ranks, texts) = self.weigh(cx, options)?;
        // Between equal texts the earlier element wins, and between equal numbers the lesser.
        let break_tie = |a: usize, b: usize| {
            let order = match texts.is_empty() {
                true => (*self.get(a).text()).cmp(&self.get(b).text()),
                false => texts[a].cmp(&texts[b]),
            };
            (if options.descending { order.reverse() } else { order }).then(a.cmp(&b))
        };
        let compare = |a: &Item, b: &Item| match a.rank.cmp(&b.rank) {
            Ordering::Equal => break_tie(a.position, b.position),
            order => order,
        };
        let flip = if options.descending { u64::MAX } else { 0 };
        let item = |(position, rank)| Item { rank: rank ^ flip, position };
        let mut items: Vec<Item> = ranks.into_iter().enumerate().map(item).collect();
        if window.end < items.len() {
            items.select_nth_unstable_by(window.end, compare);
            items.truncate(window.end);
        }
        // Sorting by the ranks alone needs no branch for each comparison.
        items.sort_unstable_by_key(|item| item.rank);
        items.chunk_by_mut(|a, b| a.rank == b.rank).for_each(|tie| tie.sort_unstable_by(compare));
        let kept = items.iter().skip(window.start);
        self.copies = kept.map(|item| self.copies[item.position]).collect();
        Ok(())
    }

    /// Each element's rank and, if they are sorted by texts other than their own, those: what BY found
    /// under ALPHA, or its form in the collation.
    fn weigh(&self, cx: &mut Context, options: &Options) -> Result<(Vec<u64>, Vec<Found>), Error> {
        let (mut ranks, mut texts) = (Vec::with_capacity(self.len()), Vec::new());
        let mut all_numbers = true;
        let replays = cx.caller.is(CallerFlags::REPLAY);
        // As in Redis, what is stored does not depend on the locale, which a replica may not share.
        let collates = options.alphabetic && options.destination.is_none();
        let collation = if collates { cx.host.collation() } else { None };
        let pattern = options.by.unwrap_or(Pattern::Element);
        for element in self.iter() {
            if let (Stored::Integer(value), None, false) = (element, options.by, options.alphabetic)
            {
                ranks.push(rank_of_number(value as f64));
                continue;
            }
            let element = &*element.text();
            let found = options.by_follower.follow(cx, pattern, element)?;
            let found = found.as_deref();
            if !options.alphabetic {
                // A Valkey master has read a blank as zero, and has skipped leading spaces.
                let found = match replays {
                    true => found.map(<[u8]>::trim_ascii_start).filter(|text| !text.is_empty()),
                    false => found,
                };
                let number = found.map_or(Some(0.0), parse_f64);
                all_numbers &= number.is_some();
                ranks.push(rank_of_number(number.unwrap_or(0.0)));
            } else if collation.is_some() || options.by.is_some() {
                let text = found.map(|text| {
                    collation.as_ref().map_or_else(|| text.to_vec(), |collate| collate(text))
                });
                ranks.push(rank_of_text(text.as_deref().unwrap_or_default()));
                texts.push(text);
            } else {
                ranks.push(rank_of_text(element));
            }
        }
        let unreadable = Error::fixed("ERR One or more scores can't be converted into double");
        all_numbers.then_some((ranks, texts)).ok_or(unreadable)
    }
}

/// `None` sorts before any text.
type Found = Option<Vec<u8>>;

/// `number` is not NaN.
fn rank_of_number(number: f64) -> u64 {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    if number < 0.0 { !bits } else { bits | 1 << 63 }
}

fn rank_of_text(text: &[u8]) -> u64 {
    (0..8).fold(0, |rank, at| rank << 8 | u64::from(text.get(at).copied().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_keep_the_order() {
        let numbers = [f64::NEG_INFINITY, -2.5, -5e-324, 0.0, 5e-324, 1.0, f64::INFINITY];
        assert!(numbers.map(rank_of_number).is_sorted_by(|a, b| a < b));
        assert_eq!(rank_of_number(-0.0), rank_of_number(0.0));
        let texts: [&[u8]; _] =
            [b"", b"\0", b"a", b"a\0", b"abcdefgh", b"abcdefghi", b"b", b"\xff"];
        assert!(texts.map(rank_of_text).is_sorted());
    }
}
