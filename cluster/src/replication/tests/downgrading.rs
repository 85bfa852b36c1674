//! Telling a server's age, and the words that it is then sent.

use super::wire;
use crate::replication::Generation::{self, *};
use crate::replication::downgrade::rewrite;

fn rewritten(reader: Generation, lines: &[&str]) -> Result<Vec<u8>, String> {
    rewrite(&wire(lines), reader, |payload, _| (payload == b"new").then(|| "old".into()))
}

#[test]
fn a_generation_shows_in_a_version_and_in_unknown_commands() {
    for (version, generation) in [
        ("5.0.14", Redis5_0),
        ("6.0.20", Redis5_0),
        ("6.2.6", Redis6_2),
        ("7.0.15", Redis7_0),
        ("7.2.4", Redis7_2),
        ("8.6.1", Redis7_2),
        ("8.8.0", Current),
        ("10.0.0", Current),
        ("", Current),
    ] {
        assert_eq!(Generation::from_version(version), generation, "{version}");
        let errors = Generation::PROBES.map(|(_, since)| match since <= generation {
            true => "ERR wrong number of arguments".into(),
            false => "ERR unknown command `X`".into(),
        });
        assert_eq!(Generation::from_probes(&errors), generation);
    }
}

#[test]
fn effects_are_put_in_older_words() {
    let cases: [(Generation, &[&str], &[&str]); 13] = [
        (Redis6_2, &["SET k v PXAT 9", "bf.add f x"], &["SET k v PXAT 9", "bf.add f x"]),
        (Redis5_0, &["SET k v PXAT 9"], &["MULTI", "SET k v", "PEXPIREAT k 9", "EXEC"]),
        (
            Redis5_0,
            &["MULTI", "SET k v PXAT 9", "EXEC"],
            &["MULTI", "SET k v", "PEXPIREAT k 9", "EXEC"],
        ),
        (Redis5_0, &["LPOP l 2", "RPOP l 2"], &["LTRIM l 2 -1", "LTRIM l 0 -3"]),
        (Redis5_0, &["LMOVE a b RIGHT LEFT", "ZADD z 1 GT"], &["RPOPLPUSH a b", "ZADD z 1 GT"]),
        (Redis5_0, &["XGROUP CREATECONSUMER s g c", "SPUBLISH c m"], &[]),
        (
            Redis6_2,
            &["XGROUP CREATE s g 0 MKSTREAM ENTRIESREAD 1"],
            &["XGROUP CREATE s g 0 MKSTREAM"],
        ),
        (Redis6_2, &["XSETID s 1-1 ENTRIESADDED 3"], &["XSETID s 1-1"]),
        (Redis7_0, &["XGROUP SETID s g 0 ENTRIESREAD 1"], &["XGROUP SETID s g 0 ENTRIESREAD 1"]),
        (Redis7_2, &["XIDMPRECORD s p m 1-1", "XCFGSET s IDMP-MAXSIZE 1"], &[]),
        (Redis7_2, &["XTRIM s MINID = 3-1 ACKED", "XDEL s 3-0"], &["XDEL s 3-0"]),
        (Redis7_2, &["HPEXPIREAT h 9 FIELDS 1 f"], &["HPEXPIREAT h 9 FIELDS 1 f"]),
        (Redis7_0, &["RESTORE k 0 new REPLACE"], &["RESTORE k 0 old REPLACE"]),
    ];
    for (reader, effects, expected) in cases {
        assert_eq!(rewritten(reader, effects), Ok(wire(expected)), "{effects:?}");
    }
}

#[test]
fn released_entries_go_to_a_nameless_consumer() {
    let words = "XCLAIM s g  0 1-1 2-1 TIME 0 RETRYCOUNT 3 FORCE JUSTID".split(' ');
    let mut claim = Vec::new();
    pinion_resp::write_request(&mut claim, words.collect::<Vec<_>>());
    assert_eq!(
        rewritten(Redis7_2, &["XNACK s g FAIL IDS 2 1-1 2-1 RETRYCOUNT 3 FORCE"]),
        Ok(claim)
    );
}

#[test]
fn an_effect_with_no_older_words_is_named() {
    for (reader, effect) in [
        (Redis5_0, "COPY a b"),
        (Redis5_0, "LMOVE a b LEFT LEFT"),
        (Redis5_0, "ZADD z CH gt 1 m"),
        (Redis6_2, "FUNCTION FLUSH"),
        (Redis7_0, "HPEXPIREAT h 9 FIELDS 1 f"),
        (Redis7_0, "RESTORE k 0 fields"),
        (Redis7_2, "ARSET a 0 x"),
    ] {
        let name = effect.split(' ').next().unwrap();
        assert_eq!(rewritten(reader, &["SET k v", effect]), Err(name.into()));
    }
}
