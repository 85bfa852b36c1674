//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\`.
//!
//! Stars divide a pattern into *runs*, each of which matches a fixed number of bytes. It is always
//! right to take the first place where a run matches, so no star is ever revisited. Trying each place
//! in turn is quickest for the usual patterns, but quadratic for some. Once it has cost too much, a
//! search that reads each byte of the text once takes over. The answer is the same either way.

use crate::{CommandResult, Error};

/// As in Redis, a pattern with more stars than this matches nothing. Adjacent stars count as one.
const MAX_STARS: usize = 1000;
/// Searching for a run that has `?` or `[` costs a step for each 64 of its elements and each byte.
const MAX_WILD_RUN_ELEMENTS: usize = 16_384;
/// Failed tries may read this much of the pattern for each byte of the text.
const STEPS_PER_TEXT_BYTE: usize = 16;
/// And this much for each byte of the pattern, which is what preparing a search costs.
const STEPS_PER_PATTERN_BYTE: usize = 256;
/// In a text of up to this length, trying a literal at each place is quicker than preparing a search.
const MAX_TRIED_BYTES: usize = 64;

/// Refuses a pattern from a client that could make [`matches()`] slow on a long text.
pub fn check(pattern: &[u8]) -> CommandResult {
    let (_, mut rest) = split_run(pattern);
    while let [b'*', after @ ..] = rest {
        let run;
        (run, rest) = split_run(after);
        // The last run can match only at the end, so it is never searched for.
        if !rest.is_empty() && !is_literal(run) && elements(run).count() > MAX_WILD_RUN_ELEMENTS {
            return Err(Error::new(format_args!(
                "pattern too complex: a part between two stars that has ? or [ may match at most \
                 {MAX_WILD_RUN_ELEMENTS} bytes"
            )));
        }
    }
    Ok(())
}

/// The bytes before a pattern's first special one. Whatever matches starts with them.
pub fn literal_prefix(pattern: &[u8]) -> &[u8] {
    let len = pattern.iter().take_while(|byte| !b"*?[\\".contains(byte)).count();
    &pattern[..len]
}

/// [`matches()`] for one pattern and many texts. The usual patterns are literals around one or two
/// stars, and with any other most texts fail on a literal at either end.
#[derive(Clone, Copy)]
pub struct Matcher<'a> {
    prefix: &'a [u8],
    suffix: &'a [u8],
    middle: Middle<'a>,
}

/// What a pattern asks of the bytes between its literal ends.
#[derive(Clone, Copy)]
enum Middle<'a> {
    Anything,
    /// A literal that is not empty.
    Containing(&'a [u8]),
    Pattern(&'a [u8]),
}

impl<'a> Matcher<'a> {
    pub const ANYTHING: Self = Self { prefix: &[], suffix: &[], middle: Middle::Anything };

    pub fn new(pattern: &'a [u8]) -> Self {
        let (prefix, rest) = pattern.split_at(literal_prefix(pattern).len());
        // After an escape or in a class, a byte may not be what it seems.
        let is_plain = !rest.iter().any(|byte| b"[\\".contains(byte));
        let is_suffix = |byte: &&u8| is_plain && !b"*?".contains(byte);
        let (middle, suffix) =
            rest.split_at(rest.len() - rest.iter().rev().take_while(is_suffix).count());
        let middle = match middle {
            b"*" | b"**" => Middle::Anything,
            [b'*', inner @ .., b'*'] if literal_prefix(inner) == inner => Middle::Containing(inner),
            _ => Middle::Pattern(middle),
        };
        Self { prefix, suffix, middle }
    }

    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        let Some(len) = text.len().checked_sub(self.prefix.len() + self.suffix.len()) else {
            return false;
        };
        let (start, rest) = text.split_at(self.prefix.len());
        let (middle, end) = rest.split_at(len);
        is_same(end, self.suffix)
            && is_same(start, self.prefix)
            && match self.middle {
                Middle::Anything => true,
                Middle::Containing(literal) => contains(middle, literal),
                Middle::Pattern(pattern) => matches(pattern, middle),
            }
    }
}

