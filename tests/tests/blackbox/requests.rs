//! Requests that are malformed, huge, slow or cut short harm nobody else.

use std::io::Write;
use std::net::Shutdown;

use pinion_tests::{Connection, Server, Value};

use crate::backends::for_each_backend;

const MIB: usize = 1 << 20;

/// Expects this error and then a close. The server may close before it has read everything.
fn check_refused(mut client: Connection, bytes: &str, error: &str) {
    _ = client.stream().write_all(bytes.as_bytes());
    client.check_next(&format!("-ERR Protocol error: {error}"));
    client.check_closed();
}

#[test]
fn a_malformed_or_oversized_request_gets_an_error_and_a_close() {
    let endless = "1".repeat(200_000);
    let cases = [
        ("*x\r\n", "invalid multibulk length"),
        ("*3000000000\r\n", "invalid multibulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$x\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n$99999999999999999999\r\n", "invalid bulk length"),
        ("SET k \"open\r\n", "unbalanced quotes in request"),
        (&endless, "too big inline request"),
        (&format!("*{endless}"), "too big mbulk count string"),
        (&format!("*1\r\n${endless}"), "too big bulk count string"),
    ];
    for_each_backend(|setup| {
        let server = setup.start();
        let mut bystander = server.connect();
        for (bytes, error) in cases {
            println!("expecting {error}");
            check_refused(server.connect(), bytes, error);
            bystander.check("PING", "+PONG");
        }
    });
}

#[test]
fn requests_before_a_malformed_one_run_and_those_after_it_do_not() {
    for_each_backend(|setup| {
        let server = setup.start();
        let mut client = server.connect();
        client.send_bytes("MSET a 1 b 1\r\n*x\r\nDEL a b\r\n");
        client.check_next("+OK");
        check_refused(client, "", "invalid multibulk length");
        server.connect().check("EXISTS a b", "2");
    });
}

#[test]
fn proto_max_bulk_len_bounds_an_argument() {
    for_each_backend(|setup| {
        let server = setup.set("proto-max-bulk-len", "1mb").start();
        let mut client = server.connect();
        assert_eq!(
            client.call_words(&["APPEND", "k", &"x".repeat(MIB)]).as_integer(),
            Some(1 << 20)
        );
        check_refused(
            client,
            &format!("*2\r\n$3\r\nGET\r\n${}\r\n", MIB + 1),
            "invalid bulk length",
        );
    });
}

#[test]
fn a_client_that_has_not_authenticated_may_send_only_small_requests() {
    for_each_backend(|setup| {
        let server = setup.set("requirepass", "secret").start();
        check_refused(server.connect(), "*11\r\n", "unauthenticated multibulk length");
        check_refused(server.connect(), "*1\r\n$16385\r\n", "unauthenticated bulk length");
    });
}

