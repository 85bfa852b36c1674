//! Sending, receiving, waking and waiting.

use std::io::Write;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use pinion_net::Backend;

use crate::fixture::{Fixture, LARGE_BYTES, pattern, read_exactly, write_in_background};

on_both_backends!(
    a_reply_is_sent_by_a_turn_that_goes_on_waiting,
    a_wake_up_is_kept_for_one_turn,
    large_output_arrives_in_order_and_reports_drained,
    drained_is_reported_without_output,
    large_input_arrives_in_order,
    paused_reading_loses_nothing,
    pulled_and_reported_input_keep_their_order,
    a_half_closed_peer_that_does_not_read_causes_no_spin,
    a_flood_does_not_starve_others,
);

fn a_reply_is_sent_by_a_turn_that_goes_on_waiting(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, mut peer) = net.connect();
    peer.write_all(b"ping").unwrap();
    net.until(|net| net.received(conn) == b"ping");

    net.reactor.output(conn).extend(b"pong");
    assert_eq!(net.reactor.unsent(conn), 4);
    let (start, timeout) = (Instant::now(), Duration::from_millis(30));
    net.turn(timeout);
    assert!(start.elapsed() >= timeout, "the send ended the wait");
    assert_eq!(net.reactor.unsent(conn), 0);
    assert_eq!(read_exactly(peer, 4), b"pong");
}

fn a_wake_up_is_kept_for_one_turn(backend: Backend) {
    let mut net = Fixture::new(backend);
    for _ in 0..3 {
        net.waker.wake();
        net.reactor.turn(None, |event| panic!("{event:?}")).unwrap();
        net.assert_rests();
    }
    assert_eq!(net.serve(|| 7), 7);
}

fn large_output_arrives_in_order_and_reports_drained(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, peer) = net.connect();
    let bytes = pattern(LARGE_BYTES);
    for piece in bytes.chunks(3_000_001) {
        net.reactor.output(conn).extend(piece);
        net.turn(Duration::ZERO);
    }
    net.reactor.notify_drained(conn);
    net.assert_rests();
    assert!(net.reactor.unsent(conn) > 0 && net.seen.drained.is_empty());

    assert!(net.serve(move || read_exactly(peer, LARGE_BYTES)) == bytes);
    assert_eq!((net.reactor.unsent(conn), &net.seen.drained[..]), (0, &[conn][..]));
}

fn drained_is_reported_without_output(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, _peer) = net.connect();
    net.reactor.notify_drained(conn);
    net.until(|net| net.seen.drained == [conn]);
    net.reactor.output(conn).push(1);
    net.reactor.notify_drained(conn);
    net.until(|net| net.seen.drained == [conn, conn]);
}

fn large_input_arrives_in_order(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, peer) = net.connect();
    write_in_background(peer, pattern(LARGE_BYTES));
    net.until(|net| net.seen.closed == [conn]);
    assert!(net.received(conn) == pattern(LARGE_BYTES));
}

fn paused_reading_loses_nothing(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, peer) = net.connect();
    write_in_background(peer, pattern(LARGE_BYTES));
    net.until(|net| !net.received(conn).is_empty());

    net.reactor.set_reading(conn, false);
    net.assert_rests();
    let paused_at = net.received(conn).len();
    net.assert_rests();
    assert!(paused_at < LARGE_BYTES && net.received(conn).len() == paused_at);

    net.until(|net| {
        net.reactor.set_reading(conn, false);
        net.turn(Duration::ZERO);
        net.reactor.set_reading(conn, true);
        net.seen.closed == [conn]
    });
    assert!(net.received(conn) == pattern(LARGE_BYTES));
}

fn pulled_and_reported_input_keep_their_order(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, peer) = net.connect();
    write_in_background(peer, pattern(LARGE_BYTES));
    let (mut turns, mut pulled_bytes) = (0, 0);
    net.until(|net| {
        // Metering begins and lapses again and again.
        if turns % 40 == 0 {
            net.reactor.meter(conn);
            net.reactor.set_frugal(turns % 80 == 0);
        }
        turns += 1;
        let input = net.seen.received.entry(conn).or_default();
        let earlier_len = input.len();
        net.reactor.pull(conn, input, 50_000);
        assert!(input.len() - earlier_len <= 50_000);
        pulled_bytes += input.len() - earlier_len;
        net.seen.closed == [conn]
    });
    assert!(pulled_bytes > 0 && net.received(conn) == pattern(LARGE_BYTES));
}

fn a_half_closed_peer_that_does_not_read_causes_no_spin(backend: Backend) {
    let mut net = Fixture::new(backend);
    let (conn, peer) = net.connect();
    peer.shutdown(Shutdown::Write).unwrap();
    net.until(|net| net.seen.closed == [conn]);
    net.reactor.output(conn).extend(pattern(LARGE_BYTES));
    net.assert_rests();
    assert!(net.serve(move || read_exactly(peer, LARGE_BYTES)) == pattern(LARGE_BYTES));
    assert_eq!(net.seen.closed, [conn]);
}

fn a_flood_does_not_starve_others(backend: Backend) {
    let mut net = Fixture::new(backend);
    let mut flooders = Vec::new();
    for _ in 0..20 {
        let (_, peer) = net.connect();
        peer.set_nonblocking(true).unwrap();
        flooders.push(peer);
    }
    let (quiet, mut peer) = net.connect();
    let flood = vec![0; 1 << 20];
    for turn in 0.. {
        for mut flooder in &flooders {
            while flooder.write(&flood).is_ok() {}
        }
        if turn == 2 {
            peer.write_all(b"me too").unwrap();
        }
        net.seen.received.clear();
        net.turn(Duration::ZERO);
        assert!(net.seen.received.values().map(Vec::len).sum::<usize>() < 5 << 20);
        if net.received(quiet) == b"me too" {
            return;
        }
        assert!(turn < 20, "the quiet connection was not served");
    }
}
