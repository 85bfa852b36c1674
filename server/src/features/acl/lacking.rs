//! The commands of Redis 8.8's modules that Pinion may lack.
//!
//! Users' ACL files name them, mostly to deny them, and must load. Any other unknown name stays an
//! error: a misspelt `-flushal` would otherwise leave the command allowed.

/// A module's commands start with its name and a dot.
const MODULES: [&str; 11] =
    ["bf", "cf", "cms", "topk", "tdigest", "json", "ts", "timeseries", "ft", "_ft", "search"];

/// `name` is in lower case.
pub fn is_known_elsewhere(name: &[u8]) -> bool {
    let Ok(name) = str::from_utf8(name) else { return false };
    let is_plain = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_|".contains(&byte))
    };
    name.split_once('.')
        .is_some_and(|(module, command)| MODULES.contains(&module) && is_plain(command))
}
