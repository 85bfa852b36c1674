//! What planning asks about a caller's rights. The answers come from the rules, so they are those of
//! the request's place in the order, and need no lock.

use std::any::Any;
use std::sync::Arc;

use pinion_engine::{Errand, Error, Registered};
use pinion_resp::{OwnedRequest, Request};

use crate::runtime::clients::UserName;

/// All users, as of one epoch.
pub trait Access: Any + Send + Sync {
    /// Whether a new connection must authenticate.
    fn requires_password(&self) -> bool;

    /// A user that no longer exists may do nothing.
    fn permissions(&self, user: &UserName) -> Arc<dyn Permissions>;

    /// The user of this name, if there is one who may log in.
    fn enabled_user(&self, name: &[u8]) -> Option<&UserName>;
}

/// One user's rights.
pub trait Permissions: Send + Sync {
    /// Whether [`Self::admit`] would pass any request, so that it need not be asked.
    fn is_unrestricted(&self) -> bool;

    fn admit(&self, command: &Registered, request: Request) -> Result<(), Refusal>;
}

/// Why a request does not run.
pub struct Refusal {
    pub error: Error,
    /// Makes a record of it, at the request's place in the order. Planning may be taken back, so it
    /// can record nothing itself.
    pub record: Option<Errand>,
    /// EXEC passes a redirection on as it is.
    pub is_redirect: bool,
    /// A request and its slot, which moves key by key. If its keys have left, ASK is the reply.
    pub unless_moved: Option<Box<(u16, OwnedRequest)>>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, record: None, is_redirect: false, unless_moved: None }
    }
}