#[test]
fn a_request_may_be_cut_at_any_byte() {
    let requests = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\na\r\nb\r\n\r\n*0\r\nGET \"k\"\n";
    for_each_backend(|setup| {
        let server = setup.start();
        let mut client = server.connect();
        for cut in 0..requests.len() {
            // The answer to PING shows that the server has read the first part.
            client.send_bytes([b"PING\r\n", &requests[..cut]].concat());
            client.check_next("+PONG");
            client.send_bytes(&requests[cut..]);
            client.check_next("+OK");
            client.check_next(r#""a\r\nb""#);
        }
    });
}

/// Opens a connection and leaves it in the middle of a request, which the server has read.
fn stall(server: &Server, start_of_request: &str) -> Connection {
    let mut client = server.connect();
    client.send_bytes(format!("PING\r\n{start_of_request}"));
    client.check_next("+PONG");
    client
}

/// The size of its address space, and how much of that is resident.
fn memory_bytes(server: &mut Server) -> [usize; 2] {
    let status = server.process().inspect().status().unwrap();
    [status.vmsize, status.vmrss].map(|kib| kib.unwrap() as usize * 1024)
}

#[test]
fn a_declared_length_allocates_nothing() {
    for_each_backend(|setup| {
        let mut server = setup.start();
        let before = memory_bytes(&mut server);
        let declarations = ["*2\r\n$4\r\nECHO\r\n$500000000\r\nx", "*2000000000\r\n$4\r\nMGET\r\n"];
        let _clients: Vec<_> = declarations.repeat(20).iter().map(|d| stall(&server, d)).collect();
        server.connect().check("PING", "+PONG");
        // The clients have declared over 10 GB. An allocator may reserve a few for itself.
        let after = memory_bytes(&mut server);
        assert!(after[0] < before[0] + 4096 * MIB);
        assert!(after[1] < before[1] + 100 * MIB);
    });
}

#[test]
fn clients_that_stall_in_a_request_delay_nobody() {
    for_each_backend(|setup| {
        let server = setup.start();
        let mut stalled: Vec<_> =
            (0..300).map(|_| stall(&server, "*2\r\n$4\r\nINCR\r\n$1")).collect();
        server.connect().check("MSET a 0 b 0", "+OK");
        for (client, count) in stalled.iter_mut().zip(1..) {
            client.send_bytes("\r\na\r\n");
            assert_eq!(client.receive(), Value::Integer(count));
        }
    });
}

#[test]
fn a_client_that_does_not_read_delays_nobody_and_loses_nothing() {
    const REPLIES: usize = 40;
    for_each_backend(|setup| {
        let server = setup.start();
        let (mut idle, value) = (server.connect(), "x".repeat(MIB));
        idle.call_words(&["SET", "a", &value]);
        idle.send_bytes("GET a\r\n".repeat(REPLIES));
        idle.stream().peek(&mut [0]).unwrap();
        for _ in 0..20 {
            server.connect().check("MSET b 1 c 1 d 1", "+OK");
        }
        for _ in 0..REPLIES {
            assert!(idle.receive().as_str() == Some(&value));
        }
    });
}

#[test]
fn a_pipeline_written_whole_before_any_read_is_answered() {
    const REQUESTS: usize = 4000;
    for_each_backend(|setup| {
        let server = setup.start();
        let (mut client, text) = (server.connect(), "x".repeat(5000));
        (0..REQUESTS).for_each(|_| client.client().send(&["ECHO", &text]));
        (0..REQUESTS).for_each(|_| assert!(client.receive().as_str() == Some(&text)));
    });
}

#[test]
fn a_client_that_closes_its_sending_side_gets_its_replies() {
    for_each_backend(|setup| {
        let server = setup.start();
        let mut client = server.connect();
        client.send_bytes("INCR a\r\nINCR b\r\n".repeat(1000) + "*2\r\n$4\r\nINCR\r\n$1\r\na");
        client.stream().shutdown(Shutdown::Write).unwrap();
        for count in (1..=1000).flat_map(|count| [count; 2]) {
            assert_eq!(client.receive(), Value::Integer(count));
        }
        client.check_closed();
        server.connect().check("GET a", r#""1000""#);
    });
}

#[test]
fn clients_that_vanish_with_replies_pending_are_forgotten() {
    for_each_backend(|setup| {
        let server = setup.start();
        let mut observer = server.connect();
        observer.call_words(&["SET", "a", &"x".repeat(MIB)]);
        for _ in 0..20 {
            server.connect().send_bytes("GET a\r\nRENAME b c\r\n".repeat(8));
        }
        observer.wait_for_info("connected_clients", 1);
    });
}

#[test]
fn requests_of_any_mix_of_sizes_arrive_whole_and_in_order() {
    for_each_backend(|setup| {
        let server = setup.start();
        for (seed, limit) in [(1, "0"), (2, "200mb")] {
            let (mut client, mut rng) = (server.connect(), fastrand::Rng::with_seed(seed));
            client.run(&format!("CONFIG SET maxmemory {limit}"));
            let mut values = Vec::new();
            for number in 0..150 {
                let len = rng.choice([1, 3000, 16 << 10, 32 << 10, 70_000, MIB / 2]).unwrap();
                let value = number.to_string() + &"v".repeat(len - rng.usize(..len.min(80)));
                client.client().send(&["SET", "k", &value, "GET"]);
                values.push(value);
            }
            client.send("GETDEL k");
            assert_eq!(client.receive(), Value::Null);
            for value in values {
                assert!(client.receive().as_bytes() == Some(value.as_bytes()), "seed {seed}");
            }
        }
    });
}
