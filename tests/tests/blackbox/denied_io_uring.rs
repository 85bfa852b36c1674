//! The server starts where the kernel or a container denies it io_uring.

use pinion_tests::{Server, Setup};
use rustix::process::Resource;
use seccompiler::SeccompAction;

use crate::hosts::{with_filter, with_limit};

/// Makes `io_uring_setup` fail with `errno`, as Docker's default profile does.
fn deny_io_uring(setup: Setup, errno: i32) -> Setup {
    let calls = [(libc::SYS_io_uring_setup, Vec::new())];
    with_filter(setup, calls, SeccompAction::Errno(errno.cast_unsigned()))
}

/// Checks that every core serves, and returns the lines of the log that mention io_uring.
fn serve_and_read_notices(server: &Server) -> Vec<String> {
    let mut clients: Vec<_> = (0..8).map(|_| server.connect()).collect();
    for (client, count) in clients.iter_mut().zip(1..) {
        assert_eq!(client.integer("INCR k"), count);
    }
    server.log().lines().filter(|line| line.contains("io_uring")).map(String::from).collect()
}

#[test]
fn it_logs_one_line_and_serves_on_epoll() {
    for errno in [libc::EPERM, libc::ENOSYS] {
        let server = deny_io_uring(Setup::pinion(4), errno).start();
        let notices = serve_and_read_notices(&server);
        assert!(matches!(&notices[..], [line] if line.contains("epoll")), "{notices:?}");
        assert_eq!(server.connect().info("multiplexing_api").as_deref(), Some("epoll"));
    }
}

#[test]
fn it_refuses_to_start_if_io_uring_was_asked_for_by_name() {
    let setup = Setup::pinion(4).set("io-backend", "io_uring");
    let message = deny_io_uring(setup, libc::EPERM).start_failure();
    assert!(message.contains("io_uring") && message.contains("not permitted"), "{message}");
}

/// Only some kernels charge rings to the limit, so either back end may result.
#[test]
fn it_serves_with_no_locked_memory() {
    let setup = with_limit(Setup::pinion(4), Resource::Memlock, 0);
    let notices = serve_and_read_notices(&setup.start());
    assert!(notices.len() <= 1, "{notices:?}");
}
