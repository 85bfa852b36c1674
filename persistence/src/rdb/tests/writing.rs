//! What is written is read back the same, in the oldest version and within bounded memory.

use std::io::{self, Seek};

use super::*;

fn formats() -> [Format; 2] {
    [
        Format::default(),
        Format {
            dialect: Dialect::Valkey,
            compression: false,
            checksum: false,
            ..Format::default()
        },
    ]
}

#[test]
fn every_type_comes_back_from_a_file_and_a_payload() {
    for len in [3, 100, 2000] {
        let entries = samples(len);
        let expected = contents(entries.iter().map(|entry| (0, entry)));
        for format in formats() {
            let file = file_of(&entries, format);
            let (loaded, found) = load_on(3, &file).unwrap();
            assert!(found == expected, "{len} elements, {format:?}");
            assert_eq!((loaded.keys, loaded.end), (entries.len() as u64, file.len()));
            for entry in &entries {
                let restored = restore(&payload::dump(entry, format)).unwrap();
                assert!(describe(&restored) == describe(entry), "{len} elements, {format:?}");
            }
        }
    }
}

#[test]
fn chunks_of_several_databases_interleave_with_large_entries() {
    let (entries, format) = (samples(200), Format::default());
    let header = Header {
        now_ms: NOW_MS,
        aux: vec![("repl-id".into(), "abc".into())],
        functions: vec![b"first".to_vec(), b"second ".repeat(9)],
        key_counts: vec![KeyCount { keys: 4, volatile: 1 }; 3],
        needs: Needs { field_deadlines: true, ..Needs::default() },
        ..Header::default()
    };
    let mut writer = FileWriter::new(Vec::new(), &header, format).unwrap();
    let (mut chunk, placed) = (Chunk::new(0, format, 0), || (0..3).cycle().zip(&entries));
    assert!(entries.iter().any(is_large) && !entries.iter().all(is_large));
    for (db, entry) in placed() {
        chunk.reset(db);
        if is_large(entry) {
            writer.write_entry(db, entry, Usage::Unknown).unwrap();
        } else {
            chunk.push(entry, Usage::Unknown);
        }
        writer.write_chunk(&chunk).unwrap();
    }
    let (loaded, found) = load_on(2, &writer.finish().unwrap()).unwrap();
    assert!(found == contents(placed()));
    assert_eq!(loaded.functions, header.functions);
    for (name, value) in [("redis-ver", "8.8.0"), ("ctime", "1700000000"), ("repl-id", "abc")] {
        assert_eq!(loaded.aux_value(name), Some(value.as_bytes()));
    }
}

#[test]
fn only_field_deadlines_raise_the_version() {
    let entries = samples(3);
    let (timed, others) = entries.split_last().unwrap();
    for (format, signature, number) in
        [(formats()[0], "REDIS0012", 12), (formats()[1], "VALKEY080", 80)]
    {
        assert!(file_of(others, format).starts_with(b"REDIS0011"));
        assert!(file_of(&entries, format).starts_with(signature.as_bytes()));
        let version =
            |entry| payload::Payload::open(&payload::dump(entry, format)).unwrap().version;
        assert_eq!((version(&others[7]).number(), version(timed).number()), (11, number));
    }
}

fn limited_to(number: u16) -> Format {
    Format { max_version: Version::for_export(number).unwrap(), ..Format::default() }
}

#[test]
fn an_old_version_uses_only_its_own_types() {
    for (number, newest_type) in [(9, 15), (10, 19)] {
        for len in [3, 2000] {
            let (mut entries, format) = (samples(len), limited_to(number));
            entries.pop();
            let file = file_of(&entries, format);
            assert!(file.starts_with(format!("REDIS{number:04}").as_bytes()));
            assert_eq!(load_on(2, &file).unwrap().0.keys, entries.len() as u64);
            for entry in &entries {
                let dumped = payload::dump_for(entry, format).unwrap();
                assert!(dumped[0] <= newest_type, "type {} in version {number}", dumped[0]);
                assert_eq!(payload::Payload::open(&dumped).unwrap().version.number(), number);
                // Old streams lack a group's count of entries read, and a consumer's last activity.
                let is_kept =
                    |word: &&str| !word.starts_with("group:") && !word.starts_with("consumer:");
                let kept = |entry| describe(entry).split(' ').filter(is_kept).collect::<String>();
                let restored = restore(&dumped).unwrap();
                assert!(kept(&restored) == kept(entry), "{}", text(entry.name()));
            }
        }
    }
}

