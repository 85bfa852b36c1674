//! An element of an array. To clients it is always a string.

use pinion_resp::number::{format_f64, parse_f64, parse_i64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// Never the usual spelling of an integer, so equal strings are equal items.
    Text(&'a [u8]),
    Integer(i64),
}

impl<'a> Item<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        parse_i64(bytes).map_or(Self::Text(bytes), Self::Integer)
    }

    #[inline]
    pub fn bytes<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Text(bytes) => bytes,
            Self::Integer(value) => digits.format(value).as_bytes(),
        }
    }
}

/// The string that Redis means by an element which it keeps as a double.
pub fn text_of_double(value: f64) -> Vec<u8> {
    let mut text = format_f64(value).as_ref().to_vec();
    if text.iter().all(|&byte| byte == b'-' || byte.is_ascii_digit()) {
        text.extend(b".0");
    }
    text
}

/// The double that Redis keeps in place of `text`, if any. It has room for 62 bits of one.
pub fn double_of_text(text: &[u8]) -> Option<f64> {
    // Such a text is the shortest for its value, so a zero at its end is all of its fraction.
    let is_padded = text.ends_with(b"0") && !text.ends_with(b".0");
    let is_plain = text.iter().all(|&byte| byte == b'-' || byte == b'.' || byte.is_ascii_digit());
    let value = (is_plain && !is_padded).then(|| parse_f64(text))??;
    let is_spelt_so = || {
        let printed = format_f64(value);
        let digits = text.strip_suffix(b".0").unwrap_or(text);
        printed.as_ref() == digits && (digits.len() == text.len()) == digits.contains(&b'.')
    };
    (value.to_bits().is_multiple_of(4) && is_spelt_so()).then_some(value)
}
