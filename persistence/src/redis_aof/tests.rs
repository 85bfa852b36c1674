//! Tests of reading and writing AOFs.

use pinion_engine::Entry;
use pinion_resp::write_request;
use tempfile::TempDir;

use super::*;
use crate::rdb::Format;
use crate::rdb::tests::file_of;

/// Commands are separated by commas. One that starts with `#` is an annotation.
fn resp(commands: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands.split(", ") {
        if command.starts_with('#') {
            bytes.extend(format!("{command}\r\n").bytes());
        } else {
            write_request(&mut bytes, command.split(' ').collect::<Vec<_>>());
        }
    }
    bytes
}

fn snapshot() -> Vec<u8> {
    file_of(&[Entry::text(b"k", b"v", None)], Format { checksum: false, ..Format::default() })
}

fn open(manifest: &str, files: &[(&str, &[u8])]) -> Result<RedisAof, Error> {
    let directory = TempDir::new().unwrap();
    let path = manifest_path(directory.path(), "aof");
    fs::write(&path, manifest).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    RedisAof::open_manifest(&path)
}

fn open_file(bytes: &[u8]) -> RedisAof {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    RedisAof::open_file(file.path()).unwrap()
}

/// All the commands, and where a torn tail starts.
fn read(aof: &RedisAof) -> Result<(Vec<u8>, Option<usize>), Error> {
    let (mut commands, mut bytes) = (aof.commands(), Vec::new());
    commands.by_ref().try_for_each(|run| run.map(|run| bytes.extend(run.bytes)))?;
    Ok((bytes, commands.torn_tail().map(|tail| tail.offset)))
}

#[test]
fn a_manifest_gives_the_base_and_then_the_increments() {
    let manifest = "# note\nfile one seq 1 type i startoffset 0\nfile gone seq 1 type h\n\
                    type b seq 2 file base\nfile empty seq 2 type i\nfile \"t\\x77 o\" seq 3 type i\n";
    let (one, two) = (resp("#TS:1, SET a 1"), resp("MULTI, #TS:2, SET b 2, EXEC"));
    let files = [("base", &snapshot()[..]), ("one", &one), ("empty", b""), ("tw o", &two)];
    let aof = open(manifest, &files).unwrap();
    assert_eq!(aof.snapshot().unwrap().1, snapshot());
    assert_eq!(read(&aof).unwrap(), (resp("SET a 1, MULTI, SET b 2, EXEC"), None));
    assert!(aof.commands().all(|run| run.unwrap().starts_file));
}