/// Of texts of one length. Names tend to differ at the end, which saves calling `memcmp`.
#[inline(always)]
fn is_same(text: &[u8], literal: &[u8]) -> bool {
    literal.is_empty() || text.last() == literal.last() && text == literal
}

#[inline]
fn contains(text: &[u8], literal: &[u8]) -> bool {
    if text.len() > MAX_TRIED_BYTES {
        return memchr::memmem::find(text, literal).is_some();
    }
    text.windows(literal.len()).any(|place| place[0] == literal[0] && is_same(place, literal))
}

/// Whether `text` matches `pattern`. If that passes [`check`], the time is linear in their lengths.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut steps_left = STEPS_PER_TEXT_BYTE * text.len() + STEPS_PER_PATTERN_BYTE * pattern.len();
    // What follows the latest star, and the text that it will be tried against next.
    let (mut retry, mut stars): (Option<(&[u8], &[u8])>, _) = (None, 0);
    loop {
        let unread = match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                stars += usize::from(rest[0] != b'*');
                retry = text.get(1..).map(|shorter| (rest, shorter));
                pattern = rest;
                if stars > MAX_STARS {
                    return false;
                }
                continue;
            }
            (_, []) => return false,
            (_, [byte, shorter @ ..]) => match one(pattern, *byte) {
                (true, rest) => {
                    pattern = rest;
                    text = shorter;
                    continue;
                }
                (false, rest) => rest.len(),
            },
        };
        let Some(again) = retry else { return false };
        (pattern, text) = again;
        steps_left = steps_left.saturating_sub(pattern.len() - unread);
        if steps_left > 0 {
            retry = text.get(1..).map(|shorter| (pattern, shorter));
            continue;
        }
        let (run, rest) = split_run(pattern);
        if rest.is_empty() {
            return ends_with(text, run);
        }
        let Some(end) = search(text, run) else { return false };
        pattern = rest;
        text = &text[end..];
    }
}

/// The elements before the first star, and the rest of the pattern.
fn split_run(pattern: &[u8]) -> (&[u8], &[u8]) {
    pattern
        .split_at(elements(pattern).take_while(|&element| element != b"*").map(<[u8]>::len).sum())
}

/// The parts of a pattern that each match one byte, and its stars.
fn elements(mut pattern: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = pattern.len() - one(pattern, 0).1.len();
        pattern.split_off(..len).filter(|element| !element.is_empty())
    })
}

fn is_literal(run: &[u8]) -> bool {
    elements(run).all(|element| !matches!(element[0], b'?' | b'['))
}

fn ends_with(text: &[u8], run: &[u8]) -> bool {
    let Some(start) = text.len().checked_sub(elements(run).count()) else { return false };
    elements(run).zip(&text[start..]).all(|(element, &byte)| one(element, byte).0)
}

/// Where the first match of a run, which is not empty, ends in `text`.
#[cold]
fn search(text: &[u8], run: &[u8]) -> Option<usize> {
    let len = elements(run).count();
    if len > text.len() {
        return None;
    }
    if is_literal(run) {
        let literal: Vec<u8> = elements(run).map(|element| element[element.len() - 1]).collect();
        return memchr::memmem::find(text, &literal).map(|start| start + len);
    }
    // The Shift-And algorithm. Bit `n` of a byte's mask says that element `n` matches that byte, and
    // bit `n` of the state that the elements up to `n` match the text which was read last.
    let words = len.div_ceil(64);
    let mut masks = vec![0u64; 256 * words];
    for (index, element) in elements(run).enumerate() {
        for byte in (0..=u8::MAX).filter(|&byte| one(element, byte).0) {
            masks[usize::from(byte) * words + index / 64] |= 1 << (index % 64);
        }
    }
    let mut state = vec![0u64; words];
    let last_byte = text.iter().position(|&byte| {
        let mut carry = 1;
        for (word, mask) in state.iter_mut().zip(&masks[usize::from(byte) * words..]) {
            let shifted = *word << 1 | carry;
            carry = *word >> 63;
            *word = shifted & mask;
        }
        state[words - 1] >> ((len - 1) % 64) != 0
    });
    last_byte.map(|index| index + 1)
}

