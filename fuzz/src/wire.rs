//! RESP in both directions, and what a master sends its replica.

use pinion_cluster::replication::{
    Action, Effects, Endpoint, EpochAction, FeedProgress, Framer, Generation, Introduction,
    LinkAction, MasterFacts, Position, Replicator, Settings, SnapshotFacts, SyncAnswer, Transfer,
};
use pinion_resp::number::{format_f64, parse_f64, parse_i64};
use pinion_resp::{
    Limits, Opening, OwnedRequest, Parsed, Parser, ProtocolError, Request, Value, frame_len,
    parse_word,
};

use crate::parts;

const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, authenticated: true };

/// A stream means the same however it is cut into reads, and on the fast path.
pub fn request(input: &[u8]) {
    let whole = read_requests(input, usize::MAX);
    for read_len in [1, 7] {
        assert_eq!(read_requests(input, read_len), whole);
    }
    if let Some(request) = read_from_opening(input) {
        assert_eq!(whole[0], Ok(request));
    }
    whole.iter().flatten().flat_map(|request| request.as_request().iter()).for_each(numbers);
}

fn read_from_opening(input: &[u8]) -> Option<OwnedRequest> {
    let opening = Opening::of(input)?;
    assert!(opening.starts(input));
    let (mut spans, mut at) = (vec![opening.name(0)], opening.byte_len());
    for _ in 1..opening.word_count() {
        let (span, next) = parse_word(input, at, LIMITS)?;
        spans.push(span);
        at = next;
    }
    Some(Request::new(input, &spans).to_owned())
}

fn read_requests(stream: &[u8], read_len: usize) -> Vec<Result<OwnedRequest, ProtocolError>> {
    let (mut parser, mut requests) = (Parser::default(), Vec::new());
    let (mut start, mut arrived) = (0, 0);
    loop {
        let (mut spans, mut scratch) = (Vec::new(), Vec::new());
        let parsed = parser.parse(&stream[..arrived], start, LIMITS, &mut spans, &mut scratch);
        let (bytes, end) = match parsed {
            Ok(Parsed::Request { end }) => (Some(stream), end),
            Ok(Parsed::Inline { end }) => (Some(&scratch[..]), end),
            Ok(Parsed::Empty { end }) => (None, end),
            Ok(Parsed::Incomplete) if arrived == stream.len() => return requests,
            Ok(Parsed::Incomplete) => {
                arrived += read_len.min(stream.len() - arrived);
                continue;
            }
            Err(error) => return [requests, vec![Err(error)]].concat(),
        };
        requests.extend(bytes.map(|bytes| Ok(Request::new(bytes, &spans).to_owned())));
        start = end;
    }
}

fn numbers(word: &[u8]) {
    if let Some(integer) = parse_i64(word) {
        assert_eq!(integer.to_string().as_bytes(), word);
    }
    if let Some(double) = parse_f64(word) {
        assert_eq!(parse_f64(format_f64(double).as_ref()), Some(double));
    }
}

/// A reply is read from exactly the bytes that frame it.
pub fn reply(input: &[u8]) {
    let Ok(Some((value, len))) = Value::parse(input) else { return };
    assert_eq!(frame_len(&input[..len - 1]), Ok(None));
    let (again, _) = Value::parse(&input[..len]).unwrap().unwrap();
    assert_eq!(again.to_string(), value.to_string());
}

/// The parts are INFO, the answer to PSYNC, the snapshot's announcement, and all that follows.
pub fn replication(input: &[u8]) {
    let [info, answer, announcement, stream] = parts(input);
    MasterFacts::from_info(&String::from_utf8_lossy(info));
    as_master(answer, announcement, stream);
    let greeted = format!("{}${}\r\n", "+OK\r\n".repeat(4), info.len());
    as_replica(&[greeted.as_bytes(), info, answer, announcement, stream]);
    let position = Position::from_record(stream);
    if let Ok(answer) = SyncAnswer::parse(&String::from_utf8_lossy(answer), position) {
        answer.to_line();
    }
    if let Ok(mut transfer) = Transfer::announced_by(&String::from_utf8_lossy(announcement)) {
        let (taken, dropped) = transfer.take(stream);
        assert!(taken + dropped.unwrap_or(0) <= stream.len());
    }
    let (mut framer, mut pending, mut framed) = (Framer::starting_at(0), Vec::new(), Vec::new());
    for read in stream.chunks(13) {
        pending.extend(read);
        let Ok(frame) = framer.cut(&mut pending) else { return };
        framed.extend(frame.into_iter().flat_map(|frame| frame.bytes));
    }
    assert_eq!([framed, pending].concat(), stream);
}

fn replicator(master: Option<Endpoint>) -> Replicator {
    let mut replicator = Replicator::new(Settings::default(), 0, |bytes, _| Some(bytes.into()));
    replicator.handle_loaded(None, false);
    replicator.follow(master);
    replicator
}

fn release(replicator: &mut Replicator) {
    while let Some(action) = replicator.poll_epoch_action() {
        if let EpochAction::AfterRelease(transition) = action {
            replicator.handle_released(transition);
        }
    }
}

/// `bytes` are both the effects that are put in an old replica's words, and what that replica sends.
fn as_master(option: &[u8], value: &[u8], bytes: &[u8]) {
    let (mut master, mut introduction) = (replicator(None), Introduction::default());
    drop(introduction.take_option(b"listening-port", b"1"));
    drop(introduction.take_option(option, value));
    master.admit(&introduction).unwrap();
    release(&mut master);
    master.handle_replica(0, introduction, "host".into());
    master.handle_probed(0, Generation::Redis5_0);
    master.handle_effects(Effects { bytes, ..Effects::default() });
    master.handle_replica_bytes(0, bytes);
}

/// A link gets `lines`, and must come to want more, or to hang up.
fn as_replica(lines: &[&[u8]; 5]) {
    let mut replica = replicator(Some(Endpoint { host: "host".into(), port: 1 }));
    release(&mut replica);
    let mut link = std::iter::from_fn(|| replica.poll_action())
        .find_map(|action| if let Action::StartLink(link) = action { Some(link) } else { None })
        .unwrap();
    let bytes = [lines[0], &lines[1..].join(&b"\r\n"[..])].concat();
    let (mut reads, mut applied_bytes) = (bytes.chunks(13), 0);
    loop {
        match link.next_action(&mut replica) {
            LinkAction::Receive => match reads.next() {
                Some(read) => link.handle_bytes(read),
                None => return,
            },
            LinkAction::HangUp => return,
            LinkAction::LoadSnapshot => link.handle_snapshot(SnapshotFacts::default()),
            LinkAction::GoUp(synced) => replica.handle_link_up(synced),
            LinkAction::Apply(bytes) => {
                replica.handle_relayed(&bytes);
                applied_bytes += bytes.len() as u64;
                link.handle_progress(FeedProgress { applied_bytes, synced_bytes: None });
            }
            _ => {}
        }
        release(&mut replica);
    }
}
