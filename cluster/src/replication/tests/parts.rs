//! The parts that the machines are made of.

use fastrand::Rng;
use pinion_resp::Value;

use super::{id, wire};
use crate::replication::backlog::BLOCK_BYTES;
use crate::replication::handshake::{Handshake, psync_request};
use crate::replication::*;

fn recording() -> History {
    let mut history = History::new(Rng::with_seed(1));
    history.start_recording();
    history
}

fn read_from(history: &History, offset: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while offset + (bytes.len() as u64) < history.offset() {
        history.read(offset + bytes.len() as u64, &mut bytes);
    }
    bytes
}

#[test]
fn the_backlog_keeps_its_size_and_what_a_reader_needs() {
    for seed in 0..20 {
        let (mut rng, mut history, mut model) = (Rng::with_seed(seed), recording(), Vec::new());
        let (size, mut reader) = (rng.u64(1..50_000), 0);
        for step in 0..40 {
            let len = rng.choice([0, 1, 100, BLOCK_BYTES, 3 * BLOCK_BYTES + 1]).unwrap();
            history.relay(&vec![step; len]);
            model.extend(vec![step; len]);
            reader = if rng.u8(..4) == 0 { rng.u64(reader..=history.offset()) } else { reader };
            history.trim(size, Some(reader));
            let needed = history.offset().saturating_sub(size).min(reader);
            let start = history.held().unwrap().start;
            assert!((start..start + BLOCK_BYTES as u64).contains(&needed), "seed {seed}");
            assert!(read_from(&history, reader) == model[reader as usize..], "seed {seed}");
        }
    }
}

#[test]
fn a_database_is_selected_only_for_a_reader_that_may_not_know_it() {
    let (mut history, set) = (recording(), wire(&["SET k v"]));
    for db in [0, 0, 2] {
        history.write(&set, db, db);
    }
    assert_eq!(history.branch().unwrap().db, 2);
    history.write(&set, 2, 2);
    let written = history.offset();
    history.signal(&["PING"]);
    let expected =
        ["SELECT 0", "SET k v", "SET k v", "SELECT 2", "SET k v", "SELECT 2", "SET k v", "PING"];
    assert_eq!(read_from(&history, 0), wire(&expected));
    assert_eq!(history.written_offset(), written);
}

#[test]
fn a_former_id_holds_only_up_to_the_promotion() {
    let mut history = History::new(Rng::with_seed(1));
    history.follow();
    history.restart_at(Position { id: id(1), offset: 100, db: 0 });
    history.relay(&[0; 20]);
    history.signal(&["PING"]);
    history.lead();
    history.write(&[0; 30], 0, 0);
    let (old, new, end) = (Some(id(1)), Some(history.id()), history.offset());
    for (id, next_byte, expected) in [
        (old, 101, Ok(100)),
        (old, 121, Ok(120)),
        (old, 122, Err(Unresumable::Ahead)),
        (old, 100, Err(Unresumable::Behind)),
        (new, end as i64 + 1, Ok(end)),
        (new, i64::MAX, Err(Unresumable::Ahead)),
        (new, i64::MIN, Err(Unresumable::Behind)),
        (Some(ReplicationId::default()), 101, Err(Unresumable::UnknownId)),
        (None, -1, Err(Unresumable::UnknownId)),
    ] {
        assert_eq!(history.resume(id, next_byte), expected, "{next_byte}");
    }
    history.forget_ids();
    assert_eq!([old, new].map(|id| history.resume(id, 121)), [Err(Unresumable::UnknownId); 2]);
}

#[test]
fn frames_end_outside_transactions_however_the_bytes_arrive() {
    let units: [&[&str]; 4] = [
        &["SET a MULTI"],
        &["multi", "select 3", "DEL a", "exec"],
        &["REPLCONF GETACK *"],
        &["SELECT 4"],
    ];
    let stream = wire(&units.concat());
    let ends = [1, 2, 3, 4].map(|count| 50 + wire(&units[..count].concat()).len() as u64);
    for step in 1..stream.len() {
        let (mut framer, mut input, mut history) =
            (Framer::starting_at(50), Vec::new(), recording());
        history.restart_at(Position { id: id(1), offset: 50, db: 1 });
        for piece in stream.chunks(step) {
            input.extend_from_slice(piece);
            let Some(frame) = framer.cut(&mut input).unwrap() else { continue };
            let start = history.offset();
            history.expect_selects(frame.selects);
            history.relay(&frame.bytes);
            let unit = ends.iter().position(|&end| end == history.offset()).expect("a boundary");
            assert_eq!(history.position().unwrap().db, [1, 3, 3, 4][unit]);
            assert_eq!(frame.wants_ack, start < ends[2] && unit >= 2);
        }
        assert_eq!(read_from(&history, 50), stream);
    }
    let junk = Framer::default().cut(&mut b"REDIS0011\r\n".to_vec());
    assert_eq!(junk, Err(StreamError::NotCommand));
}

#[test]
fn a_snapshot_ends_at_its_length_or_its_mark() {
    let (mark, snapshot) = ("m".repeat(MARK_LEN), "s".repeat(100));
    for (line, tail, left) in
        [("$100".into(), "rest", "rest"), (format!("$EOF:{mark}"), &*mark, "")]
    {
        for step in 1..150 {
            let mut transfer = Transfer::announced_by(&line).unwrap();
            let (mut unsent, mut input, mut received) =
                (format!("{snapshot}{tail}").into_bytes(), vec![], vec![]);
            loop {
                input.extend(unsent.drain(..step.min(unsent.len())));
                let (len, trailer_len) = transfer.take(&input);
                received.extend(input.drain(..len));
                if let Some(len) = trailer_len {
                    assert_eq!([&input[len..], &unsent].concat(), left.as_bytes());
                    break;
                }
            }
            assert_eq!(received, snapshot.as_bytes());
        }
    }
    for line in ["$-1", "$EOF:short", "-ERR no"] {
        assert!(Transfer::announced_by(line).is_err());
    }
}

