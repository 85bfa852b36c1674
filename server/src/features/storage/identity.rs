//! Keeping, in the log's manifest, who this copy is in its group.
//!
//! An identity vouches for the data, so it is stored only while a start would find all of that.

use std::io;

use pinion_persistence::log::{Durability, Membership, Status};

use super::Storage;

impl Storage {
    /// What the manifest said at the start, or was last given.
    pub fn membership(&self) -> Option<Membership> {
        self.state.lock().membership.clone()
    }

    /// Whether a start would find all that has been applied. `None` if the log is off.
    pub fn is_log_whole(&self) -> Option<bool> {
        self.state.lock().log_status().as_ref().map(is_whole)
    }

    /// Waits for the disk. With the log off there is nothing to vouch for, and it succeeds.
    pub fn store_identity(&self, identity: Option<String>) -> io::Result<()> {
        let keeper = self.state.lock().log.clone();
        if let Some(keeper) = keeper {
            // A log that has been replaced meanwhile is closed, and refuses by itself.
            if !is_whole(&keeper.log.status()) {
                return Err(io::Error::other("the log is not whole"));
            }
            keeper.store_identity(identity.clone())?;
        }
        let written = |identity| Membership { identity, durability: Durability::Written };
        self.state.lock().membership = identity.map(written);
        Ok(())
    }
}

fn is_whole(log: &Status) -> bool {
    let lacks_room = log.is_stuck && log.shortage.is_some();
    log.is_committed && log.breakage.is_none() && !lacks_room
}
