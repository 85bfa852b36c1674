//! Random requests get the same replies from Pinion as from Redis, and leave the same data.

mod compare;
mod generate;
mod grammar;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::mem;

use fastrand::Rng;
use pinion_tests::{Seed, Server, Setup, Value, env_or};

use generate::Request;
use grammar::{Grammar, Word};

const SHOWN_HISTORY: usize = 25;
const SHOWN_CHARACTERS: usize = 400;

/// A request with Redis's reply and that of the server under test.
struct Exchange<'a> {
    request: &'a Request<'a>,
    expected: Value,
    actual: Value,
}

struct Mismatch {
    /// Equal for mismatches that probably have one cause.
    signature: String,
    description: String,
}

/// Sends the requests to an emptied server, in pipelines whose lengths and protocol follow `seed`.
fn play(server: &Server, requests: &[Request], seed: u64) -> Vec<Value> {
    let mut rng = Rng::with_seed(!seed);
    let mut client = server.connect();
    client.pipeline(["FLUSHALL", "SCRIPT FLUSH"]);
    client.run(if rng.bool() { "HELLO 2" } else { "HELLO 3" });
    let mut replies = Vec::new();
    while replies.len() < requests.len() {
        let longest = rng.choice([1, 8, 100]).unwrap();
        let pipeline = &requests[replies.len()..];
        let pipeline = &pipeline[..rng.usize(1..=longest).min(pipeline.len())];
        pipeline.iter().for_each(|request| client.client().send(&request.words));
        replies.extend(pipeline.iter().map(|_| {
            client.try_receive().unwrap_or_else(|error| {
                let listing: Vec<_> = pipeline.iter().map(Request::to_string).collect();
                panic!("{error}, {}, in this pipeline:\n{}", replay_hint(seed), listing.join("\n"))
            })
        }));
    }
    replies
}

fn replay_hint(seed: u64) -> String {
    format!("PINION_SEED={seed} PINION_ROUNDS=1")
}

/// Pairs each request with its replies. One that was queued gets its part of EXEC's.
fn exchanges<'a>(
    requests: &'a [Request],
    expected: Vec<Value>,
    actual: Vec<Value>,
) -> Vec<Exchange<'a>> {
    let is_queued = |reply: &Value| matches!(reply, Value::Simple(text) if text == b"QUEUED");
    let (mut exchanges, mut queue) = (Vec::new(), Vec::new());
    for (request, replies) in requests.iter().zip(expected.into_iter().zip(actual)) {
        let ends_transaction = matches!(&*request.name(), "EXEC" | "DISCARD");
        let queued = if ends_transaction { mem::take(&mut queue) } else { Vec::new() };
        match replies {
            (expected, actual) if is_queued(&expected) && is_queued(&actual) => queue.push(request),
            (Value::Array(expected), Value::Array(actual))
                if ends_transaction && [expected.len(), actual.len()] == [queued.len(); 2] =>
            {
                let parts = queued.into_iter().zip(expected.into_iter().zip(actual));
                exchanges.extend(parts.map(|(request, (expected, actual))| Exchange {
                    request,
                    expected,
                    actual,
                }));
            }
            (expected, actual) => exchanges.push(Exchange { request, expected, actual }),
        }
    }
    exchanges
}

/// The latest requests that name one of `keys` or that act on whole databases.
fn history(exchanges: &[Exchange], keys: &[&Word]) -> String {
    let is_relevant = |request: &Request| {
        matches!(&*request.name(), "SELECT" | "SWAPDB" | "FLUSHDB" | "WATCH")
            || request.words.iter().any(|word| keys.contains(&word))
    };
    let relevant: Vec<_> =
        exchanges.iter().filter(|exchange| is_relevant(exchange.request)).collect();
    let hidden = relevant.len().saturating_sub(env_or("PINION_HISTORY", SHOWN_HISTORY));
    let mut text = format!("  history ({hidden} earlier requests hidden):");
    for Exchange { request, expected, .. } in &relevant[hidden..] {
        write!(text, "\n    {request}-> {:.80}", expected.to_string()).unwrap();
    }
    text
}

/// Shows both sides, from a little before their first difference if they are long.
fn contrast(expected: &str, actual: &str) -> String {
    let common = expected.chars().zip(actual.chars()).take_while(|(e, a)| e == a).count();
    let skip = common.saturating_sub(SHOWN_CHARACTERS / 2);
    let [expected, actual] = [expected, actual]
        .map(|text| text.chars().skip(skip).take(SHOWN_CHARACTERS).collect::<String>());
    let cut = if skip > 0 { "…" } else { "" };
    format!("  expected: {cut}{expected}\n       got: {cut}{actual}")
}

/// An error's first words, or else the reply's first character, which tells its type.
fn kind(reply: &Value) -> String {
    let length = if reply.as_error().is_some() { 32 } else { 1 };
    reply.to_string().replace(|c: char| c.is_ascii_digit(), "0").chars().take(length).collect()
}

