//! Sums over keys, and the report of them. Its memory is bounded, however many keys it is given.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt;

use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use indicatif::{HumanBytes, HumanCount};
use memchr::memmem;

use crate::text::Word;

/// Past this many prefixes, the smaller half is given up, and counted among the others.
const MAX_PREFIXES: usize = 200_000;
const MAX_SHOWN_BYTES: usize = 64;
const MINUTE_MS: i64 = 60_000;
/// Each with the TTL below which a key is in it.
const TTL_CLASSES: [(&str, i64); 7] = [
    ("expired", 0),
    ("under a minute", MINUTE_MS),
    ("under an hour", 60 * MINUTE_MS),
    ("under a day", 1440 * MINUTE_MS),
    ("under a week", 7 * 1440 * MINUTE_MS),
    ("under 30 days", 30 * 1440 * MINUTE_MS),
    ("longer", i64::MAX),
];

#[derive(clap::Args)]
#[group(id = "census")]
pub struct Options {
    /// What divides the parts of a key's name
    #[arg(long, value_name = "TEXT", default_value = ":", allow_hyphen_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    separator: String,
    /// How many parts make a prefix
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=100))]
    depth: usize,
    /// How many prefixes and keys to list
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=100_000))]
    top: usize,
}

pub struct Key<'a> {
    pub db: usize,
    pub name: &'a [u8],
    pub type_name: &'a str,
    pub bytes: u64,
    pub ttl_ms: Option<i64>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    keys: u64,
    bytes: u64,
}

impl Sum {
    fn add(&mut self, bytes: u64) {
        self.keys += 1;
        self.bytes += bytes;
    }
}

/// In the order of their sizes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Large {
    bytes: u64,
    name: Reverse<Vec<u8>>,
    db: usize,
    type_name: String,
}

pub struct Census {
    options: Options,
    total: Sum,
    types: BTreeMap<String, Sum>,
    /// The empty prefix is that of names with no separator.
    prefixes: HashMap<Vec<u8>, Sum>,
    largest: BinaryHeap<Reverse<Large>>,
    lasting: Sum,
    expiring: [Sum; TTL_CLASSES.len()],
}

impl Census {
    pub fn new(options: Options) -> Self {
        let (total, lasting, expiring) = Default::default();
        let (types, prefixes, largest) = Default::default();
        Self { options, total, types, prefixes, largest, lasting, expiring }
    }

    pub fn add(&mut self, Key { db, name, type_name, bytes, ttl_ms }: Key) {
        self.total.add(bytes);
        match self.types.get_mut(type_name) {
            Some(sum) => sum.add(bytes),
            None => _ = self.types.insert(type_name.into(), Sum { keys: 1, bytes }),
        }
        self.add_to_prefix(name, bytes);
        let class =
            |ttl_ms: i64| TTL_CLASSES.partition_point(|it| it.1 <= ttl_ms.min(i64::MAX - 1));
        ttl_ms.map_or(&mut self.lasting, |ttl_ms| &mut self.expiring[class(ttl_ms)]).add(bytes);
        let has_room = self.largest.len() < self.options.top;
        if has_room || self.largest.peek().is_some_and(|least| least.0.bytes < bytes) {
            let name = Reverse(name.into());
            let type_name = type_name.into();
            self.largest.push(Reverse(Large { bytes, name, db, type_name }));
            if !has_room {
                self.largest.pop();
            }
        }
    }

    fn add_to_prefix(&mut self, name: &[u8], bytes: u64) {
        let Options { separator, depth, .. } = &self.options;
        let last = memmem::find_iter(name, separator).take(*depth).last();
        let prefix = &name[..last.map_or(0, |at| at + separator.len())];
        if let Some(sum) = self.prefixes.get_mut(prefix) {
            return sum.add(bytes);
        }
        if self.prefixes.len() == MAX_PREFIXES {
            let mut sizes: Vec<_> = self.prefixes.values().map(|sum| sum.bytes).collect();
            let median = *sizes.select_nth_unstable(MAX_PREFIXES / 2).1;
            self.prefixes.retain(|_, sum| sum.bytes > median);
        }
        self.prefixes.insert(prefix.into(), Sum { keys: 1, bytes });
    }