#[test]
fn what_an_old_version_cannot_hold_is_named() {
    const REFUSAL: &str = "key \"timed\" has hash field TTLs, which RDB version 9 cannot hold";
    let (timed, format) = (samples(3).pop().unwrap(), limited_to(9));
    assert_eq!(payload::dump_for(&timed, format).unwrap_err().to_string(), REFUSAL);

    let header =
        Header { needs: Needs { field_deadlines: true, redis_8_types: true }, ..Header::default() };
    let mut writer = FileWriter::new(Vec::new(), &header, format).unwrap();
    let mut chunk = Chunk::new(0, format, 0);
    chunk.push(&timed, Usage::Unknown);
    assert_eq!(writer.write_chunk(&chunk).unwrap_err().to_string(), REFUSAL);
    assert_eq!(writer.write_entry(0, &timed, Usage::Unknown).unwrap_err().to_string(), REFUSAL);
    assert!(writer.finish().unwrap().starts_with(b"REDIS0009"));

    let header = Header { functions: vec![b"library".to_vec()], ..Header::default() };
    let refusal = FileWriter::new(Vec::new(), &header, format).err().unwrap();
    assert!(refusal.to_string().contains("function libraries"), "{refusal}");
    assert!(FileWriter::new(Vec::new(), &header, limited_to(10)).is_ok());
}

#[test]
fn a_servers_version_gives_the_limit() {
    let limits = ["5.0.14", "6.2.6", "7.0.15", "7.2.4", "10.0.0", ""].map(Version::loaded_by);
    assert_eq!(limits.map(Version::number), [9, 9, 10, 80, 80, 80]);
}

#[test]
fn a_version_is_corrected_in_place_but_never_in_a_stream() {
    let (timed, format) = (samples(3).pop().unwrap(), Format::default());
    let mut chunk = Chunk::new(0, format, 0);
    chunk.push(&timed, Usage::Unknown);
    let writer = || {
        let mut out = Cursor::new(b"before".to_vec());
        out.seek(io::SeekFrom::End(0)).unwrap();
        let mut writer = FileWriter::new(out, &Header::default(), format).unwrap();
        writer.write_chunk(&chunk).unwrap();
        writer
    };
    assert!(writer().finish().is_err());
    let out = writer().finish_seekable().unwrap();
    assert_eq!(out.position(), out.get_ref().len() as u64);
    let file = out.get_ref().strip_prefix(b"before").unwrap();
    assert!(file.starts_with(b"REDIS0012") && !file.ends_with(&[0; 8]));
    assert_eq!(load_on(1, file).unwrap().0.keys, 1);
}

#[test]
fn compression_and_the_checksum_can_be_turned_off() {
    let entries = [Entry::text(b"k", &[b'x'; 1000], None)];
    let [on, off] = formats().map(|format| file_of(&entries, format));
    assert!(on.len() < 200 && !on.ends_with(&[0; 8]));
    assert!(off.len() > 1000 && off.ends_with(&[0; 8]));
}

#[test]
fn short_strings_are_encoded_and_framed_without_allocation() {
    let values = [&b"12345"[..], b"short", &[b'x'; 300], b"neither short nor compressible"];
    let entries: Vec<_> = (0..).zip(values).map(|(n, v)| Entry::text(&[n], v, Some(1))).collect();
    let (file, mut chunk) =
        (file_of(&entries, Format::default()), Chunk::new(0, Format::default(), 4096));
    let mut reader = Reader::new(&file).unwrap();
    let used = allocation_counter::measure(|| {
        entries.iter().for_each(|entry| chunk.push(entry, Usage::IdleSeconds(9)));
        while reader.next_item().unwrap().is_some() {}
    });
    assert_eq!(used.count_total, 0);
}

