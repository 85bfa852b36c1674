//! VSIM. A long search runs off the data cores, on the set as it was at the command's turn.

use std::sync::Arc;

use pinion_resp::Reply;

use super::{components, effort, option, project, wrong_dimensions};
use crate::commands::support::first_key;
use crate::types::Kind;
use crate::types::vector_set::filter::Filter;
use crate::types::vector_set::graph::{Graph, Link, Search};
use crate::types::vector_set::vector::{Vector, similarity};
use crate::types::vector_set::{Parts, VectorSet};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[VSIM];

const DEFAULT_COUNT: usize = 10;
const DEFAULT_EFFORT: usize = 100;
const FILTER_STEPS_PER_RESULT: usize = 100;

/// What it takes to test an element's attributes.
const NANOS_PER_FILTER: usize = 200;
const NANOS_PER_FILTER_STEP: usize = 10;

const VSIM: Command = Command {
    name: "vsim",
    syntax: "key <ELE element | FP32 vector | VALUES count value [value ...]> [WITHSCORES] \
             [WITHATTRIBS] [COUNT count] [EPSILON distance] [EF effort] [FILTER expression] \
             [FILTER-EF effort] [TRUTH] [NOTHREAD]",
    summary: "Returns the elements of a vector set that are most similar to a vector.",
    group: Group::Extension(Kind::VectorSet),
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Offloads],
    run: vsim,
    ..Command::BASE
};

#[derive(Default)]
struct Options {
    with_scores: bool,
    with_attributes: bool,
    is_exact: bool,
    stays_on_core: bool,
    count: usize,
    /// How far below 1 a score may be.
    epsilon: Option<f32>,
    effort: usize,
    filter: Option<Filter>,
    filter_steps: Option<usize>,
}

impl Options {
    fn parse(args: &mut Args) -> Result<Self, Error> {
        let mut options = Self { count: DEFAULT_COUNT, effort: DEFAULT_EFFORT, ..Self::default() };
        while !args.is_done() {
            if args.keyword("WITHSCORES") {
                options.with_scores = true;
            } else if args.keyword("WITHATTRIBS") {
                options.with_attributes = true;
            } else if args.keyword("TRUTH") {
                options.is_exact = true;
            } else if option(args, "COUNT") {
                options.count = args.integer_in(1.., Error::fixed("ERR invalid COUNT"))? as usize;
            } else if option(args, "EPSILON") {
                let epsilon = args.float().ok().filter(|&epsilon| epsilon > 0.0);
                options.epsilon = Some(epsilon.ok_or(Error::fixed("ERR invalid EPSILON"))? as f32);
            } else if option(args, "EF") {
                options.effort = effort(args)?;
            } else if option(args, "FILTER") {
                options.filter = Some(Filter::parse(args.bytes()?)?);
            } else if option(args, "FILTER-EF") {
                let steps = args.integer_in(1.., Error::fixed("ERR invalid FILTER-EF"))?;
                options.filter_steps = Some(steps as usize);
            } else if args.keyword("NOTHREAD") {
                options.stays_on_core = true;
            } else {
                return Err(Error::fixed("ERR syntax error in VSIM command"));
            }
        }
        Ok(options)
    }

    fn search(&self) -> Search {
        let usual_steps = self.count.saturating_mul(FILTER_STEPS_PER_RESULT);
        let filter_steps = self.filter_steps.unwrap_or(usual_steps);
        Search {
            count: self.count,
            width: self.count.max(self.effort),
            max_steps: if self.filter.is_some() { filter_steps } else { usize::MAX },
            is_exact: self.is_exact,
        }
    }

    fn estimated_nanos(&self, graph: &Graph) -> usize {
        let test_nanos = |it: &Filter| NANOS_PER_FILTER + NANOS_PER_FILTER_STEP * it.step_count();
        graph.estimated_nanos(self.search(), self.filter.as_ref().map(test_nanos))
    }
}

fn vsim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let Some(VectorSet(set)) = cx.read(key)? else {
        reply.array(0);
        return Ok(());
    };
    let query = set.graph.space().encode(&query(set, &mut args)?);
    let options = Options::parse(&mut args)?;
    let nanos = if options.stays_on_core { 0 } else { options.estimated_nanos(&set.graph) };
    let set = Arc::clone(set);
    cx.offload(&args, key, nanos, reply, move |reply| answer(&set, &query, &options, reply));
    Ok(())
}

fn answer(set: &Parts, query: &Vector, options: &Options, reply: &mut Reply) {
    let mut found = match &options.filter {
        Some(filter) => set.graph.nearest(query, options.search(), |element| {
            element.attributes.as_ref().is_some_and(|attributes| filter.matches(attributes))
        }),
        None => set.graph.nearest(query, options.search(), |_| true),
    };
    if let Some(epsilon) = options.epsilon {
        found.retain(|link| similarity(link.distance()) >= 1.0 - f64::from(epsilon));
    }
    write_results(&set.graph, &found, options, reply);
}

fn query(set: &Parts, args: &mut Args) -> Result<Vec<f32>, Error> {
    let space = set.graph.space();
    if args.keyword("ELE") {
        let slot = set.find(args.bytes()?).ok_or(Error::fixed("ERR element not found in set"))?;
        return Ok(space.decode(&set.graph.vector(slot)));
    }
    let components = components(args)?;
    match &set.projection {
        // A vector of the reduced size is taken to be reduced already.
        _ if components.len() == space.dimensions => Ok(components),
        Some(projection) => project(projection, &components),
        None => Err(wrong_dimensions(components.len(), space.dimensions)),
    }
}

fn write_results(graph: &Graph, found: &[Link], options: &Options, reply: &mut Reply) {
    let details = usize::from(options.with_scores) + usize::from(options.with_attributes);
    let is_map = details > 0 && reply.is_resp3();
    if is_map {
        reply.map(found.len());
    } else {
        reply.array(found.len() * (1 + details));
    }
    for link in found {
        let element = graph.element(link.to);
        reply.bulk(&element.name);
        if is_map && details > 1 {
            reply.array(details);
        }
        if options.with_scores {
            reply.double(similarity(link.distance()));
        }
        if options.with_attributes {
            reply.bulk_or_null(element.attributes.as_ref());
        }
    }
}
