//! Asking a digest about values, ranks and itself. An error takes the place of the whole reply.

use pinion_resp::Reply;
use pinion_resp::number::{parse_f64, parse_i64};

use super::{GROUP, NOT_FOUND, error};
use crate::commands::support::first_key;
use crate::types::sketch::reply_facts;
use crate::types::t_digest::{Curve, Digest, TDigest};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag};

pub const COMMANDS: &[Command] =
    &[MIN, MAX, QUANTILE, CDF, RANK, REVRANK, BYRANK, BYREVRANK, TRIMMED_MEAN, INFO];

/// The end from which ranks are counted.
#[derive(Clone, Copy)]
enum End {
    Lowest,
    Highest,
}

fn digest<'a>(cx: &'a mut Context, args: &mut Args) -> Result<&'a Digest, Error> {
    let TDigest(digest) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    Ok(digest)
}

/// Writes an array with an answer for each word after the key.
fn answer_each(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    answer: impl Fn(&Curve, &[u8], &mut Reply) -> CommandResult,
) -> CommandResult {
    let curve = digest(cx, &mut args)?.curve();
    reply.array(args.len());
    args.try_for_each(|word| answer(curve, word, reply))
}

fn number(word: &[u8], name: &str) -> Result<f64, Error> {
    parse_f64(word).ok_or_else(|| error(&format!("error parsing {name}")))
}

const MIN: Command = Command {
    name: "tdigest.min",
    syntax: "key",
    summary: "Returns the lowest observation in a t-digest.",
    group: GROUP,
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: |cx, args, reply| extreme(cx, args, reply, End::Lowest),
    ..Command::BASE
};

const MAX: Command = Command {
    name: "tdigest.max",
    summary: "Returns the highest observation in a t-digest.",
    run: |cx, args, reply| extreme(cx, args, reply, End::Highest),
    ..MIN
};

fn extreme(cx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> CommandResult {
    let digest = digest(cx, &mut args)?;
    reply.double(match end {
        _ if digest.weight == 0.0 => f64::NAN,
        End::Lowest => digest.min,
        End::Highest => digest.max,
    });
    Ok(())
}

const QUANTILE: Command = Command {
    name: "tdigest.quantile",
    syntax: "key quantile [quantile ...]",
    summary: "Estimates the values below which given fractions of a t-digest's observations lie.",
    arity: Arity::AtLeast(3),
    run: |cx, args, reply| answer_each(cx, args, reply, quantile),
    ..MIN
};

fn quantile(curve: &Curve, word: &[u8], reply: &mut Reply) -> CommandResult {
    let fraction = number(word, "quantile")?;
    if !(0.0..=1.0).contains(&fraction) {
        return Err(error("quantile should be in [0,1]"));
    }
    reply.double(curve.quantile(fraction));
    Ok(())
}

const CDF: Command = Command {
    name: "tdigest.cdf",
    syntax: "key value [value ...]",
    summary: "Estimates the fractions of a t-digest's observations that lie below given values.",
    run: |cx, args, reply| {
        answer_each(cx, args, reply, |curve, word, reply| {
            reply.double(curve.fraction_below(number(word, "cdf")?));
            Ok(())
        })
    },
    ..QUANTILE
};

const RANK: Command = Command {
    name: "tdigest.rank",
    summary: "Estimates how many of a t-digest's observations lie below given values.",
    run: |cx, args, reply| rank(cx, args, reply, End::Lowest),
    ..CDF
};

const REVRANK: Command = Command {
    name: "tdigest.revrank",
    summary: "Estimates how many of a t-digest's observations lie above given values.",
    run: |cx, args, reply| rank(cx, args, reply, End::Highest),
    ..CDF
};

/// A value before the first observation has the rank -1, and any value in an empty digest -2.
fn rank(cx: &mut Context, args: Args, reply: &mut Reply, end: End) -> CommandResult {
    answer_each(cx, args, reply, |curve, word, reply| {
        let value = number(word, "value")?;
        let below = curve.fraction_below(value) * curve.total;
        // From either end, half an observation is rounded away.
        reply.integer(match end {
            _ if curve.is_empty() => -2,
            End::Lowest if value < curve.min => -1,
            End::Highest if value > curve.max => -1,
            End::Lowest => below as i64 + i64::from(below.fract() > 0.5),
            End::Highest => (curve.total - below.round()) as i64,
        });
        Ok(())
    })
}

const BYRANK: Command = Command {
    name: "tdigest.byrank",
    syntax: "key rank [rank ...]",
    summary: "Estimates the observations of a t-digest that have given ranks from the lowest.",
    run: |cx, args, reply| by_rank(cx, args, reply, End::Lowest),
    ..QUANTILE
};

const BYREVRANK: Command = Command {
    name: "tdigest.byrevrank",
    summary: "Estimates the observations of a t-digest that have given ranks from the highest.",
    run: |cx, args, reply| by_rank(cx, args, reply, End::Highest),
    ..BYRANK
};

fn by_rank(cx: &mut Context, args: Args, reply: &mut Reply, end: End) -> CommandResult {
    answer_each(cx, args, reply, |curve, word, reply| {
        let rank = parse_i64(word).ok_or_else(|| error("error parsing rank"))? as f64;
        if rank < 0.0 {
            return Err(error("rank needs to be non negative"));
        }
        reply.double(match end {
            _ if curve.is_empty() => f64::NAN,
            End::Lowest if rank >= curve.total => f64::INFINITY,
            End::Highest if rank >= curve.total => f64::NEG_INFINITY,
            End::Highest if rank == 0.0 => curve.max,
            End::Lowest => curve.quantile(rank / curve.total),
            End::Highest => curve.quantile((curve.total - rank - 1.0) / curve.total),
        });
        Ok(())
    })
}

const TRIMMED_MEAN: Command = Command {
    name: "tdigest.trimmed_mean",
    syntax: "key low-quantile high-quantile",
    summary: "Estimates the mean of a t-digest's observations between two quantiles.",
    arity: Arity::Exactly(4),
    run: trimmed_mean,
    ..MIN
};

fn trimmed_mean(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let digest = digest(cx, &mut args)?;
    let low = number(args.bytes()?, "low_cut_percentile")?;
    let high = number(args.bytes()?, "high_cut_percentile")?;
    if ![low, high].iter().all(|fraction| (0.0..=1.0).contains(fraction)) {
        return Err(error("low_cut_percentile and high_cut_percentile should be in [0,1]"));
    }
    if low >= high {
        return Err(error("low_cut_percentile should be lower than high_cut_percentile"));
    }
    reply.double(digest.curve().trimmed_mean(low, high));
    Ok(())
}

const INFO: Command =
    Command { name: "tdigest.info", summary: "Describes a t-digest.", run: info, ..MIN };

fn info(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let digest = digest(cx, &mut args)?;
    let merged = digest.history;
    let facts = [
        ("Compression", digest.compression.into()),
        ("Capacity", digest.capacity() as u64),
        ("Merged nodes", merged.node_count as u64),
        ("Unmerged nodes", (digest.node_count() - merged.node_count) as u64),
        ("Merged weight", merged.weight as u64),
        ("Unmerged weight", (digest.weight - merged.weight) as u64),
        ("Observations", digest.weight as u64),
        ("Total compressions", merged.compression_count),
        // As RedisBloom lays a digest out.
        ("Memory usage", 80 + 16 * digest.capacity() as u64),
    ];
    reply_facts(reply, &facts);
    Ok(())
}
