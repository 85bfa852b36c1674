//! Moments as users write and read them. Inside, they are Unix times in microseconds.

use std::fmt;

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp, civil};

pub fn now_micros() -> i64 {
    Timestamp::now().as_microsecond()
}

/// Reads RFC 3339, Unix seconds, `now`, or a duration such as `5m ago`.
pub fn parse(text: &str) -> anyhow::Result<i64> {
    const FORMS: &str =
        "write a time as 2030-01-31T09:30:00Z, as Unix seconds, as `5m ago` or as `now`";
    let text = text.trim();
    let moment = if text.eq_ignore_ascii_case("now") {
        Timestamp::now()
    } else if let Some(duration) = text.strip_suffix("ago") {
        let duration = humantime::parse_duration(duration.trim()).context(FORMS)?;
        Timestamp::now().checked_sub(duration)?
    } else if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        let seconds: SignedDuration = format!("{text}s").parse().context(FORMS)?;
        Timestamp::from_duration(seconds).context(FORMS)?
    } else if let Ok(moment) = text.parse() {
        moment
    } else if text.parse::<civil::DateTime>().is_ok() {
        bail!("it needs a time of day and a time zone, as in T09:30:00Z or T09:30:00+02:00");
    } else {
        bail!(FORMS);
    };
    Ok(moment.as_microsecond())
}

/// Prints as RFC 3339, in UTC.
#[derive(Clone, Copy)]
pub struct Shown(pub i64);

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_microsecond(self.0) {
            Ok(moment) => write!(f, "{moment:.6}"),
            Err(_) => write!(f, "{} µs", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_reads_the_same_in_every_form() {
        for text in [
            "2030-01-31T09:30:00.25Z",
            "2030-01-31t09:30:00.250000z",
            "2030-01-31 11:30:00.25+02:00",
            "2030-01-31T04:30:00,250000000-05:00",
            "1896082200.250000\r",
        ] {
            assert_eq!(Shown(parse(text).unwrap()).to_string(), "2030-01-31T09:30:00.250000Z");
        }
        let (before, ago) = (now_micros(), parse("1h 30m ago").unwrap());
        assert!((before..=now_micros()).contains(&(ago + 5_400_000_000)));
    }

    #[test]
    fn a_time_without_a_zone_is_not_guessed() {
        for text in ["2030-01-31T09:30:00", "2030-01-31 09:30", "2030-01-31"] {
            assert!(parse(text).unwrap_err().to_string().contains("time zone"), "{text}");
        }
        for text in ["", "yesterday", "01/02/2030", "1896082200250000", "999999999y ago"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