/// [`matches()`], ignoring ASCII case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches(&pattern.to_ascii_lowercase(), &text.to_ascii_lowercase())
}

/// Whether the first element of `pattern` matches `byte`, and the rest of the pattern.
fn one(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', members @ ..] => {
            let (found, rest) = class(members, byte);
            (!found, rest)
        }
        [b'[', members @ ..] => class(members, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
        [] => (false, pattern),
    }
}

/// Whether `byte` is among the members before `]` or the pattern's end, and what follows them.
fn class(mut members: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (low, high, rest) = match members {
            [] => return (found, members),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*low..=*high).contains(&byte);
        members = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_matches_what_it_should() {
        for (pattern, matching, other) in [
            ("h?llo", "hello", "hllo"),
            ("h*l*o", "hlxlo", "hlox"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[z-a]", "m", "A"),
            (r"\*[\]]", "*]", "a]"),
            ("a[bc", "ab", "a["),
            ("a**", "a", ""),
            ("*ab", "aab", "aba"),
        ] {
            assert!(matches(pattern.as_bytes(), matching.as_bytes()), "{pattern} {matching}");
            assert!(!matches(pattern.as_bytes(), other.as_bytes()), "{pattern} {other}");
        }
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!matches(("a*".repeat(900) + "b").as_bytes(), &[b'a'; 6000]));
    }

    #[test]
    fn too_many_stars_match_nothing_as_in_redis() {
        let stars = |count| matches("**?".repeat(count).as_bytes(), &[b'a'; 2000]);
        assert!(stars(MAX_STARS) && !stars(MAX_STARS + 1));
    }

    #[test]
    fn a_long_pattern_gets_the_right_answer() {
        let text = "a".repeat(30_000) + "b";
        for run in ["a".repeat(5000), "a?".repeat(2500), format!("[{}]", "a".repeat(5000))] {
            for (tail, expected) in [("b", true), ("b*", true), ("c", false), ("c*", false)] {
                let pattern = format!("*{run}{tail}");
                assert_eq!(check(pattern.as_bytes()), Ok(()));
                assert_eq!(
                    matches(pattern.as_bytes(), text.as_bytes()),
                    expected,
                    "{run:.4} {tail}"
                );
            }
        }
    }

    #[test]
    fn only_a_run_that_is_slow_to_search_for_is_refused() {
        let passes = |pattern: String| check(pattern.as_bytes()).is_ok();
        let (wild, literal) = ("?".repeat(MAX_WILD_RUN_ELEMENTS), r"\?".repeat(50_000));
        assert!(passes(format!("*{wild}*{literal}*")) && passes(format!("a{wild}*{wild}a")));
        assert!(!passes(format!("*{wild}a*")));
    }

    #[test]
    fn a_search_finds_what_trying_each_place_does() {
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let kinds = &["a", r"\a", "?", "[ab]", "[^b]"][..rng.usize(2..=5)];
            let mut run: String =
                (0..rng.usize(..140)).map(|_| rng.choice(kinds).unwrap()).copied().collect();
            run.push('b');
            let text: Vec<u8> = (0..400).map(|_| b'a' + u8::from(rng.u8(..60) == 0)).collect();
            let expected = (0..=text.len()).find(|&end| ends_with(&text[..end], run.as_bytes()));
            assert_eq!(search(&text, run.as_bytes()), expected, "seed {seed}");
        }
    }

    #[test]
    fn a_matcher_agrees_with_the_general_search() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let mut word = |letters: &[u8], max_len| -> Vec<u8> {
            (0..rng.usize(..=max_len)).map(|_| *rng.choice(letters).unwrap()).collect()
        };
        for round in 0..50_000 {
            let pattern = word(if round % 2 == 0 { b"ab*" } else { b"ab**?[]\\" }, 7);
            let text = word(b"aab", if round % 9 == 0 { 2 * MAX_TRIED_BYTES } else { 6 });
            let expected = matches(&pattern, &text);
            assert_eq!(Matcher::new(&pattern).matches(&text), expected, "round {round}");
        }
    }
}
