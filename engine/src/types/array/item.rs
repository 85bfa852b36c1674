//! An element of an array. To clients it is always a string.

use pinion_resp::number::{format_f64, parse_f64, parse_i64};

/// A string has just one form, so equal strings are equal items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// Never the usual spelling of an integer or a [`Decimal`].
    Text(&'a [u8]),
    Integer(i64),
    Decimal(Decimal),
}

/// Room for the text of a number.
#[derive(Default)]
pub struct Digits {
    integer: itoa::Buffer,
    decimal: [u8; Decimal::MAX_LEN],
}

impl<'a> Item<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let number = parse_i64(bytes).map(Self::Integer);
        number.or_else(|| Decimal::parse(bytes).map(Self::Decimal)).unwrap_or(Self::Text(bytes))
    }

    #[inline]
    pub fn bytes<'b>(self, digits: &'b mut Digits) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Text(bytes) => bytes,
            Self::Integer(value) => digits.integer.format(value).as_bytes(),
            Self::Decimal(value) => value.print(&mut digits.decimal),
        }
    }
}

/// A text such as a price or a reading, kept as a number: that takes about half the bytes, and AROP
/// need not parse it. It is not zero, and has up to 15 digits, one to six of them after the point.
///
/// The lowest three bits count the decimals, and the others are all the digits as one integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal(pub(super) i64);

impl Decimal {
    const MAX_DIGITS: usize = 15;
    const MAX_DECIMALS: usize = 6;
    const MAX_LEN: usize = Self::MAX_DIGITS + "-.".len();
    const DECIMALS_BITS: u32 = 3;

    /// Takes only what [`Self::print`] gives back as it was.
    #[inline]
    fn parse(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let is_usual = matches!(unsigned, [b'1'..=b'9', ..] | [b'0', b'.', ..]);
        if !is_usual || unsigned.len() > Self::MAX_DIGITS + 1 {
            return None;
        }
        let mut magnitude = 0;
        let mut decimals = None;
        for (position, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => magnitude = magnitude * 10 + i64::from(byte - b'0'),
                b'.' if decimals.is_none() => decimals = Some(unsigned.len() - 1 - position),
                _ => return None,
            }
        }
        let decimals = decimals.filter(|decimals| (1..=Self::MAX_DECIMALS).contains(decimals))?;
        let units = if unsigned.len() < text.len() { -magnitude } else { magnitude };
        (units != 0).then_some(Self(units << Self::DECIMALS_BITS | decimals as i64))
    }

    /// Its digits without the point.
    #[inline]
    pub fn units(self) -> i64 {
        self.0 >> Self::DECIMALS_BITS
    }

    #[inline]
    pub fn decimals(self) -> usize {
        self.0 as usize % (1 << Self::DECIMALS_BITS)
    }

    fn print(self, room: &mut [u8; Self::MAX_LEN]) -> &[u8] {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.units().unsigned_abs()).as_bytes();
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(self.decimals()));
        let point = Self::MAX_LEN - 1 - self.decimals();
        room.fill(b'0');
        room[point - whole.len()..point].copy_from_slice(whole);
        room[point] = b'.';
        room[Self::MAX_LEN - fraction.len()..].copy_from_slice(fraction);
        let mut start = point - whole.len().max(1);
        if self.units() < 0 {
            start -= 1;
            room[start] = b'-';
        }
        &room[start..]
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
