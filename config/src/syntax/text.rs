//! Switches, choices, names and paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Invalid, Scalar, Syntax, only, to_word};
use crate::Words;
use crate::types::{Named, TlsProtocols};

/// A switch.
pub struct YesNo;

impl Scalar<bool> for YesNo {
    fn parse(&self, word: &[u8]) -> Result<bool, Invalid> {
        match word.to_ascii_lowercase().as_slice() {
            b"yes" => Ok(true),
            b"no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn print(&self, value: &bool) -> Vec<u8> {
        to_word(if *value { "yes" } else { "no" })
    }

    fn describe(&self) -> String {
        code_list(["yes", "no"])
    }
}

/// A variant of the field's enum.
pub struct Choice;

impl<T: Named> Scalar<T> for Choice {
    fn parse(&self, word: &[u8]) -> Result<T, Invalid> {
        Ok(T::NAMES[position_in(T::NAMES.iter().map(|(name, _)| *name), word)?].1)
    }

    fn print(&self, value: &T) -> Vec<u8> {
        let named = T::NAMES.iter().find(|(_, variant)| variant == value);
        to_word(named.expect("every variant has a name").0)
    }

    fn describe(&self) -> String {
        code_list(T::NAMES.iter().map(|(name, _)| *name))
    }
}

/// One of some space-separated names, for a directive on which no code depends.
pub struct OneOf(pub &'static str);

impl Scalar<String> for OneOf {
    fn parse(&self, word: &[u8]) -> Result<String, Invalid> {
        let names: Vec<_> = self.0.split(' ').collect();
        Ok(names[position_in(names.iter().copied(), word)?].into())
    }

    fn print(&self, value: &String) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        code_list(self.0.split(' '))
    }
}

/// Any word that the field's type can hold.
pub struct Text;

impl Scalar<Vec<u8>> for Text {
    fn parse(&self, word: &[u8]) -> Result<Vec<u8>, Invalid> {
        Ok(word.to_vec())
    }

