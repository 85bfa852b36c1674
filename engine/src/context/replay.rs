//! Which failures of a replayed write show that this server cannot do what its writer did.
//!
//! A log or a master passes on a write because it has taken effect there. If it fails here, the cause
//! may be an option, a stored form or a size that this server lacks, and skipping it would silently
//! leave other data. Errors have many wordings, so any error is taken for that, except those that can
//! only come from the present value of a key, as after a write to a writable replica.

use pinion_resp::Request;

use crate::{Arity, Error, Registered};

/// How an error starts that is due to the value, whatever the request's options.
const DUE_TO_VALUE: [&str; 7] = [
    "WRONGTYPE ",
    "BUSYKEY ",
    "BUSYGROUP ",
    "NOGROUP ",
    "ERR no such key",
    "ERR non scaling filter is full",
    "Filter is full",
];
/// Those that an unknown option also causes, by standing where a number should.
const DUE_TO_VALUE_WITHOUT_OPTIONS: [&str; 6] = [
    "ERR value is not ",
    "ERR hash value is not ",
    "ERR increment ",
    "ERR index out of range",
    "ERR resulting score is not a number",
    "ERR decrement ",
];

impl Error {
    /// The code of an error that ends any replay.
    pub const NO_REPLAY_CODE: &str = "NOREPLAY ";

    /// Makes it one that ends any replay.
    pub fn ending_replay(&self) -> Self {
        let text = self.text();
        Self::quoting(Self::NO_REPLAY_CODE, text.strip_prefix(b"ERR ").unwrap_or(text), "")
    }

    /// What a replayed write answers in place of this error, if that is to end the replay.
    pub(super) fn of_replayed(&self, command: &Registered, request: Request) -> Option<Self> {
        let is_among =
            |starts: &[&str]| starts.iter().any(|it| self.text().starts_with(it.as_bytes()));
        let has_options = matches!(command.arity, Arity::AtLeast(_));
        if is_among(&[Self::NO_REPLAY_CODE])
            || is_among(&DUE_TO_VALUE)
            || !has_options && is_among(&DUE_TO_VALUE_WITHOUT_OPTIONS)
        {
            return None;
        }
        let option = unknown_option(command, request).filter(|_| *self == Self::SYNTAX);
        let option = option.map(|option| format!(" with {option}")).unwrap_or_default();
        let start = format!("{}cannot apply '{}'{option}: ", Self::NO_REPLAY_CODE, command.name);
        Some(Self::quoting(&start, self.text(), ""))
    }
}

/// The first optional word that is written as options are, and that the command's syntax lacks.
/// Other words are the user's data, and stay out of the server's log.
fn unknown_option<'a>(command: &Registered, request: Request<'a>) -> Option<&'a str> {
    let Arity::AtLeast(required) = command.arity else { return None };
    let known = || command.syntax.split(|it: char| !it.is_ascii_uppercase());
    let words = request.iter().skip(required).filter(|word| (2..=24).contains(&word.len()));
    let mut options = words.filter(|word| word.iter().all(u8::is_ascii_uppercase));
    options.find_map(|word| str::from_utf8(word).ok().filter(|word| !known().any(|it| it == *word)))
}
