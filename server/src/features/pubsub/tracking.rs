//! The CLIENT subcommands of client-side caching.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::tracking::{Mode, Presence, Redirect, Tracker};
use pinion_engine::{
    Args, Arity, CallerFlags, ClientId, Command, CommandResult, Context, Error, Flag, Group,
};
use pinion_resp::Reply;

use crate::runtime::{Client, Modes, OneShot, RuntimeContext, kept_bytes};

pub const COMMANDS: &[Command] = &[TRACKING, CACHING, GETREDIR, TRACKINGINFO];

type Prefixes = BTreeSet<Box<[u8]>>;

impl Presence for Client {
    fn is_present(&self) -> bool {
        !self.gone.load(Relaxed)
    }
}

const TRACKING: Command = Command {
    name: "client|tracking",
    syntax: "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] \
             [OPTOUT] [NOLOOP]",
    summary: "Has the connection told when keys that it may have cached change.",
    group: Group::Connection,
    arity: Arity::AtLeast(3),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Session, Flag::AllShards],
    run: tracking,
    ..Command::BASE
};

fn tracking(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let mut switch = args.clone();
    args.next();
    let options = Options::parse(cx, args)?;
    let (mut mode, mut added_bytes) = (None, 0);
    if switch.choice(&[("ON", true), ("OFF", false)]).ok_or(Error::SYNTAX)? {
        let tracker = options.into_tracker(cx)?;
        mode = Some(tracker.mode);
        added_bytes = tracker.prefixes.iter().map(|prefix| kept_bytes(prefix)).sum();
        cx.start_tracking(tracker);
    } else {
        cx.stop_tracking(cx.caller.client.id);
    }
    cx.edit_session(|session| {
        let tracks_reads = matches!(mode, Some(Mode::Reads | Mode::OptOut));
        session.profile.flags.set(CallerFlags::TRACKS_READS, tracks_reads);
        session.profile.modes.set(Modes::TRACKING, mode.is_some());
        session.prefix_bytes = mode.map_or(0, |_| session.prefix_bytes + added_bytes);
    });
    reply.ok();
    Ok(())
}

#[derive(Default)]
struct Options<'a> {
    redirect: Option<Redirect>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> Options<'a> {
    fn parse(cx: &mut Context, mut args: Args<'a>) -> Result<Self, Error> {
        let mut options = Self::default();
        while let Some(option) = args.next() {
            match &option.to_ascii_lowercase()[..] {
                b"redirect" if !args.is_done() => {
                    if options.redirect.is_some() {
                        return Err(Error::new(
                            "A client can only redirect to a single other client",
                        ));
                    }
                    let target = cx.runtime().clients.get(args.integer()? as ClientId);
                    let target = target.filter(|target| target.is_present()).ok_or(
                        Error::fixed("ERR The client ID you want redirect to does not exist"),
                    )?;
                    options.redirect = Some(Redirect::new(target.seat.fix(), target));
                }
                b"prefix" => options.prefixes.push(args.bytes()?),
                b"bcast" => options.broadcast = true,
                b"optin" => options.opt_in = true,
                b"optout" => options.opt_out = true,
                b"noloop" => options.no_loop = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    fn into_tracker(self, cx: &Context) -> Result<Tracker, Error> {
        let client = cx.caller.client;
        let earlier = cx.shared().trackers.get(client.id);
        let mode = self.mode(earlier.as_ref().map(|earlier| earlier.mode))?;
        let mut prefixes = Prefixes::new();
        for &prefix in &self.prefixes {
            if let Some(old) = earlier.as_ref().and_then(|old| overlapping(&old.prefixes, prefix)) {
                return Err(overlap_error(prefix, "an existing", old));
            }
            if let Some(other) = overlapping(&prefixes, prefix) {
                return Err(overlap_error(other, "another provided", prefix));
            }
            prefixes.insert(prefix.into());
        }
        if self.broadcast && prefixes.is_empty() {
            prefixes.insert(Box::default());
        }
        Ok(Tracker { client, mode, no_loop: self.no_loop, redirect: self.redirect, prefixes })
    }

    fn mode(&self, earlier: Option<Mode>) -> Result<Mode, Error> {
        let cannot_switch = |what| {
            Err(Error::new(format_args!(
                "You can't switch {what} before disabling tracking for this client, and then \
                 re-enabling it with a different mode."
            )))
        };
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(Error::new("PREFIX option requires BCAST mode to be enabled"));
        }
        if earlier.is_some_and(|earlier| (earlier == Mode::Broadcast) != self.broadcast) {
            return cannot_switch("BCAST mode on/off");
        }
        match (self.broadcast, self.opt_in, self.opt_out, earlier) {
            (true, false, false, _) => Ok(Mode::Broadcast),
            (true, ..) => Err(Error::new("OPTIN and OPTOUT are not compatible with BCAST")),
            (_, true, true, _) => {
                Err(Error::new("You can't specify both OPTIN mode and OPTOUT mode"))
            }
            (_, true, _, Some(Mode::OptOut)) | (_, _, true, Some(Mode::OptIn)) => {
                cannot_switch("OPTIN/OPTOUT mode")
            }
            (_, true, ..) => Ok(Mode::OptIn),
            (_, _, true, _) => Ok(Mode::OptOut),
            _ => Ok(Mode::Reads),
        }
    }
}

/// Members do not overlap each other, so only the neighbours of `prefix` can overlap it. The
/// exception is the empty one, which a plain BCAST adds unchecked.
fn overlapping<'a>(prefixes: &'a Prefixes, prefix: &[u8]) -> Option<&'a [u8]> {
    let before = prefixes.range::<[u8], _>((Unbounded, Included(prefix))).next_back();
    let after = prefixes.range::<[u8], _>((Included(prefix), Unbounded)).next();
    let mut candidates = [prefixes.first(), before, after].into_iter().flatten().map(Box::as_ref);
    candidates.find(|other| other.starts_with(prefix) || prefix.starts_with(other))
}

