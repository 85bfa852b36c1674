//! The first bytes of a request: its count of words and its command's name.
//!
//! Most requests open exactly as an earlier one did. Three comparisons then replace reading the
//! count and the name, and whatever the reader has worked out from them.

use crate::{Limits, Span, parse_word};

/// `*3\r\n$3\r\n`, which precedes a name of up to nine bytes.
const PREFIX_LEN: usize = 8;
const MAX_LEN: usize = 24;
const LIMITS: Limits = Limits { max_bulk_len: MAX_LEN, authenticated: true };

/// That of a request of two to nine words, whose name has 2 to 13 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// Its first, middle and last eight bytes, which together cover it.
    parts: [u64; 3],
    len: u8,
    name_start: u8,
    word_count: u8,
}

#[inline(always)]
fn parts(bytes: &[u8]) -> Option<[u64; 3]> {
    let part = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    let middle = bytes.get(bytes.len().checked_sub(8)? / 2..)?.first_chunk()?;
    Some([part(bytes.first_chunk()?), part(middle), part(bytes.last_chunk()?)])
}

impl Opening {
    pub const MAX_WORDS: usize = 9;

    pub fn of(input: &[u8]) -> Option<Self> {
        let [b'*', count @ b'2'..=b'9', b'\r', b'\n', ..] = *input else { return None };
        let (name, len) = parse_word(input, 4, LIMITS)?;
        if name.len < 2 || len > MAX_LEN {
            return None;
        }
        let parts = parts(&input[..len])?;
        Some(Self { parts, len: len as u8, name_start: name.start as u8, word_count: count - b'0' })
    }

    /// A number that is the same for all inputs with one opening. Its high bits vary most.
    #[inline(always)]
    pub fn hash(input: &[u8]) -> Option<u64> {
        let (prefix, name) = input.split_first_chunk::<PREFIX_LEN>()?;
        let letters = u64::from(u32::from_ne_bytes(*name.first_chunk()?));
        Some((u64::from_ne_bytes(*prefix) ^ letters << 16).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    #[inline(always)]
    pub fn starts(&self, input: &[u8]) -> bool {
        input.get(..self.byte_len()).and_then(parts).is_some_and(|[first, middle, last]| {
            (first ^ self.parts[0]) | (middle ^ self.parts[1]) | (last ^ self.parts[2]) == 0
        })
    }

    #[inline(always)]
    pub fn byte_len(&self) -> usize {
        usize::from(self.len)
    }

    #[inline(always)]
    pub fn word_count(&self) -> usize {
        usize::from(self.word_count)
    }

    /// Where the name lies, in a request that starts at `start`.
    #[inline(always)]
    pub fn name(&self, start: usize) -> Span {
        Span::new(start + usize::from(self.name_start), usize::from(self.len - self.name_start - 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::write_request;

    #[test]
    fn an_opening_starts_only_requests_with_the_same_count_and_name() {
        for name_len in 2..=13 {
            let (name, mut request) = ("x".repeat(name_len), Vec::new());
            write_request(&mut request, [&name[..], "key"]);
            let opening = Opening::of(&request).unwrap();
            assert_eq!((opening.word_count(), opening.name(0).of(&request)), (2, name.as_bytes()));
            assert!(!opening.starts(&request[..opening.byte_len() - 1]));
            for at in 0..request.len() {
                let mut other = request.clone();
                other[at] ^= 1;
                assert_eq!(opening.starts(&other), at >= opening.byte_len(), "{name} at {at}");
                assert!(
                    !opening.starts(&other) || Opening::hash(&other) == Opening::hash(&request)
                );
            }
        }
    }
}