    fn print(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

impl Scalar<String> for Text {
    fn parse(&self, word: &[u8]) -> Result<String, Invalid> {
        Ok(str::from_utf8(word).map_err(|_| "argument must be valid UTF-8")?.into())
    }

    fn print(&self, value: &String) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

impl Scalar<PathBuf> for Text {
    fn parse(&self, word: &[u8]) -> Result<PathBuf, Invalid> {
        if word.contains(&0) {
            return Err("a path can't contain a zero byte".into());
        }
        Ok(OsStr::from_bytes(word).into())
    }

    fn print(&self, value: &PathBuf) -> Vec<u8> {
        value.as_os_str().as_bytes().to_vec()
    }

    fn describe(&self) -> String {
        "path".into()
    }
}

/// A value that the empty word unsets.
pub struct Optional<S>(pub S);

impl<T, S: Scalar<T>> Scalar<Option<T>> for Optional<S> {
    fn parse(&self, word: &[u8]) -> Result<Option<T>, Invalid> {
        (!word.is_empty()).then(|| self.0.parse(word)).transpose()
    }

    fn print(&self, value: &Option<T>) -> Vec<u8> {
        value.as_ref().map(|value| self.0.print(value)).unwrap_or_default()
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

/// The name of an entry of `dir`. It holds the error text for a path.
pub struct FileName(pub &'static str);

impl Scalar<PathBuf> for FileName {
    fn parse(&self, word: &[u8]) -> Result<PathBuf, Invalid> {
        match word {
            b"" => Err("the name can't be empty".into()),
            b"." | b".." => Err(self.0.into()),
            _ if word.contains(&b'/') || word.contains(&b'\\') => Err(self.0.into()),
            _ => Text.parse(word),
        }
    }

    fn print(&self, value: &PathBuf) -> Vec<u8> {
        Text.print(value)
    }

    fn describe(&self) -> String {
        "file name".into()
    }
}

/// A directory that exists. A relative path starts at the previous value, and is made absolute.
pub struct Directory;

impl Syntax<PathBuf> for Directory {
    fn is_list(&self) -> bool {
        false
    }

    fn set(&self, value: &mut PathBuf, words: &[&[u8]]) -> Result<(), Invalid> {
        let path: PathBuf = Text.parse(only(words)?)?;
        if path.as_os_str().is_empty() {
            return Err("No such file or directory".into());
        }
        // The final dot makes the system refuse anything but a directory that may be entered.
        let inside = value.join(path).join(".");
        let checked = inside.metadata().and_then(|_| inside.canonicalize());
        *value = checked.map_err(|error| crate::error::os_reason(&error))?;
        Ok(())
    }

    fn words(&self, value: &PathBuf) -> Words {
        vec![Text.print(value)]
    }

    fn describe(&self) -> String {
        "path".into()
    }
}

/// A name that is told to other nodes: letters, digits, hyphens, dots and the given characters.
pub struct HostName(pub &'static str);

impl Scalar<String> for HostName {
    fn parse(&self, word: &[u8]) -> Result<String, Invalid> {
        let allowed = |b: &u8| {
            b.is_ascii_alphanumeric() || b"-.".contains(b) || self.0.as_bytes().contains(b)
        };
        if word.len() >= 256 {
            Err("Hostnames must be less than 256 characters".into())
        } else if !word.iter().all(allowed) {
            Err("Hostnames may only contain alphanumeric characters, hyphens or dots".into())
        } else {
            Text.parse(word)
        }
    }

    fn print(&self, value: &String) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        "name".into()
    }
}

/// The letters of `notify-keyspace-events`, kept in the order that Redis prints them.
pub struct EventClasses;

impl Scalar<String> for EventClasses {
    fn parse(&self, word: &[u8]) -> Result<String, Invalid> {
        /// The classes that `A` stands for.
        const ALL: &str = "g$lshzxetda";
        if !word.iter().all(|letter| b"Ag$lshzxeKEtmdnocaSTIV".contains(letter)) {
            return Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.".into());
        }
        let given = |letter: &char| word.contains(&(*letter as u8));
        let mut classes: String = ALL.chars().filter(given).collect();
        if given(&'A') || classes == ALL {
            classes = "A".into();
        }
        classes.extend("nocKEmSTIV".chars().filter(given));
        Ok(classes)
    }

    fn print(&self, value: &String) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        "letters of `Ag$lshzxeKEtmdnocaSTIV`".into()
    }
}

/// Versions of TLS, in one word with spaces between them.
pub struct TlsVersions;

impl TlsVersions {
    /// In the order of the bits of [`TlsProtocols`].
    const NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
}

impl Scalar<TlsProtocols> for TlsVersions {
    fn parse(&self, word: &[u8]) -> Result<TlsProtocols, Invalid> {
        let mut versions = TlsProtocols::empty();
        for name in word.split(|&byte| byte == b' ').filter(|name| !name.is_empty()) {
            let position = position_in(Self::NAMES.into_iter(), name)?;
            versions |= TlsProtocols::from_bits_retain(1 << position);
        }
        Ok(versions)
    }

    fn print(&self, value: &TlsProtocols) -> Vec<u8> {
        let names = value.iter().map(|it| Self::NAMES[it.bits().trailing_zeros() as usize]);
        to_word(names.collect::<Vec<_>>().join(" "))
    }

    fn describe(&self) -> String {
        format!("some of {}, in quotes", code_list(Self::NAMES))
    }
}

/// Which of `names` the word is, in any case.
pub(crate) fn position_in<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    word: &[u8],
) -> Result<usize, Invalid> {
    names.clone().position(|name| word.eq_ignore_ascii_case(name.as_bytes())).ok_or_else(|| {
        let names = names.collect::<Vec<_>>().join(", ");
        format!("argument(s) must be one of the following: {names}").into()
    })
}

pub(crate) fn code_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
