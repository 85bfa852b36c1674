//! Reading, in two steps: [`Reader`] finds where each key is, and [`Record::decode`] builds it.

mod array;
mod collections;
mod hashes;
mod input;
mod reader;
mod skip;
mod stream;

pub use input::Bytes;
pub(super) use input::Input;
use pinion_engine::types::Value;
use pinion_engine::{Entry, Settings};
pub use reader::{Item, Reader, Record};
pub(super) use skip::unsupported_type;

use super::Problem;
use super::format::Encoding;

/// Reads a value and gives it a name. An empty collection, which old servers could save, is `None`.
#[inline]
pub(super) fn entry(
    input: &mut Input,
    encoding: Encoding,
    name: &[u8],
    deadline_ms: Option<i64>,
    settings: &Settings,
) -> Result<Option<Entry>, Problem> {
    if encoding == Encoding::Text {
        return Ok(Some(Entry::text(name, &input.string()?, deadline_ms)));
    }
    let value = collection(input, encoding, settings)?;
    Ok((!value.is_vacant()).then(|| Entry::new(name, value, deadline_ms)))
}

fn collection(
    input: &mut Input,
    encoding: Encoding,
    settings: &Settings,
) -> Result<Value, Problem> {
    use Encoding::*;
    Ok(match encoding {
        Text => unreachable!("a string is not a collection"),
        List | ListZiplist | ListOfZiplists | ListOfListpacks => {
            collections::list(input, encoding, settings)?.into()
        }
        Set | SetIntset | SetListpack => collections::set(input, encoding, settings)?.into(),
        SortedSet | SortedSetTextScores | SortedSetZiplist | SortedSetListpack => {
            collections::sorted_set(input, encoding, settings)?.into()
        }
        Hash | HashZipmap | HashZiplist | HashListpack => {
            hashes::plain(input, encoding, settings)?.into()
        }
        TimedHash | TimedHashPrerelease | TimedHashValkey => {
            hashes::timed(input, encoding, settings)?.into()
        }
        TimedHashListpack | TimedHashListpackPrerelease => {
            hashes::timed_listpack(input, encoding, settings)?.into()
        }
        Module => super::modules::read(input, settings)?,
        Stream1 | Stream2 | Stream3 | Stream4 | Stream5 => {
            stream::read(input, encoding, settings)?.into()
        }
        Array => array::read(input)?.into(),
    })
}
