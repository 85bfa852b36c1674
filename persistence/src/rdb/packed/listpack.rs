//! The packed sequence of streams and, since Redis 7, of every small collection.
//!
//! ```text
//! | size u32 | count u16 | tag, data, trailer | … | 255 |
//! ```
//!
//! The trailer is the length of the tag and data in groups of seven bits, for walking backwards.

use pinion_engine::types::Stored;
use pinion_resp::number::parse_i64;

use super::{END, Element, fits, signed};
use crate::rdb::Problem;
use crate::rdb::read::Input;

const HEADER_LEN: usize = 6;
const LONG_TEXT: u8 = 0xf0;
/// The bytes of the integers whose tags follow [`LONG_TEXT`].
const INTEGER_WIDTHS: [usize; 4] = [2, 3, 4, 8];
const DAMAGED: Problem = Problem::Malformed("a listpack element is damaged");

#[inline]
pub(super) fn element<'a>(input: &mut Input<'a>) -> Result<Element<'a>, Problem> {
    let before = input.rest().len();
    let element = match input.byte()? {
        tag @ ..0x80 => Element::Integer(tag.into()),
        tag @ 0x80..0xc0 => Element::Text(input.take((tag & 0x3f).into())?),
        tag @ 0xc0..0xe0 => {
            Element::Integer((i16::from_be_bytes([tag, input.byte()?]) << 3 >> 3).into())
        }
        tag @ 0xe0..LONG_TEXT => {
            let len = u16::from_be_bytes([tag & 0x0f, input.byte()?]);
            Element::Text(input.take(len.into())?)
        }
        LONG_TEXT => {
            let len = u32::from_le_bytes(input.array()?);
            Element::Text(input.take(len.into())?)
        }
        tag => {
            let width = INTEGER_WIDTHS.get(usize::from(tag - LONG_TEXT - 1)).ok_or(DAMAGED)?;
            Element::Integer(signed(input.take(*width as u64)?))
        }
    };
    skip_trailer(before - input.rest().len(), input)?;
    Ok(element)
}

/// Takes a trailer of any width that says `len`: older servers give 16,383 a byte more.
#[inline]
fn skip_trailer(len: usize, input: &mut Input) -> Result<(), Problem> {
    let mut said = usize::from(input.byte()?);
    while said < len {
        said = said << 7 | usize::from(input.byte()?.checked_sub(0x80).ok_or(DAMAGED)?);
    }
    if said == len { Ok(()) } else { Err(DAMAGED) }
}

/// Builds listpacks, each of less than 4 GiB.
pub struct Builder {
    bytes: Vec<u8>,
    count: usize,
}

impl Builder {
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.resize(HEADER_LEN, 0);
        Self { bytes, count: 0 }
    }

    #[inline(always)]
    pub fn stored(&mut self, stored: Stored) {
        match stored {
            Stored::Bytes(text) => self.text(text),
            Stored::Integer(value) => self.integer(value),
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        if let Some(value) = parse_i64(text) {
            return self.integer(value);
        }
        let start = self.bytes.len();
        match text.len() {
            len @ ..0x40 => self.bytes.push(0x80 | len as u8),
            len @ 0x40..0x1000 => self.bytes.extend((0xe000 | len as u16).to_be_bytes()),
            len => {
                self.bytes.push(LONG_TEXT);
                self.bytes.extend((len as u32).to_le_bytes());
            }
        }
        self.bytes.extend_from_slice(text);
        self.close_element(start);
    }

    /// Each width is one store of a fixed length, with the trailer, which counts the bytes before it.
    #[inline]
    pub fn integer(&mut self, value: i64) {
        let [a, b, c, d, e, f, g, h] = value.to_le_bytes();
        if (0..0x80).contains(&value) {
            self.bytes.extend_from_slice(&[a, 1]);
        } else if fits(value, 13) {
            self.bytes.extend_from_slice(&[0xc0 | b & 0x1f, a, 2]);
        } else if fits(value, 16) {
            self.bytes.extend_from_slice(&[LONG_TEXT + 1, a, b, 3]);
        } else if fits(value, 24) {
            self.bytes.extend_from_slice(&[LONG_TEXT + 2, a, b, c, 4]);
        } else if fits(value, 32) {
            self.bytes.extend_from_slice(&[LONG_TEXT + 3, a, b, c, d, 5]);
        } else {
            self.bytes.extend_from_slice(&[LONG_TEXT + 4, a, b, c, d, e, f, g, h, 9]);
        }
        self.count += 1;
    }

    fn close_element(&mut self, start: usize) {
        let len = self.bytes.len() - start;
        let further_groups = len.ilog2() / 7;
        self.bytes.push((len >> (7 * further_groups)) as u8);
        self.bytes.extend((0..further_groups).rev().map(|group| 0x80 | (len >> (7 * group)) as u8));
        self.count += 1;
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len()).expect("a listpack is under 4 GiB");
        let count = self.count.try_into().unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_LEN].copy_from_slice(&count.to_le_bytes());
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Elements, Layout};
    use super::*;

    #[test]
    fn elements_come_back_at_every_boundary() {
        let integers = (0..64).flat_map(|bit| {
            let edge = 1i64 << bit;
            [edge, edge.wrapping_sub(1), edge.wrapping_neg(), !edge]
        });
        let lens = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 2_097_146];
        let texts: Vec<Vec<u8>> = (integers.map(|value| value.to_string().into_bytes()))
            .chain(lens.map(|len| vec![b'x'; len]))
            .collect();
        let mut builder = Builder::new();
        texts.iter().for_each(|text| builder.text(text));
        let bytes = builder.finish();
        let mut elements = Elements::new(Layout::Listpack, &bytes).unwrap();
        for text in &texts {
            assert!(*elements.required().unwrap().bytes() == **text, "{} bytes", text.len());
        }
        assert_eq!(elements.next(), Ok(None));
    }
}
