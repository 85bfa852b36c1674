//! The rules that the guarantee rests on, by name, so that a test can show each to be needed.
//!
//! Only a build with the feature `breakable-rules` can do without one. The simulator's tests ask for
//! it, and in any other build [`Rule::holds`] is a constant.

macro_rules! rules {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule {
            $($(#[$doc])* $name,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

rules! {
    /// Nothing that shows a write leaves before the write is confirmed.
    Hold,
    /// Confirming takes every awaited copy.
    AllMembers,
    /// A member is awaited until the roster without it is stored.
    ShrinkAfter,
    /// A copy is awaited from before it is proposed.
    GrowBefore,
    /// A copy is proposed once it has all that was confirmed or inherited.
    CaughtUp,
    /// A roster is stored once a majority of its voters have it.
    MajorityStore,
    /// A claim needs the promises of a majority of the newest roster's voters.
    MajorityRead,
    /// Only a member of that roster wins.
    MemberOnly,
    /// The winner stores a roster of its own term before it serves.
    Establish,
    /// Voters change through a roster that needs a majority of both the old and the new.
    Joint,
    /// A term's first roster keeps the voters that were read.
    SameVoters,
    /// A master that has restarted claims again.
    ReElect,
    /// A voter promises each term once.
    OnePromise,
    /// A voter refuses rosters of terms below its promise.
    Promise,
    /// A promise outlives the voter's process.
    SavedPromise,
    /// A voter takes only newer rosters.
    NewerOnly,
    /// A voter that has lost its file has a new id.
    VoterId,
    /// A copy refuses a master of a term below its own, which then steps down.
    ReplicaTerm,
    /// A copy's term outlives its process.
    SavedTerm,
    /// A copy that may have lost data has a new id.
    CopyId,
    /// A master whose roster is refused for a higher promise claims again.
    Reclaim,
    /// A master that learns of another's later roster steps down, and says that it has failed.
    FollowRoster,
    /// A master answers reads only while every awaited copy has granted it a lease.
    ReadLease,
    /// A winner waits for the lease that it has granted to run out.
    LeaseWait,
    /// A master that has closed held connections answers no read until their writes are confirmed.
    Abandoned,
    /// When every member may have lost data, the best copy left claims.
    LastResort,
    /// When most voters are gone, the master founds a roster on the new ones.
    Refound,
    /// Before that, every copy that it awaited gives up the old rosters.
    Seal,
}

#[cfg(feature = "breakable-rules")]
thread_local! {
    static BROKEN: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

impl Rule {
    #[inline]
    pub fn holds(self) -> bool {
        #[cfg(feature = "breakable-rules")]
        if BROKEN.get() == Some(self) {
            return false;
        }
        true
    }

    /// Makes the machines on this thread do without `rule`, and keep all others.
    #[cfg(feature = "breakable-rules")]
    pub fn set_broken(rule: Option<Self>) {
        BROKEN.set(rule);
    }
}
