//! Values as byte strings. This form exists only in memory, and only this file knows its bytes.
//!
//! ```text
//! scalar   | tag | payload |                         a tag may hold a length or a small integer
//! array    | tag | count: u8 | length: u16 | value … |
//! object   | tag | count: u8 | length: u16 | name, value … |       a name is a string
//! ```
//!
//! Any value can be skipped in one step. A packed array or object is within [`MAX_BYTES`] and
//! [`MAX_ITEMS`], so both finding an item and rewriting the whole take a short, bounded time. A string
//! may be of any length. Its tag says whether it is free of what JSON escapes, and can be copied out.

use std::ops::Range;

use half::{bf16, f16};
use smallvec::SmallVec;

use super::{Item, Ref, Shape, Str, View};
use crate::types::json::number::{Number, Precision};

pub const MAX_BYTES: usize = 1024;
pub const MAX_ITEMS: usize = 64;
pub const HEADER_LEN: usize = 4;

/// Tags below this are plain strings of that length.
const SMALL_INTEGER: u8 = 0x40;
/// Followed by one byte. Each of the next seven tags is followed by one more.
const INTEGER: u8 = 0xc0;
const HUGE: u8 = 0xc8;
const NULL: u8 = 0xc9;
const FALSE: u8 = 0xca;
const TRUE: u8 = 0xcb;
const F16: u8 = 0xcc;
const BF16: u8 = 0xcd;
const F32: u8 = 0xce;
const F64: u8 = 0xcf;
const PLAIN_8: u8 = 0xd0;
const ESCAPED_8: u8 = 0xd1;
const PLAIN_32: u8 = 0xd2;
const ESCAPED_32: u8 = 0xd3;
/// From here on the tags stand for [`SHAPES`].
const CONTAINER: u8 = 0xe0;
const SHAPES: [Shape; 5] = [
    Shape::Object,
    Shape::Array,
    Shape::Floats(Precision::F16),
    Shape::Floats(Precision::BF16),
    Shape::Floats(Precision::F32),
];

/// The length of a value by its tag, or zero if a length follows the tag.
const FIXED_LENS: [u8; 256] = {
    let mut lens = [0; 256];
    let mut tag = 0;
    while tag <= F64 {
        lens[tag as usize] = match tag {
            ..SMALL_INTEGER => 1 + tag,
            INTEGER..HUGE => 2 + (tag - INTEGER),
            F16 | BF16 => 3,
            F32 => 5,
            HUGE | F64 => 9,
            _ => 1,
        };
        tag += 1;
    }
    lens
};

#[inline(always)]
fn payload<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes[1..].first_chunk().expect("the value is whole")
}

/// The length of the value that `bytes` start with.
#[inline(always)]
pub fn len(bytes: &[u8]) -> usize {
    match (FIXED_LENS[usize::from(bytes[0])], bytes[0]) {
        (1.., tag) => FIXED_LENS[usize::from(tag)].into(),
        (_, CONTAINER..) => u16::from_le_bytes([bytes[2], bytes[3]]).into(),
        (_, PLAIN_8 | ESCAPED_8) => 2 + usize::from(bytes[1]),
        _ => 5 + u32::from_le_bytes(payload(bytes)) as usize,
    }
}

/// `bytes` are exactly one string.
#[inline(always)]
pub fn string(bytes: &[u8]) -> Str<'_> {
    match bytes[0] {
        ..SMALL_INTEGER => Str { bytes: &bytes[1..], is_plain: true },
        tag @ (PLAIN_8 | ESCAPED_8) => Str { bytes: &bytes[2..], is_plain: tag == PLAIN_8 },
        tag => Str { bytes: &bytes[5..], is_plain: tag == PLAIN_32 },
    }
}