fn overlap_error(prefix: &[u8], which: &str, other: &[u8]) -> Error {
    let both = [prefix, format!("' overlaps with {which} prefix '").as_bytes(), other].concat();
    Error::quoting("ERR Prefix '", &both, "'. Prefixes for a single client must not overlap.")
}

const CACHING: Command = Command {
    name: "client|caching",
    syntax: "<YES | NO>",
    summary: "Says whether the next command's keys are tracked, in OPTIN or OPTOUT mode.",
    arity: Arity::Exactly(3),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Session],
    run: caching,
    ..TRACKING
};

fn caching(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let mode = cx.shared().trackers.get(cx.caller.client.id).map(|tracker| tracker.mode);
    let mode = mode.ok_or(Error::fixed(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
         OPTOUT mode enabled",
    ))?;
    let answers = [("YES", (Mode::OptIn, "YES", "OPTIN")), ("NO", (Mode::OptOut, "NO", "OPTOUT"))];
    let (needed, answer, name) = args.choice(&answers).ok_or(Error::SYNTAX)?;
    if mode != needed {
        return Err(Error::new(format_args!(
            "CLIENT CACHING {answer} is only valid when tracking is enabled in {name} mode."
        )));
    }
    if cx.caller.is(CallerFlags::IN_TRANSACTION) {
        cx.caller.flags.set(CallerFlags::TRACKS_READS, mode == Mode::OptIn);
    } else {
        cx.edit_session(|session| session.one_shot |= OneShot::INVERT_TRACKING);
    }
    reply.ok();
    Ok(())
}

const GETREDIR: Command = Command {
    name: "client|getredir",
    syntax: "",
    summary: "Returns the id of the connection that gets this one's invalidations.",
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale],
    run: getredir,
    ..TRACKING
};

fn getredir(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.integer(redirect_id(cx.shared().trackers.get(cx.caller.client.id).as_deref()));
    Ok(())
}

/// -1 without tracking, and 0 without a redirect.
fn redirect_id(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.as_ref().map_or(0, |to| to.target.id as i64))
}

fn is_broken(tracker: &Tracker) -> bool {
    tracker.redirect.as_ref().is_some_and(Redirect::is_broken)
}

const TRACKINGINFO: Command = Command {
    name: "client|trackinginfo",
    summary: "Describes the connection's tracking.",
    run: trackinginfo,
    ..GETREDIR
};

fn trackinginfo(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let tracker = cx.shared().trackers.get(cx.caller.client.id);
    let (tracker, tracks_reads) = (tracker.as_deref(), cx.caller.is(CallerFlags::TRACKS_READS));
    let is = |mode| tracker.is_some_and(|tracker| tracker.mode == mode);
    let flags = [
        ("on", tracker.is_some()),
        ("off", tracker.is_none()),
        ("bcast", is(Mode::Broadcast)),
        ("optin", is(Mode::OptIn)),
        ("caching-yes", is(Mode::OptIn) && tracks_reads),
        ("optout", is(Mode::OptOut)),
        ("caching-no", is(Mode::OptOut) && !tracks_reads),
        ("noloop", tracker.is_some_and(|tracker| tracker.no_loop)),
        ("broken_redirect", tracker.is_some_and(is_broken)),
    ];
    let flags = those_set(&flags);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("redirect");
    reply.integer(redirect_id(tracker));
    reply.bulk("prefixes");
    reply.bulks(tracker.map_or(&Prefixes::new(), |tracker| &tracker.prefixes));
    Ok(())
}

/// What CLIENT LIST shows of a client's tracking: its flag letters and its `redir`.
pub fn tracking_summary(cx: &mut Context, client: ClientId) -> (String, i64) {
    let tracker = cx.shared().trackers.get(client);
    let letters = tracker.as_deref().map(|tracker| {
        let is_broadcast = tracker.mode == Mode::Broadcast;
        those_set(&[("t", true), ("R", is_broken(tracker)), ("B", is_broadcast)]).concat()
    });
    (letters.unwrap_or_default(), redirect_id(tracker.as_deref()))
}

fn those_set(flags: &[(&'static str, bool)]) -> Vec<&'static str> {
    flags.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| *name).collect()
}
