//! Encodings that Pinion reads and never writes, spelled out byte by byte.

use super::*;
use crate::rdb::packed::listpack;

/// A string of less than 16 KiB.
pub fn string(bytes: &[u8]) -> Vec<u8> {
    [&(0x4000 | bytes.len() as u16).to_be_bytes(), bytes].concat()
}

pub fn listpack(words: &str) -> Vec<u8> {
    let mut pack = listpack::Builder::new();
    words.split_whitespace().for_each(|word| pack.text(word.as_bytes()));
    string(&pack.finish())
}

/// Each element is a tag and its data.
fn ziplist(elements: &[&[u8]]) -> Vec<u8> {
    let (mut body, mut previous_len, mut last_offset) = (Vec::new(), 0, 10);
    for element in elements {
        let start = body.len();
        match u8::try_from(previous_len) {
            Ok(len @ ..254) => body.push(len),
            _ => body.extend([&[254][..], &(previous_len as u32).to_le_bytes()].concat()),
        }
        body.extend(*element);
        (previous_len, last_offset) = (body.len() - start, 10 + start as u32);
    }
    let header = [body.len() as u32 + 11, last_offset].map(u32::to_le_bytes);
    string(&[header.as_flattened(), &[elements.len() as u8, 0], &body, b"\xff"].concat())
}

pub fn raw_id(ms: u64, seq: u64) -> Vec<u8> {
    [ms, seq].map(u64::to_be_bytes).concat()
}

/// A file with no checksum.
pub fn file(signature: &str, items: &[u8]) -> Vec<u8> {
    [signature.as_bytes(), items, b"\xff", &[0; 8]].concat()
}

