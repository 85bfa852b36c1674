//! Changing numbers, booleans and strings.

use pinion_resp::Reply;

use super::get::write_number;
use super::{
    GROW, Limits, NOT_STRING, TypedWrite, WRITE, event, next_path, next_text, parse_operand,
    write_results,
};
use crate::types::json::edit::Order;
use crate::types::json::number::Number;
use crate::types::json::path::PathText;
use crate::types::json::text::{Layout, Printer};
use crate::types::json::tree::{Ref, Shape, Str, View};
use crate::{Args, Arity, Command, CommandResult, Context, Error};

pub const COMMANDS: &[Command] = &[NUMINCRBY, NUMMULTBY, NUMPOWBY, TOGGLE, STRAPPEND];

const OVERFLOW: Error = Error::fixed("ERR numeric overflow");

struct Operation {
    on_integers: fn(i128, i128) -> Option<i128>,
    on_floats: fn(f64, f64) -> f64,
}

impl Operation {
    /// The module stores an array of only integers or only floats in a form of its own, with other
    /// rules at the edges. `container` gives the array or object that the number lies in.
    fn apply<'a>(
        &self,
        left: Number,
        right: Number,
        container: impl Fn() -> Option<Ref<'a>>,
    ) -> Result<Number, Error> {
        let is_among = |kind: fn(Number) -> bool| {
            let array = container().filter(|container| container.is_array());
            array.is_some_and(|array| array.values().all(|it| it.number().is_some_and(kind)))
        };
        let is_among_integers = || is_among(|number| number.to_i128().is_some());
        let has_huge = matches!(left, Number::Huge(_)) || matches!(right, Number::Huge(_));
        if let Some((left, right)) = left.to_i128().zip(right.to_i128())
            && (!has_huge || is_among_integers())
        {
            let result = (self.on_integers)(left, right).ok_or(OVERFLOW)?;
            let huge =
                || u64::try_from(result).ok().filter(|_| is_among_integers()).map(Number::Huge);
            return i64::try_from(result).ok().map(Number::Integer).or_else(huge).ok_or(OVERFLOW);
        }
        let result = (self.on_floats)(left.to_f64(), right.to_f64());
        if !result.is_finite() {
            return Err(match is_among(|number| number.to_i128().is_none()) {
                true => OVERFLOW,
                false => Error::fixed("ERR result is not a number"),
            });
        }
        Ok(Number::Float(match container().and_then(Ref::shape) {
            Some(Shape::Floats(precision)) => precision.round(result).unwrap_or(result),
            _ => result,
        }))
    }
}

const NUMINCRBY: Command = Command {
    name: "json.numincrby",
    syntax: "key path number",
    summary: "Adds to each number at a path.",
    arity: Arity::Exactly(4),
    run: |cx, args, reply| {
        let add =
            Operation { on_integers: i128::checked_add, on_floats: |left, right| left + right };
        calculate(cx, args, reply, add)
    },
    ..WRITE
};

const NUMMULTBY: Command = Command {
    name: "json.nummultby",
    summary: "Multiplies each number at a path.",
    run: |cx, args, reply| {
        let on_floats = |left, right| left * right;
        calculate(cx, args, reply, Operation { on_integers: i128::checked_mul, on_floats })
    },
    ..NUMINCRBY
};

const NUMPOWBY: Command = Command {
    name: "json.numpowby",
    summary: "Raises each number at a path to a power.",
    run: |cx, args, reply| {
        let on_integers = |base: i128, exponent| base.checked_pow(u32::try_from(exponent).ok()?);
        calculate(cx, args, reply, Operation { on_integers, on_floats: f64::powf })
    },
    ..NUMINCRBY
};

fn calculate(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
) -> CommandResult {
    let key = args.key()?;
    let path = next_path(&mut args)?;
    // A bad operand is an error only if there is a number to apply it to.
    let operand = parse_operand(next_text(&mut args)?)
        .and_then(|operand| operand.as_ref().number().ok_or(Error::fixed("bad input number")));
    let numbers = TypedWrite {
        event: event(args.command().name),
        accepts: |value| value.number().is_some(),
        order: Order::InPlace,
        none_accepted: Error::fixed("ERR Path does not exist or does not contains a number"),
    };
    let is_legacy = path.is_legacy() && !reply.is_resp3();
    let results = numbers.run_as(is_legacy, cx, key, path, 0, |editor, location| {
        let number = editor.at(location).number().expect("it was accepted");
        let container = || location.split_last().map(|(_, container)| editor.at(container));
        let result = operation.apply(number, operand.clone()?, container)?;
        editor.replace_by_scalar(location, View::Number(result));
        Ok(result)
    })?;
    if reply.is_resp3() {
        write_results(reply, PathText("$"), results, write_number);
        return Ok(());
    }
    let mut printer = Printer::new(Layout::default(), usize::MAX);
    let print = |printer: &mut Printer, result: Option<Number>| {
        printer.scalar(result.map_or(View::Null, View::Number));
        Ok(())
    };
    match is_legacy {
        true => print(&mut printer, results[0])?,
        false => printer.enclose(*b"[]", results.into_iter(), print)?,
    }
    reply.bulk(printer.text());
    Ok(())
}

const TOGGLE: Command = Command {
    name: "json.toggle",
    syntax: "key path",
    summary: "Negates each boolean at a path.",
    arity: Arity::Exactly(3),
    run: toggle,
    ..WRITE
};

fn toggle(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let path = next_path(&mut args)?;
    let booleans = TypedWrite {
        event: event("json.toggle"),
        accepts: |value| matches!(value.view(), View::Boolean(_)),
        order: Order::InPlace,
        none_accepted: Error::fixed("ERR Path does not exist or not a bool"),
    };
    let results = booleans.run(cx, key, path, 0, |editor, location| {
        let negated = matches!(editor.at(location).view(), View::Boolean(false));
        editor.replace_by_scalar(location, View::Boolean(negated));
        Ok(negated)
    })?;
    write_results(reply, path, results, |reply, value| match path.is_legacy() {
        true => reply.bulk(if value { "true" } else { "false" }),
        false => reply.flag(value),
    });
    Ok(())
}

const STRAPPEND: Command = Command {
    name: "json.strappend",
    syntax: "key [path] string",
    summary: "Adds to the end of each string at a path.",
    arity: Arity::AtLeast(3),
    run: strappend,
    ..GROW
};

fn strappend(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let path = if args.len() > 1 { next_path(&mut args)? } else { PathText::DEFAULT };
    let json = next_text(&mut args)?;
    let operand = parse_operand(json);
    let strings = TypedWrite {
        event: event("json.strappend"),
        accepts: |value| value.string().is_some(),
        order: Order::InPlace,
        none_accepted: Error::fixed("ERR Path does not exist or not a string"),
    };
    let max_len = Limits::of(cx).max_bytes;
    let lengths = strings.run(cx, key, path, json.len(), |editor, location| {
        let tail = operand.as_ref().map_err(Error::clone)?.as_ref().string().ok_or(NOT_STRING)?;
        let head = editor.at(location).string().expect("it was accepted");
        if head.bytes.len() + tail.bytes.len() > max_len {
            return Err(Error::fixed(
                "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
            ));
        }
        let is_plain = head.is_plain && tail.is_plain;
        let bytes = &[head.bytes, tail.bytes].concat();
        editor.replace_by_scalar(location, View::String(Str { bytes, is_plain }));
        Ok(bytes.len())
    })?;
    write_results(reply, path, lengths, |reply, len| reply.count(len));
    Ok(())
}
