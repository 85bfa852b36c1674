//! Decoding lists, sets and sorted sets.

use pinion_engine::types::list::{ChunkLimits, End};
use pinion_engine::types::set::SetLimits;
use pinion_engine::types::{List, Set, SortedSet, Stored, sorted_set};
use pinion_engine::{Key, PackLimits, Settings};

use super::Input;
use crate::rdb::Problem;
use crate::rdb::error::require;
use crate::rdb::format::{Encoding, list_node};
use crate::rdb::packed::{Element, Elements, Layout, intset};

const BAD_SCORE: &str = "a score is not a number";
const REPEATED_IN_SET: &str = "a set has a member twice";
const REPEATED_IN_SORTED_SET: &str = "a sorted set has a member twice";

pub fn list(input: &mut Input, encoding: Encoding, settings: &Settings) -> Result<List, Problem> {
    let (mut list, limits) = (List::default(), ChunkLimits::from(settings));
    let mut read_node = |input: &mut Input, layout: Option<Layout>| {
        let mut push = |element: &[u8]| {
            list.push(End::Back, element, limits);
            Ok(())
        };
        match layout {
            Some(layout) => Elements::visit(input, layout, push),
            None => push(&input.string()?),
        }
    };
    match encoding {
        Encoding::List => input.repeat(|input| read_node(input, None)),
        Encoding::ListZiplist => read_node(input, Some(Layout::Ziplist)),
        Encoding::ListOfZiplists => input.repeat(|input| read_node(input, Some(Layout::Ziplist))),
        _ => input.repeat(|input| match input.length()? {
            list_node::ONE_ELEMENT => read_node(input, None),
            list_node::LISTPACK => read_node(input, Some(Layout::Listpack)),
            _ => Err(Problem::Malformed("a list has a node of an unknown kind")),
        }),
    }?;
    Ok(list)
}

pub fn set(input: &mut Input, encoding: Encoding, settings: &Settings) -> Result<Set, Problem> {
    let (mut set, limits) = (Set::default(), SetLimits::from(settings));
    match encoding {
        Encoding::Set => set.reserve(input.peek_count()?, limits),
        Encoding::SetIntset => return integer_set(input, limits),
        _ => return packed_set(input, limits),
    }
    input
        .repeat(|input| require(set.insert((*input.string()?).into(), limits), REPEATED_IN_SET))?;
    Ok(set)
}

fn integer_set(input: &mut Input, limits: SetLimits) -> Result<Set, Problem> {
    let mut values: Vec<_> = intset::members(&input.string()?)?.collect();
    values.sort_unstable();
    require(values.windows(2).all(|pair| pair[0] != pair[1]), REPEATED_IN_SET)?;
    Ok(Set::from_integers(&mut values, limits))
}

/// Builds the set at once, since each insertion into a packed one would search it.
fn packed_set(input: &mut Input, limits: SetLimits) -> Result<Set, Problem> {
    let bytes = input.string()?;
    let members = Elements::collect(Layout::Listpack, &bytes, |member, _| Ok(member))?;
    let members = members.iter().map(|member| &**member);
    require(are_distinct(members.clone()), REPEATED_IN_SET)?;
    Ok(Set::from_distinct(members.map(Stored::from), limits))
}

pub fn sorted_set(
    input: &mut Input,
    encoding: Encoding,
    settings: &Settings,
) -> Result<SortedSet, Problem> {
    let limits = settings.sorted_set;
    let mut set = match encoding {
        Encoding::SortedSetZiplist => return packed_sorted_set(input, Layout::Ziplist, limits),
        Encoding::SortedSetListpack => return packed_sorted_set(input, Layout::Listpack, limits),
        _ => sorted_set::Builder::new(input.peek_count()?, limits),
    };
    input.repeat(|input| {
        let member = input.string()?;
        let score = match encoding {
            Encoding::SortedSetTextScores => score(input.score_text()?)?,
            _ => f64::from_le_bytes(input.array()?),
        };
        require(!score.is_nan(), BAD_SCORE)?;
        require(set.add(&member, score), REPEATED_IN_SORTED_SET)
    })?;
    Ok(set.finish())
}

fn packed_sorted_set(
    input: &mut Input,
    layout: Layout,
    limits: PackLimits,
) -> Result<SortedSet, Problem> {
    let bytes = input.string()?;
    let pairs = Elements::collect(layout, &bytes, |member, rest| match rest.required()? {
        Element::Text(text) => Ok((member, score(text)?)),
        Element::Integer(value) => Ok((member, value as f64)),
    })?;
    require(are_distinct(pairs.iter().map(|(member, _)| &**member)), REPEATED_IN_SORTED_SET)?;
    let elements = pairs.iter().map(|(member, score)| sorted_set::Element::new(member, *score));
    Ok(SortedSet::from_distinct(elements.collect(), limits))
}

fn are_distinct<'a>(names: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut keys: Vec<_> = names.map(Key::new).collect();
    keys.sort_unstable_by_key(|key| (key.hash, key.name));
    keys.windows(2).all(|pair| pair[0] != pair[1])
}

fn score(text: &[u8]) -> Result<f64, Problem> {
    pinion_resp::number::parse_f64(text).ok_or(Problem::Malformed(BAD_SCORE))
}