/// A signature, a type's code followed by a value, and what that holds.
pub type Fixture = (&'static str, Vec<u8>, String);

pub fn fixtures() -> Vec<Fixture> {
    let time = |ms: i64| ms.to_le_bytes();
    let long = [&b"\x41\x2c"[..], &[b'x'; 300]].concat();
    let numbers: [&[u8]; 8] = [
        b"\xf1",
        b"\xfd",
        b"\xfe\x80",
        b"\xc0\x00\x80",
        b"\xf0\xff\xff\xff",
        b"\xd0\x00\x00\x00\x40",
        b"\xe0\0\0\0\0\0\0\0\x80",
        b"\x80\0\0\0\x01z",
    ];
    let zipmap = string(b"\x02\x01a\x01\x02x??\xfe\x01\0\0\0b\0\0\xff");
    let pair = ziplist(&[b"\x01a", b"\x031.5", b"\x01b", b"\xf3"]);
    let fixed: [(_, &[&[u8]], &str); 14] = [
        ("REDIS0001", &[b"\x01\x02\x01a\xc1\x00\x01"], "list a 256"),
        ("REDIS0002", &[b"\x03\x03\x01a\x030.5\x01b\xfe\x01c\xff"], "zset c=-inf a=0.5 b=inf"),
        ("REDIS0002", &[b"\x09", &zipmap], "hash a=x b="),
        ("REDIS0002", &[b"\x0b", &string(b"\x02\0\0\0\x02\0\0\0\xff\xff\x05\0")], "set -1 5"),
        (
            "REDIS0006",
            &[b"\x0a", &ziplist(&numbers)],
            "list 0 12 -128 -32768 -1 1073741824 -9223372036854775808 z",
        ),
        (
            "REDIS0006",
            &[b"\x0a", &ziplist(&[&long, b"\x01y"])],
            &format!("list {} y", "x".repeat(300)),
        ),
        ("REDIS0006", &[b"\x0c", &pair], "zset a=1.5 b=2"),
        ("REDIS0006", &[b"\x0d", &pair], "hash a=1.5 b=2"),
        ("REDIS0007", &[b"\x0e\x03", &pair, &ziplist(&[]), &pair], "list a 1.5 b 2 a 1.5 b 2"),
        ("REDIS0009", &[b"\x00\xc3\x05\x0a\x00a\xe0\x00\x00"], "string aaaaaaaaaa"),
        ("REDIS0012", &[b"\x16\x02\x09\x01a\x01x\x00\x01b\x01y"], "hash a=x@9 b=y"),
        ("REDIS0012", &[b"\x17", &listpack("a x 9 b y 0")], "hash a=x@9 b=y"),
        ("REDIS0012", &[b"\x19", &time(9), &listpack("a x 9 b y 0")], "hash a=x@9 b=y"),
        (
            "VALKEY080",
            &[b"\x16\x02\x01a\x01x", &time(9), b"\x01b\x01y", &time(-1)],
            "hash a=x@9 b=y",
        ),
    ];
    let fixed = fixed.map(|(signature, parts, held)| (signature, parts.concat(), held.into()));
    let elements =
        [&b"\x00\x03\x01a\x01\x02"[..], &2f64.to_le_bytes(), b"\x09\x01", &[0xff; 8]].concat();
    let array = [b"\x1c\x03\x01\x01", &elements[..]].concat();
    let array = ("REDIS0014", array, "array 0=a 1=2.0 9=-1 cursor:2".into());
    fixed.into_iter().chain([array]).chain(streams()).collect()
}

fn streams() -> [Fixture; 4] {
    let time = |ms: i64| ms.to_le_bytes();
    let (first, deleted) = (raw_id(5, 1), raw_id(6, 0));
    let node = listpack("2 1 1 f 0  2 0 0 a 4  3 1 -1 b 4  0 2 1 1 g c 6");
    let log = [b"\x01", &string(&first)[..], &node, b"\x02\x07\x02"].concat();
    let (history, group) = (b"\x05\x01\x06\x00\x03", b"\x01\x01G\x07\x02");
    let pending = [&first[..], &time(8), b"\x02"].concat();
    let consumer = |times: &[u8]| [b"\x01\x01C", times, b"\x01", &first].concat();
    let (old, new) = (consumer(&time(9)), consumer(&[time(9), time(-1)].concat()));
    let producers = b"\x40\x64\x40\x64\x01\x01p\x01\x01i\x05\x01\x01\x00";
    let released = [&deleted[..], &time(0), b"\x01"].concat();
    let held = |history: &str, rest: &str| {
        format!("stream last:7-2 {history} 5-1 f=a 7-2 g=c group:G:7-2:{rest}")
    };
    let known = "deleted:6-0 added:3";
    [
        (
            "REDIS0009",
            [b"\x0f", &log[..], group, b"\x01", &pending, &old].concat(),
            held("deleted:0-0 added:2", "Some(2) pending:5-1:C:8:2 consumer:C:9:Some(9)"),
        ),
        (
            "REDIS0010",
            [b"\x13", &log[..], history, group, b"\x03\x01", &pending, &old].concat(),
            held(known, "Some(3) pending:5-1:C:8:2 consumer:C:9:Some(9)"),
        ),
        (
            "REDIS0013",
            [b"\x1a", &log[..], history, group, b"\x03\x01", &pending, &new, producers].concat(),
            held(
                known,
                "Some(3) pending:5-1:C:8:2 consumer:C:9:None kept:100 added:1 sent:p:i:5-1",
            ),
        ),
        (
            "REDIS0014",
            [
                &[b"\x1b", &log[..], history, group, b"\x03\x02", &pending, &released].concat()[..],
                &[&new[..], b"\x01", &deleted, producers].concat(),
            ]
            .concat(),
            held(
                known,
                "Some(3) pending:5-1:C:8:2 pending:6-0::0:1 consumer:C:9:None released:6-0 \
                 kept:100 added:1 sent:p:i:5-1",
            ),
        ),
    ]
}

/// A file whose one key, `k`, has this type's code and value.
pub fn file_with(signature: &str, typed_value: &[u8]) -> Vec<u8> {
    file(signature, &[&typed_value[..1], b"\x01k", &typed_value[1..]].concat())
}

#[test]
fn every_older_and_newer_encoding_loads() {
    for (signature, value, held) in fixtures() {
        let (_, found) = load_on(1, &file_with(signature, &value)).unwrap();
        assert_eq!(found, Contents::from([((0, "k".into()), format!("None {held}"))]));
    }
}

#[test]
fn a_file_of_redis_2_has_deadlines_in_seconds_and_no_checksum() {
    let (loaded, found) = load_on(1, b"REDIS0002\xfe\x01\xfd\x10\0\0\0\0\x01k\x01v\xff*1").unwrap();
    assert_eq!(found, Contents::from([((1, "k".into()), "Some(16000) string v".into())]));
    assert_eq!(loaded.end, 22);
}

#[test]
fn empty_collections_are_counted_and_left_out() {
    let items = [b"\x01\x01l\0\x02\x01s\0\x10\x01h", &listpack("")[..], b"\0\x01k\0"].concat();
    let (loaded, _) = load_on(2, &file("REDIS0011", &items)).unwrap();
    assert_eq!((loaded.keys, loaded.empty_keys), (1, 3));
}

/// The length that holds the id of the module type `TSDB-TYPE`.
const MODULE_ID: &[u8] = b"\x81\x4d\x20\xc1\xf9\x36\x0f\x10\x03";

#[test]
fn an_unfinished_slot_import_is_reported() {
    let file = file("VALKEY080", b"\xf4\x05\x01\x00\xf3\x01j\x01\x00\x09\0\x01k\0");
    let loaded = load_on(1, &file).unwrap().0;
    assert_eq!(loaded.aux_value("slot-import"), Some(&b"j 0-9"[..]));
    assert_eq!(loaded.keys, 1);
}

#[test]
fn a_modules_global_data_is_refused_unless_there_is_none() {
    const SEARCH_ID: &[u8] = b"\x81\xb1\xc7\x6d\xca\x97\xb4\xd0\x02";
    let keys_beside = |id: &[u8], fields: &[u8]| {
        let items = [b"\xf7", id, b"\x02\x01", fields, b"\0\0\x01k\0"].concat();
        let loaded = load_on(2, &file("REDIS0012", &items));
        loaded.map(|(loaded, _)| loaded.keys).map_err(|error| error.problem)
    };
    let refusal = |name: &str| Err(Problem::ModuleData(name.into()));
    assert_eq!(keys_beside(MODULE_ID, b"\x01\x07\x03four\x05\x01s"), refusal("TSDB-TYPE"));
    assert_eq!(keys_beside(MODULE_ID, b"\x02\x00"), refusal("TSDB-TYPE"));
    assert_eq!(keys_beside(SEARCH_ID, b"\x02\x01\x05\x03idx"), refusal("scdtype00"));
    assert_eq!(keys_beside(SEARCH_ID, b"\x02\x00"), Ok(1));
}

#[test]
fn a_missing_type_is_named_with_its_key() {
    for (signature, value, name) in [
        ("REDIS0012", [b"\x07", MODULE_ID].concat(), "the module type TSDB-TYPE"),
        ("REDIS0014", b"\x3c\x01".to_vec(), "the type with code 60"),
        ("VALKEY080", b"\x18\x01".to_vec(), "the type with code 24"),
    ] {
        let message = load_on(2, &file_with(signature, &value)).unwrap_err().to_string();
        assert_eq!(message, format!("at byte 9, key \"k\": Pinion does not support {name}"));
    }
}

#[test]
fn unknown_versions_are_refused() {
    for (signature, problem) in [
        ("REDIS0015", Problem::Version(15)),
        ("REDIS0080", Problem::Version(80)),
        ("VALKEY081", Problem::Version(81)),
        ("VALKEY011", Problem::Version(11)),
        ("*1\r\n$4\r\nP", Problem::NotRdb),
    ] {
        assert_eq!(load_on(1, &file(signature, b"")).unwrap_err().problem, problem);
    }
}
