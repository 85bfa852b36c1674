//! `save` rules go by a count of changes, which must be Redis's.

use pinion_tests::{Connection, Setup, wait_until};

const WRITES: &str = "SET s v; SET s v NX; MSET a 1 b 2 c 3; MSETNX x 1 y 2; APPEND s w; INCR n; \
    GETEX s EX 999; PERSIST s; GETDEL x; DEL a b none; RENAME c d; COPY d e; MOVE e 1; EXPIRE d -1; \
    SETBIT bits 9 1; SETBIT bits 9 1; BITFIELD bits SET u8 0 1 INCRBY u8 8 1 SET u8 0 1 GET u8 0; \
    BITFIELD new SET u8 0 0 SET u8 8 0; BITOP NOT inverse bits; PFADD h a b c d; PFADD h a e; \
    PFCOUNT h; PFMERGE h2 h; \
    RPUSH l 1 2 3 4 5 6 7 8 9 9 9; LPUSHX l 0 0; LPOP l; RPOP l 2; LMPOP 1 l LEFT COUNT 2; LSET l 0 9; \
    LINSERT l BEFORE 9 9; LREM l 0 9; LTRIM l 1 -2; LTRIM l 0 -1; LMOVE l m LEFT LEFT; BLPOP m 0; \
    SORT l STORE sorted; SORT none STORE sorted; \
    SADD t 1 2 3 4 5 6 7 8 9; SADD t 1 10; SREM t 1 2 0; SMOVE t u 3; SUNIONSTORE v t u; SPOP t; \
    SPOP t 2; SPOP t 99; \
    HSET g a 1 b 2 c 3 d 4; HSET g a 1 e 5; HSETNX g f 6; HINCRBY g a 1; HDEL g a b none; \
    HEXPIRE g 999 FIELDS 3 c d none; HPERSIST g FIELDS 1 c; HSETEX g EX 999 FIELDS 2 c 1 d 2; \
    HGETEX g PERSIST FIELDS 2 c d; HGETDEL g FIELDS 2 c d; HEXPIRE g 0 FIELDS 2 e f; \
    ZADD z 1 a 2 b 3 c 4 d 5 e 6 f 7 g 8 h 9 i 10 j; ZADD z 1 a 0 b 11 k; ZINCRBY z 1 k; \
    ZUNIONSTORE z2 1 z; ZRANGESTORE z3 z 0 3; ZREM z a b none; ZPOPMIN z 2; ZMPOP 1 z MAX COUNT 2; \
    BZPOPMIN z 0; ZREMRANGEBYRANK z 0 1; ZREMRANGEBYSCORE z2 0 5; \
    GEOADD p 1 1 a 2 2 b 3 3 c; GEOSEARCHSTORE q p FROMLONLAT 1 1 BYRADIUS 999 km; \
    XADD r 1-1 f v; XADD r 2-1 f v; XADD r 3-1 f v; XADD r 4-1 f v; XADD r 5-1 f v; \
    XADD r MAXLEN 5 6-1 f v; XGROUP CREATE r g 0; XREADGROUP GROUP g c COUNT 4 STREAMS r >; \
    XREADGROUP GROUP g c STREAMS r 0; XREADGROUP GROUP g c NOACK STREAMS r >; \
    XCLAIM r g d 0 2-1 3-1 4-1; XAUTOCLAIM r g c 0 0; XACK r g 2-1 3-1; XDEL r 2-1 4-1; \
    XAUTOCLAIM r g c 0 0; XTRIM r MAXLEN 1; XGROUP DELCONSUMER r g c; XGROUP SETID r g 0; \
    XSETID r 9-9; XGROUP DESTROY r g; SWAPDB 0 1; FLUSHDB; FLUSHALL";

fn changes(client: &mut Connection) -> u64 {
    client.info_number("rdb_changes_since_last_save")
}

#[test]
fn each_write_counts_as_many_changes_as_in_redis() {
    let [expected, actual] = [Setup::redis(), Setup::pinion(2)].map(|setup| {
        let server = setup.set("save", "").start();
        let client = &mut server.connect();
        let count = |request| {
            let before = changes(client);
            client.run(request);
            (request, changes(client) - before)
        };
        WRITES.split("; ").map(count).collect::<Vec<_>>()
    });
    let differences: Vec<_> = expected.iter().zip(&actual).filter(|(a, b)| a != b).collect();
    assert!(differences.is_empty(), "Redis's and Pinion's: {differences:#?}");
}

#[test]
fn expiry_and_eviction_count_as_no_change() {
    for setup in [Setup::redis(), Setup::pinion(2)] {
        let server = setup.set("save", "").set("maxmemory-policy", "allkeys-random").start();
        let client = &mut server.connect();
        client.pipeline(["SET evicted v", "SET expired v PX 1"]);
        client.wait_for_reply("DBSIZE", "1");
        client.run("CONFIG SET maxmemory 1");
        wait_until("the key is evicted", || client.integer("DBSIZE") == 0);
        assert_eq!(changes(client), 2);
    }
}
