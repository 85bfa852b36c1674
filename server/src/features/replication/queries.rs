//! What the rest of the server asks about replication, and INFO's fields.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use pinion_cluster::replication::{Acknowledged, Counters, Endpoint, Position, Status};
use pinion_engine::{ClientId, Context};

use super::driver::drive;
use crate::features::replication::Replication;
use crate::runtime::Fields;

pub fn status(replication: &Replication) -> Status {
    replication.state.lock().replicator.status()
}

/// Where the released batches have left the stream, if there is one.
pub fn position(replication: &Replication) -> Option<Position> {
    replication.state.lock().replicator.history().position()
}

/// A replica that has reached this offset has every write that has been released.
pub fn written_offset(replication: &Replication) -> u64 {
    replication.state.lock().replicator.history().written_offset()
}

pub fn acknowledged(replication: &Replication, offset: u64) -> Acknowledged {
    replication.state.lock().replicator.acknowledged(offset)
}

pub fn replica_count(replication: &Replication) -> usize {
    replication.state.lock().replicator.replica_count()
}

/// Every attached replica's client, and where it takes clients of its own.
pub fn replica_endpoints(replication: &Replication) -> Vec<(ClientId, Endpoint)> {
    let state = replication.state.lock();
    state.replicator.replicas().map(|(id, endpoint)| (id, endpoint.clone())).collect()
}

/// The names of the replicas that have not acknowledged the whole stream, and can be expected to.
pub fn lagging_replicas(replication: &Replication) -> Vec<String> {
    replication.state.lock().replicator.lagging_replicas().map(ToString::to_string).collect()
}

/// Says that a shutdown has begun, or is called off.
pub fn set_leaving(replication: &Replication, is_leaving: bool) {
    drive(replication, |replicator| replicator.set_leaving(is_leaving));
}

/// Whether a master that waits for this replica has yet to be told of its shutdown.
pub fn owes_leave(replication: &Replication) -> bool {
    replication.state.lock().replicator.owes_leave()
}

/// How much of the stream a client has yet to be sent, if it is a replica.
pub fn unsent_bytes(replication: &Replication, id: ClientId) -> Option<u64> {
    replication.state.lock().replicator.unsent_bytes(id)
}

/// The memory of the backlog, with all that replicas have yet to be sent.
pub fn buffer_bytes(replication: &Replication) -> usize {
    replication.buffer_bytes.load(Relaxed)
}

/// The master's address and this server's, if `id` is the client that applies its stream.
pub fn master_addresses(
    replication: &Replication,
    id: ClientId,
) -> Option<(SocketAddr, SocketAddr)> {
    let state = replication.state.lock();
    let socket = state.link.socket_of(id)?;
    socket.peer_addr().ok().zip(socket.local_addr().ok())
}

/// Closes the connection of a client that is a replica, the master or a polling sentinel.
pub fn disconnect(replication: &Replication, id: ClientId) {
    let mut state = replication.lock();
    state.replicator.handle_replica_lost(id, "it was killed");
    state.carry_out(replication);
    state.close_poll(replication, id);
    if state.link.socket_of(id).is_some() {
        state.link.hang_up();
    }
}

/// INFO's replication section. Holds every shard.
pub fn info(cx: &mut Context, fields: &mut Fields) {
    let replication = Replication::of(cx);
    replication.lock().replicator.describe(&mut |name, value| _ = fields.add(name, value));
    let cores = replication.runtime.cores.iter();
    fields.add("held_clients", cores.map(|it| it.holding_connections.load(Relaxed)).sum::<usize>());
}

/// Adds `sync_full` and its kin to INFO's stats section.
pub fn info_stats(replication: &Replication, fields: &mut Fields) {
    let counters = replication.state.lock().replicator.counters;
    fields
        .add("total_net_repl_input_bytes", replication.received_bytes.load(Relaxed))
        .add("total_net_repl_output_bytes", replication.sent_bytes.load(Relaxed))
        .add("sync_full", counters.full_syncs)
        .add("sync_partial_ok", counters.partial_syncs)
        .add("sync_partial_err", counters.refused_partial_syncs);
}

/// For CONFIG RESETSTAT.
pub fn reset_stats(replication: &Replication) {
    replication.state.lock().replicator.counters = Counters::default();
    replication.received_bytes.store(0, Relaxed);
    replication.sent_bytes.store(0, Relaxed);
}
