//! The limits on clients and on their buffers.

use std::io::Write;
use std::time::Duration;

use pinion_tests::{Connection, Value, wait_for, wait_until};

use crate::backends::for_each_backend;

const MIB: usize = 1 << 20;

/// Reads whatever replies were already on their way, and expects a close after them.
fn count_replies_until_closed(client: &mut Connection) -> usize {
    let count = std::iter::from_fn(|| client.try_receive().ok()).count();
    client.check_closed();
    count
}

#[test]
fn maxclients_counts_the_clients_of_all_cores() {
    for_each_backend(|setup| {
        let server = setup.set("maxclients", 5).start();
        let admit = || {
            wait_for("a client is admitted", || {
                let mut client = server.connect();
                let reply = client.try_call("PING");
                reply.is_ok_and(|reply| reply.as_error().is_none()).then_some(client)
            })
        };
        let mut clients: Vec<_> = (0..5).map(|_| admit()).collect();
        for _ in 0..4 {
            let mut extra = server.connect();
            extra.check_next("-ERR max number of clients reached");
            extra.check_closed();
        }
        assert!(clients[0].info_number("rejected_connections") >= 4);
        clients.pop();
        admit().check("PING", "+PONG");
    });
}

#[test]
fn a_request_past_the_query_buffer_limit_closes_its_connection() {
    for_each_backend(|setup| {
        let server = setup.set("client-query-buffer-limit", "1mb").start();
        let mut client = server.connect();
        let start = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${}\r\n", 4 * MIB);
        // The server may close before it has read everything.
        _ = client.stream().write_all((start + &"x".repeat(3 * MIB)).as_bytes());
        count_replies_until_closed(&mut client);
        let mut observer = server.connect();
        observer.check("EXISTS k", "0");
        assert_eq!(observer.info_number("client_query_buffer_limit_disconnections"), 1);
    });
}

#[test]
fn a_client_without_the_password_cannot_pile_up_replies_or_requests() {
    for_each_backend(|setup| {
        let server = setup.with_password("secret").start();
        let mut operator = server.connect();
        operator.run("AUTH secret");
        let requests = "GET k\r\n".repeat(MIB / 8);

        let mut deaf = server.connect();
        assert!((0..32).any(|_| deaf.stream().write_all(requests.as_bytes()).is_err()));
        assert_eq!(operator.info_number("client_output_buffer_limit_disconnections"), 1);

        // RESET logs a client out, and what it has asked for before is still due.
        operator.run(&format!("SETRANGE k {} x", 16 * MIB));
        let mut leaving = server.connect();
        leaving.send_bytes("AUTH secret\r\nGET k\r\nRESET\r\n");
        leaving.check_next("+OK");
        assert_eq!(leaving.receive().as_bytes().unwrap().len(), 16 * MIB + 1);
        leaving.check_next("+RESET");

        // A pause holds AUTH too. What follows that stays in the kernel, whose buffers are bounded.
        let mut paused = server.connect();
        operator.run("CLIENT PAUSE 600000 ALL");
        paused.send("AUTH wrong");
        paused.stream().set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        assert!((0..64).any(|_| paused.stream().write_all(requests.as_bytes()).is_err()));
    });
}

#[test]
fn a_transaction_counts_towards_the_query_buffer_limit() {
    for_each_backend(|setup| {
        let server = setup.set("client-query-buffer-limit", "1mb").start();
        let (mut client, value) = (server.connect(), "x".repeat(MIB / 8));
        client.run("MULTI");
        let queued = (0..32).take_while(|_| {
            let reply = client.client().call(&["SET", "k", &value]);
            reply.is_ok_and(|reply| reply.as_error().is_none())
        });
        assert!(queued.count() < 32);
        client.check_closed();
    });
}

#[test]
fn a_reply_past_the_output_buffer_limit_closes_its_connection() {
    const REQUESTS: usize = 64;
    for_each_backend(|setup| {
        let server = setup.set("client-output-buffer-limit", "normal 2mb 0 0").start();
        let (mut client, mut observer) = (server.connect(), server.connect());
        client.call_words(&["SET", "k", &"x".repeat(MIB)]);
        client.send(&format!("MGET{}", " k".repeat(REQUESTS)));
        observer.wait_for_info("client_output_buffer_limit_disconnections", 1);
        assert_eq!(count_replies_until_closed(&mut client), 0);
    });
}

/// Publishes to a subscriber that never reads, until the server drops it.
fn check_slow_subscriber_is_dropped(limit: &str, most_messages: usize) {
    for_each_backend(|setup| {
        let server = setup.set("client-output-buffer-limit", limit).start();
        let (mut subscriber, mut publisher) = (server.connect(), server.connect());
        subscriber.run("SUBSCRIBE news");
        let message = "x".repeat(MIB / 4);
        let mut publish = |text| publisher.call_words(&["PUBLISH", "news", text]);
        let delivered =
            (0..most_messages).take_while(|_| publish(&message) == Value::Integer(1)).count();
        wait_until("the subscriber is dropped", || publish("") == Value::Integer(0));
        assert!(count_replies_until_closed(&mut subscriber) < delivered);
    });
}

#[test]
fn a_subscriber_is_dropped_at_its_hard_limit() {
    check_slow_subscriber_is_dropped("pubsub 2mb 0 0", 200);
}

#[test]
fn a_subscriber_is_dropped_after_its_time_over_the_soft_limit() {
    check_slow_subscriber_is_dropped("pubsub 0 1mb 1", 100);
}

#[test]
fn an_idle_client_times_out_but_a_blocked_or_subscribed_one_does_not() {
    for_each_backend(|setup| {
        let server = setup.set("timeout", 1).start();
        let (mut waiter, mut subscriber) = (server.connect(), server.connect());
        waiter.send("BLPOP q 0");
        subscriber.run("SUBSCRIBE news");
        server.connect().check_closed();
        let mut client = server.connect();
        client.check("PUBLISH news x", "1");
        client.run("RPUSH q x");
        waiter.check_next(r#"["q", "x"]"#);
    });
}
