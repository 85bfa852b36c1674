//! How each kind of value is read, printed and described. Error texts are Redis's.

mod lists;
mod numbers;
mod text;

use std::borrow::Cow;

pub(crate) use lists::*;
pub(crate) use numbers::*;
pub(crate) use text::*;

use super::Words;

/// Why a value is refused. It never quotes the value, which may be a secret.
pub(crate) type Invalid = Cow<'static, str>;

pub(crate) const WRONG_COUNT: Invalid = Cow::Borrowed("wrong number of arguments");

/// The written form of a `T`.
pub(crate) trait Syntax<T> {
    /// Whether the value is a list of words, which may also arrive as one word with spaces in it.
    fn is_list(&self) -> bool {
        true
    }

    /// Changes `value` as the words say. After an error it may be half changed.
    fn set(&self, value: &mut T, words: &[&[u8]]) -> Result<(), Invalid>;

    /// Words that `set` turns back into `value`.
    fn words(&self, value: &T) -> Words;

    /// The accepted values, in Markdown.
    fn describe(&self) -> String;
}

/// The written form of a `T` that is always one word.
pub(crate) trait Scalar<T> {
    fn parse(&self, word: &[u8]) -> Result<T, Invalid>;
    fn print(&self, value: &T) -> Vec<u8>;
    fn describe(&self) -> String;
}

/// Gives each [`Scalar`] its [`Syntax`].
macro_rules! scalar_syntax {
    ($($name:ident $(<$inner:ident>)?),*) => {$(
        impl<T $(, $inner)?> Syntax<T> for $name $(<$inner>)? where Self: Scalar<T> {
            fn is_list(&self) -> bool {
                false
            }

            fn set(&self, value: &mut T, words: &[&[u8]]) -> Result<(), Invalid> {
                *value = self.parse(only(words)?)?;
                Ok(())
            }

            fn words(&self, value: &T) -> Words {
                vec![self.print(value)]
            }

            fn describe(&self) -> String {
                Scalar::describe(self)
            }
        }
    )*};
}

scalar_syntax!(Int, ModuleInt, Probability, Memory, Octal, Clamp<S>, MemoryOrPercent);
scalar_syntax!(YesNo, Choice, OneOf, Text, Optional<S>, FileName, HostName, EventClasses);
scalar_syntax!(TlsVersions, MemoryBudget);

fn only<'a>(words: &[&'a [u8]]) -> Result<&'a [u8], Invalid> {
    match words {
        [word] => Ok(word),
        _ => Err(WRONG_COUNT),
    }
}

fn to_word(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}
