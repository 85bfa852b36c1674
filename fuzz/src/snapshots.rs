//! RDB files and DUMP payloads. A checksum of zero stands for none, so none has to be right.

use std::collections::BTreeSet;

use pinion_engine::{CallerFlags, Standalone};
use pinion_persistence::rdb::payload::Payload;
use pinion_persistence::rdb::{self, Item, LoadOptions, Progress, Reader};

use crate::engine::{self, NOW_MS, call, call_each};
use crate::{cases, commands, lines, transcripts};

const NO_CHECKSUM: [u8; 8] = [0; 8];

/// What is done to a restored key `k`, by its type. These rely on what the type promises.
const USES: &[(&str, &str)] = &[
    ("list", "LINDEX k -2; LINSERT k BEFORE a x; LSET k 0 y; LREM k -1 b; RPOP k; SORT k ALPHA"),
    ("set", "SADD k 1; SRANDMEMBER k -3; SSCAN k 0; SADD k a; SPOP k; SUNIONSTORE k k k"),
    ("zset", "ZRANK k a; ZINCRBY k 1 b; ZRANGEBYLEX k [a +; ZPOPMIN k; GEOPOS k a; ZCOUNT k 0 9"),
    ("hash", "HPTTL k FIELDS 2 a b; HRANDFIELD k -3; HSET k a 1; HEXPIRE k 9 FIELDS 1 b; HDEL k a"),
    (
        "stream",
        "XINFO STREAM k FULL; XINFO GROUPS k; XINFO CONSUMERS k g; XPENDING k g IDLE 1 - + 9; \
         XADD k * f 1; XREADGROUP GROUP g c STREAMS k >; XREADGROUP GROUP g c STREAMS k 0; \
         XAUTOCLAIM k g d 0 0; XREVRANGE k + -; XTRIM k MAXLEN 1; XGROUP DELCONSUMER k g c; \
         XREADGROUP GROUP g c CLAIM 0 STREAMS k >; XADD k IDMP p m ACKED MAXLEN 1 * f 1",
    ),
    ("ReJSON-RL", "JSON.GET k; JSON.NUMINCRBY k $..* 1; JSON.ARRPOP k $..*; JSON.DEL k $.*.*"),
    ("array", "ARINFO k FULL; ARLASTITEMS k 9; AROP k 0 99 SUM; ARINSERT k a; ARRING k 2 b"),
    (
        "vectorset",
        "VSIM k ELE a COUNT 1 EF 1 WITHSCORES; VSIM k ELE b FILTER .n; VLINKS k a WITHSCORES; \
         VEMB k a; VINFO k; VADD k VALUES 3 1 2 3 new; VADD k VALUES 2 1 2 a NOQUANT M 4; \
         VADD k REDUCE 2 VALUES 5 1 2 3 4 5 new; VREM k a; VREM k b; VRANDMEMBER k 2",
    ),
    ("MBbloom--", "BF.INFO k; BF.MADD k a b c; BF.EXISTS k a; BF.CARD k; BF.SCANDUMP k 0"),
    ("MBbloomCF", "CF.INSERT k ITEMS a a a a a b; CF.COUNT k a; CF.DEL k a; CF.SCANDUMP k 1"),
    ("CMSk-TYPE", "CMS.INCRBY k a 9; CMS.QUERY k a b; CMS.MERGE k 2 k copy WEIGHTS 2 -1"),
    ("TopK-TYPE", "TOPK.LIST k WITHCOUNT; TOPK.ADD k a b; TOPK.INCRBY k c 999; TOPK.COUNT k a"),
    (
        "TDIS-TYPE",
        "TDIGEST.QUANTILE k 0 0.3 1; TDIGEST.RANK k -1 2 inf; TDIGEST.TRIMMED_MEAN k 0.1 0.9; \
         TDIGEST.ADD k 1 2; TDIGEST.MERGE k 1 copy COMPRESSION 1; TDIGEST.INFO k",
    ),
];

/// The input is a payload without its checksum.
pub fn payload(input: &[u8]) {
    let (engine, payload) = (&mut engine::start(), [input, &NO_CHECKSUM].concat());
    _ = Payload::open(&payload).and_then(Payload::functions);
    if call(engine, &[b"RESTORE", b"k", b"0", &payload]).as_error().is_some() {
        return;
    }
    call_each(engine, "COPY k copy");
    let kind = call(engine, &[b"TYPE", b"k"]);
    if let Some((_, uses)) = USES.iter().find(|(name, _)| kind.as_str() == Some(name)) {
        call_each(engine, uses);
    }
    engine::keys(engine).iter().for_each(|key| engine::assert_restorable(engine, key));
}

/// The values that the transcripts leave behind.
pub fn payloads() -> Vec<Vec<u8>> {
    let mut payloads = BTreeSet::new();
    for sequence in transcripts::sequences() {
        let engine = &mut engine::start();
        engine.caller.flags |= CallerFlags::IN_TRANSACTION;
        lines(&sequence).for_each(|line| _ = commands::step(engine, line));
        payloads.extend(engine::keys(engine).iter().filter_map(|key| unchecked_dump(engine, key)));
    }
    payloads.into_iter().collect()
}

fn unchecked_dump(engine: &mut Standalone, key: &[u8]) -> Option<Vec<u8>> {
    let payload = call(engine, &[b"DUMP", key]);
    Some(payload.as_bytes()?.split_last_chunk::<8>()?.0.to_vec())
}

pub fn file(input: &[u8]) {
    let settings = engine::settings();
    let key_count = Reader::new(input).and_then(|reader| {
        let (mut reader, mut count) = (reader.verify_checksum(false), 0);
        while let Some(item) = reader.next_item()? {
            if let Item::Key(record) = item {
                count += u64::from(record.decode(&settings)?.is_some());
            }
        }
        Ok(count)
    });
    // Loading starts a thread, which is slow, and adds little for a file that cannot be read.
    let Ok(key_count) = key_count else { return };
    let options = LoadOptions { verify_checksum: false, ..LoadOptions::at(NOW_MS) };
    let loaded = rdb::load(input, &mut [engine::start().shard], options, &Progress::default());
    assert_eq!(loaded.map_or(key_count, |loaded| loaded.keys), key_count);
}

/// A file for each payload.
pub fn files() -> Vec<Vec<u8>> {
    let file = |payload: &Vec<u8>| {
        let [kind, ref value @ .., version, _] = payload[..] else { return None };
        let signature =
            if version == 80 { "VALKEY080".into() } else { format!("REDIS{version:04}") };
        Some([signature.as_bytes(), &[kind, 1, b'k'], value, b"\xff", &NO_CHECKSUM].concat())
    };
    [cases("dump"), payloads()].concat().iter().filter_map(file).collect()
}