/// `bytes` are exactly one value.
#[inline(always)]
pub fn view(bytes: &[u8]) -> View<'_> {
    let float = |value| View::Number(Number::Float(value));
    match bytes[0] {
        ..SMALL_INTEGER | PLAIN_8..CONTAINER => View::String(string(bytes)),
        tag @ SMALL_INTEGER..INTEGER => View::Number(Number::Integer((tag - SMALL_INTEGER).into())),
        INTEGER..HUGE => {
            let sign = i64::from(bytes[1].cast_signed() >> 7);
            let value = bytes[1..].iter().fold(sign, |value, &byte| value << 8 | i64::from(byte));
            View::Number(Number::Integer(value))
        }
        HUGE => View::Number(Number::Huge(u64::from_le_bytes(payload(bytes)))),
        NULL => View::Null,
        FALSE => View::Boolean(false),
        TRUE => View::Boolean(true),
        F16 => float(f16::from_le_bytes(payload(bytes)).into()),
        BF16 => float(bf16::from_le_bytes(payload(bytes)).into()),
        F32 => float(f32::from_le_bytes(payload(bytes)).into()),
        F64 => float(f64::from_le_bytes(payload(bytes))),
        CONTAINER => View::Object,
        _ => View::Array,
    }
}

/// `None` for a scalar.
#[inline(always)]
pub fn shape(bytes: &[u8]) -> Option<Shape> {
    bytes[0].checked_sub(CONTAINER).map(|index| SHAPES[usize::from(index)])
}

#[inline(always)]
pub fn is_object(bytes: &[u8]) -> bool {
    bytes[0] == CONTAINER
}

/// The number of items in a container.
#[inline(always)]
pub fn count(container: &[u8]) -> usize {
    container[1].into()
}

/// `len` includes the header.
#[inline]
pub fn header(shape: Shape, count: usize, len: usize) -> [u8; HEADER_LEN] {
    debug_assert!(count <= MAX_ITEMS && len <= MAX_BYTES);
    let index = SHAPES.iter().position(|&known| known == shape).expect("each shape has a tag");
    let [low, high] = (len as u16).to_le_bytes();
    [CONTAINER + index as u8, count as u8, low, high]
}

/// Takes the first item off the body of a container.
#[inline(always)]
pub fn take_item<'a>(body: &mut &'a [u8], is_named: bool) -> Item<'a> {
    let (name, rest) = body.split_at(if is_named { len(body) } else { 0 });
    let (value, rest) = rest.split_at(len(rest));
    *body = rest;
    Item { name, value: Ref::Packed(value) }
}

/// The offset that lies `count` items after `offset`.
#[inline]
pub fn skip(bytes: &[u8], offset: usize, count: usize, is_named: bool) -> usize {
    let values = if is_named { 2 * count } else { count };
    (0..values).fold(offset, |offset, _| offset + len(&bytes[offset..]))
}

/// Finds a member in the body of an object, and gives its position there.
#[inline]
pub fn find<'a>(mut body: &'a [u8], name: &[u8]) -> Option<(usize, Ref<'a>)> {
    let mut position = 0;
    while !body.is_empty() {
        let item = take_item(&mut body, true);
        let known = item.name().bytes;
        // Names of one length mostly differ in their last byte, which spares a call to compare them.
        if known.len() == name.len() && known.last() == name.last() && known == name {
            return Some((position, item.value));
        }
        position += 1;
    }
    None
}

