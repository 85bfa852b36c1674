//! Commands that change a vector set.

use std::sync::Arc;

use pinion_resp::Reply;

use super::{BAD_VECTOR, components, effort, option, project, wrong_dimensions};
use crate::commands::support::first_key;
use crate::types::Kind;
use crate::types::vector_set::vector::{Projection, Quantization, Space};
use crate::types::vector_set::{DEFAULT_M, M_RANGE, MAX_DIMENSIONS, Parts, VectorSet};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group,
};

pub const COMMANDS: &[Command] = &[VADD, VREM, VSETATTR];

const DEFAULT_EFFORT: usize = 200;
/// Every VADD and VSIM multiplies by the whole matrix.
const MAX_PROJECTION_ENTRIES: usize = 1 << 24;

const QUANTIZATIONS: &[(&str, Quantization)] =
    &[("NOQUANT", Quantization::Float), ("Q8", Quantization::Byte), ("BIN", Quantization::Sign)];

const VADD: Command = Command {
    name: "vadd",
    syntax: "key [REDUCE dimensions] <FP32 vector | VALUES count value [value ...]> element [CAS] \
             [NOQUANT | Q8 | BIN] [EF effort] [SETATTR attributes] [M links]",
    summary: "Adds an element to a vector set, or replaces its vector.",
    group: Group::Extension(Kind::VectorSet),
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::ReadWrite)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: vadd,
    ..Command::BASE
};

struct Addition<'a> {
    reduced_dimensions: Option<usize>,
    components: Vec<f32>,
    name: &'a [u8],
    quantization: Quantization,
    effort: usize,
    attributes: Option<&'a [u8]>,
    m: usize,
}

impl<'a> Addition<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, Error> {
        let reduced_dimensions = args
            .keyword("REDUCE")
            .then(|| args.integer_in(1..=MAX_DIMENSIONS as i64, BAD_VECTOR).map(|n| n as usize))
            .transpose()?;
        let components = components(args)?;
        if reduced_dimensions.is_some_and(|reduced| reduced > components.len()) {
            return Err(BAD_VECTOR);
        }
        let mut addition = Self {
            reduced_dimensions,
            components,
            name: args.next().ok_or_else(|| args.wrong_arity())?,
            quantization: Quantization::default(),
            effort: DEFAULT_EFFORT,
            attributes: None,
            m: DEFAULT_M,
        };
        while !args.is_done() {
            if let Some(quantization) = args.choice(QUANTIZATIONS) {
                addition.quantization = quantization;
            } else if option(args, "EF") {
                addition.effort = effort(args)?;
            } else if option(args, "SETATTR") {
                addition.attributes = args.next();
            } else if option(args, "M") {
                let m = args.amount().ok().filter(|m| M_RANGE.contains(m));
                addition.m = m.ok_or(Error::fixed("ERR invalid M"))?;
            } else if !args.keyword("CAS") {
                return Err(Error::fixed("ERR invalid option after element"));
            }
        }
        Ok(addition)
    }

    fn new_set(&self) -> Result<Parts, Error> {
        let given = self.components.len();
        if self.reduced_dimensions.is_some_and(|reduced| reduced * given > MAX_PROJECTION_ENTRIES) {
            return Err(Error::new(format_args!(
                "the dimensions before and after REDUCE may multiply to {MAX_PROJECTION_ENTRIES} at most"
            )));
        }
        let projection = self.reduced_dimensions.map(|reduced| Projection::new(given, reduced));
        let dimensions = self.reduced_dimensions.unwrap_or(given);
        Ok(Parts::new(Space { dimensions, quantization: self.quantization }, self.m, projection))
    }

    /// The components to store, if the request repeats the options that the set was made with.
    fn fit(self, set: &Parts) -> Result<Vec<f32>, Error> {
        let Space { dimensions, quantization } = set.graph.space();
        if self.quantization != quantization {
            return Err(Error::fixed("ERR asked quantization mismatch with existing vector set"));
        }
        if self.m != set.graph.m() {
            return Err(Error::fixed("ERR asked M value mismatch with existing vector set"));
        }
        match (&set.projection, self.reduced_dimensions) {
            (Some(projection), Some(reduced)) if reduced == dimensions => {
                project(projection, &self.components)
            }
            (None, None) if self.components.len() == dimensions => Ok(self.components),
            (None, Some(_)) if self.components.len() == dimensions => {
                Err(Error::fixed("ERR cannot add projection to existing set without projection"))
            }
            _ => Err(wrong_dimensions(self.components.len(), dimensions)),
        }
    }
}

fn vadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let addition = Addition::parse(&mut args)?;
    let Addition { name, effort, attributes, .. } = addition;
    let is_new = cx.upsert(key, Event::SILENT, |VectorSet(set)| {
        let set = Arc::make_mut(set);
        if set.slots.is_empty() {
            *set = addition.new_set()?;
        }
        let components = addition.fit(set)?;
        let (slot, is_new) = set.insert(name, &components, effort);
        if let Some(attributes) = attributes {
            set.set_attributes(slot, attributes);
        }
        Ok(Change::Made(is_new))
    })?;
    reply.boolean(is_new);
    Ok(())
}

const VREM: Command = Command {
    name: "vrem",
    syntax: "key element",
    summary: "Removes an element from a vector set.",
    arity: Arity::Exactly(3),
    flags: &[Flag::Write],
    run: vrem,
    ..VADD
};

fn vrem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let removed = cx.update(args.key()?, Event::SILENT, |VectorSet(set)| {
        let set = Arc::make_mut(set);
        let existed = set.remove(args.bytes()?).is_some();
        Ok(Change::when(existed, existed))
    })?;
    reply.boolean(removed == Some(true));
    Ok(())
}

const VSETATTR: Command = Command {
    name: "vsetattr",
    syntax: "key element attributes",
    summary: "Sets or removes the JSON attributes of an element of a vector set.",
    arity: Arity::Exactly(4),
    flags: &[Flag::Write, Flag::Fast],
    run: vsetattr,
    ..VADD
};

fn vsetattr(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let changed = cx.update(args.key()?, Event::SILENT, |VectorSet(set)| {
        let set = Arc::make_mut(set);
        let Some(slot) = set.find(args.bytes()?) else { return Ok(Change::None(false)) };
        set.set_attributes(slot, args.bytes()?);
        Ok(Change::Made(true))
    })?;
    reply.boolean(changed == Some(true));
    Ok(())
}
