//! Commands for vector sets, and the arguments that they share.

mod inspect;
mod search;
mod write;

use super::MAX_DIMENSIONS;
use super::vector::{self, Projection};
use crate::{Args, Command, Error};

pub const COMMANDS: &[&[Command]] = &[write::COMMANDS, search::COMMANDS, inspect::COMMANDS];

const BAD_VECTOR: Error = Error::fixed("ERR invalid vector specification");

/// Reads `FP32 bytes` or `VALUES count value …`.
fn components(args: &mut Args) -> Result<Vec<f32>, Error> {
    let components = if args.keyword("FP32") {
        let is_whole = |bytes: &&[u8]| {
            bytes.len().is_multiple_of(4) && (1..=MAX_DIMENSIONS).contains(&(bytes.len() / 4))
        };
        args.next().filter(is_whole).map(|bytes| vector::floats(bytes).collect())
    } else if args.keyword("VALUES") {
        let count = args.integer().ok().filter(|count| (1..=MAX_DIMENSIONS as i64).contains(count));
        count.and_then(|count| (0..count).map(|_| Some(args.float().ok()? as f32)).collect())
    } else {
        None
    };
    components.ok_or(BAD_VECTOR)
}

/// Takes `keyword` only if a value follows it.
fn option(args: &mut Args, keyword: &str) -> bool {
    args.len() > 1 && args.keyword(keyword)
}

/// The value of EF.
fn effort(args: &mut Args) -> Result<usize, Error> {
    Ok(args.integer_in(1..=1_000_000, Error::fixed("ERR invalid EF"))? as usize)
}

fn project(projection: &Projection, components: &[f32]) -> Result<Vec<f32>, Error> {
    if components.len() == projection.input_dimensions {
        return Ok(projection.apply(components));
    }
    Err(Error::new(format_args!(
        "Input dimension mismatch for projection - got {} but projection expects {}",
        components.len(),
        projection.input_dimensions
    )))
}

fn wrong_dimensions(given: usize, expected: usize) -> Error {
    Error::new(format_args!("Vector dimension mismatch - got {given} but set has {expected}"))
}
