//! The ring itself: the operations that the reactor uses, and their completions.
//!
//! With `DEFER_TASKRUN` the kernel works on the ring only while this thread is inside
//! `io_uring_enter`.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode};

use super::buffers::{BUFFER_COUNT, Buffers};

// About 40 KB of locked memory for each ring. Both queues may overflow without harm.
const SUBMISSION_ENTRIES: u32 = 256;
const COMPLETION_ENTRIES: u32 = 1024;
const BUFFER_GROUP: u16 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Receive,
    Room,
    Wake,
    Send,
    Cancel,
}

/// Names an operation: its kind, and the index of its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Token(pub Kind, pub usize);

impl Token {
    #[inline]
    fn encode(self) -> u64 {
        (self.1 as u64) << 8 | self.0 as u64
    }

    #[inline]
    fn decode(word: u64) -> Self {
        use Kind::{Cancel, Receive, Room, Send, Wake};
        const KINDS: [Kind; 5] = [Receive, Room, Wake, Send, Cancel];
        Self(KINDS[usize::from(word as u8)], (word >> 8) as usize)
    }
}

pub(super) struct Completion {
    pub token: Token,
    /// The operation is over.
    pub is_last: bool,
    pub buffer: Option<u16>,
    result: i32,
}

impl Completion {
    #[inline]
    fn new(entry: &cqueue::Entry) -> Self {
        let (token, result) = (Token::decode(entry.user_data()), entry.result());
        let is_last = !cqueue::more(entry.flags());
        Self { token, is_last, buffer: cqueue::buffer_select(entry.flags()), result }
    }

    #[inline]
    pub fn result(&self) -> io::Result<usize> {
        usize::try_from(self.result).map_err(|_| io::Error::from_raw_os_error(-self.result))
    }
}

