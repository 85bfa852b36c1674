//! The requests of one round.

use std::fmt;

use super::compare::Leeway;
use super::grammar::{Expander, Grammar, Template, Word};

const REQUESTS_PER_ROUND: usize = 450;
/// These act on the keys of every other family, so a little of them goes into each round.
const SHARED_FAMILIES: [&str; 2] = ["keys", "expiry"];
const SHOWN_WORDS: usize = 24;
const SHOWN_BYTES: usize = 160;

pub struct Request<'a> {
    pub words: Vec<Word>,
    pub leeway: &'a [Leeway],
}

impl Request<'_> {
    fn plain(text: &str) -> Self {
        Self { words: text.split(' ').map(Word::from).collect(), leeway: &[] }
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.words[0]).to_uppercase()
    }

    /// Whether Redis may leave its keys in an encoding that their sizes do not call for, and so
    /// change the sign of a zero score. A read that did so here would set replicas apart.
    pub fn unsettles_zeros(&self) -> bool {
        matches!(&*self.name(), "SORT" | "SORT_RO" | "ZRANGESTORE")
    }

    pub fn keys(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().filter(|word| word.starts_with(b"k:"))
    }
}

/// As redis-cli takes it, unless it is long.
impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for word in self.words.iter().take(SHOWN_WORDS) {
            let text = word.escape_ascii().to_string();
            match word.len() {
                SHOWN_BYTES.. => write!(f, "{text:.8}…({} bytes) ", word.len())?,
                1.. if !text.contains([' ', '\\']) => write!(f, "{text} ")?,
                _ => write!(f, "\"{text}\" ")?,
            }
        }
        match self.words.len().saturating_sub(SHOWN_WORDS) {
            0 => Ok(()),
            hidden => write!(f, "…({hidden} more) "),
        }
    }
}

/// A round dwells on two of `families`, so that its requests build on each other.
pub fn round<'a>(grammar: &'a Grammar, families: &[&str], seed: u64) -> Vec<Request<'a>> {
    let mut expander = Expander::new(grammar, seed);
    let focus = [(); 2].map(|()| *expander.rng.choice(families).unwrap());
    let shared: Vec<_> =
        SHARED_FAMILIES.into_iter().filter(|name| families.contains(name)).collect();
    let template = |expander: &mut Expander| {
        let rng = &mut expander.rng;
        let pool = match rng.u8(..20) {
            0 => families,
            1..3 if !shared.is_empty() => &shared,
            _ => &focus[..],
        };
        grammar.template(rng.choice(pool).unwrap(), rng)
    };
    let mut requests = Vec::new();
    if expander.rng.u8(..4) > 0 {
        requests.extend(grammar.opening(families).map(|template| request(&mut expander, template)));
    }
    while requests.len() < REQUESTS_PER_ROUND {
        let first = template(&mut expander);
        if first.queued || expander.rng.u8(..30) == 0 {
            requests.extend([Request::plain("MULTI"), request(&mut expander, first)]);
            for _ in 0..expander.rng.u8(..4) {
                let next = template(&mut expander);
                requests.push(request(&mut expander, next));
            }
            requests.push(Request::plain(if expander.rng.u8(..20) == 0 {
                "DISCARD"
            } else {
                "EXEC"
            }));
        } else {
            requests.push(request(&mut expander, first));
        }
    }
    requests
}

/// Spoils a few requests, in ways that never move a number to where it could do harm.
fn request<'a>(expander: &mut Expander, template: &'a Template) -> Request<'a> {
    let mut words = expander.words(template);
    let place = expander.rng.usize(..words.len());
    match expander.rng.u8(..100) {
        _ if template.whole => {}
        0 | 1 => words.truncate(place + 1),
        2 => words.push("junk".into()),
        3 if place > 0 => words[place] = "junk".into(),
        4..8 => words.iter_mut().for_each(|word| word.make_ascii_lowercase()),
        _ => {}
    }
    Request { words, leeway: &template.leeway }
}
