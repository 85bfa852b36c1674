//! Trimming, by XTRIM or as part of XADD.
//!
//! What `~` removes depends on how the entries lie in nodes, so the effect states the length that is
//! left.

use pinion_resp::Reply;

use super::ids::parse_id;
use super::replies::syntax_error;
use crate::commands::support::first_key;
use crate::types::stream::{References, Threshold, Trim, Trimmed};
use crate::types::{Stream, redis_8};
use crate::{
    Access, Args, Arity, CallerFlags, Change, Command, CommandResult, Context, Error, Event, Flag,
    Group, Key,
};

pub const COMMANDS: &[Command] = &[XTRIM];

pub const TRIMMED: Event = Event::stream("xtrim");

/// Takes KEEPREF, DELREF or ACKED unless one was given before, and returns whether it did.
pub fn take_references(args: &mut Args, references: &mut Option<References>) -> bool {
    const KEYWORDS: &[(&str, References)] = &[
        ("KEEPREF", References::Keep),
        ("DELREF", References::Delete),
        ("ACKED", References::Respect),
    ];
    if references.is_some() {
        return false;
    }
    *references = args.choice(KEYWORDS);
    references.is_some()
}

/// The trimming options of XADD and XTRIM.
#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the next option if it is one of these, and returns whether it was.
    #[inline]
    pub fn take(&mut self, args: &mut Args) -> Result<bool, Error> {
        if take_references(args, &mut self.references) {
            return Ok(true);
        }
        if args.len() < 2 {
            return Ok(false);
        }
        if args.keyword("MAXLEN") {
            self.take_operator(args)?;
            let max_len = usize::try_from(args.integer()?)
                .map_err(|_| Error::fixed("ERR The MAXLEN argument must be >= 0."))?;
            self.threshold = Some(Threshold::MaxLen(max_len));
        } else if args.keyword("MINID") {
            self.take_operator(args)?;
            self.threshold = Some(Threshold::MinId(parse_id(args.bytes()?)?));
        } else if args.keyword("LIMIT") {
            let limit = usize::try_from(args.integer()?)
                .map_err(|_| Error::fixed("ERR The LIMIT argument must be >= 0."))?;
            self.limit = Some(limit);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn take_operator(&mut self, args: &mut Args) -> Result<(), Error> {
        if self.threshold.is_some() {
            return Err(syntax_error(
                "MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        self.is_approximate =
            args.len() >= 2 && args.choice(&[("~", true), ("=", false)]).unwrap_or(false);
        Ok(())
    }

    /// What they ask for, which must be something if `is_required`.
    #[inline]
    pub fn finish(
        self,
        cx: &Context,
        is_required: bool,
    ) -> Result<Option<(Trim, References)>, Error> {
        if self.references.is_some() {
            cx.note_replay_of_redis_8();
        }
        Ok(self.trim(cx, is_required)?.map(|trim| (trim, self.references.unwrap_or_default())))
    }

    #[inline]
    fn trim(&self, cx: &Context, is_required: bool) -> Result<Option<Trim>, Error> {
        // Redis passes on `~` as `=`, but leaves the LIMIT in.
        let limit = if cx.caller.is(CallerFlags::REPLAY) { None } else { self.limit };
        match (self.threshold, limit) {
            (None, Some(1..)) => {
                Err(syntax_error("LIMIT cannot be used without specifying a trimming strategy"))
            }
            (None, _) if is_required => {
                Err(syntax_error("XTRIM must be called with a trimming strategy"))
            }
            (Some(threshold), _) if self.is_approximate => {
                let limit = match (limit, cx.settings().stream_node_max_entries) {
                    (Some(0), _) => usize::MAX,
                    (Some(limit), _) => limit,
                    (None, 0) => 10_000,
                    (None, node_len) => node_len.min(10_000) * 100,
                };
                Ok(Some(Trim::Approximate { threshold, limit }))
            }
            (_, Some(_)) => Err(syntax_error("LIMIT cannot be used without the special ~ option")),
            (threshold, None) => Ok(threshold.map(Trim::Exact)),
        }
    }
}

/// Writes three words that trim to `len` entries, however those are divided into nodes.
pub fn write_exact_trim(effect: &mut Reply, len: usize) {
    effect.bulk("MAXLEN");
    effect.bulk("=");
    effect.bulk_integer(len);
}

/// Records the effects of trimming that left `len` entries.
pub fn record_trim(cx: &mut Context, key: Key, trimmed: &Trimmed, len: usize) {
    cx.acknowledgement_effects(key, &trimmed.acknowledged);
    if trimmed.count > trimmed.holes.len() {
        cx.effect_with(|effect| {
            effect.array(5);
            effect.bulk("XTRIM");
            effect.bulk(key.name);
            write_exact_trim(effect, len + trimmed.holes.len());
        });
    }
    // XDEL alone would raise the greatest deleted id. After XTRIM it finds nothing to delete, except
    // on an older replica, which is not sent the XTRIM.
    if let Some(last) = trimmed.holes.last() {
        redis_8::note_use();
        let min_id = last.successor().unwrap_or(*last).text();
        cx.effect(&[b"XTRIM", key.name, b"MINID", b"=", &min_id, b"ACKED"]);
        cx.effects_on_ids(&[b"XDEL", key.name], &trimmed.holes);
    }
}

const XTRIM: Command = Command {
    name: "xtrim",
    syntax: "key MAXLEN | MINID [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]",
    summary: "Removes the oldest entries of a stream.",
    group: Group::Stream,
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write],
    run: xtrim,
    ..Command::BASE
};

fn xtrim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut options) = (args.key()?, TrimOptions::default());
    while options.take(&mut args)? {}
    args.finish()?;
    let (trim, references) = options.finish(cx, true)?.expect("a trim was required");
    let outcome = cx.update(key, TRIMMED, |stream: &mut Stream| {
        let trimmed = stream.trim(trim, references);
        Ok(Change::of_elements(trimmed.count, (trimmed, stream.log().len())))
    })?;
    let (trimmed, len) = outcome.unwrap_or_default();
    record_trim(cx, key, &trimmed, len);
    reply.count(trimmed.count);
    Ok(())
}
