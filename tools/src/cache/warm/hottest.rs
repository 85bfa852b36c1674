//! Copying the keys that another server uses most: by frequency if its policy is LFU, or else by recency.

use std::collections::BTreeSet;

use anyhow::Context;
use pinion_resp::Info;
use redis::RedisResult;

use super::target::Target;
use crate::connection::Connection;
use crate::destination::TIMEOUT;
use crate::progress;
use crate::server::{ServerUrl, explain};

const SCAN_COUNT: usize = 1_000;
const KEYS_PER_FETCH: usize = 64;

pub fn copy(server: &ServerUrl, percent: f64, target: &mut Target) -> anyhow::Result<()> {
    let unreadable = || format!("cannot read {server}");
    let mut source = server.connect(TIMEOUT).with_context(unreadable)?;
    let keys = rank(&mut source, percent).map_err(explain).with_context(unreadable)?;
    // So that copying a key does not count as a use. Redis before 7.2 refuses, which does no harm.
    _ = redis::cmd("CLIENT").arg(("NO-TOUCH", "ON")).exec(&mut source);
    let bar = progress::of_keys("Copying", keys.len() as u64);
    for keys in keys.chunks(KEYS_PER_FETCH) {
        let mut pipeline = redis::pipe();
        keys.iter().for_each(|key| _ = pipeline.cmd("DUMP").arg(key).cmd("PTTL").arg(key));
        let copies: Vec<(Option<Vec<u8>>, i64)> =
            pipeline.query(&mut source).map_err(explain).with_context(unreadable)?;
        for (key, copy) in keys.iter().zip(copies) {
            // A key may have gone since it was ranked.
            if let (Some(payload), left_ms @ -1..) = copy {
                target.restore(key, &payload, left_ms.try_into().ok())?;
            }
        }
        bar.inc(keys.len() as u64);
    }
    Ok(())
}

/// The hottest keys, from the coolest of them, so that a cache too small for all keeps the hottest.
fn rank(source: &mut Connection, percent: f64) -> RedisResult<Vec<Vec<u8>>> {
    let total: u64 = redis::cmd("DBSIZE").query(source)?;
    let info: String = redis::cmd("INFO").arg("memory").query(source)?;
    let counts_uses =
        Info::new(info).text("maxmemory_policy").is_some_and(|policy| policy.ends_with("lfu"));
    let (measure, sign) = if counts_uses { ("FREQ", 1) } else { ("IDLETIME", -1) };
    let wanted = (total as f64 * percent / 100.0).ceil() as usize;
    let bar = progress::of_keys("Ranking", total);
    let mut hottest = BTreeSet::new();
    let mut cursor = 0;
    loop {
        let (next, keys): (u64, Vec<Vec<u8>>) =
            redis::cmd("SCAN").arg((cursor, "COUNT", SCAN_COUNT)).query(source)?;
        bar.inc(keys.len() as u64);
        for (reading, key) in read_all(source, measure, &keys)?.into_iter().zip(keys) {
            hottest.extend(reading.map(|reading| (sign * reading, key)));
            if hottest.len() > wanted {
                hottest.pop_first();
            }
        }
        if next == 0 {
            return Ok(hottest.into_iter().map(|(_, key)| key).collect());
        }
        cursor = next;
    }
}

fn read_all(
    source: &mut Connection,
    measure: &str,
    keys: &[Vec<u8>],
) -> RedisResult<Vec<Option<i64>>> {
    let mut pipeline = redis::pipe();
    keys.iter().for_each(|key| _ = pipeline.cmd("OBJECT").arg((measure, key)));
    if keys.is_empty() { Ok(Vec::new()) } else { pipeline.query(source) }
}
