//! Adding places, and reading them by name.

use pinion_resp::Reply;

use super::grid::{point_of, score_of, standard_geohash};
use super::sphere::Point;
use super::{READER, parse_point, parse_unit, reply_distance, reply_point};
use crate::commands::sorted_sets::add::{Options, add};
use crate::commands::sorted_sets::portable_effect;
use crate::commands::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::Element;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag};

pub const COMMANDS: &[Command] = &[GEOADD, GEOPOS, GEOHASH, GEODIST];

/// Where a member is.
pub fn locate(set: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    set?.score(member).map(point_of)
}

const GEOADD: Command = Command {
    name: "geoadd",
    syntax: "key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]",
    summary: "Adds places to a sorted set, or moves them.",
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: geoadd,
    ..READER
};

fn geoadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let options = Options::parse(&mut args, Options::NX | Options::XX | Options::CH);
    if args.is_done()
        || !args.len().is_multiple_of(3)
        || options.contains(Options::NX | Options::XX)
    {
        return Err(Error::SYNTAX);
    }
    let places = (args.next_position()..args.request().len()).step_by(3);
    let elements: Result<Vec<_>, Error> = (0..args.len() / 3)
        .map(|_| {
            Ok(Element { score: score_of(parse_point(&mut args)?), member: args.bytes()?.into() })
        })
        .collect();
    add(cx, key, options, &elements?, reply)?;
    portable_effect(cx, &args, places.flat_map(|place| [place, place + 1]));
    Ok(())
}

const GEOPOS: Command = Command {
    name: "geopos",
    syntax: "key [member [member ...]]",
    summary: "Returns the longitude and latitude of places.",
    arity: Arity::AtLeast(2),
    run: geopos,
    ..READER
};

fn geopos(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let set = cx.read(args.key()?)?;
    reply.array(args.len());
    for member in args {
        match locate(set, member) {
            Some(point) => reply_point(reply, point),
            None => reply.null_array(),
        }
    }
    Ok(())
}

const GEOHASH: Command = Command {
    name: "geohash",
    summary: "Returns the standard geohash of places.",
    run: geohash,
    ..GEOPOS
};

fn geohash(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let set = cx.read(args.key()?)?;
    reply.array(args.len());
    args.for_each(|member| reply.bulk_or_null(locate(set, member).map(standard_geohash)));
    Ok(())
}

const GEODIST: Command = Command {
    name: "geodist",
    syntax: "key member1 member2 [M | KM | FT | MI]",
    summary: "Returns the distance between two places.",
    arity: Arity::AtLeast(4),
    run: geodist,
    ..READER
};

fn geodist(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    let unit_m = if args.len() == 1 { parse_unit(&mut args)? } else { 1.0 };
    args.finish()?;
    let set = cx.read(key)?;
    match locate(set, from).zip(locate(set, to)) {
        Some((from, to)) => reply_distance(reply, from.distance_m(to) / unit_m),
        None => reply.null(),
    }
    Ok(())
}
