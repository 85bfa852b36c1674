//! Compares two servers' replies and data, allowing only what is unspecified.

use pinion_tests::{Dump, TIMEOUT, Value, unordered};

/// Deadlines from here on were given as absolute times, and must be equal.
const FIRST_ABSOLUTE_DEADLINE_MS: i64 = 4_000_000_000_000;

/// What two correct servers may disagree on in a reply.
#[derive(Clone, Copy)]
pub enum Leeway {
    /// The order of the elements, this many at a time.
    Order(usize),
    /// All but types, lengths and errors, as the content is drawn at random or read off a clock.
    Content,
    /// The order of strings that are equal up to a zero byte, which `strcoll` takes for ties.
    Ties,
    /// The sign of a zero score, in a key that SORT or ZRANGESTORE has touched.
    Zeros,
    /// The idle times of XPENDING.
    Idle,
    /// Those of XREADGROUP with CLAIM.
    Claims,
    /// The moment at which each server ran the request, in a time left.
    TimeLeft { unit_ms: i64 },
    /// The same in a deadline, if that came from a relative time.
    Deadline { unit_ms: i64 },
}

impl Leeway {
    pub fn named(tag: &[u8]) -> Self {
        match tag {
            b"sorted" => Self::Order(1),
            b"pairs" => Self::Order(2),
            b"shape" => Self::Content,
            b"ties" => Self::Ties,
            b"idle" => Self::Idle,
            b"claims" => Self::Claims,
            b"seconds-left" => Self::TimeLeft { unit_ms: 1000 },
            b"milliseconds-left" => Self::TimeLeft { unit_ms: 1 },
            b"deadline-seconds" => Self::Deadline { unit_ms: 1000 },
            b"deadline-milliseconds" => Self::Deadline { unit_ms: 1 },
            _ => panic!("no tag is called {}", tag.escape_ascii()),
        }
    }

    /// Removes the differences that this allows.
    fn apply(self, expected: &mut Value, actual: &mut Value) {
        match self {
            Self::Order(group) => {
                [expected, actual].into_iter().for_each(|v| unordered::sort(v, group))
            }
            Self::Content => [expected, actual].into_iter().for_each(blank),
            Self::Ties => [expected, actual].into_iter().for_each(cut_at_zero),
            Self::Zeros => [expected, actual].into_iter().for_each(unsign_zeros),
            Self::Idle => [expected, actual].into_iter().for_each(blank_idle_times),
            Self::Claims => [expected, actual].into_iter().for_each(blank_claim_times),
            Self::TimeLeft { unit_ms } => align_times(expected, actual, unit_ms, i64::MAX),
            Self::Deadline { unit_ms } => {
                align_times(expected, actual, unit_ms, FIRST_ABSOLUTE_DEADLINE_MS / unit_ms);
            }
        }
    }
}

/// Compares the printed forms, in which NaN equals itself and the two zeros differ.
pub fn replies_agree(leeway: &[Leeway], expected: &Value, actual: &Value) -> bool {
    let (mut expected, mut actual) = (expected.clone(), actual.clone());
    leeway.iter().for_each(|leeway| leeway.apply(&mut expected, &mut actual));

    expected.to_string() == actual.to_string()
}

/// Makes `actual` equal to `expected` where only timing sets them apart.
pub fn align_data(expected: &Dump, actual: &mut Dump, has_unsettled_zeros: impl Fn(&[u8]) -> bool) {
    for (key, actual) in &mut actual.0 {
        let Some(expected) = expected.0.get(key) else { continue };
        align_time(expected.deadline_ms, &mut actual.deadline_ms, 1, FIRST_ABSOLUTE_DEADLINE_MS);
        if actual.kind == "zset"
            && has_unsettled_zeros(&key.1)
            && replies_agree(&[Leeway::Zeros], &expected.value, &actual.value)
        {
            actual.value = expected.value.clone();
        }
        if actual.kind == "hash" {
            align_times(&expected.value, &mut actual.value, 1, FIRST_ABSOLUTE_DEADLINE_MS);
        }
    }
}

fn align_times(expected: &Value, actual: &mut Value, unit_ms: i64, below: i64) {
    match (expected, actual) {
        (Value::Integer(expected), Value::Integer(actual)) => {
            align_time(*expected, actual, unit_ms, below);
        }
        (Value::Array(expected), Value::Array(actual)) => {
            expected.iter().zip(actual).for_each(|(e, a)| align_times(e, a, unit_ms, below));
        }
        _ => {}
    }
}

fn align_time(expected: i64, actual: &mut i64, unit_ms: i64, below: i64) {
    let slack = TIMEOUT.as_millis() as u64 / unit_ms.unsigned_abs();
    if (1..below).contains(&expected) && expected.abs_diff(*actual) <= slack {
        *actual = expected;
    }
}

fn blank(value: &mut Value) {
    match value {
        Value::Bulk(text) => text.clear(),
        Value::Integer(number) => *number = 0,
        Value::Double(number) => *number = 0.0,
        Value::Array(items) | Value::Set(items) => items.iter_mut().for_each(blank),
        Value::Map(pairs) => pairs.iter_mut().for_each(|(_, value)| blank(value)),
        _ => {}
    }
}

fn unsign_zeros(value: &mut Value) {
    match value {
        Value::Bulk(text) if text == b"-0" => _ = text.remove(0),
        Value::Double(number) => *number += 0.0,
        Value::Array(items) => items.iter_mut().for_each(unsign_zeros),
        _ => {}
    }
}

fn cut_at_zero(value: &mut Value) {
    match value {
        Value::Bulk(text) => text.truncate(text.iter().take_while(|&&byte| byte != 0).count()),
        Value::Array(items) => items.iter_mut().for_each(cut_at_zero),
        _ => {}
    }
}

fn blank_idle_times(reply: &mut Value) {
    let Value::Array(entries) = reply else { return };
    for entry in entries {
        if let Value::Array(fields) = entry
            && let [_id, _consumer, idle, _deliveries] = &mut fields[..]
        {
            blank(idle);
        }
    }
}

fn blank_claim_times(value: &mut Value) {
    match value {
        Value::Array(items) => match &mut items[..] {
            [Value::Bulk(_), Value::Array(_), idle @ Value::Integer(_), _] => blank(idle),
            items => items.iter_mut().for_each(blank_claim_times),
        },
        Value::Map(pairs) => pairs.iter_mut().for_each(|(_, value)| blank_claim_times(value)),
        _ => {}
    }
}
