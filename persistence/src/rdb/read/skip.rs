//! Finding the end of a value without decoding it.

use super::{Input, stream};
use crate::rdb::format::{Encoding, module_tag};
use crate::rdb::{Dialect, Problem, bloom};

const TIME_LEN: u64 = 8;
const SCORE_LEN: u64 = 8;

#[inline]
pub fn value(input: &mut Input, encoding: Encoding) -> Result<(), Problem> {
    if encoding == Encoding::Text { input.skip_string() } else { collection(input, encoding) }
}

fn collection(input: &mut Input, encoding: Encoding) -> Result<(), Problem> {
    use Encoding::*;
    let pair = |input: &mut Input| input.skip_string().and_then(|()| input.skip_string());
    if matches!(encoding, TimedHash | TimedHashListpack) {
        input.skip(TIME_LEN)?;
    }
    match encoding {
        Text | ListZiplist | SetIntset | SetListpack | SortedSetZiplist | SortedSetListpack => {
            input.skip_string()
        }
        HashZipmap | HashZiplist | HashListpack => input.skip_string(),
        TimedHashListpack | TimedHashListpackPrerelease => input.skip_string(),
        List | ListOfZiplists | Set => input.repeat(Input::skip_string),
        ListOfListpacks => input.repeat(|input| input.length().and_then(|_| input.skip_string())),
        SortedSet => input.repeat(|input| input.skip_string().and_then(|()| input.skip(SCORE_LEN))),
        SortedSetTextScores => {
            input.repeat(|input| input.skip_string().and_then(|()| input.score_text().map(drop)))
        }
        Hash => input.repeat(pair),
        TimedHash | TimedHashPrerelease => {
            input.repeat(|input| input.length().and_then(|_| pair(input)))
        }
        TimedHashValkey => input.repeat(|input| pair(input).and_then(|()| input.skip(TIME_LEN))),
        Stream1 | Stream2 | Stream3 | Stream4 | Stream5 => stream::skip(input, encoding),
        Module => readable_module_id(input).and_then(|_| module_fields(input)),
    }
}

/// Passes over a module's global data if there is none, and refuses it otherwise: the next save
/// would erase it.
///
/// Some modules that come with Redis Stack write a record whether or not they are used, in which they
/// count zero indexes or libraries. What zeros mean to any other module is not known.
pub fn empty_module_aux(input: &mut Input) -> Result<(), Problem> {
    const ALWAYS_WRITTEN: [&str; 4] = ["ft_index0", "scdtype00", "graphdata", "GearsType"];
    let name = module_name(input.length()?);
    // A tagged number says whether the record precedes or follows the keys.
    input.skip_lengths(2)?;
    while ALWAYS_WRITTEN.contains(&name.as_str()) {
        match input.length()? {
            module_tag::END => return Ok(()),
            module_tag::UNSIGNED if input.length()? == 0 => {}
            _ => break,
        }
    }
    Err(Problem::ModuleData(name))
}

fn module_fields(input: &mut Input) -> Result<(), Problem> {
    loop {
        match input.length()? {
            module_tag::END => return Ok(()),
            module_tag::SIGNED | module_tag::UNSIGNED => input.skip_lengths(1)?,
            module_tag::FLOAT => input.skip(size_of::<f32>() as u64)?,
            module_tag::DOUBLE => input.skip(size_of::<f64>() as u64)?,
            module_tag::STRING => input.skip_string()?,
            _ => return Err(Problem::Malformed("a module's data is damaged")),
        }
    }
}

/// Reads the id of a value's module type, which must be the Bloom filter's.
pub fn readable_module_id(input: &mut Input) -> Result<u64, Problem> {
    let id = input.length()?;
    if bloom::is_readable(id) { Ok(id) } else { Err(Problem::Unsupported(module_type(id))) }
}

fn module_type(id: u64) -> String {
    format!("the module type {}", module_name(id))
}

/// Names the type of the value at `input`, whose code has no [`Encoding`].
#[cold]
pub fn unsupported_type(input: &mut Input, code: u8, dialect: Dialect) -> Problem {
    Problem::Unsupported(match (code, dialect, input.length()) {
        (6, _, Ok(id)) => module_type(id),
        (28, Dialect::Redis, _) => "the type array".into(),
        _ => format!("the type with code {code}"),
    })
}

/// An id is nine letters of six bits above a version of ten bits.
fn module_name(id: u64) -> String {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).rev().map(|index| char::from(LETTERS[(id >> (10 + 6 * index)) as usize % 64])).collect()
}