/// Appends a scalar. A float takes the fewest bytes that hold it exactly.
#[inline(always)]
pub fn push(out: &mut Vec<u8>, scalar: View) {
    let mut tagged = |tag, payload: &[u8]| {
        out.push(tag);
        out.extend_from_slice(payload);
    };
    match scalar {
        View::Null => out.push(NULL),
        View::Boolean(value) => out.push(if value { TRUE } else { FALSE }),
        View::Number(Number::Integer(value @ 0..0x80)) => out.push(SMALL_INTEGER + value as u8),
        View::Number(Number::Integer(value)) => {
            let spare_bytes = ((value ^ (value >> 63)).leading_zeros() as usize - 1) / 8;
            tagged(INTEGER + 7 - spare_bytes as u8, &value.to_be_bytes()[spare_bytes..]);
        }
        View::Number(Number::Huge(value)) => tagged(HUGE, &value.to_le_bytes()),
        View::Number(Number::Float(value)) => match value as f32 {
            _ if !Precision::F32.holds(value) => tagged(F64, &value.to_le_bytes()),
            it if Precision::BF16.holds(value) => tagged(BF16, &bf16::from_f32(it).to_le_bytes()),
            it if Precision::F16.holds(value) => tagged(F16, &f16::from_f32(it).to_le_bytes()),
            it => tagged(F32, &it.to_le_bytes()),
        },
        View::String(Str { bytes, is_plain }) => {
            match u8::try_from(bytes.len()) {
                Ok(len @ ..SMALL_INTEGER) if is_plain => out.push(len),
                Ok(len) => tagged(if is_plain { PLAIN_8 } else { ESCAPED_8 }, &[len]),
                Err(_) => {
                    let len = u32::try_from(bytes.len()).expect("strings are limited");
                    tagged(if is_plain { PLAIN_32 } else { ESCAPED_32 }, &len.to_le_bytes());
                }
            }
            out.extend_from_slice(bytes);
        }
        View::Array | View::Object => panic!("a container is no scalar"),
    }
}

/// The offset of the value at `position` in the container at `offset`.
#[inline]
fn child_offset(bytes: &[u8], offset: usize, position: usize) -> usize {
    let is_named = is_object(&bytes[offset..]);
    let item = skip(bytes, offset + HEADER_LEN, position, is_named);
    if is_named { item + len(&bytes[item..]) } else { item }
}

/// Puts `value` over the one at `location`, if it is as long and that changes no shape.
#[inline]
pub fn overwrite(
    container: &mut [u8],
    location: impl Iterator<Item = usize>,
    value: &[u8],
) -> bool {
    let mut parent = 0;
    let mut target = 0;
    for position in location {
        parent = target;
        target = child_offset(container, parent, position);
    }
    let fits = len(&container[target..]) == value.len()
        && !matches!(shape(&container[parent..]), Some(Shape::Floats(_)));
    if fits {
        container[target..][..value.len()].copy_from_slice(value);
    }
    fits
}

pub type Buffer = SmallVec<[u8; MAX_BYTES]>;

/// Writes `container` to the empty `out`, with `items` in place of `range` in the container at
/// `location` within it. Returns false, having written nothing, if the result cannot be packed.
pub fn splice(
    container: &[u8],
    location: impl Iterator<Item = usize>,
    range: Range<usize>,
    items: &[Item],
    out: &mut Buffer,
) -> bool {
    let mut ancestors = SmallVec::<[usize; 8]>::new();
    let mut target = 0;
    for position in location {
        ancestors.push(target);
        target = child_offset(container, target, position);
    }
    let old = &container[target..];
    let start = skip(container, target + HEADER_LEN, range.start, is_object(old));
    let end = skip(container, start, range.len(), is_object(old));
    let Some(added) = items.iter().map(Item::packed_len).sum::<Option<usize>>() else {
        return false;
    };
    let new_len = |old_len: usize| old_len + added - (end - start);
    let new_count = count(old) + items.len() - range.len();
    if new_len(container.len()) > MAX_BYTES || new_count > MAX_ITEMS {
        return false;
    }

    out.extend_from_slice(&container[..start]);
    items.iter().flat_map(Item::packed_parts).for_each(|part| out.extend_from_slice(part));
    out.extend_from_slice(&container[end..]);
    let new_shape = shape(old).expect("a container").after(items, new_count);
    out[target..][..HEADER_LEN].copy_from_slice(&header(new_shape, new_count, new_len(len(old))));
    for offset in ancestors {
        let len = new_len(len(&container[offset..])) as u16;
        out[offset + 2..][..2].copy_from_slice(&len.to_le_bytes());
    }
    true
}
