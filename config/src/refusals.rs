//! Saying what is wrong with a line of configuration.
//!
//! The message should show the line and guess at a mistyped name. But it ends up in logs, and a line
//! that is wrong may have a password anywhere. So only what cannot be one is quoted.

use super::error::printable;
use super::{Config, directive};

/// Lines that are not directives of the table: they add up, and CONFIG does not know them.
const KEYWORDS: [&str; 5] = ["include", "loadmodule", "rename-command", "sentinel", "user"];
/// The keywords whose lines may hold secrets.
const SENSITIVE_KEYWORDS: [&str; 4] = ["loadmodule", "rename-command", "sentinel", "user"];

/// Wrong, missing or swapped letters up to which a word counts as a mistyped directive.
const MAX_TYPOS: usize = 2;

const UNKNOWN: &str = "Bad directive or wrong number of arguments";

fn known_names() -> impl Iterator<Item = &'static str> {
    directive::names().map(|(name, _)| name).chain(KEYWORDS)
}

fn is_secret(name: &str) -> bool {
    SENSITIVE_KEYWORDS.contains(&name) || Config::is_sensitive(name.as_bytes())
}

fn first_word(line: &[u8]) -> String {
    printable(line.split(u8::is_ascii_whitespace).next().unwrap_or_default())
}

/// Quotes the line if its directive is known and no secret can be in it.
pub(crate) fn describe_invalid(line: &[u8], reason: &str) -> String {
    let keyword = first_word(line).to_lowercase();
    let text = printable(line);
    let mentions = |name: &str| {
        text.split([' ', '"', '\'', '='])
            .any(|word| word.trim_start_matches('-').eq_ignore_ascii_case(name))
    };
    if !known_names().any(|name| name == keyword) {
        reason.into()
    } else if known_names().any(|name| is_secret(name) && mentions(name)) {
        format!("'{keyword}': {reason}")
    } else {
        format!("'{text}': {reason}")
    }
}

/// Quotes the first word only if it is almost a harmless directive: it may hold a stray password.
pub(crate) fn describe_unknown(line: &[u8]) -> String {
    let word = first_word(line);
    match nearest(&word.to_lowercase()) {
        Some(name)
            if is_secret(name) || strsim::osa_distance(&word.to_lowercase(), name) > MAX_TYPOS =>
        {
            format!("{UNKNOWN}; did you mean '{name}'?")
        }
        Some(name) => format!("'{word}': {UNKNOWN}; did you mean '{name}'?"),
        None => UNKNOWN.into(),
    }
}

/// Dashes mark a word as a name, so it is quoted, but for what may be a value that was joined to it.
pub(crate) fn describe_unknown_option(line: &[u8]) -> String {
    let word = first_word(line);
    let name = word.split(['=', ':']).next().unwrap_or_default();
    let lower_case = name.to_lowercase();
    match nearest(&lower_case) {
        Some(known) if lower_case == known => {
            format!("'--{name}': {UNKNOWN}; put a space before its value")
        }
        Some(known) if is_secret(known) && name.len() > known.len() => {
            format!("'--{known}...': {UNKNOWN}; did you mean '--{known}'?")
        }
        Some(known) => format!("'--{name}': {UNKNOWN}; did you mean '--{known}'?"),
        None => format!("'--{name}': {UNKNOWN}"),
    }
}

/// The name that is a typo or two away, else the longest that the word starts with, else a
/// similar one.
fn nearest(word: &str) -> Option<&'static str> {
    let typos = |name: &&str| strsim::osa_distance(word, name);
    let likeness = |name: &&str| (strsim::jaro_winkler(word, name) * 1000.0) as u32;
    let prefix =
        || known_names().filter(|name| word.starts_with(name)).max_by_key(|name| name.len());
    (known_names().min_by_key(typos).filter(|name| typos(name) <= MAX_TYPOS))
        .or_else(prefix)
        .or_else(|| known_names().max_by_key(likeness).filter(|name| likeness(name) >= 850))
}
