//! What the engine asks of the program around it.

use std::any::Any;

use pinion_resp::Request;

use super::{Caller, Context, Outputs, Recipient};
use crate::blocking::Offloaded;
use crate::{Error, Registered};

/// Checks that this cluster node may run a script's request. Returns the slot of its keys, if any.
pub type SlotCheck = fn(&mut Context, &Registered, Request) -> Result<Option<u16>, Error>;

/// Checks that this cluster node may still run a waiter's request. Returns false if not just now.
pub type WakeCheck = fn(&mut Context, &Registered, Request) -> Result<bool, Error>;

/// Turns a text into bytes that compare as the text does in some locale.
pub type Collation = Box<dyn Fn(&[u8]) -> Vec<u8>>;

/// Something that a client has left to be done with the shards that a busy script holds.
pub type Errand = Box<dyn FnOnce(&mut Context) + Send>;

/// The defaults suit a program with no clients of its own.
pub trait Host: Any {
    /// A monotonic clock, for durations. Read once per command.
    fn nanos(&mut self) -> u64 {
        0
    }

    /// Drops something that would take long to free.
    fn discard(&mut self, _garbage: Box<dyn Send>) {}

    /// What starts a long read on another thread, if the host has any.
    fn offloader(&self) -> Option<fn(&mut Context, Offloaded)> {
        None
    }

    /// Told of each command before it runs, while [`crate::Settings::monitored`].
    fn monitor(&mut self, _caller: &Caller, _command: &Registered, _: Request, _: &mut Outputs) {}

    /// Told of each command that took [`crate::Settings::slow_nanos`] or more.
    fn slow(&mut self, _caller: &Caller, _command: &Registered, _: Request, _nanos: u64) {}

    /// Whether the caller's user may run a request that a script made. A refusal is logged if
    /// `attempted`; otherwise the script only asks.
    fn permit(
        &mut self,
        _caller: &Caller,
        _command: &Registered,
        _request: Request,
        _attempted: bool,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Used while [`crate::Settings::in_cluster`].
    fn slot_check(&self) -> SlotCheck {
        |_, _, _| Ok(None)
    }

    /// Used while [`crate::Settings::in_cluster`]. After a false, the host must
    /// [`Context::wake_all`] once the answer may differ.
    fn wake_check(&self) -> WakeCheck {
        |_, _, _| Ok(true)
    }

    /// Why a script or a waiter may not write now, if there is a reason other than memory: the
    /// server is a replica, cannot persist, or lacks replicas.
    fn write_refusal(&mut self, _caller: &Caller) -> Option<Error> {
        None
    }

    /// Whether the server is a replica that has lost its master and may not serve stale data.
    fn is_stale(&mut self) -> bool {
        false
    }

    /// The order of SORT ALPHA, unless it is that of bytes.
    fn collation(&mut self) -> Option<Collation> {
        None
    }

    /// Whether a blocked client is still there to be served.
    fn is_connected(&mut self, _client: Recipient) -> bool {
        true
    }

    /// Called again and again by a script that has passed the busy threshold, with every shard held,
    /// so that the host can answer other clients with `-BUSY`.
    fn script_is_busy(&mut self, _caller: &Caller, _is_function: bool) -> Vec<Errand> {
        Vec::new()
    }

    /// Follows the last [`Self::script_is_busy`] of a script.
    fn script_ended(&mut self) -> Vec<Errand> {
        Vec::new()
    }
}
