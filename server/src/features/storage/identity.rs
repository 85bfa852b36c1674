//! Keeping, in the log's manifest, who this copy is in its group.
//!
//! An identity says that this copy has the group's data, so it is stored only while a start would find
//! all of that.

use std::io;

use pinion_persistence::log::{Durability, Membership};

use super::Storage;
use super::durability::is_whole;

impl Storage {
    /// What the manifest said at the start, or was last given.
    pub fn membership(&self) -> Option<Membership> {
        self.state.lock().membership.clone()
    }

    /// Waits for the disk. With the log off there is nowhere to store it, and that counts as success.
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