#[test]
fn a_large_value_is_written_in_bounded_memory() {
    let (settings, element) = (&Settings::default(), b"0123456789".repeat(100));
    let mut list = List::default();
    (0..2000).for_each(|_| list.push_back(&element, settings));
    let entries =
        [Entry::new(b"l", list.into(), None), Entry::text(b"s", &element.repeat(2000), None)];
    for format in formats() {
        let used = allocation_counter::measure(|| {
            let mut writer = FileWriter::new(io::sink(), &Header::default(), format).unwrap();
            entries.iter().for_each(|entry| writer.write_entry(0, entry, Usage::Unknown).unwrap());
        });
        assert!(used.bytes_max < 512 << 10, "{used:?}");
    }
}

#[test]
fn a_failed_write_is_reported() {
    let mut room = [0; 100];
    let writer = FileWriter::new(&mut room[..], &Header::default(), Format::default());
    let mut writer = writer.unwrap();
    writer.write_entry(0, &samples(50)[3], Usage::Unknown).unwrap();
    assert!(writer.finish().is_err());
}

/// The entry that some requests leave at `k`.
fn built_by(requests: &str) -> Entry {
    let mut engine = crate::commands::standalone(1, Settings::default(), NOW_MS);
    requests.split("; ").for_each(|line| assert!(!engine.run(line).starts_with('-'), "{line}"));
    engine.shard.databases()[0].entries().iter().next().unwrap().copied(b"k")
}

/// The version of an entry's payload, and what that holds.
fn through_payload(entry: &Entry, format: Format) -> (u16, String) {
    let bytes = payload::dump_for(entry, format).unwrap();
    let payload = payload::Payload::open(&bytes).unwrap();
    (payload.version.number(), describe(&payload.entry(b"k", None, &Settings::default()).unwrap()))
}

#[test]
fn a_stream_takes_version_14_only_while_it_needs_it_and_the_receiver_has_it() {
    let read = "XADD k 1 f v; XADD k 2 f v; XGROUP CREATE k g 0; XREADGROUP GROUP g c STREAMS k >";
    let valkey = Format { dialect: Dialect::Valkey, ..Format::default() };
    for (then, version) in [
        ("XNACK k g FAIL IDS 2 2 1", 14),
        ("XNACK k g FAIL IDS 1 1; XACKDEL k g IDS 1 1", 11),
        ("XADD k IDMP p m * f v", 14),
        ("XCFGSET k IDMP-MAXSIZE 7", 14),
    ] {
        let entry = built_by(&format!("{read}; {then}"));
        assert_eq!(through_payload(&entry, Format::default()), (version, describe(&entry)));
        assert_eq!(through_payload(&entry, valkey).0, 11, "{then}");
    }
    let released = built_by(&format!("{read}; XNACK k g FAIL IDS 1 1"));
    let (version, held) = through_payload(&released, limited_to(12));
    assert!(
        version == 11 && held.contains("pending:1-0::0:1") && held.contains("consumer::0:None")
    );
}

#[test]
fn an_array_is_written_only_for_a_receiver_that_has_arrays() {
    let array = built_by("ARINSERT k a 1.5 -7 9223372036854775807 abcdefgh; ARSET k 99999999999 z");
    assert_eq!(through_payload(&array, Format::default()), (14, describe(&array)));
    for format in [limited_to(12), Format { dialect: Dialect::Valkey, ..Format::default() }] {
        let refusal = payload::dump_for(&array, format).unwrap_err().to_string();
        assert_eq!(refusal, "key \"k\" is an array, which only Redis 8.8 and later can load");
    }
}
