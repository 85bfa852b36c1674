//! The load generator against a small stand-in for a server.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use pinion_bench::load::{Generator, Limit, Load, fill};
use pinion_bench::table;
use pinion_resp::{Client, Value};

/// Answers PING itself, and every other command with what `reply` returns for its first argument.
/// An empty reply closes the connection.
fn serve(reply: impl FnMut(&str) -> &'static str + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, reply) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(reply)));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            stream.set_nodelay(true).unwrap();
            let (mut peer, reply) = (Client::new(stream), Arc::clone(&reply));
            thread::spawn(move || {
                while let Ok(Value::Array(words)) = peer.receive() {
                    let answer = |key: &Value| reply.lock().unwrap()(key.as_str().unwrap());
                    let text = words.get(1).map_or("+PONG\r\n", answer);
                    if text.is_empty() || peer.stream().write_all(text.as_bytes()).is_err() {
                        break;
                    }
                }
            });
        }
    });
    address
}

fn gets(pipeline: usize) -> Load<'static> {
    Load { connections: 1, ..Load::new(table::workload("get"), pipeline, 10) }
}

#[test]
fn filling_sends_each_serial_number_once() {
    let (sender, keys) = std::sync::mpsc::channel();
    let address = serve(move |key| {
        sender.send(key.to_owned()).unwrap();
        "+OK\r\n"
    });
    assert_eq!(fill(address, "SET k{serial} {value}", 5..1006, 8).unwrap().requests, 1001);
    let mut keys: Vec<String> = keys.try_iter().collect();
    keys.sort();
    assert_eq!(keys, (5..1006).map(|serial| format!("k{serial:012}")).collect::<Vec<_>>());
}

#[test]
fn error_replies_are_counted_and_fail_the_run() {
    let mut generator = Generator::connect(serve(|_| "-ERR no\r\n"), &gets(4)).unwrap();
    let outcome = generator.run(Limit::requests(10)).unwrap();
    let message = outcome.checked().err().unwrap().to_string();
    assert_eq!(message, "10 error replies, the first: ERR no");
}

#[test]
fn a_closed_connection_fails_the_run() {
    let mut generator = Generator::connect(serve(|_| ""), &gets(1)).unwrap();
    let message = generator.run(Limit::requests(10)).err().unwrap().to_string();
    assert_eq!(message, "the server closed a connection");
}

#[test]
fn a_stall_counts_against_every_request_that_was_due() {
    let mut stall = Some(Duration::from_millis(200));
    let address = serve(move |_| {
        thread::sleep(stall.take().unwrap_or_default());
        "$-1\r\n"
    });
    let mut generator =
        Generator::connect(address, &Load { rate: Some(1000.0), ..gets(1) }).unwrap();
    let outcome = generator.run(Limit::requests(100)).unwrap();
    assert_eq!((outcome.requests, outcome.replies.nulls), (100, 100));
    // Only the first request met the stall, but the last was due 100 ms before its end.
    assert!(outcome.latency_us(1.0) >= 100_000.0);
}

#[test]
fn a_fixed_rate_sends_no_more_than_is_due() {
    let load = Load { rate: Some(100.0), ..gets(2) };
    let mut generator = Generator::connect(serve(|_| ":1\r\n"), &load).unwrap();
    let outcome = generator.run(Limit::duration(Duration::from_millis(90))).unwrap();
    assert!(outcome.requests == 10 || outcome.fell_behind);
    assert!(outcome.elapsed >= Duration::from_millis(90));
}
