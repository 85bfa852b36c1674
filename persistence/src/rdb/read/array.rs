//! Decoding arrays, whose form `write/array.rs` draws.

use pinion_engine::types::Array;
use pinion_engine::types::array::{Item, MAX_INDEX, text_of_double};

use super::Input;
use crate::rdb::Problem;
use crate::rdb::error::require;
use crate::rdb::format::array_tag as tag;

const NUMBER_LEN: u64 = 8;
const DAMAGED: &str = "an array is damaged";

/// The count of elements, and the cursor.
fn read_header(input: &mut Input) -> Result<(u64, u64), Problem> {
    let count = input.length()?;
    match input.length()? {
        0 => Ok((count, 0)),
        1 => Ok((count, input.length()?.wrapping_add(1))),
        _ => Err(Problem::Malformed(DAMAGED)),
    }
}

pub fn skip(input: &mut Input) -> Result<(), Problem> {
    let (count, _) = read_header(input)?;
    (0..count).try_for_each(|_| {
        input.skip_lengths(1)?;
        match input.length()? {
            tag::STRING | tag::SHORT_STRING => input.skip_string(),
            tag::INTEGER | tag::DOUBLE => input.skip(NUMBER_LEN),
            _ => Err(Problem::Malformed(DAMAGED)),
        }
    })
}

pub fn read(input: &mut Input) -> Result<Array, Problem> {
    let (count, cursor) = read_header(input)?;
    let mut array = Array::default();
    array.set_cursor(cursor);
    for _ in 0..count {
        let index = input.length()?;
        require(index <= MAX_INDEX, DAMAGED)?;
        let is_new = match input.length()? {
            tag::STRING | tag::SHORT_STRING => array.set(index, Item::new(&input.string()?)),
            tag::INTEGER => array.set(index, Item::Integer(i64::from_le_bytes(input.array()?))),
            tag::DOUBLE => {
                array.set(index, Item::new(&text_of_double(f64::from_le_bytes(input.array()?))))
            }
            _ => false,
        };
        require(is_new, DAMAGED)?;
    }
    Ok(array)
}
