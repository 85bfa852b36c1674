//! An entry of the log as one line, in Redis's format or in Valkey's two for machines.
//!
//! ```text
//! legacy  7:M 31 Dec 2026 21:00:00.123 * message
//! logfmt  pid=7 role=primary timestamp="31 Dec 2026 21:00:00.123" level=notice message="message"
//! json    {"pid":7,"role":"primary","timestamp":"…","level":"notice","message":"message"}
//! ```

use std::fmt::{self, Write as _};

use jiff::Zoned;
use log::Level;

use crate::config::{LogFormat, TimestampFormat};

pub struct Entry<'a> {
    pub process_id: u32,
    pub role: char,
    pub time: Zoned,
    pub level: Level,
    pub message: &'a str,
}

impl Entry<'_> {
    pub fn line(&self, format: LogFormat, timestamp_format: TimestampFormat) -> String {
        let Self { process_id, role: letter, time, .. } = self;
        let time = match timestamp_format {
            TimestampFormat::Legacy => time.strftime("%d %b %Y %H:%M:%S%.3f").to_string(),
            TimestampFormat::Iso8601 => time.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z").to_string(),
            TimestampFormat::Milliseconds => time.timestamp().as_millisecond().to_string(),
        };
        let (mark, level) = match self.level {
            Level::Trace => ('.', "debug"),
            Level::Debug => ('-', "info"),
            Level::Info => ('*', "notice"),
            Level::Warn | Level::Error => ('#', "warning"),
        };
        let role = match letter {
            'X' => "sentinel",
            'S' => "replica",
            _ => "primary",
        };
        let message = OneLine(self.message).to_string();
        let quoted = serde_json::Value::from(message.as_str());
        match format {
            LogFormat::Legacy => format!("{process_id}:{letter} {time} {mark} {message}\n"),
            LogFormat::Logfmt => format!(
                "pid={process_id} role={role} timestamp=\"{time}\" level={level} message={quoted}\n"
            ),
            LogFormat::Json => format!(
                "{{\"pid\":{process_id},\"role\":\"{role}\",\"timestamp\":\"{time}\",\
                 \"level\":\"{level}\",\"message\":{quoted}}}\n"
            ),
        }
    }
}

/// Escapes what could end a line or drive a terminal, so that users' text cannot forge an entry.
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                write!(out, "{}", character.escape_default())
            } else {
                out.write_char(character)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::{self, TimeZone};

    use super::*;

    #[test]
    fn no_message_can_end_its_line_or_its_field() {
        let time = jiff::civil::date(2026, 3, 1).at(9, 5, 0, 120_999_999);
        let time = time.to_zoned(TimeZone::fixed(tz::offset(1))).unwrap();
        let message = "é\"\n\u{1b}";
        let entry = Entry { process_id: 7, role: 'S', time, level: Level::Warn, message };
        for (format, timestamp_format, wanted) in [
            (
                LogFormat::Legacy,
                TimestampFormat::Legacy,
                r#"7:S 01 Mar 2026 09:05:00.120 # é"\n\u{1b}"#,
            ),
            (
                LogFormat::Logfmt,
                TimestampFormat::Milliseconds,
                r#"pid=7 role=replica timestamp="1772352300120" level=warning message="é\"\\n\\u{1b}""#,
            ),
            (
                LogFormat::Json,
                TimestampFormat::Iso8601,
                r#"{"pid":7,"role":"replica","timestamp":"2026-03-01T09:05:00.120+01:00","level":"warning","message":"é\"\\n\\u{1b}"}"#,
            ),
        ] {
            assert_eq!(entry.line(format, timestamp_format), format!("{wanted}\n"));
        }
    }
}