#[test]
fn a_handshake_fails_only_on_what_it_needs() {
    let run = |replies: [&str; 6]| {
        let settings = Settings { password: Some("secret".into()), ..Settings::default() };
        let mut handshake = Handshake::start(&settings, None, &mut Vec::new());
        let parse = |line| Value::parse(format!("{line}\r\n").as_bytes()).unwrap().unwrap().0;
        replies.into_iter().map(parse).try_fold(None, |_, reply| handshake.handle_reply(&reply))
    };
    let bare = run(["+OK", "-NOPERM", "-ERR", "-ERR", "-ERR", "-NOPERM"]);
    assert_eq!(bare, Ok(Some(MasterFacts::default())));
    assert_eq!(run(["-WRONGPASS"; 6]), Err(HandshakeError::Auth("WRONGPASS".into())));
    assert!(matches!(
        run(["+OK", "-LOADING", "", "", "", ""]),
        Err(HandshakeError::Refused("PING", _))
    ));
}

#[test]
fn answers_and_positions_read_back() {
    let position = Position { id: id(1), offset: 9, db: 0 };
    assert_eq!(
        psync_request(Some(position), true),
        wire(&[&format!("PSYNC {} 10 FAILOVER", id(1))])
    );
    assert_eq!(psync_request(None, false), wire(&["PSYNC ? -1"]));
    for answer in
        [SyncAnswer::Full(position), SyncAnswer::Continue(Position { id: id(2), ..position })]
    {
        assert_eq!(SyncAnswer::parse(answer.to_line().trim_end(), Some(position)), Ok(answer));
    }
    for line in ["+CONTINUE", "+FULLRESYNC x 1", &format!("+FULLRESYNC {} -1", id(1)), "-ERR"] {
        assert!(SyncAnswer::parse(line, None).is_err(), "{line}");
    }
    assert_eq!(Position::from_record(&position.to_record()), Some(position));
    assert_eq!(Position::from_record(&[position.to_record(), wire(&["DEL k"])].concat()), None);
    let aux: Vec<_> =
        position.to_aux().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    assert_eq!((Position::from_aux(&aux), Position::from_aux(&aux[1..])), (Some(position), None));
}

#[test]
fn only_a_master_that_has_lost_its_data_is_refused() {
    let facts = |text: &str| MasterFacts::from_info(&text.replace(' ', "\r\n"));
    let (fresh, mut synced) = (Guard::default(), Guard::default());
    synced.note_sync(&facts("run_id:a"));
    let related = format!("role:master run_id:b master_replid2:{}", id(1));
    for (info, expected) in [
        ("role:master run_id:a", [true, false]),
        ("role:master run_id:b", [true, true]),
        ("role:master run_id:b db0:keys=1 master_started_empty:1", [false, true]),
        ("role:master run_id:b db0:keys=1 master_started_empty:0", [false, false]),
        (
            "role:master run_id:b db0:keys=1 rdb_last_load_keys_loaded:0 aof_enabled:0",
            [false, true],
        ),
        (
            "role:master run_id:b db0:keys=1 rdb_last_load_keys_loaded:0 aof_enabled:1",
            [false, false],
        ),
        ("role:slave run_id:b master_started_empty:1", [false, false]),
        (&related, [false, false]),
    ] {
        assert_eq!(
            [&fresh, &synced].map(|guard| guard.refuses(&facts(info), id(1))),
            expected,
            "{info}"
        );
    }
    synced.waive();
    assert!(!synced.refuses(&facts("role:master run_id:b"), id(1)));
    synced.note_sync(&facts("run_id:b"));
    assert!(synced.refuses(&facts("role:master run_id:c"), id(1)));
}

#[test]
fn a_master_shows_its_dialect() {
    for (info, dialect) in [
        ("redis_version:8.10.0", "redis"),
        ("redis_version:8.6.9", "other"),
        ("redis_version:9.0.0 valkey_version:9.1.0", "other"),
        ("redis_version:7.4.0 pinion_version:0.1.0", "pinion"),
        ("pinion_version:0.1.0 master_dialect:redis", "redis"),
        ("pinion_version:0.1.0 master_dialect:other", "other"),
        ("", "other"),
    ] {
        assert_eq!(MasterFacts::from_info(&info.replace(' ', "\r\n")).dialect.name(), dialect);
    }
}

#[test]
fn runs_that_are_kept_by_reference_read_as_those_that_are_copied() {
    let (mut backlog, mut stream) = (super::super::backlog::Backlog::starting_at(0), Vec::new());
    for (index, len) in [10, 5000, 0, 3 * BLOCK_BYTES, 200 * BLOCK_BYTES, 7].into_iter().enumerate()
    {
        let run = Vec::from_iter((stream.len()..).take(len).map(|at| (at % 251) as u8));
        stream.extend(&run);
        match index % 3 {
            1 => backlog.append_shared(run.into()),
            _ => backlog.append(&run),
        }
    }
    for start in [0, 9, 10, 5010, stream.len() - BLOCK_BYTES, stream.len()] {
        backlog.discard_before(start as u64);
        let mut read = Vec::new();
        while start + read.len() < stream.len() {
            backlog.read((start + read.len()) as u64, 3, &mut read);
        }
        assert!(read == stream[start..]);
        assert!(backlog.allocated_bytes() <= stream.len() - start + 2 * BLOCK_BYTES);
    }
}
