//! Commands that read a vector set without searching it.

use std::ops::{Bound, RangeBounds};

use pinion_resp::Reply;
use pinion_resp::number::format_f64;

use crate::commands::picks::PickedReply;
use crate::commands::support::{Picks, first_key};
use crate::types::Kind;
use crate::types::set::sampling::pick_indexes;
use crate::types::vector_set::VectorSet;
use crate::types::vector_set::graph::{Graph, Slot};
use crate::types::vector_set::vector::{Quantization, similarity};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group, Key};

pub const COMMANDS: &[Command] =
    &[VCARD, VDIM, VINFO, VISMEMBER, VEMB, VGETATTR, VLINKS, VRANDMEMBER, VRANGE];

fn find<'a>(
    cx: &'a mut Context,
    key: Key,
    name: &[u8],
) -> Result<Option<(&'a Graph, Slot)>, Error> {
    Ok(cx.read(key)?.and_then(|VectorSet(set)| Some((&set.graph, set.find(name)?))))
}

const VCARD: Command = Command {
    name: "vcard",
    syntax: "key",
    summary: "Returns the number of elements in a vector set.",
    group: Group::Extension(Kind::VectorSet),
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: vcard,
    ..Command::BASE
};

fn vcard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.read(args.key()?)?.map_or(0, |VectorSet(set)| set.graph.len()));
    Ok(())
}

const VDIM: Command = Command {
    name: "vdim",
    summary: "Returns the number of dimensions of a vector set.",
    run: vdim,
    ..VCARD
};

fn vdim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let VectorSet(set) = cx.read(args.key()?)?.ok_or(Error::fixed("ERR key does not exist"))?;
    reply.count(set.graph.space().dimensions);
    Ok(())
}

const VINFO: Command =
    Command { name: "vinfo", summary: "Describes a vector set.", run: vinfo, ..VCARD };

fn vinfo(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let Some(VectorSet(set)) = cx.read(args.key()?)? else {
        reply.null_array();
        return Ok(());
    };
    let graph = &set.graph;
    let input_dimensions = set.projection.as_ref().map(|projection| projection.input_dimensions);
    let counts = [
        ("hnsw-m", graph.m()),
        ("vector-dim", graph.space().dimensions),
        ("projection-input-dim", input_dimensions.unwrap_or(0)),
        ("size", graph.len()),
        ("max-level", graph.entry().0),
        ("attributes-count", set.attribute_count),
        // Sets have no ids here, and the nodes' ids have no gaps.
        ("vset-uid", 0),
        ("hnsw-max-node-uid", graph.len()),
    ];
    reply.map(1 + counts.len());
    reply.simple("quant-type");
    reply.simple(graph.space().quantization.name());
    for (name, count) in counts {
        reply.simple(name);
        reply.count(count);
    }
    Ok(())
}

const VISMEMBER: Command = Command {
    name: "vismember",
    syntax: "key element",
    summary: "Tells whether a vector set has an element.",
    arity: Arity::Exactly(3),
    flags: &[Flag::ReadOnly],
    run: vismember,
    ..VCARD
};

fn vismember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.boolean(find(cx, args.key()?, args.bytes()?)?.is_some());
    Ok(())
}

const VEMB: Command = Command {
    name: "vemb",
    syntax: "key element [RAW]",
    summary: "Returns the vector of an element of a vector set.",
    arity: Arity::AtLeast(3),
    run: vemb,
    ..VCARD
};

fn vemb(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let name = args.bytes()?;
    let is_raw = !args.is_done();
    if !args.all(|word| word.eq_ignore_ascii_case(b"RAW")) {
        return Err(Error::fixed("ERR invalid option"));
    }
    let Some((graph, slot)) = find(cx, key, name)? else {
        reply.null();
        return Ok(());
    };
    let space = graph.space();
    let vector = &graph.vector(slot);
    if is_raw {
        let has_range = space.quantization == Quantization::Byte;
        reply.array(3 + usize::from(has_range));
        reply.simple(space.quantization.name());
        reply.bulk(&vector.bytes);
        reply.double(vector.norm.into());
        if has_range {
            reply.double(vector.range.into());
        }
    } else {
        reply.array(space.dimensions);
        let components = space.decode(vector);
        match space.quantization {
            Quantization::Byte => write_scaled_bytes(&vector.bytes, &components, reply),
            _ => components.into_iter().for_each(|component| reply.double(component.into())),
        }
    }
    Ok(())
}

