//! GEOSEARCH, GEOSEARCHSTORE and the older GEORADIUS family.

use std::ops::ControlFlow;

use pinion_resp::{Reply, Request};

use super::area::Hit;
use super::grid::point_of;
use super::query::{Form, Query};
use super::{READER, reply_distance, reply_point};
use crate::commands::sorted_sets::store_as_effect;
use crate::commands::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::{Direction, Element};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Event, Flag, Keys, Search};

pub const COMMANDS: &[Command] =
    &[GEOSEARCH, GEOSEARCHSTORE, GEORADIUS, GEORADIUS_RO, GEORADIUSBYMEMBER, GEORADIUSBYMEMBER_RO];

/// A search makes room for this many hits before it has met them.
const RESERVED_HITS: usize = 24;

const GEOSEARCH: Command = Command {
    name: "geosearch",
    syntax: "key [FROMMEMBER member | FROMLONLAT longitude latitude] \
        <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI> | \
        BYPOLYGON numvertices longitude latitude [longitude latitude ...]> \
        [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
    summary: "Returns the places inside a circle, a box or a polygon.",
    arity: Arity::AtLeast(7),
    run: |cx, args, reply| search(cx, args, reply, Form::Search),
    ..READER
};

const GEOSEARCHSTORE: Command = Command {
    name: "geosearchstore",
    syntax: "destination source [FROMMEMBER member | FROMLONLAT longitude latitude] \
        <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI> | \
        BYPOLYGON numvertices longitude latitude [longitude latitude ...]> \
        [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
    summary: "Stores the places inside an area, or their distances, as a sorted set.",
    arity: Arity::AtLeast(8),
    keys: &[first_key(Access::Overwrite), Keys::One { position: 2, access: Access::Read }],
    flags: &[Flag::Write, Flag::DenyOom],
    run: |cx, args, reply| search(cx, args, reply, Form::SearchStore),
    ..READER
};

const GEORADIUS: Command = Command {
    name: "georadius",
    syntax: "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
        [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
    summary: "Returns or stores the places within a distance of a point.",
    arity: Arity::AtLeast(6),
    keys: &[first_key(Access::Read), destinations::<6>()],
    run: radius::<false, true>,
    ..GEOSEARCHSTORE
};

const GEORADIUS_RO: Command = Command {
    name: "georadius_ro",
    syntax: "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
        [COUNT count [ANY]] [ASC | DESC]",
    summary: "Returns the places within a distance of a point.",
    arity: Arity::AtLeast(6),
    run: radius::<false, false>,
    ..READER
};

const GEORADIUSBYMEMBER: Command = Command {
    name: "georadiusbymember",
    syntax: "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
        [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
    summary: "Returns or stores the places within a distance of one of them.",
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::Read), destinations::<5>()],
    run: radius::<true, true>,
    ..GEOSEARCHSTORE
};

const GEORADIUSBYMEMBER_RO: Command = Command {
    name: "georadiusbymember_ro",
    syntax: "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
        [COUNT count [ANY]] [ASC | DESC]",
    summary: "Returns the places within a distance of one of them.",
    arity: Arity::AtLeast(5),
    run: radius::<true, false>,
    ..READER
};

/// The keys after STORE and STOREDIST, among the options that start at word `FIRST`.
const fn destinations<const FIRST: usize>() -> Keys {
    const fn after(keyword: &'static str, from: usize) -> (Search, Access) {
        (Search::After { keyword, from: from as isize }, Access::Overwrite)
    }
    Keys::Custom(
        visit_destinations::<FIRST>,
        const { &[after("STORE", FIRST), after("STOREDIST", FIRST)] },
    )
}

fn visit_destinations<const FIRST: usize>(
    request: Request,
    visit: &mut dyn FnMut(usize, Access),
) -> bool {
    let mut position = FIRST;
    while position + 1 < request.len() {
        let word = request.word(position);
        position += 1;
        if word.eq_ignore_ascii_case(b"STORE") || word.eq_ignore_ascii_case(b"STOREDIST") {
            visit(position, Access::Overwrite);
            position += 1;
        }
    }
    true
}

fn radius<const BY_MEMBER: bool, const MAY_STORE: bool>(
    cx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> CommandResult {
    search(cx, args, reply, Form::Radius { by_member: BY_MEMBER, may_store: MAY_STORE })
}

fn search(cx: &mut Context, mut args: Args, reply: &mut Reply, form: Form) -> CommandResult {
    let destination = (form == Form::SearchStore).then(|| args.key()).transpose()?;
    let limits = cx.settings().sorted_set;
    let set = cx.read::<SortedSet>(args.key()?)?;
    let query = Query::parse(args, form, destination, set)?;
    let hits = find(set, &query);
    let Some(destination) = query.destination else {
        reply.array(hits.len());
        hits.iter().for_each(|hit| reply_hit(reply, hit, &query));
        return Ok(());
    };
    let elements = hits.into_iter().map(|Hit { element, distance_m }| {
        let score = if query.stores_distances { distance_m / query.unit_m } else { element.score };
        Element { score, ..element }
    });
    let stored = SortedSet::from_distinct(elements.collect(), limits);
    reply.count(stored.len());
    let event = if form == Form::SearchStore { "geosearchstore" } else { "georadiusstore" };
    // Another server could break ties in another way, or compute other last digits.
    store_as_effect(cx, destination, stored, Event::sorted_set(event));
    Ok(())
}

/// The hits that a query asks for, in order. Those at one distance stay in the order they were found.
fn find<'a>(set: Option<&'a SortedSet>, query: &Query) -> Vec<Hit<'a>> {
    let count = query.count.unwrap_or(usize::MAX);
    let sign = if query.order == Some(Direction::Falling) { -1.0 } else { 1.0 };
    let sort = |hits: &mut Vec<Hit>| {
        hits.sort_by(|a, b| (sign * a.distance_m).total_cmp(&(sign * b.distance_m)));
        hits.truncate(count);
    };
    let mut hits = Vec::with_capacity(RESERVED_HITS);
    // Once `count` hits are sorted, no hit that would follow them all is kept.
    let mut last_kept = f64::INFINITY;
    let keep = |hit: Hit<'a>| {
        if sign * hit.distance_m >= last_kept {
            return ControlFlow::Continue(());
        }
        hits.push(hit);
        // A small count thus needs little memory, however many places are inside.
        if query.order.is_some() && hits.len() / 2 > count {
            sort(&mut hits);
            last_kept = sign * hits[count - 1].distance_m;
        }
        if query.any && hits.len() == count {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    match (set, &query.polygon, query.area()) {
        (Some(set), Some(polygon), _) => _ = polygon.visit_hits(set, keep),
        (Some(set), None, Some(area)) => _ = area.visit_hits(set, keep),
        _ => {}
    }
    if query.order.is_some() {
        sort(&mut hits);
    }
    hits
}

fn reply_hit(reply: &mut Reply, hit: &Hit, query: &Query) {
    let details = query.details;
    if details.count() > 0 {
        reply.array(1 + details.count());
    }
    reply.bulk(hit.element.member);
    if details.distance {
        reply_distance(reply, hit.distance_m / query.unit_m);
    }
    if details.geohash {
        reply.integer(hit.element.score as i64);
    }
    if details.point {
        reply_point(reply, point_of(hit.element.score));
    }
}
