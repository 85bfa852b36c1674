//! Finding the end of a value without decoding it.

use super::{Input, array, stream};
use crate::rdb::format::Encoding;
use crate::rdb::{Problem, modules};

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
        Array => array::skip(input),
        Module => modules::skip(input),
    }
}

/// Names the type of the value at `input`, whose code has no [`Encoding`].
#[cold]
pub fn unsupported_type(input: &mut Input, code: u8) -> Problem {
    Problem::Unsupported(match (code, input.length()) {
        (6, Ok(id)) => modules::describe(id),
        _ => format!("the type with code {code}"),
    })
}
