//! BITFIELD: reading and changing several integers in a string.

use pinion_resp::{Reply, Request};

use super::bits::{SETBIT_EVENT, bit_offset};
use super::field::{Field, Overflow, Width};
use crate::commands::support::first_key;
use crate::types::Text;
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group,
};

pub const COMMANDS: &[Command] = &[BITFIELD, BITFIELD_RO];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Get,
    Set,
    Add,
}

struct Operation {
    verb: Verb,
    field: Field,
    operand: i64,
    overflow: Overflow,
}

impl Operation {
    /// Returns the reply, which is `None` after an overflow that fails.
    fn apply(&self, text: &mut Text) -> Change<Option<i64>> {
        let (width, old) = (self.field.width, self.field.get(text.view()));
        let wanted = match self.verb {
            Verb::Get => return Change::None(Some(old)),
            Verb::Set => width.interpret(self.operand),
            Verb::Add => i128::from(old) + i128::from(self.operand),
        };
        let Some(new) = width.fit(wanted, self.overflow) else { return Change::None(None) };
        self.field.set(text, new);
        Change::when(new != old, Some(if self.verb == Verb::Set { old } else { new }))
    }
}

fn parse_operations(cx: &Context, mut args: Args) -> Result<Vec<Operation>, Error> {
    const VERBS: &[(&str, Verb)] = &[("GET", Verb::Get), ("SET", Verb::Set), ("INCRBY", Verb::Add)];
    const OVERFLOWS: &[(&str, Overflow)] =
        &[("WRAP", Overflow::Wrap), ("SAT", Overflow::Saturate), ("FAIL", Overflow::Fail)];
    let (mut operations, mut overflow) = (Vec::new(), Overflow::Wrap);
    while !args.is_done() {
        if args.len() > 1 && args.keyword("OVERFLOW") {
            let unknown = Error::fixed("ERR Invalid OVERFLOW type specified");
            overflow = args.choice(OVERFLOWS).ok_or(unknown)?;
            continue;
        }
        let verb = args.choice(VERBS).ok_or(Error::SYNTAX)?;
        if args.len() < 2 + usize::from(verb != Verb::Get) {
            return Err(Error::SYNTAX);
        }
        let field = parse_field(cx, &mut args)?;
        let operand = if verb == Verb::Get { 0 } else { args.integer()? };
        operations.push(Operation { verb, field, operand, overflow });
    }
    Ok(operations)
}

fn parse_field(cx: &Context, args: &mut Args) -> Result<Field, Error> {
    let width = Width::parse(args.bytes()?).ok_or(Error::fixed(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but \
         i64 is.",
    ))?;
    let offset = match args.bytes()? {
        [b'#', index @ ..] => bit_offset(cx, index, width.bits)?,
        offset => bit_offset(cx, offset, 1)?,
    };
    Ok(Field { width, offset })
}

const BITFIELD: Command = Command {
    name: "bitfield",
    syntax: "key [GET type offset | SET type offset value | INCRBY type offset increment | \
             OVERFLOW WRAP|SAT|FAIL ...]",
    summary: "Reads, sets and adds to integers of any width at any bit of a string.",
    group: Group::Bitmap,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Depends(bitfield_access, &Access::ReadWrite))],
    flags: &[Flag::Write, Flag::DenyOom],
    run: bitfield,
    ..Command::BASE
};

const BITFIELD_RO: Command = Command {
    name: "bitfield_ro",
    syntax: "key [GET type offset ...]",
    summary: "Reads integers of any width at any bit of a string.",
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    ..BITFIELD
};

fn bitfield_access(request: Request) -> Access {
    let mut position = 2;
    while let Some(word) = request.get(position) {
        position += match word {
            _ if word.eq_ignore_ascii_case(b"GET") => 3,
            _ if word.eq_ignore_ascii_case(b"OVERFLOW") => 2,
            _ => return Access::ReadWrite,
        };
    }
    if position == request.len() { Access::Read } else { Access::ReadWrite }
}

fn bitfield(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, may_write) = (args.key()?, args.command().has(Flag::Write));
    let operations = parse_operations(cx, args)?;
    reply.array(operations.len());
    let writes = operations.iter().filter(|operation| operation.verb != Verb::Get);
    let Some(needed_len) = writes.map(|operation| operation.field.end_byte()).max() else {
        cx.count_read(key);
        let text = cx.text(key)?.unwrap_or_default();
        operations.iter().for_each(|operation| reply.integer(operation.field.get(text)));
        return Ok(());
    };
    if !may_write {
        return Err(Error::fixed("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    cx.check_padding(key, needed_len)?;
    // The string grows even if every write fails. That is a change, but Redis does not announce it.
    let announced = cx.upsert(key, Event::SILENT, |text: &mut Text| {
        let grows = needed_len > text.len();
        text.pad_to(needed_len);
        let changes = apply_all(&operations, text, grows, reply);
        Ok(if grows || changes > 0 {
            Change::Counted(changes, changes > 0)
        } else {
            Change::None(false)
        })
    })?;
    if announced {
        cx.notify(SETBIT_EVENT, key);
    }
    Ok(())
}

/// Returns how many writes changed a field or, in a string that has `grown`, succeeded at all.
fn apply_all(operations: &[Operation], text: &mut Text, grown: bool, reply: &mut Reply) -> usize {
    let mut changes = 0;
    for operation in operations {
        let outcome = operation.apply(text);
        let mut changed = matches!(outcome, Change::Made(_));
        match outcome {
            Change::Made(Some(value)) | Change::None(Some(value)) => {
                changed |= grown && operation.verb != Verb::Get;
                reply.integer(value);
            }
            _ => reply.null(),
        }
        changes += usize::from(changed);
    }
    changes
}
