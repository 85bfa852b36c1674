//! A request that is rendered once, so that sending it is a copy and a few digits.
//!
//! Whatever differs from one request to the next is a *hole* of a fixed width, so every request
//! of a template has the same length. `tables/workloads.txt` describes the notation.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use pinion_resp::split_words;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// The width of a key number and of a serial number.
const DIGITS: usize = 12;

#[derive(Clone, Copy)]
pub(super) enum Hole {
    Key,
    /// The number that was drawn last.
    Same,
    /// The request's serial number, added to this.
    Serial(u64),
    /// A random number between these, both included.
    Between(u64, u64),
    /// Random 32-bit floats.
    Vector,
}

#[derive(Default)]
pub(super) struct Template {
    pub bytes: Vec<u8>,
    pub holes: Vec<(Range<usize>, Hole)>,
    pub command_count: usize,
}

/// A word, and which repetition of its group it is.
type Word<'a> = (&'a [u8], u64);

/// Fills in the placeholders that are the same in every request.
pub(super) struct Renderer<'a> {
    value_bytes: usize,
    answer: &'a [u8],
    rng: SmallRng,
}

impl<'a> Renderer<'a> {
    pub fn new(value_bytes: usize, answer: &'a [u8]) -> Self {
        // The seed is fixed, so every server gets the same values.
        Self { value_bytes, answer, rng: SmallRng::seed_from_u64(0) }
    }

    pub fn render(&mut self, request: &str) -> Result<Template> {
        let words = words_of(request)?;
        let mut template = Template::default();
        for command in unroll(&words)?.split(|&(word, _)| word == b";") {
            match command {
                [] => bail!("an empty command in {request}"),
                [(b">", _), (line, _)] => template.bytes.extend([line, &b"\r\n"[..]].concat()),
                _ => {
                    template.bytes.extend(format!("*{}\r\n", command.len()).bytes());
                    for &word in command {
                        template.push_bulk(self.word(word)?);
                    }
                }
            }
            template.command_count += 1;
        }
        Ok(template)
    }

    fn word(&mut self, (mut rest, item): Word) -> Result<Template> {
        let mut word = Template::default();
        // Any other brace belongs to JSON or to Lua.
        let opens = |pair: &[u8]| pair[0] == b'{' && pair[1].is_ascii_alphanumeric();
        while let Some(start) = rest.windows(2).position(opens) {
            word.bytes.extend(&rest[..start]);
            let inside = &rest[start + 1..];
            let len = inside.iter().position(|&byte| byte == b'}').context("a { has no }")?;
            let name = str::from_utf8(&inside[..len])?;
            self.placeholder(name, item, &mut word).with_context(|| format!("in {{{name}}}"))?;
            rest = &inside[len + 1..];
        }
        word.bytes.extend(rest);
        Ok(word)
    }

    fn placeholder(&mut self, name: &str, item: u64, word: &mut Template) -> Result<()> {
        let (head, tail) = name.split_at(name.find([':', '+', '-']).unwrap_or(name.len()));
        match (head, tail) {
            ("key", "") => word.push_hole(DIGITS, Hole::Key),
            ("same", "") => word.push_hole(DIGITS, Hole::Same),
            ("serial", "") => word.push_hole(DIGITS, Hole::Serial(0)),
            ("item", "") => word.bytes.extend(item.to_string().bytes()),
            ("answer", "") => word.bytes.extend(self.answer),
            ("value", "") => self.push_letters(self.value_bytes, word),
            ("value", _) => self.push_letters(tail[1..].parse()?, word),
            ("same", _) => word.push_hole(tail[1..].parse()?, Hole::Same),
            ("vector", _) if !tail.is_empty() => {
                word.push_hole(size_of::<f32>() * tail[1..].parse::<usize>()?, Hole::Vector);
            }
            (_, "+serial") => word.push_hole(head.len(), Hole::Serial(head.parse()?)),
            (_, "+item") => word.bytes.extend((head.parse::<u64>()? + item).to_string().bytes()),
            _ => {
                let high = tail.strip_prefix('-').context("no such placeholder")?;
                ensure!(head.len() == high.len() && head <= high, "not a range of equal widths");
                word.push_hole(head.len(), Hole::Between(head.parse()?, high.parse()?));
            }
        }
        Ok(())
    }

    /// Random letters, since a snapshot would compress a repeated one to nothing.
    fn push_letters(&mut self, count: usize, word: &mut Template) {
        word.bytes.extend((0..count).map(|_| self.rng.random_range(b'a'..=b'z')));
    }
}

impl Template {
    fn push_hole(&mut self, width: usize, hole: Hole) {
        let start = self.bytes.len();
        self.bytes.resize(start + width, b'0');
        self.holes.push((start..start + width, hole));
    }

    fn push_bulk(&mut self, word: Self) {
        self.bytes.extend(format!("${}\r\n", word.bytes.len()).bytes());
        let start = self.bytes.len();
        let moved = |(at, hole): (Range<usize>, Hole)| (start + at.start..start + at.end, hole);
        self.holes.extend(word.holes.into_iter().map(moved));
        self.bytes.extend(word.bytes);
        self.bytes.extend(b"\r\n");
    }
}

/// Splits a command as `redis-cli` does.
pub(super) fn words_of(request: &str) -> Result<Vec<Vec<u8>>> {
    let words = split_words(request.as_bytes()).with_context(|| format!("in {request}"))?;
    Ok(words.as_request().iter().map(<[u8]>::to_vec).collect())
}

/// Repeats the words between `[N` and `]`.
fn unroll(words: &[Vec<u8>]) -> Result<Vec<Word<'_>>> {
    let repeats = |word: &[u8]| str::from_utf8(word.strip_prefix(b"[")?).ok()?.parse::<u64>().ok();
    let mut unrolled = Vec::new();
    let mut words = words.iter().map(Vec::as_slice);
    while let Some(word) = words.next() {
        let Some(count) = repeats(word) else {
            unrolled.push((word, 0));
            continue;
        };
        ensure!(words.clone().any(|word| word == b"]"), "a [{count} has no ]");
        let group: Vec<_> = words.by_ref().take_while(|&word| word != b"]").collect();
        unrolled.extend((0..count).flat_map(|item| group.iter().map(move |&word| (word, item))));
    }
    Ok(unrolled)
}
