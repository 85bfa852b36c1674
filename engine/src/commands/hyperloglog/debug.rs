//! Looking inside a HyperLogLog, and checking the implementation.

use pinion_resp::Reply;

use super::registers::{Observation, REGISTER_COUNT};
use super::sketch::{Sketch, SketchMut};
use super::sparse;
use crate::types::Text;
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group, Key,
    Keys,
};

pub const COMMANDS: &[Command] = &[PFDEBUG, PFSELFTEST];

const PFDEBUG: Command = Command {
    name: "pfdebug",
    syntax: "GETREG|DECODE|ENCODING|TODENSE key",
    summary: "Shows the registers, runs or encoding of a HyperLogLog, or makes it dense.",
    group: Group::HyperLogLog,
    arity: Arity::Exactly(3),
    keys: &[Keys::One { position: 2, access: Access::ReadAndCache }],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Admin],
    run: pfdebug,
    ..Command::BASE
};

fn pfdebug(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (action, key) = (args.bytes()?, args.key()?);
    let missing = Error::fixed("ERR The specified key does not exist");
    let sketch = Sketch::new(cx.text(key)?.ok_or(missing)?)?;
    match &action.to_ascii_uppercase()[..] {
        b"ENCODING" => reply.simple(if sketch.is_dense() { "dense" } else { "sparse" }),
        b"DECODE" if sketch.is_dense() => return Err(Error::new("HLL encoding is not sparse")),
        b"DECODE" => reply.bulk(describe_runs(sketch.body())),
        b"TODENSE" => reply.flag(make_dense(cx, key)?),
        b"GETREG" => {
            reply.array(REGISTER_COUNT);
            sketch.registers()?.iter().for_each(|&rank| reply.integer(rank.into()));
            make_dense(cx, key)?;
        }
        _ => return Err(Error::quoting("ERR Unknown PFDEBUG subcommand '", action, "'")),
    }
    Ok(())
}

fn describe_runs(body: &[u8]) -> String {
    let runs = sparse::runs(body).map(|(run, bytes)| match (run.rank, bytes.len()) {
        (0, 1) => format!("z:{}", run.len),
        (0, _) => format!("Z:{}", run.len),
        (rank, _) => format!("v:{rank},{}", run.len),
    });
    runs.collect::<Vec<_>>().join(" ")
}

/// Returns whether the key was sparse.
fn make_dense(cx: &mut Context, key: Key) -> Result<bool, Error> {
    let converted = cx.update(key, Event::SILENT, |text: &mut Text| {
        SketchMut::new(text)?.make_dense().map(|converted| Change::when(converted, converted))
    })?;
    Ok(converted == Some(true))
}

const PFSELFTEST: Command = Command {
    name: "pfselftest",
    summary: "Checks that both HyperLogLog encodings agree, and that their estimates are close.",
    group: Group::HyperLogLog,
    arity: Arity::Exactly(1),
    flags: &[Flag::Admin],
    run: pfselftest,
    ..Command::BASE
};

fn pfselftest(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    const SPARSE_MAX_LEN: usize = 3000;
    /// Six standard errors.
    const TOLERANCE: f64 = 6.0 * 1.04 / REGISTER_COUNT.isqrt() as f64;
    let (mut first, mut second, salt) = (Text::default(), Text::default(), cx.rng().u64(..));
    let (mut sparse, mut dense) = (SketchMut::new(&mut first)?, SketchMut::new(&mut second)?);
    dense.make_dense()?;
    for added in [0..1u64, 1..100, 100..1000, 1000..10_000, 10_000..100_000] {
        let observations = added.clone().map(|n| Observation::of(&(n ^ salt).to_le_bytes()));
        sparse.record_all(observations.clone(), SPARSE_MAX_LEN)?;
        dense.record_all(observations, SPARSE_MAX_LEN)?;
        if sparse.view().registers()? != dense.view().registers()? {
            return Err(Error::fixed("TESTFAILED the sparse and dense encodings disagree"));
        }
        let (estimate, count) = (sparse.view().estimate()?, added.end as f64);
        if (estimate as f64 - count).abs() > (count * TOLERANCE).ceil() + 1.0 {
            return Err(Error::coded(format!("TESTFAILED {count} elements count as {estimate}")));
        }
    }
    reply.ok();
    Ok(())
}
