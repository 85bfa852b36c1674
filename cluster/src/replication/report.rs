//! Describing replication: to the rest of the server, in INFO, and in ROLE.

use std::fmt::Display;

use pinion_resp::Reply;

use super::link::Upstream;
use super::replicas::Phase;
use super::{Endpoint, LinkState, Replicator, StreamDialect};

#[derive(Clone, Debug)]
pub struct Status {
    /// `None` on a master, where only `offset` has a meaning.
    pub master: Option<Endpoint>,
    /// After the batches that have been released.
    pub offset: u64,
    pub link: LinkState,
}

type Add<'a> = &'a mut dyn FnMut(&str, &dyn Display);

impl Replicator {
    pub fn status(&self) -> Status {
        Status {
            master: self.upstream.as_ref().map(|upstream| upstream.address.clone()),
            offset: self.history.offset(),
            link: self.upstream.as_ref().map_or(LinkState::Connect, |upstream| upstream.state),
        }
    }

    /// Writes the reply to ROLE.
    pub fn role(&self, reply: &mut Reply) {
        let offset = self.history.offset() as i64;
        if let Some(Upstream { address, state, .. }) = &self.upstream {
            reply.array(5);
            reply.bulk("slave");
            reply.bulk(&address.host);
            reply.integer(address.port.into());
            reply.bulk(state.name());
            return reply.integer(if *state == LinkState::Connected { offset } else { -1 });
        }
        let online = || self.replicas.iter().filter(|replica| replica.is_online());
        reply.array(3);
        reply.bulk("master");
        reply.integer(offset);
        reply.array(online().count());
        for replica in online() {
            let Endpoint { host, port } = replica.endpoint.clone();
            reply.bulks([host, port.to_string(), replica.acked_offset.unwrap_or(0).to_string()]);
        }
    }

    /// Gives `add` each field of INFO's replication section.
    pub fn describe(&self, add: Add) {
        add("role", &if self.upstream.is_some() { "slave" } else { "master" });
        if let Some(upstream) = &self.upstream {
            self.describe_master(upstream, add);
        }
        self.describe_replicas(add);
        let (former, held) = (self.history.former(), self.history.held());
        add("master_failover_state", &self.failover_state());
        add("master_replid", &self.history.id());
        add("master_replid2", &former.unwrap_or_default().0);
        add("master_repl_offset", &self.history.offset());
        add("second_repl_offset", &former.map_or(-1, |(_, end)| i128::from(end) + 1));
        add("repl_backlog_active", &u8::from(held.is_some()));
        add("repl_backlog_size", &self.settings.backlog_bytes);
        add("repl_backlog_first_byte_offset", &held.as_ref().map_or(0, |held| held.start + 1));
        add("repl_backlog_histlen", &held.map_or(0, |held| held.end - held.start));
        add("master_started_empty", &u8::from(self.started_empty));
        self.describe_roster(add);
    }

    fn describe_master(&self, upstream: &Upstream, add: Add) {
        let is_up = upstream.state == LinkState::Connected;
        let is_syncing = upstream.state == LinkState::Sync;
        let offset = self.history.offset();
        let age =
            |time_ms, is_known| if is_known { self.seconds_since(time_ms) as i64 } else { -1 };
        add("master_host", &upstream.address.host);
        add("master_port", &upstream.address.port);
        add("master_link_status", &if is_up { "up" } else { "down" });
        add("master_last_io_seconds_ago", &age(upstream.heard_ms, is_up));
        add("master_sync_in_progress", &u8::from(is_syncing));
        add("slave_read_repl_offset", &if is_up { upstream.read_offset } else { offset });
        add("slave_repl_offset", &offset);
        if is_syncing {
            let (total, read) = (upstream.snapshot_bytes, upstream.snapshot_read_bytes);
            let percentage = total.map_or(0.0, |total| read as f64 * 100.0 / total.max(1) as f64);
            add("master_sync_total_bytes", &total.unwrap_or(0));
            add("master_sync_read_bytes", &read);
            add("master_sync_left_bytes", &total.map_or(0, |total| total - read));
            add("master_sync_perc", &format_args!("{percentage:.2}"));
            add("master_sync_last_io_seconds_ago", &age(upstream.heard_ms, true));
        }
        if !is_up {
            add("master_link_down_since_seconds", &age(upstream.changed_ms, upstream.has_synced));
        }
        if let Some(error) = &upstream.last_error {
            add("master_link_last_error", error);
        }
        add("master_sync_refused", &u8::from(upstream.is_refusing));
        add(StreamDialect::FIELD, &upstream.dialect.name());
        add("slave_priority", &self.settings.priority);
        add("slave_read_only", &u8::from(self.settings.is_read_only));
        add("replica_announced", &u8::from(self.settings.is_announced));
    }

    fn describe_replicas(&self, add: Add) {
        add("connected_slaves", &self.replicas.len());
        if let Some(count) = self.good_replicas() {
            add("min_slaves_good_slaves", &count);
        }
        for (index, replica) in self.replicas.iter().enumerate() {
            let Endpoint { host, port } = &replica.endpoint;
            let offset = replica.acked_offset.unwrap_or(0);
            let (phase, lag) = match replica.phase {
                Phase::Probing | Phase::Waiting | Phase::Saving => ("wait_bgsave", 0),
                Phase::Sending => ("send_bulk", 0),
                Phase::Online => ("online", self.seconds_since(replica.heard_ms)),
            };
            let line =
                format_args!("ip={host},port={port},state={phase},offset={offset},lag={lag}");
            add(&format!("slave{index}"), &line);
        }
    }
}
