//! Hosts that restrict the server in ways that Redis puts up with.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::{env, io, thread};

use pinion_tests::{Program, Setup};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

const MIB: u64 = 1 << 20;

/// Those of systemd's `@resources` and `@privileged` that a server or its allocator might make.
const FORBIDDEN_CALLS: &[i64] = &[
    libc::SYS_bpf,
    libc::SYS_capset,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_ioprio_set,
    libc::SYS_mbind,
    libc::SYS_migrate_pages,
    libc::SYS_move_pages,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
    libc::SYS_set_mempolicy,
    libc::SYS_setgroups,
    libc::SYS_setpriority,
    libc::SYS_setrlimit,
];

/// A call with no rules always meets `action`.
pub fn with_filter(
    setup: Setup,
    calls: impl IntoIterator<Item = (i64, Vec<SeccompRule>)>,
    action: SeccompAction,
) -> Setup {
    let filter = SeccompFilter::new(
        calls.into_iter().collect(),
        SeccompAction::Allow,
        action,
        env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    setup.adjust(move |command| {
        let program = program.clone();
        let apply =
            move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error());
        // SAFETY: applying a compiled filter makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(apply) };
    })
}

pub fn with_limit(setup: Setup, resource: Resource, bytes: u64) -> Setup {
    let apply = move || {
        // Root may lock any amount while it has this capability. Others can neither have nor drop it.
        _ = remove_capability_from_bounding_set(CapabilitySet::IPC_LOCK);
        Ok(setrlimit(resource, Rlimit { current: Some(bytes), maximum: Some(bytes) })?)
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    setup.adjust(move |command| _ = unsafe { command.pre_exec(apply) })
}

#[test]
fn the_system_call_filter_of_debians_redis_kills_nothing() {
    let enough_to_pin = thread::available_parallelism().unwrap().get().min(128);
    let calls = FORBIDDEN_CALLS.iter().map(|&call| (call, Vec::new()));
    let setup =
        with_filter(Setup::pinion(enough_to_pin).config(""), calls, SeccompAction::KillProcess);
    let mut server = setup.start();
    let mut client = server.connect();
    for request in
        ["SETRANGE k 3000000 x", "EVAL return 0", "SAVE", "CONFIG REWRITE", "BGREWRITEAOF"]
    {
        client.run(request);
    }
    server.restart(&setup);
    server.connect().check("STRLEN k", "3000001");
}

/// The second limit is just above what the allocator would reserve if it could.
#[test]
fn a_limit_on_addresses_leaves_them_to_the_data() {
    for limit_mib in [1024, 1100] {
        let server = with_limit(Setup::pinion(4), Resource::As, limit_mib * MIB).start();
        let mut client = server.connect();
        let value = "x".repeat(MIB as usize);
        for key in 0..40 {
            let reply = client.call_words(&["SET", &key.to_string(), &value]);
            assert_eq!(reply.to_string(), "+OK", "under {limit_mib} MiB");
        }
        client.check("SAVE", "+OK");
    }
}

#[test]
fn the_default_threads_fit_what_maxmemory_leaves() {
    let setup = Setup::new(Program::Pinion).set("maxmemory", "1000mb");
    let server = with_limit(setup, Resource::Data, 1024 * MIB).start();
    server.connect().check("CONFIG GET threads", r#"["threads", "1"]"#);
}

/// Stands in for locked memory that runs out, which only some kernels charge for rings. The trial
/// ring has a low descriptor, and those of this many threads come after their wakers.
#[test]
fn threads_that_can_have_no_ring_serve_on_epoll() {
    const THREADS: usize = 16;
    let is_late =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ge, THREADS as u64);
    let rule = SeccompRule::new(vec![is_late.unwrap()]).unwrap();
    let calls = [(libc::SYS_io_uring_register, vec![rule])];
    let no_memory = SeccompAction::Errno(libc::ENOMEM.cast_unsigned());
    let setup = with_filter(Setup::pinion(THREADS), calls, no_memory);

    let server = setup.start();
    let mut clients: Vec<_> = (0..2 * THREADS).map(|_| server.connect()).collect();
    for (client, count) in clients.iter_mut().zip(1..) {
        assert_eq!(client.integer("INCR k"), count);
    }
    assert!(server.log().contains("A thread uses epoll"), "{}", server.log());
    let message = setup.set("io-backend", "io_uring").start_failure();
    assert!(message.contains("cannot use io_uring") && !message.contains("bug"), "{message}");
}
