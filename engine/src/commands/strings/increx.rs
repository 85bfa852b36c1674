//! INCREX: a counter with bounds and a deadline.

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use super::counters::{FLOAT_EVENT, INCR, INTEGER_EVENT};
use super::options::Expiry;
use super::{LongDouble, text_of};
use crate::commands::keys::{EXPIRE_EVENT, PERSIST_EVENT, TimeForm};
use crate::{Args, Arity, Command, CommandResult, Context, Deadline, Entry, Error, Event, Key};

pub const COMMANDS: &[Command] = &[INCREX];

/// What a counter counts in.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: Event;
    /// What unreadable text is not.
    const DESCRIPTION: &str;
    const STEP_TOO_LARGE: Error;

    fn limits() -> (Self, Self);
    fn parse(text: &[u8]) -> Option<Self>;
    fn is_infinite(self) -> bool;
    fn checked_add(self, other: Self) -> Option<Self>;
    fn checked_sub(self, other: Self) -> Option<Self>;
    fn with_text(self, action: impl FnOnce(&[u8]));
    fn write(self, reply: &mut Reply);

    /// Parses `text`, which an error calls `role`.
    fn read(text: &[u8], role: &str) -> Result<Self, Error> {
        Self::parse(text)
            .ok_or_else(|| Error::new(format_args!("{role} is not {}", Self::DESCRIPTION)))
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = INTEGER_EVENT;
    const DESCRIPTION: &str = "an integer or out of range";
    const STEP_TOO_LARGE: Error = Error::fixed("ERR applied increment would overflow");

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text)
    }

    fn is_infinite(self) -> bool {
        false
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_text(self, action: impl FnOnce(&[u8])) {
        action(itoa::Buffer::new().format(self).as_bytes());
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = FLOAT_EVENT;
    const DESCRIPTION: &str = "a valid float";
    const STEP_TOO_LARGE: Error = Error::fixed("ERR applied increment would be Infinity");

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn is_infinite(self) -> bool {
        self.is_infinite()
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    fn with_text(self, action: impl FnOnce(&[u8])) {
        action(&self.to_text());
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.to_text());
    }
}

#[derive(Clone, Copy)]
enum Step {
    Integer(i64),
    Float(LongDouble),
}

/// Each option may be given once.
#[derive(Default)]
struct Options<'a> {
    step: Option<Step>,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    expiry: Option<Expiry<'a>>,
    /// ENX: a key that has a deadline keeps it.
    first_deadline_only: bool,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, Error> {
        let mut options = Self::default();
        while !args.is_done() {
            options.read_one(args)?;
            if options.first_deadline_only && matches!(options.expiry, Some(Expiry::Persist)) {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    fn read_one(&mut self, args: &mut Args<'a>) -> Result<(), Error> {
        if self.step.is_none() && args.keyword("BYINT") {
            self.step = Some(Step::Integer(i64::read(args.bytes()?, "Increment")?));
        } else if self.step.is_none() && args.keyword("BYFLOAT") {
            let step = LongDouble::read(args.bytes()?, "Increment")?;
            if step.is_infinite() {
                return Err(Error::fixed("ERR BYFLOAT increment cannot be Infinity"));
            }
            self.step = Some(Step::Float(step));
        } else if self.lower.is_none() && args.keyword("LBOUND") {
            self.lower = Some(args.bytes()?);
        } else if self.upper.is_none() && args.keyword("UBOUND") {
            self.upper = Some(args.bytes()?);
        } else if !self.saturate && args.keyword("SATURATE") {
            self.saturate = true;
        } else if !self.first_deadline_only && args.keyword("ENX") {
            self.first_deadline_only = true;
        } else if self.expiry.is_some() {
            return Err(Error::SYNTAX);
        } else if args.keyword("PERSIST") {
            self.expiry = Some(Expiry::Persist);
        } else {
            let form = args.choice(TimeForm::KEYWORDS).ok_or(Error::SYNTAX)?;
            self.expiry = Some(Expiry::Timed(form, args.bytes()?));
        }
        Ok(())
    }

    fn bounds<N: Number>(&self) -> Result<(N, N), Error> {
        let (least, greatest) = N::limits();
        let lower = self.lower.map_or(Ok(least), |text| N::read(text, "LBOUND"))?;
        let upper = self.upper.map_or(Ok(greatest), |text| N::read(text, "UBOUND"))?;
        if lower > upper {
            return Err(Error::fixed("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    fn deadline(&self, now_ms: i64, args: &Args) -> Result<Deadline, Error> {
        if self.first_deadline_only && self.expiry.is_none() {
            return Err(Error::fixed("ERR ENX flag requires an expiration"));
        }
        self.expiry.unwrap_or(Expiry::Keep).deadline(now_ms, args)
    }
}

const INCREX: Command = Command {
    name: "increx",
    syntax: "key [BYINT integer | BYFLOAT float] [LBOUND lower] [UBOUND upper] [SATURATE] \
             [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST] \
             [ENX]",
    summary: "Adds to a number within bounds, sets its deadline, and returns it with what was added.",
    arity: Arity::AtLeast(2),
    run: increx,
    ..INCR
};

fn increx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let options = Options::parse(&mut args)?;
    match options.step.unwrap_or(Step::Integer(1)) {
        Step::Integer(step) => add(cx, key, step, &options, &args, reply),
        Step::Float(step) => add(cx, key, step, &options, &args, reply),
    }
}

fn add<N: Number>(
    cx: &mut Context,
    key: Key,
    step: N,
    options: &Options,
    args: &Args,
    reply: &mut Reply,
) -> CommandResult {
    let bounds = options.bounds()?;
    let deadline = options.deadline(cx.now_ms(), args)?;
    let entry = cx.lookup(key);
    let has_deadline = entry.and_then(Entry::deadline_ms).is_some();
    let old = text_of(entry)?.map_or(Ok(N::ZERO), |text| N::read(text.head(), "value"))?;
    if old.is_infinite() {
        return Err(Error::fixed("ERR value cannot be Infinity"));
    }
    let (total, applied) = match bounded_sum(old, step, bounds) {
        Err(_) if !options.saturate => (old, N::ZERO),
        Ok(total) | Err(total) => {
            let applied = total.checked_sub(old).ok_or(N::STEP_TOO_LARGE)?;
            let deadline = match deadline {
                Deadline::Never if !has_deadline => Deadline::Keep,
                Deadline::AtMs(_) if has_deadline && options.first_deadline_only => Deadline::Keep,
                deadline => deadline,
            };
            total.with_text(|text| store(cx, key, text, deadline, N::EVENT));
            (total, applied)
        }
    };
    reply.array(2);
    total.write(reply);
    applied.write(reply);
    Ok(())
}

/// The sum, or else the bound that it passes.
fn bounded_sum<N: Number>(old: N, step: N, (lower, upper): (N, N)) -> Result<N, N> {
    match old.checked_add(step) {
        Some(total) if total > upper => Err(upper),
        Some(total) if total < lower => Err(lower),
        Some(total) => Ok(total),
        None => Err(if step > N::ZERO { upper } else { lower }),
    }
}

fn store(cx: &mut Context, key: Key, text: &[u8], deadline: Deadline, event: Event) {
    let deadline_event = match deadline {
        Deadline::AtMs(deadline_ms) if cx.has_passed(deadline_ms) => {
            cx.delete_plainly(key);
            return;
        }
        Deadline::AtMs(_) => EXPIRE_EVENT,
        Deadline::Never => PERSIST_EVENT,
        Deadline::Keep => Event::SILENT,
    };
    cx.update_text(key, text, deadline, event);
    cx.set_effect(key, text, deadline);
    cx.notify(deadline_event, key);
}
