//! Counting the keys of running servers with SCAN, which even a managed service allows.
//!
//! The sizes are the server's own estimates. No request counts as a use of a key.

use pinion_engine::keyspace::slot;

use super::census::{Census, Key};
use crate::fleet::{self, Holder};
use crate::progress;
use crate::server::ServerUrl;

const SCAN_COUNT: usize = 1_000;

pub fn count(server: &ServerUrl, census: &mut Census) -> anyhow::Result<()> {
    let mut holders = fleet::connect(server)?;
    let total = holders.iter().flat_map(Holder::databases).map(|(_, keys)| keys).sum();
    let bar = progress::of_keys("Scanning", total);
    let named_db = server.db();
    for holder in &mut holders {
        let databases = holder.databases().into_iter().map(|(db, _)| db);
        for db in databases.filter(|&db| named_db == 0 || named_db == db as i64) {
            if db != 0 {
                holder.node.order("SELECT", db)?;
            }
            let mut cursor = 0;
            loop {
                let (next, mut names): (u64, Vec<Vec<u8>>) =
                    holder.node.call("SCAN", (cursor, "COUNT", SCAN_COUNT))?;
                bar.inc(names.len() as u64);
                // Those of a slot that is being imported are counted on its owner.
                names.retain(|name| holder.slots.as_ref().is_none_or(|it| it.contains(slot(name))));
                count_page(holder, db, &names, census)?;
                if next == 0 {
                    break;
                }
                cursor = next;
            }
        }
    }
    Ok(())
}

fn count_page(
    Holder { node, .. }: &mut Holder,
    db: usize,
    names: &[Vec<u8>],
    census: &mut Census,
) -> anyhow::Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let types: Vec<String> = node.call_for_each("TYPE", names.iter())?;
    let sizes: Vec<Option<u64>> = node.call_for_each("MEMORY USAGE", names.iter())?;
    let ttls: Vec<i64> = node.call_for_each("PTTL", names.iter())?;
    for (((name, type_name), bytes), ttl_ms) in names.iter().zip(&types).zip(sizes).zip(ttls) {
        // A key may have gone since it was listed.
        if let (Some(bytes), -1.., false) = (bytes, ttl_ms, type_name == "none") {
            census.add(Key { db, name, type_name, bytes, ttl_ms: (ttl_ms >= 0).then_some(ttl_ms) });
        }
    }
    Ok(())
}
