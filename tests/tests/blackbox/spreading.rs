//! Connections gather on few threads and spread again, and their clients notice nothing.

use pinion_tests::{Connection, wait_until};

use crate::backends::for_each_backend;

fn thread_of(client: &mut Connection) -> usize {
    let info = client.text("CLIENT INFO");
    let thread = info.split_whitespace().find_map(|field| field.strip_prefix("io-thread="));
    thread.expect(&info).parse().unwrap()
}

fn gather(client: &mut Connection) {
    wait_until("it has moved to the first thread", || thread_of(client) == 0);
}

#[test]
fn a_connection_keeps_its_state_as_it_moves() {
    for_each_backend(|setup| {
        let server = setup.start();
        let (first, second) = (&mut server.connect(), &mut server.connect());
        let (mover, other) = if thread_of(first) == 1 { (first, second) } else { (second, first) };
        let id = mover.integer("CLIENT ID");
        mover.pipeline(["CLIENT SETNAME mover", "SELECT 3", "WATCH k"]);
        gather(mover);

        mover.pipeline(["MULTI", "SET k 1"]);
        other.pipeline(["SELECT 3", "SET k 2", "CONFIG SET io-threads-always-active yes"]);
        assert_eq!(other.info_number("active_threads"), 2);
        mover.check("EXEC", "nil[]");
        wait_until("it has gone home", || thread_of(mover) == 1);
        mover.check("GET k", "\"2\"");
        mover.check("CLIENT GETNAME", "\"mover\"");

        other.run("CONFIG SET io-threads-always-active no");
        gather(mover);
        mover.send("BLPOP list 0");
        other.wait_for_info("blocked_clients", 1);
        other.run("RPUSH list a");
        mover.check_next(r#"["list", "a"]"#);
        other.check(&format!("CLIENT KILL ID {id}"), "1");
        mover.check_closed();
        other.wait_for_info("connected_clients", 1);
    });
}

#[test]
fn listeners_get_their_messages_wherever_they_are() {
    for_each_backend(|setup| {
        let server = setup.start();
        let mut clients: Vec<_> = (0..6).map(|_| server.connect()).collect();
        clients.retain_mut(|client| thread_of(client) == 1);
        let [subscriber, target, reader] = &mut clients[..] else { panic!("they are not spread") };
        target.run("HELLO 3");
        gather(subscriber);
        gather(target);
        subscriber.run("SUBSCRIBE news");
        reader.run(&format!("CLIENT TRACKING ON REDIRECT {}", target.integer("CLIENT ID")));
        reader.pipeline(["GET k", "CONFIG SET io-threads-always-active yes"]);
        subscriber.run("PING");
        target.run("PING");
        reader.pipeline(["SET k 1", "PUBLISH news hello"]);
        subscriber.check_next(r#"["message", "news", "hello"]"#);
        assert!(target.receive().to_string().contains(r#""invalidate", ["k"]"#));
    });
}

#[test]
fn a_busy_thread_wakes_another() {
    let server = pinion_tests::Setup::pinion(2).start();
    let client = &mut server.connect();
    wait_until("both threads are active", || {
        client.run("EVAL \"for i = 1, 1e7 do end\" 0");
        client.info_number("active_threads") == 2
    });
    wait_until("one thread is enough again", || client.info_number("active_threads") == 1);
}