#[test]
fn a_bad_manifest_is_refused_with_its_line() {
    for (manifest, expected) in [
        ("", "line 1: the manifest lists no file"),
        ("file a seq 1", "line 1: a line needs `file`, `seq` and `type`"),
        ("file ../a seq 1 type b", "line 1: `file` is not a plain file name"),
        ("file a seq 1 type b\nfile a seq 2 type b", "line 2: there is a second base"),
        ("file a seq 2 type i\nfile a seq 1 type i", "line 2: the increments are out of order"),
        ("file a seq 1 type x", "line 1: `type` is not b, i or h"),
        ("file missing seq 1 type b", "missing: No such file or directory (os error 2)"),
    ] {
        let message = open(manifest, &[("a", b"")]).err().unwrap().to_string();
        assert!(message.ends_with(expected), "{message}");
    }
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_transactions() {
    let steps = ["SELECT 1", "MULTI, SET a 1, SET b 2, EXEC", "DEL a"].map(resp);
    let commands = steps.concat();
    for (preamble, zeros) in [(Vec::new(), 0), (snapshot(), 0), (snapshot(), 100)] {
        for len in 0..=commands.len() {
            let ends = (0..=steps.len()).map(|count| steps[..count].concat().len());
            let whole = ends.filter(|&end| end <= len).max().unwrap();
            let aof = open_file(&[&preamble, &commands[..len], &vec![0; zeros]].concat());
            let torn_at = (whole < len + zeros).then_some(preamble.len() + whole);
            assert_eq!(read(&aof).unwrap(), (commands[..whole].to_vec(), torn_at), "{len}");
            assert_eq!(aof.snapshot().map_or(0, |(_, bytes)| bytes.len()), preamble.len());
        }
    }
}

#[test]
fn long_files_come_in_runs_that_end_between_transactions() {
    let transaction = resp(&format!("MULTI, SET a {0}, SET b {0}, EXEC", "x".repeat(10_000)));
    let aof = open_file(&transaction.repeat(40));
    let runs: Vec<_> = aof.commands().map(Result::unwrap).collect();
    assert!(runs.len() > 1);
    assert!(runs.iter().all(|run| run.bytes.len().is_multiple_of(transaction.len())));
    assert!(runs.iter().all(|run| run.starts_file == (run.offset == 0)));
    assert!(read(&aof).unwrap().0 == transaction.repeat(40));
}

#[test]
fn damage_before_the_tail_is_an_error_with_file_and_offset() {
    let good = resp("DEL a");
    for (bad, expected) in [
        ([&[0; 9][..], &good].concat(), "no command starts here"),
        (b"*0\r\n".to_vec(), "a command is empty"),
        (resp("EXEC"), "MULTI and EXEC do not pair up"),
        (resp("MULTI, DEL a"), "the file is cut short, and is not the last"),
    ] {
        let files = [("one", &[&good[..], &bad].concat()[..]), ("two", &good)];
        let aof = open("file one seq 1 type i\nfile two seq 2 type i\n", &files).unwrap();
        let message = read(&aof).unwrap_err().to_string();
        assert!(message.ends_with(&format!("one: at byte 20: {expected}")), "{message}");
    }
    let cut = open("file base seq 1 type b\n", &[("base", &snapshot()[..30])]);
    assert!(matches!(cut, Err(Error::Snapshot { .. })));
}

#[test]
fn a_file_that_was_handled_as_text_is_refused_with_the_cause() {
    for commands in ["SET a 1, SET b 2", "#TS:1, SET a 1"] {
        let text = String::from_utf8(resp(commands)).unwrap();
        for (changed, expected) in [
            (text.replace("\r\n", "\n"), "a line ends in LF, not CRLF"),
            (text.replace("\r\n", "\r"), "a line ends in CR, not CRLF"),
            (text.replace("\n", "\r\n"), "a line ends in CR, not CRLF"),
            (text.replace("\r\n", " \r\n"), "a line ends in a space"),
            (format!("\u{feff}{text}"), "there is a byte order mark"),
        ] {
            let message = read(&open_file(changed.as_bytes())).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}

#[test]
fn edits_that_leave_no_doubt_change_nothing() {
    let one = resp("SET a 1");
    let files = [("one", &one[..]), ("two", &[&one[..], b"\n \r\n"].concat())];
    let manifest = "file one seq 1 type b\nfile two seq 1 type i\n";
    for manifest in [
        manifest.replace('\n', "\r"),
        manifest.replace('\n', "\r\n"),
        format!("\u{feff}{manifest}"),
    ] {
        assert_eq!(read(&open(&manifest, &files).unwrap()).unwrap(), (one.repeat(2), None));
    }
    let mixed = open(&manifest.replacen('\n', "\r", 1), &files).err().unwrap().to_string();
    assert!(mixed.ends_with("line 1: a line ends in CR, and others in LF"), "{mixed}");
}

#[test]
fn an_export_reads_back_and_is_never_overwritten() {
    let parent = TempDir::new().unwrap();
    let (directory, name) = (parent.path().join("out"), "my \"é\".aof");
    let export = || write_directory(&directory, name, |file| file.write_all(&snapshot()));
    export().unwrap();
    assert!(export().is_err());
    let aof = RedisAof::open_manifest(&manifest_path(&directory, name)).unwrap();
    assert_eq!(aof.snapshot().unwrap().1, snapshot());
}
