//! The guarantees, each with a checker of its own. A checker panics if its guarantee is broken.
//!
//! | Checker | Guarantee |
//! |---|---|
//! | `order` | A master's replies are those of one thread, which keeps to pipelines and to real time |
//! | `crashes` | A restart finds a prefix of that order, with the writes that `appendfsync` promises |
//! | `replicas` | A replica shows only prefixes of a master's order, and goes back only in a full sync |
//! | `guarantee` | Under a roster, all masters together behave as one thread, so a failover loses nothing |
//! | `progress` | Once the faults have healed, writes resume and all servers come to hold the same |

mod crashes;
mod guarantee;
mod order;
pub mod progress;
mod replicas;
mod versions;

use crate::history::History;

/// Checks all that can be told from a finished history.
pub fn safety(history: &History) {
    let versions = versions::Versions::of(history);
    order::check(history, &versions);
    crashes::check(history, &versions);
    replicas::check(history, &versions);
    guarantee::check(history, &versions);
}
