//! A single-threaded socket reactor over io_uring or epoll. It knows nothing of what the bytes
//! mean.
//!
//! A thread owns one [`Reactor`] and calls [`Reactor::turn`] in a loop. Between turns it appends
//! to each connection's [`Reactor::output`]; a turn sends all of that, waits, and reports what
//! happened as [`Event`]s. Other threads end the wait with a [`Waker`].
//!
//! `connections` holds the state and the rules, TLS included, which are the same for both back
//! ends. `uring` and `epoll` only make the kernel follow that state. A thread that would rather
//! block turns its [`Socket`] into a [`Stream`].

mod connections;
mod epoll;
mod event;
mod hang_ups;
mod listeners;
mod outbox;
mod probe;
mod reactor;
mod socket;
mod stream;
pub mod tls;
mod uring;
mod waker;

pub use connections::Flushing;
pub use event::{ConnId, Event, ListenerId};
pub use hang_ups::HangUps;
pub use reactor::{Backend, ListeningReactor, Reactor};
pub use socket::{Address, Listener, Socket};
pub use stream::Stream;
pub use waker::Waker;
