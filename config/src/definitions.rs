//! The lines that define a user, or a master for a sentinel to watch.
//!
//! To define one twice is a mistake. Yet CONFIG REWRITE can edit only the main file, so it may have
//! to define there what an included file or an option defines too. Hence a definition overrides one
//! of the same name from another source, and only those from one source are duplicates.

use std::collections::HashMap;

use crate::Words;

/// Where a line was read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    IncludedFile,
    MainFile,
    /// The command line, or standard input.
    Options,
}

/// A `user` or `sentinel` line, without its keyword.
pub(crate) struct Definition {
    pub source: Source,
    /// Its file and line number.
    pub place: String,
    pub words: Words,
}

/// The `user` lines that count.
pub(crate) fn users(lines: Vec<Definition>) -> Vec<Words> {
    let weakest_first = [Source::IncludedFile, Source::MainFile, Source::Options];
    let lines = without_overridden(lines, weakest_first, |words| words.first());
    lines.into_iter().map(|line| line.words).collect()
}

/// The `sentinel` lines that count. The main file has a master's address since the last failover,
/// so nothing overrides it.
pub(crate) fn sentinel_lines(lines: Vec<Definition>) -> Vec<(String, Words)> {
    let weakest_first = [Source::IncludedFile, Source::Options, Source::MainFile];
    let lines = without_overridden(lines, weakest_first, |words| match &words[..] {
        [verb, name, ..] if verb.eq_ignore_ascii_case(b"monitor") => Some(name),
        _ => None,
    });
    lines.into_iter().map(|line| (line.place, line.words)).collect()
}

fn without_overridden(
    mut lines: Vec<Definition>,
    weakest_first: [Source; 3],
    defined_name: fn(&Words) -> Option<&Vec<u8>>,
) -> Vec<Definition> {
    let mut strongest = HashMap::new();
    for source in weakest_first {
        let lines = lines.iter().filter(|line| line.source == source);
        let names = lines.filter_map(|line| defined_name(&line.words));
        strongest.extend(names.map(|name| (name.clone(), source)));
    }
    lines.retain(|line| defined_name(&line.words).is_none_or(|it| strongest[it] == line.source));
    lines
}