pub(super) struct Ring {
    ring: IoUring,
    pub buffers: Buffers,
    /// Taken from the kernel and not yet handled.
    pub completions: VecDeque<Completion>,
    /// Receives and polls that were queued and whose last completion has not been taken.
    watch_count: usize,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let buffers = Buffers::new()?;
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        let entries = buffers.entries() as u64;
        // SAFETY: the entries are page-aligned, and `buffers` is dropped after `ring`.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(
                entries,
                BUFFER_COUNT,
                BUFFER_GROUP,
                0,
            )?;
        }
        Ok(Self { ring, buffers, completions: VecDeque::new(), watch_count: 0 })
    }

    pub fn receive(&mut self, token: Token, fd: BorrowedFd<'_>) -> io::Result<()> {
        let receive = opcode::RecvMulti::new(Fd(fd.as_raw_fd()), BUFFER_GROUP);
        self.start_watch(token, receive.build())
    }

    /// Takes up to `max_len` bytes, in one buffer.
    pub fn receive_once(&mut self, token: Token, fd: BorrowedFd, max_len: usize) -> io::Result<()> {
        let receive = opcode::Recv::new(Fd(fd.as_raw_fd()), std::ptr::null_mut(), max_len as u32);
        self.start_watch(token, receive.buf_group(BUFFER_GROUP).build().flags(Flags::BUFFER_SELECT))
    }

    /// Reports each edge of `events`. A one-shot poll would not do for sockets: it always
    /// includes `POLLRDHUP`, so it would complete at once for as long as a peer is half-closed.
    pub fn poll(&mut self, token: Token, fd: BorrowedFd<'_>, events: i16) -> io::Result<()> {
        let poll = opcode::PollAdd::new(Fd(fd.as_raw_fd()), events as u32).multi(true);
        self.start_watch(token, poll.build())
    }

    fn start_watch(&mut self, token: Token, entry: Entry) -> io::Result<()> {
        // SAFETY: these operations point to no memory.
        unsafe { self.push(&entry.user_data(token.encode()))? };
        self.watch_count += 1;
        Ok(())
    }

    pub fn cancel(&mut self, token: Token) -> io::Result<()> {
        let cancel = opcode::AsyncCancel::new(token.encode()).build().flags(Flags::SKIP_SUCCESS);
        // SAFETY: the operation points to no memory.
        unsafe { self.push(&cancel.user_data(Token(Kind::Cancel, 0).encode())) }
    }

    /// Queues a send that is over as soon as it is submitted (`MSG_DONTWAIT`) and that has a
    /// completion only if it fell short (`MSG_WAITALL` makes that a failure).
    ///
    /// # Safety
    ///
    /// `bytes` must stay in place until [`Ring::run`] has succeeded. Failing that, nothing more
    /// may be queued or run.
    #[inline]
    pub unsafe fn send(&mut self, token: Token, fd: BorrowedFd, bytes: &[u8]) -> io::Result<()> {
        let send = opcode::Send::new(Fd(fd.as_raw_fd()), bytes.as_ptr(), bytes.len() as u32)
            .flags(libc::MSG_DONTWAIT | libc::MSG_WAITALL | libc::MSG_NOSIGNAL);
        // SAFETY: the caller keeps `bytes` in place.
        unsafe { self.push(&send.build().flags(Flags::SKIP_SUCCESS).user_data(token.encode())) }
    }

    /// # Safety
    ///
    /// Memory that the entry points to must stay valid for as long as the operation lasts.
    #[inline]
    unsafe fn push(&mut self, entry: &Entry) -> io::Result<()> {
        // SAFETY: the caller keeps that memory valid.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.enter(SUBMISSION_ENTRIES, 0, EnterFlags::empty(), None)?;
        }
        Ok(())
    }

    /// Submits everything, waits up to `timeout` for one completion, and takes all there are.
    #[inline]
    pub fn run(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let wait = timeout != Some(Duration::ZERO) && self.completions.is_empty();
        let timeout = timeout.filter(|_| wait);
        // The kernel waits only once it has taken every entry, so this waits at most once.
        loop {
            let queued = self.ring.submission().len() as u32;
            self.enter(queued, u32::from(wait), EnterFlags::GETEVENTS, timeout)?;
            if self.ring.submission().is_empty() {
                return self.collect();
            }
        }
    }

    /// Ends every operation, which releases the sockets that they hold. Closing the ring does
    /// so too, but only some time later.
    fn cancel_all(&mut self) -> io::Result<()> {
        match self.ring.submitter().register_sync_cancel(None, CancelBuilder::any()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        while self.watch_count > 0 && self.ring.submission().is_empty() {
            self.enter(0, 1, EnterFlags::GETEVENTS, None)?;
            self.collect()?;
        }
        Ok(())
    }

    /// Takes every completion, including those that overflowed. No buffer is published
    /// meanwhile, so incoming data cannot keep this going.
    #[inline]
    fn collect(&mut self) -> io::Result<()> {
        loop {
            for entry in self.ring.completion() {
                let done = Completion::new(&entry);
                let is_watch = !matches!(done.token.0, Kind::Send | Kind::Cancel);
                self.watch_count -= usize::from(is_watch && done.is_last);
                self.completions.push_back(done);
            }
            if self.ring.completion().overflow() > 0 {
                return Err(io::Error::other("the kernel has dropped io_uring completions"));
            }
            if !self.ring.submission().cq_overflow() {
                return Ok(());
            }
            self.enter(0, 0, EnterFlags::GETEVENTS, None)?;
        }
    }

    #[inline]
    fn enter(
        &mut self,
        submit_count: u32,
        wait_count: u32,
        flags: EnterFlags,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let timeout = timeout.map(Timespec::from);
        let args = timeout.as_ref().map_or(SubmitArgs::new(), |at| SubmitArgs::new().timespec(at));
        let flags = (flags | EnterFlags::EXT_ARG).bits();
        // SAFETY: `args` is the structure that `EXT_ARG` announces, and it outlives the call.
        match unsafe { self.ring.submitter().enter(submit_count, wait_count, flags, Some(&args)) } {
            Err(error) if !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR)) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if let Err(error) = self.cancel_all() {
            log::warn!("Cannot cancel io_uring operations: {error}");
        }
    }
}
