//! Reading the text of INFO and CLUSTER INFO, from Pinion, Redis or Valkey.
//!
//! The text is `name:value` lines under `# Section` headings. Some values are themselves lists of
//! `name=value` pairs. Servers differ in which fields they have, so nothing here fails: a field
//! that is absent or malformed is `None`.

use std::str::FromStr;

/// A reply to INFO.
#[derive(Clone, Debug, Default)]
pub struct Info(String);

impl Info {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.text(name) == Some(value)
    }

    /// A field as a gauge. A state that is good or bad counts as 1 or 0.
    pub fn number(&self, name: &str) -> Option<f64> {
        number(self.text(name)?)
    }

    /// The lines like `db0:keys=1,expires=0` whose names start with `prefix`.
    pub fn records<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = InfoRecord<'a>> {
        self.fields().filter(|(_, value)| value.contains('=')).filter_map(move |(name, list)| {
            Some(InfoRecord { id: name.strip_prefix(prefix)?, list })
        })
    }

    /// Those of [`Self::records`] whose names end in a number, as `slave0` does.
    pub fn numbered<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = InfoRecord<'a>> {
        self.records(prefix).filter(|record| record.id.parse::<usize>().is_ok())
    }
}

/// A line of INFO with several values.
#[derive(Clone, Copy)]
pub struct InfoRecord<'a> {
    /// The line's name, without the prefix that its kind shares.
    pub id: &'a str,
    list: &'a str,
}

impl<'a> InfoRecord<'a> {
    pub fn pairs(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.list.split(',').filter_map(|pair| pair.split_once('='))
    }

    /// The last value of that name, since one that a user chose may imitate those after it.
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.pairs().filter(|pair| pair.0 == name).last().map(|pair| pair.1)
    }

    /// See [`Info::number`].
    pub fn number(self, name: &str) -> Option<f64> {
        number(self.text(name)?)
    }
}

fn number(text: &str) -> Option<f64> {
    match text {
        "ok" | "up" => Some(1.0),
        "err" | "down" | "sdown" | "odown" => Some(0.0),
        _ => text.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_their_whole_name() {
        let info = Info::new(
            "# Replication\r\nmaster_host:::1\r\nslave_priority:7\r\n\
             slave0:ip=a,port=1,port=2\r\nslave_x:a=b\r\nlink:up\r\n",
        );
        assert_eq!(info.text("master_host"), Some("::1"));
        assert_eq!(info.get("slave_priority"), Some(7));
        assert_eq!(info.get::<u8>("link"), None);
        assert_eq!(info.number("link"), Some(1.0));
        assert!(!info.has("master"));
        let ports: Vec<_> = info.numbered("slave").map(|it| it.text("port")).collect();
        assert_eq!(ports, [Some("2")]);
    }
}
