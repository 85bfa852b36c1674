//! Combining strings bit by bit. The shorter ones count as padded with zeros.

use pinion_resp::Reply;
use pulp::Arch;
use smallvec::SmallVec;

use crate::commands::strings::text_of;
use crate::commands::support::keys_from;
use crate::types::{CHUNK_LEN, Text, TextRef};
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Group, Keys,
};

pub const COMMANDS: &[Command] = &[BITOP];

#[derive(Clone, Copy)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
    /// In the first and in none of the others.
    Diff,
    /// In one of the others and not in the first.
    Diff1,
    /// In the first and in one of the others.
    AndOr,
    /// In exactly one.
    One,
}

const OPERATIONS: &[(&str, Operation)] = &[
    ("AND", Operation::And),
    ("OR", Operation::Or),
    ("XOR", Operation::Xor),
    ("NOT", Operation::Not),
    ("DIFF", Operation::Diff),
    ("DIFF1", Operation::Diff1),
    ("ANDOR", Operation::AndOr),
    ("ONE", Operation::One),
];

impl Operation {
    fn check_source_count(self, count: usize, name: &[u8]) -> Result<(), Error> {
        let wanted = match self {
            Self::Not if count != 1 => " must be called with a single source key.",
            Self::Diff | Self::Diff1 | Self::AndOr if count < 2 => {
                " must be called with at least two source keys."
            }
            _ => return Ok(()),
        };
        Err(Error::quoting("ERR BITOP ", &name.to_ascii_uppercase(), wanted))
    }

    /// Whether every replica knows it. Valkey and older versions of Redis lack the others.
    fn is_portable(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor | Self::Not)
    }

    /// `sources` is not empty. Their chunks start at the same offsets, so it goes chunk by chunk.
    fn apply(self, sources: &[TextRef]) -> Text {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        Text::from_chunks((0..len.div_ceil(CHUNK_LEN)).map(|number| {
            let chunks: SmallVec<[_; 4]> =
                sources.iter().map(|source| source.chunk(number)).collect();
            self.apply_to_chunks(&chunks)
        }))
    }

    fn apply_to_chunks(self, sources: &[&[u8]]) -> Vec<u8> {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        let (first, others) = sources.split_at(1);
        let union = |sources| merge(sources, len, |a, b| a | b);
        // A source is padded with zeros, which `fold` and `merge` take for no change.
        let cut_to_shortest = |mut bytes: Vec<u8>, sources: &[&[u8]]| {
            bytes[sources.iter().map(|source| source.len()).min().unwrap_or(len)..].fill(0);
            bytes
        };
        match self {
            Self::And => cut_to_shortest(merge(sources, len, |a, b| a & b), sources),
            Self::Or => union(sources),
            Self::Xor => merge(sources, len, |a, b| a ^ b),
            Self::Not => first[0].iter().map(|byte| !byte).collect(),
            Self::Diff => fold(union(first), others, |a, b| a & !b),
            Self::Diff1 => fold(union(others), first, |a, b| a & !b),
            Self::AndOr => cut_to_shortest(fold(union(others), first, |a, b| a & b), first),
            Self::One => in_exactly_one(sources, len),
        }
    }
}

/// Combines each of `sources`, of which there is one at least, into the first, padded to `len`.
fn merge(sources: &[&[u8]], len: usize, combine: impl Fn(u8, u8) -> u8) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    let rest = match sources {
        // Reading two at once spares a pass over the result.
        [first, second, rest @ ..] if first.len() == second.len() => {
            Arch::new().dispatch(
                #[inline(always)]
                || bytes.extend(first.iter().zip(*second).map(|(a, b)| combine(*a, *b))),
            );
            rest
        }
        _ => {
            bytes.extend_from_slice(sources[0]);
            &sources[1..]
        }
    };
    bytes.resize(len, 0);
    fold(bytes, rest, combine)
}

/// Combines each source into `bytes`, as far as that source reaches.
fn fold(mut bytes: Vec<u8>, sources: &[&[u8]], combine: impl Fn(u8, u8) -> u8) -> Vec<u8> {
    for sources in sources.chunks(2) {
        Arch::new().dispatch(
            #[inline(always)]
            || match sources {
                [first, second] if first.len() == second.len() => {
                    for ((byte, first), second) in bytes.iter_mut().zip(*first).zip(*second) {
                        *byte = combine(combine(*byte, *first), *second);
                    }
                }
                _ => {
                    for source in sources {
                        for (byte, other) in bytes.iter_mut().zip(*source) {
                            *byte = combine(*byte, *other);
                        }
                    }
                }
            },
        );
    }
    bytes
}

fn in_exactly_one(sources: &[&[u8]], len: usize) -> Vec<u8> {
    let (mut seen, mut repeated) = (vec![0; len], vec![0; len]);
    for source in sources {
        for ((seen, repeated), byte) in seen.iter_mut().zip(&mut repeated).zip(*source) {
            *repeated |= *seen & byte;
            *seen |= byte;
        }
    }
    fold(seen, &[&repeated], |a, b| a & !b)
}

const BITOP: Command = Command {
    name: "bitop",
    syntax: "AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE destination key [key ...]",
    summary: "Combines strings bit by bit, stores the result and returns its length.",
    group: Group::Bitmap,
    arity: Arity::AtLeast(4),
    keys: &[Keys::One { position: 2, access: Access::Overwrite }, keys_from(3, Access::Read)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: bitop,
    ..Command::BASE
};

fn bitop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let operation = args.choice(OPERATIONS).ok_or(Error::SYNTAX)?;
    let (destination, keys) = (args.key()?, args.keys(args.len())?);
    operation.check_source_count(keys.len(), args.request().word(1))?;
    for &key in &keys {
        cx.count_read(key);
        cx.peek_text(key)?;
    }
    let entries = cx.lookup_all(&keys).into_iter();
    let sources = entries.map(|entry| text_of(entry).map(Option::unwrap_or_default));
    let result = operation.apply(&sources.collect::<Result<Vec<_>, _>>()?);
    reply.count(result.len());
    if result.is_empty() {
        if cx.remove(destination, Event::DEL) && !operation.is_portable() {
            cx.effect(&[b"DEL", destination.name]);
        }
    } else {
        cx.store(destination, result.clone(), Event::string("set"));
        if !operation.is_portable() {
            cx.effect_with(|effect| {
                effect.array(3);
                effect.bulk("SET");
                effect.bulk(destination.name);
                effect.bulk_of_pieces(result.len(), result.pieces(0..result.len()));
            });
        }
    }
    Ok(())
}
