//! The log, Redis's append-only files, and the index of a backup.

use std::fs;
use std::path::Path;

use crc_fast::crc32_iscsi;
use pinion_persistence::backup::Index;
use pinion_persistence::disk::Directory;
use pinion_persistence::log::{self, Event, Recovery, Timeline};
use pinion_persistence::redis_aof::RedisAof;
use pinion_persistence::replay::{self, Listing};
use tempfile::TempDir;

use crate::{SEPARATOR, parts};

const HAS_POSITION: u64 = 1 << 63;

/// A new directory that holds these files.
pub fn directory(files: &[(&str, &[u8])]) -> TempDir {
    let directory = TempDir::with_prefix("pinion-fuzz-").expect("a directory can be made");
    for (name, bytes) in files {
        fs::write(directory.path().join(name), bytes).expect("the directory is writable");
    }
    directory
}

/// The parts are a manifest and the files `a` and `b`.
pub fn aof(input: &[u8]) {
    let [manifest, a, b] = parts(input);
    let directory = directory(&[("manifest", manifest), ("a", a), ("b", b)]);
    let Ok(aof) = RedisAof::open_manifest(&directory.path().join("manifest")) else { return };
    let command_bytes: usize = aof.commands().flatten().map(|run| run.bytes.len()).sum();
    let snapshot_bytes = aof.snapshot().map_or(0, |(_, bytes)| bytes.len());
    assert!((snapshot_bytes + command_bytes) as u64 <= aof.byte_len());
}

/// The input is the index of a cluster's backup.
pub fn backup_index(input: &[u8]) {
    if let Ok(index) = Index::parse(&String::from_utf8_lossy(input)) {
        assert_eq!(Index::parse(&index.to_string()), Ok(index));
    }
}

/// The parts are a manifest without its checksum, the segments 1 and 2, and a past era's manifest.
pub fn log(input: &[u8]) {
    let [manifest, first, second, past] = parts(input);
    let sealed = |text| [text, format!("crc {}\n", crc32_iscsi(text)).as_bytes()].concat();
    let [manifest, past] = [manifest, past].map(sealed);
    let [first, second] = [first, second].map(with_checksums);
    let directory = directory(&[
        ("manifest", &manifest),
        ("1.log", &first),
        ("2.log", &second),
        ("3.past", &past),
    ]);
    recover(directory.path());
    search(directory.path());
}

fn search(path: &Path) {
    let Ok(timeline) = Timeline::open(path) else { return };
    let mut listing = Listing::default();
    _ = timeline.walk(|event| match event {
        Event::Record(payload) => listing.read(&payload, |_| Ok::<_, replay::Error>(())),
        _ => Ok(()),
    });
    for time in [i64::MIN, 2, i64::MAX] {
        if let Ok(stop) = timeline.find(time).expect("the files can be read") {
            timeline.with_era(stop.era, |_| ()).expect("the era has been read before");
        }
    }
}

fn recover(path: &Path) {
    let disk = Directory::shared(path).expect("nobody else uses it");
    let Ok(Some(recovery)) = Recovery::open(&disk) else { return };
    let mut count = 0;
    let recovered = recovery.replay(|_| {
        count += 1;
        Ok::<_, log::Error>(())
    });
    assert_eq!(recovered.expect("the files can be read").record_count, count);
}

/// Fills in the checksums of each record that has zeros for them, under a salt of zero.
fn with_checksums(segment: &[u8]) -> Vec<u8> {
    let is_timed = segment.starts_with(&segment_header(2));
    let mut segment = segment.to_vec();
    let mut rest = segment.get_mut(segment_header(1).len()..).unwrap_or_default();
    while let Some(&length) = rest.first_chunk() {
        let length = u64::from_le_bytes(length);
        let (header_len, len) = match length {
            _ if !is_timed => (32, length),
            ..HAS_POSITION | u64::MAX => (40, length),
            _ => (72, length - HAS_POSITION),
        };
        let Some((header, after)) = rest.split_at_mut_checked(header_len) else { break };
        let (payload, later) =
            after.split_at_mut(if len <= after.len() as u64 { len as usize } else { 0 });
        if header.ends_with(&[0; 8]) {
            header[header_len - 8..][..4].copy_from_slice(&crc32_iscsi(payload).to_le_bytes());
            let checksum = crc32_iscsi(header);
            header[header_len - 4..].copy_from_slice(&checksum.to_le_bytes());
        }
        rest = later;
    }
    segment
}

fn segment_header(version: u32) -> Vec<u8> {
    [&b"PINIONLG"[..], &version.to_le_bytes()].concat()
}

/// A log of three records in a segment of each version: before and after a start has sealed the
/// first, and after a rewrite has made that history.
pub fn logs() -> Vec<Vec<u8>> {
    const WRITE: &[u8] = b"*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n";
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let len = WRITE.len() as u64;
    let first: [Vec<u8>; _] = [
        segment_header(1),
        words(&[len, 1, 0, 0]),
        WRITE.into(),
        words(&[len, 2, 1, 0]),
        WRITE.into(),
        words(&[u64::MAX, 3, 2, 0]),
    ];
    let with_position = words(&[len | HAS_POSITION, 3, 2, 5, 7, 7, 7, 99, 0]);
    let (first, second) =
        (first.concat(), [segment_header(2), with_position, WRITE.into(), vec![0; 48]].concat());
    let manifest = |lines: &str| format!("pinion-log 2\nsalt 0\nboot b\n{lines}known 7\n");
    let log = |live: &str, past: &str| {
        [manifest(live).as_bytes(), &first, &second, manifest(past).as_bytes()].join(&SEPARATOR)
    };
    vec![
        log("base 9 20\nfirst-record 1\nsegment 1\nsegment 2\n", ""),
        log(&format!("first-record 1\nsince 1\nsegment 1 {}\nsegment 2\n", first.len()), ""),
        log(
            "first-record 3\nsince 4\nsegment 2\n",
            "first-record 1\nsince 1\nuntil 4\nsegment 1\n",
        ),
    ]
}
