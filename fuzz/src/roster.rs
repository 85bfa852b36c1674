//! What nodes and voters of a roster tell each other, and what they save.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use pinion_cluster::replication::{self, Conditions, EpochAction, Replicator, Settings};
use pinion_cluster::roster::{
    Action, Answer, Greeting, Identity, LogState, Mode, Offer, Poll, Request, Restored, Voter,
};

use crate::parts;

const NAME: &str = "voter";

/// A copy's identity, a voter's file, and messages. A server and the voter then talk to each other.
pub fn messages(input: &[u8]) {
    let [identity, file, messages] = parts(input).map(String::from_utf8_lossy);
    let mut voter = Voter::load(&file, NAME, 0).unwrap_or_else(|_| Voter::new(NAME, 0));
    let mut server = start(read(&identity));
    let mut poll = Poll {
        voter: voter.id(),
        name: "a:1".into(),
        patience_ms: 1000,
        wait_ms: 1000,
        peers: Vec::new(),
        answer: None,
    };
    for line in messages.lines() {
        read::<Offer>(line);
        read::<Greeting>(line);
        read::<Answer>(line).into_iter().for_each(|answer| server.handle_answer(answer));
        read::<Poll>(line).inspect(|_| server.handle_poll(1, line).unwrap());
        read::<Request>(line).into_iter().for_each(|it| drop(voter.handle("m", it, true, 0)));
    }
    for step in 0..16 {
        let now_ms = step * 500;
        server.set_time(now_ms);
        server.handle_poll(0, &poll.to_string()).unwrap();
        poll.answer = advance(&mut server).map(|request| voter.handle("m", request, true, now_ms));
    }
    let file = voter.to_file();
    assert_eq!(Voter::load(&file, NAME, 0).map(|loaded| loaded.to_file()), Ok(file));
}

/// Whatever can be read is read the same after it has been written.
fn read<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value));
    Some(value)
}

fn start(identity: Option<Identity>) -> Replicator {
    let settings = Settings { safe_failover: Mode::Auto, ..Settings::default() };
    let mut server = Replicator::new(settings, 0, |_, _| None);
    server.restore(Restored { identity, may_have_lost_data: false, is_marked: true });
    server.handle_log(LogState::Whole);
    server.handle_loaded(None, false);
    server
}

/// Does what the server asks for, and returns its request to the voter.
fn advance(server: &mut Replicator) -> Option<Request> {
    server.tick(Conditions::default());
    server.update();
    while let Some(action) = server.poll_epoch_action() {
        if let EpochAction::AfterRelease(transition) = action {
            server.handle_released(transition);
        }
    }
    let mut request = None;
    while let Some(action) = server.poll_action() {
        match action {
            replication::Action::Roster(Action::Save(_)) => server.handle_identity_saved(),
            replication::Action::Roster(Action::AnswerPoll(0, text)) => request = read(&text),
            _ => {}
        }
    }
    request
}
