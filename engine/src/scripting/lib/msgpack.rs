//! `cmsgpack`: MessagePack without its binary and extension types, as in Redis.

use crate::scripting::sandbox::define;
use crate::scripting::session::{MAX_NESTING, Session};
use crate::scripting::vm::{Failure, Native, Outcome, Slot, Stack, Value};

/// A table nested more deeply is packed as nil.
const MAX_PACKED_DEPTH: usize = 16;

const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT_32: u8 = 0xca;
const FLOAT_64: u8 = 0xcb;
/// Each of these is followed by the markers for twice the width, and so on.
const UINT_8: u8 = 0xcc;
const INT_8: u8 = 0xd0;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
/// These hold a short length in their low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xa0;

pub fn open(stack: &mut Stack, table: Slot) {
    let functions: [(&str, Native); 4] = [
        ("pack", pack),
        ("unpack", |stack, _| unpack(stack, 0, 0)),
        ("unpack_one", |stack, _| unpack(stack, 1, stack.optional_integer(2)?.unwrap_or(0))),
        ("unpack_limit", |stack, _| {
            let limit = stack.number_argument(2)? as i64;
            unpack(stack, limit, stack.optional_integer(3)?.unwrap_or(0))
        }),
    ];
    define(stack, table, &functions);
    for (name, text) in [
        ("_NAME", "cmsgpack"),
        ("_VERSION", "lua-cmsgpack 0.4.0"),
        ("_DESCRIPTION", "MessagePack for Lua, with the interface of lua-cmsgpack"),
        ("_COPYRIGHT", "The Pinion contributors"),
    ] {
        stack.push_string(text);
        stack.set_field(table, name);
    }
}

fn pack(stack: &mut Stack, session: &mut Session) -> Outcome {
    if stack.argument_count() == 0 {
        return Err(stack.bad_argument(0, "MessagePack pack needs input."));
    }
    let out = &mut session.buffers.bytes;
    out.clear();
    (1..=stack.argument_count()).try_for_each(|slot| write_value(stack, slot, 0, out))?;
    stack.push_string(out);
    Ok(1)
}