/// Keys that a mismatch has touched may have diverged, so later mismatches on them are left out.
fn run_round(
    reference: &Server,
    subject: &Server,
    requests: &[Request],
    seed: u64,
) -> Vec<Mismatch> {
    let exchanges =
        exchanges(requests, play(reference, requests, seed), play(subject, requests, seed));
    let (mut mismatches, mut diverged) = (Vec::new(), HashSet::new());
    let mut unsettled = HashSet::new();
    for (index, Exchange { request, expected, actual }) in exchanges.iter().enumerate() {
        let keys: Vec<_> = request.keys().collect();
        let mut leeway = request.leeway.to_vec();
        if request.unsettles_zeros() || keys.iter().any(|key| unsettled.contains(&key[..])) {
            unsettled.extend(keys.iter().map(|key| &key[..]));
            let has_scores = request.name().trim_start_matches('B').starts_with('Z');
            leeway.extend(has_scores.then_some(compare::Leeway::Zeros));
        }
        if keys.iter().any(|key| diverged.contains(key)) {
            diverged.extend(keys);
        } else if !compare::replies_agree(&leeway, expected, actual) {
            let contrast = contrast(&expected.to_string(), &actual.to_string());
            mismatches.push(Mismatch {
                signature: format!("{} {} {}", request.name(), kind(expected), kind(actual)),
                description: format!(
                    "{request}\n{contrast}\n{}",
                    history(&exchanges[..index], &keys)
                ),
            });
            if expected.as_error().is_none() || actual.as_error().is_none() {
                diverged.extend(keys);
            }
        }
    }
    if diverged.is_empty() {
        mismatches.extend(compare_data(reference, subject, &exchanges, &unsettled));
    }
    mismatches
}

fn compare_data(
    reference: &Server,
    subject: &Server,
    exchanges: &[Exchange],
    unsettled: &HashSet<&[u8]>,
) -> Option<Mismatch> {
    let (expected, mut actual) = (reference.dump(), subject.dump());
    compare::align_data(&expected, &mut actual, |key| unsettled.contains(key));
    let place @ (database, key) = expected.differing_keys(&actual).pop_first()?;
    let [expected, actual] = [&expected, &actual].map(|dump| dump.0.get(place));
    Some(Mismatch {
        signature: format!("data {:?}", [expected, actual].map(|entry| entry.map(|e| &e.kind))),
        description: format!(
            "the final value of \"{}\" in database {database}\n{}\n{}",
            key.escape_ascii(),
            contrast(&format!("{expected:?}"), &format!("{actual:?}")),
            history(exchanges, &[key])
        ),
    })
}

fn chosen_families(grammar: &Grammar) -> Vec<&'static str> {
    let known = grammar.family_names();
    let find = |name| {
        *known
            .iter()
            .find(|known| **known == name)
            .unwrap_or_else(|| panic!("{name} is not one of {known:?}"))
    };
    env_or("PINION_FAMILIES", known.join(",")).split(',').map(find).collect()
}

/// A spoiled BY pattern has no `*`. That turns sorting off, and a set then comes in its own order.
fn shows_set_order(request: &Request) -> bool {
    let has = |keyword: &[u8]| request.words.iter().any(|word| word[..] == *keyword);
    let is_constant = |pair: &[Word]| pair[0][..] == *b"BY" && pair[1][..] == *b"junk";
    request.name().starts_with("SORT")
        && !has(b"STORE")
        && request.words.windows(2).any(is_constant)
}

/// SORT ALPHA follows Redis's locale.
fn redis() -> Setup {
    Setup::redis().set("locale-collate", "C").set("save", "")
}

fn compare_with_redis(setup: Setup) {
    let (grammar, seed) = (Grammar::load(), Seed::from_env());
    let families = chosen_families(&grammar);
    let keep_going = env_or("PINION_KEEP_GOING", 0) != 0;
    let (reference, subject) = (redis().start(), setup.start());
    let mut reported = BTreeMap::<String, usize>::new();
    for seed in (0..env_or("PINION_ROUNDS", 100)).map(|round| seed.value().wrapping_add(round)) {
        let mut requests = generate::round(&grammar, &families, seed);
        requests.retain(|request| !shows_set_order(request));
        for Mismatch { signature, description } in run_round(&reference, &subject, &requests, seed)
        {
            let report = format!("mismatch with {}: {description}", replay_hint(seed));
            assert!(keep_going, "{report}");
            let count = reported.entry(signature).or_default();
            if *count == 0 {
                println!("{report}\n");
            }
            *count += 1;
        }
    }
    assert!(reported.is_empty(), "mismatches by kind: {reported:#?}");
}

#[test]
fn on_one_thread() {
    compare_with_redis(Setup::pinion(1));
}

#[test]
fn on_four_threads() {
    compare_with_redis(Setup::pinion(4));
}

/// Shows that the requests ask for nothing random that the comparison fails to allow.
#[test]
fn redis_agrees_with_itself() {
    compare_with_redis(redis());
}

/// Rounds of random requests of all families but some, for tests that need a varied load.
pub fn random_rounds(seed: u64, count: u64, left_out: &[&str]) -> Vec<Vec<Vec<Word>>> {
    let grammar = Grammar::load();
    let mut families = grammar.family_names();
    families.retain(|name| !left_out.contains(name));
    let round = |index| generate::round(&grammar, &families, seed.wrapping_add(index));
    (0..count)
        .map(|index| round(index).into_iter().map(|request| request.words).collect())
        .collect()
}
