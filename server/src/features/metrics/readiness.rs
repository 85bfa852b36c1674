//! Whether clients should be sent to this server.
//!
//! The verdict rests on the server's own data alone. A replica that has lost its master stays ready,
//! and so does a node of a cluster that is down: otherwise one failure would take every server out
//! of service at once, and a new cluster could never be reached to be formed.

use pinion_engine::Context;
use pinion_resp::Info;

use crate::features::replication;
use crate::runtime::{Fields, RuntimeContext};

/// Fails with the reason.
pub fn check(cx: &mut Context) -> Result<(), &'static str> {
    let rules = cx.rules();
    if rules.loading || rules.replication.is_loading {
        return Err("loading");
    }
    // A master that claims needs its voters and replicas to reach it, but takes no client.
    if rules.replication.has_outage {
        return Err("it may not act as the master");
    }
    if !rules.replication.is_replica {
        return Ok(());
    }
    let mut fields = Fields::default();
    replication::info(cx, &mut fields);
    if Info::new(String::from_utf8_lossy(fields.text())).is("master_link_down_since_seconds", "-1")
    {
        return Err("never synced with its master");
    }
    Ok(())
}

/// The verdict in INFO, where `pinion ping` finds it.
pub fn info_readiness(cx: &mut Context, fields: &mut Fields) {
    let verdict = check(cx);
    fields.flag("ready", verdict.is_ok());
    if let Err(reason) = verdict {
        fields.add("ready_reason", reason);
    }
}