fn write_value(
    stack: &mut Stack,
    slot: Slot,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Failure> {
    match stack.value(slot) {
        Value::Boolean(value) => out.push(if value { TRUE } else { FALSE }),
        Value::Number(number) => write_number(number, out),
        Value::String(text) => {
            match text.len() {
                len @ 0..32 => out.push(SHORT_STRING | len as u8),
                len => write_unsigned(len as u64, STRING_8, 1, out),
            }
            out.extend_from_slice(text);
        }
        Value::Table if depth < MAX_PACKED_DEPTH => write_table(stack, slot, depth + 1, out)?,
        _ => out.push(NIL),
    }
    stack.check_memory(out.len())
}

/// Writes a number in the fewest bytes, from the `width` that goes with `marker`.
fn write_unsigned(number: u64, marker: u8, width: usize, out: &mut Vec<u8>) {
    if width < 8 && number >> (8 * width) != 0 {
        return write_unsigned(number, marker + 1, 2 * width, out);
    }
    out.push(marker);
    out.extend_from_slice(&number.to_be_bytes()[8 - width..]);
}

fn write_number(number: f64, out: &mut Vec<u8>) {
    let integer = number as i64;
    if integer as f64 == number && integer != i64::MAX {
        match integer {
            -32..128 => out.push(integer as u8),
            128.. => write_unsigned(integer as u64, UINT_8, 1, out),
            _ => {
                let step = (0..3).find(|step| integer >> ((8 << step) - 1) == -1).unwrap_or(3);
                out.push(INT_8 + step);
                out.extend_from_slice(&integer.to_be_bytes()[8 - (1 << step)..]);
            }
        }
    } else if f64::from(number as f32) == number {
        out.push(FLOAT_32);
        out.extend((number as f32).to_be_bytes());
    } else {
        out.push(FLOAT_64);
        out.extend(number.to_be_bytes());
    }
}

fn write_table(
    stack: &mut Stack,
    table: Slot,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Failure> {
    let (mut len, mut highest) = (0, 0);
    stack.for_each_pair(table, |stack, key, _| {
        len += 1;
        highest = highest.max(stack.value(key).to_position().unwrap_or(usize::MAX));
        Ok(true)
    })?;
    let is_array = highest == len;
    let (short, long) = if is_array { (SHORT_ARRAY, ARRAY_16) } else { (SHORT_MAP, MAP_16) };
    match len {
        0..16 => out.push(short | len as u8),
        _ => write_unsigned(len as u64, long, 2, out),
    }
    if !is_array {
        return stack.for_each_pair(table, |stack, key, value| {
            write_value(stack, key, depth, out)?;
            write_value(stack, value, depth, out).map(|()| true)
        });
    }
    for position in 1..=len {
        stack.push_element(table, position);
        write_value(stack, stack.top(), depth, out)?;
        stack.pop(1);
    }
    Ok(())
}

/// Returns up to `limit` values from `offset`, after the offset of the next one or -1. With both
/// zero it returns every value and no offset.
fn unpack(stack: &mut Stack, limit: i64, offset: i64) -> Outcome {
    let data = stack.text_argument(1)?;
    if offset < 0 || limit < 0 {
        return Err(Failure::located(format!(
            "Invalid request to unpack with offset of {offset} and limit of {limit}."
        )));
    }
    let mut input = data.get(offset as usize..).ok_or_else(|| {
        Failure::located(format!("Start offset {offset} greater than input length {}.", data.len()))
    })?;
    let wants_all = limit == 0 && offset == 0;
    stack.push_nil();
    let (offset_slot, mut count) = (stack.top(), 0);
    while !input.is_empty() && (wants_all || i64::from(count) < limit) {
        push_value(stack, &mut input, 0)?;
        count += 1;
    }
    if wants_all {
        return Ok(count);
    }
    stack.reserve(1)?;
    stack.push_number(if input.is_empty() { -1.0 } else { (data.len() - input.len()) as f64 });
    stack.replace(offset_slot);
    Ok(count + 1)
}

#[inline]
fn take<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8], Failure> {
    input.split_off(..len as usize).ok_or_else(|| Failure::located("Missing bytes in input."))
}

#[inline]
fn take_unsigned(input: &mut &[u8], width: u8) -> Result<u64, Failure> {
    Ok(take(input, width.into())?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The start of a value.
enum Head {
    Nil,
    Boolean(bool),
    Number(f64),
    String(u64),
    Array(u64),
    Map(u64),
}

#[inline]
fn take_head(input: &mut &[u8]) -> Result<Head, Failure> {
    let marker = take(input, 1)?[0];
    let mut wide = |first: u8, width: u8| take_unsigned(input, width << (marker - first));
    Ok(match marker {
        0..SHORT_MAP | 0xe0.. => Head::Number((marker as i8).into()),
        SHORT_MAP..SHORT_ARRAY => Head::Map((marker - SHORT_MAP).into()),
        SHORT_ARRAY..SHORT_STRING => Head::Array((marker - SHORT_ARRAY).into()),
        SHORT_STRING..NIL => Head::String((marker - SHORT_STRING).into()),
        NIL => Head::Nil,
        FALSE | TRUE => Head::Boolean(marker == TRUE),
        FLOAT_32 => Head::Number(f32::from_bits(wide(FLOAT_32, 4)? as u32).into()),
        FLOAT_64 => Head::Number(f64::from_bits(wide(FLOAT_64, 8)?)),
        UINT_8..INT_8 => Head::Number(wide(UINT_8, 1)? as f64),
        INT_8..=0xd3 => {
            let unused_bits = 64 - (8 << (marker - INT_8));
            Head::Number(((wide(INT_8, 1)? << unused_bits) as i64 >> unused_bits) as f64)
        }
        STRING_8..ARRAY_16 => Head::String(wide(STRING_8, 1)?),
        ARRAY_16..MAP_16 => Head::Array(wide(ARRAY_16, 2)?),
        MAP_16..0xe0 => Head::Map(wide(MAP_16, 2)?),
        _ => return Err(Failure::located("Bad data format in input.")),
    })
}

fn push_value(stack: &mut Stack, input: &mut &[u8], depth: usize) -> Result<(), Failure> {
    /// A length is only a claim until its elements have been read.
    const MAX_TRUSTED_LEN: u64 = 64;
    if depth > MAX_NESTING {
        return Err(Failure::located("Too many nested data structures in input."));
    }
    stack.reserve(1)?;
    match take_head(input)? {
        Head::Nil => stack.push_nil(),
        Head::Boolean(value) => stack.push_boolean(value),
        Head::Number(number) => stack.push_number(number),
        Head::String(len) => stack.push_string(take(input, len)?),
        Head::Array(len) => {
            let array = stack.push_table(len.min(MAX_TRUSTED_LEN) as usize, 0);
            for position in 1..=len as usize {
                push_value(stack, input, depth + 1)?;
                stack.set_element(array, position);
            }
        }
        Head::Map(len) => {
            let map = stack.push_table(0, 0);
            for _ in 0..len {
                push_value(stack, input, depth + 1)?;
                push_value(stack, input, depth + 1)?;
                stack.set(map)?;
            }
        }
    }
    Ok(())
}