/// Printing a float is slow, and bytes of one magnitude stand for components of one magnitude.
fn write_scaled_bytes(bytes: &[u8], components: &[f32], reply: &mut Reply) {
    let mut negatives = [None; 129];
    for (byte, &component) in bytes.iter().zip(components) {
        if component.is_nan() {
            reply.double(f64::NAN);
            continue;
        }
        let negative = negatives[usize::from(byte.cast_signed().unsigned_abs())]
            .get_or_insert_with(|| format_f64(-f64::from(component.abs())));
        reply.double_text(&negative.as_ref()[usize::from(component.is_sign_positive())..]);
    }
}

const VGETATTR: Command = Command {
    name: "vgetattr",
    syntax: "key element",
    summary: "Returns the JSON attributes of an element of a vector set.",
    arity: Arity::Exactly(3),
    run: vgetattr,
    ..VCARD
};

fn vgetattr(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let found = find(cx, args.key()?, args.bytes()?)?;
    reply.bulk_or_null(found.and_then(|(graph, slot)| graph.element(slot).attributes.as_ref()));
    Ok(())
}

const VLINKS: Command = Command {
    name: "vlinks",
    syntax: "key element [WITHSCORES]",
    summary: "Returns an element's neighbours in each layer of a vector set's graph.",
    run: vlinks,
    ..VEMB
};

fn vlinks(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let name = args.bytes()?;
    let with_scores = args.keyword("WITHSCORES");
    args.finish().map_err(|_| args.wrong_arity())?;
    let Some((graph, slot)) = find(cx, key, name)? else {
        reply.null();
        return Ok(());
    };
    reply.array(graph.layers(slot).len());
    for links in graph.layers(slot).iter().rev() {
        if with_scores {
            reply.map(links.len());
        } else {
            reply.array(links.len());
        }
        for link in links {
            reply.bulk(&graph.element(link.to).name);
            if with_scores {
                // Unlike VSIM's, these scores have single precision in Redis.
                reply.double((similarity(link.distance()) as f32).into());
            }
        }
    }
    Ok(())
}

const VRANDMEMBER: Command = Command {
    name: "vrandmember",
    syntax: "key [count]",
    summary: "Returns random elements of a vector set.",
    arity: Arity::AtLeast(2),
    run: vrandmember,
    ..VISMEMBER
};

fn vrandmember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let mut rng = cx.rng();
    let picks = match args.len() {
        0 => {
            let graph = cx.read(key)?.map(|VectorSet(set)| &set.graph);
            reply.bulk_or_null(graph.map(|graph| &graph.element(rng.u32(graph.slots())).name));
            return Ok(());
        }
        1 if args.clone().integer().is_ok() => args.picks()?,
        1 => return Err(Error::fixed("ERR COUNT value is not an integer")),
        _ => return Err(args.wrong_arity()),
    };
    let set = if matches!(picks, Picks::Distinct(0)) { None } else { cx.read(key)? };
    let Some(VectorSet(set)) = set else {
        reply.array(0);
        return Ok(());
    };
    let graph = &set.graph;
    PickedReply::write(reply, picks, graph.len(), 1, |picks, picked| {
        pick_indexes(graph.len(), picks, &mut rng, |slot| {
            picked.add(|reply| reply.bulk(&graph.element(slot as Slot).name));
        });
    })
}

const VRANGE: Command = Command {
    name: "vrange",
    syntax: "key start end [count]",
    summary: "Returns the elements of a vector set whose names are in a range.",
    arity: Arity::AtLeast(4),
    run: vrange,
    ..VISMEMBER
};

fn vrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let start_word = args.bytes()?;
    let end_word = args.bytes()?;
    let count = match args.len() {
        0 => -1,
        1 => args.integer_in(.., Error::fixed("ERR invalid COUNT value"))?,
        _ => return Err(args.wrong_arity()),
    };
    let start = bound(start_word).ok_or(Error::fixed("ERR invalid start range format"))?;
    let end = bound(end_word).ok_or(Error::fixed("ERR invalid end range format"))?;
    if start_word == b"+" || end_word == b"-" {
        return Err(Error::fixed("ERR '-' can only be used as first argument, '+' only as second"));
    }
    let names = cx.read(key)?.into_iter().flat_map(|VectorSet(set)| set.names_from(start));
    let names = names.take_while(|name| RangeBounds::<[u8]>::contains(&(start, end), *name));
    let names: Vec<_> = names.take(usize::try_from(count).unwrap_or(usize::MAX)).collect();
    reply.bulks(names);
    Ok(())
}

fn bound(word: &[u8]) -> Option<Bound<&[u8]>> {
    match word {
        b"-" | b"+" => Some(Bound::Unbounded),
        [b'[', _, ..] => Some(Bound::Included(&word[1..])),
        [b'(', _, ..] => Some(Bound::Excluded(&word[1..])),
        _ => None,
    }
}