    fn table(&self, f: &mut fmt::Formatter, title: &str, rows: &[(String, Sum)]) -> fmt::Result {
        writeln!(f, "\n{title:40} {:>13} {:>12} {:>7}", "KEYS", "MEMORY", "SHARE")?;
        for (name, sum) in rows.iter().filter(|(_, sum)| sum.keys > 0) {
            let keys = HumanCount(sum.keys).to_string();
            let memory = size(sum.bytes);
            writeln!(f, "{name:40} {keys:>13} {memory:>12} {:>6.1}%", self.share(sum.bytes))?;
        }
        Ok(())
    }

    fn share(&self, bytes: u64) -> f64 {
        100.0 * bytes as f64 / self.total.bytes.max(1) as f64
    }

    fn prefix_rows(&self) -> Vec<(String, Sum)> {
        let mut prefixes: Vec<_> = self.prefixes.iter().collect();
        prefixes.sort_unstable_by_key(|&(prefix, sum)| (Reverse(sum.bytes), prefix));
        let mut rows = Vec::new();
        let mut others = self.total;
        for (prefix, &sum) in prefixes.into_iter().take(self.options.top) {
            let name = if prefix.is_empty() { "(none)".into() } else { shown(prefix) };
            rows.push((name, sum));
            others = Sum { keys: others.keys - sum.keys, bytes: others.bytes - sum.bytes };
        }
        rows.push(("(others)".into(), others));
        rows
    }
}

fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

fn shown(name: &[u8]) -> String {
    Word::shortened(name, MAX_SHOWN_BYTES).to_string()
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} keys, {}", HumanCount(self.total.keys), size(self.total.bytes))?;
        if self.total.keys == 0 {
            return Ok(());
        }
        self.table(f, "PREFIX", &self.prefix_rows())?;

        let types = self.types.iter().map(|(name, &sum)| (shown(name.as_bytes()), sum));
        let mut types: Vec<_> = types.collect();
        types.sort_by_key(|(_, sum)| Reverse(sum.bytes));
        self.table(f, "TYPE", &types)?;

        let classes = TTL_CLASSES.iter().map(|class| class.0.into()).zip(self.expiring);
        let ttls: Vec<_> = classes.chain([("none".into(), self.lasting)]).collect();
        self.table(f, "TTL", &ttls)?;

        writeln!(
            f,
            "\n{:40} {:>3} {:>9} {:>12} {:>7}",
            "LARGEST", "DB", "TYPE", "MEMORY", "SHARE"
        )?;
        let mut largest: Vec<_> = self.largest.iter().collect();
        largest.sort_unstable();
        for Reverse(Large { bytes, name, db, type_name }) in largest {
            let name = shown(&name.0);
            let type_name = shown(type_name.as_bytes());
            let memory = size(*bytes);
            let share = self.share(*bytes);
            writeln!(f, "{name:40} {db:>3} {type_name:>9} {memory:>12} {share:>6.1}%")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_prefix_stands_out_among_more_small_ones_than_are_kept() {
        let mut census = Census::new(Options { separator: ":".into(), depth: 1, top: 1 });
        let mut add = |name: String, bytes| {
            census.add(Key {
                db: 0,
                name: name.as_bytes(),
                type_name: "string",
                bytes,
                ttl_ms: None,
            });
        };
        (0..MAX_PREFIXES + 5).for_each(|id| add(format!("{id}:name"), 10));
        (0..3).for_each(|id| add(format!("late:{id}"), 1000));
        let rows = census.prefix_rows().into_iter().map(|(name, sum)| (name, sum.keys));
        let others = MAX_PREFIXES as u64 + 5;
        assert_eq!(Vec::from_iter(rows), [("late:".into(), 3), ("(others)".into(), others)]);
        assert!(census.prefixes.len() <= MAX_PREFIXES);
    }
}
