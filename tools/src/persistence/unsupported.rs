//! Telling the user about data that Pinion cannot hold, such as time series and search indexes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::bail;
use pinion_persistence::rdb::{Quoted, Unsupported};

/// Such data by the name of its type. It prints as a line for each type, and one for each key.
pub struct ByType<'a>(BTreeMap<&'a str, Vec<&'a Unsupported>>);

impl<'a> ByType<'a> {
    pub fn new(all: impl IntoIterator<Item = &'a Unsupported>) -> Self {
        let mut types = BTreeMap::<_, Vec<_>>::new();
        for data in all {
            types.entry(data.type_name.as_str()).or_default().push(data);
        }
        Self(types)
    }

    /// Fails, with the way out, unless there is no such data in the files at `path`.
    pub fn require_none(&self, path: &Path) -> anyhow::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let options: Vec<_> = self.0.keys().map(|name| format!("--skip-type {name}")).collect();
        bail!(
            "{}: Pinion cannot hold all of this data. `pinion export {}` leaves that part out",
            path.display(),
            options.join(" ")
        )
    }
}

impl fmt::Display for ByType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (type_name, all) in &self.0 {
            let mut keys: Vec<_> =
                all.iter().filter_map(|data| Some((data.key.as_ref()?, data.flaw))).collect();
            keys.sort_unstable();
            if keys.len() < all.len() {
                writeln!(f, "{type_name}: global data, such as an index")?;
            }
            if !keys.is_empty() {
                writeln!(f, "{type_name}: {} keys", keys.len())?;
            }
            for ((db, name), flaw) in keys {
                let flaw = flaw.map_or(String::new(), |flaw| format!(": {flaw}"));
                writeln!(f, "  db {db} {}{flaw}", Quoted(name))?;
            }
        }
        Ok(())
    }
}
