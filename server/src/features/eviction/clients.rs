//! `maxmemory-clients`: closing the connections that hold the most memory.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::{ClientMemoryLimit, Config};
use crate::features::eviction::Eviction;
use crate::features::replication;
use crate::runtime::{Client, Flush, Mail, Modes};

/// A lower limit would close connections that hold only what any connection needs.
const MIN_LIMIT_BYTES: u64 = 128 << 10;

#[inline]
pub(super) fn limit_bytes(config: &Config) -> Option<usize> {
    let bytes = match config.maxmemory_clients {
        ClientMemoryLimit::Unlimited => 0,
        ClientMemoryLimit::Bytes(bytes) => bytes,
        ClientMemoryLimit::Percent(percent) => config.maxmemory.div_ceil(100) * u64::from(percent),
    };
    (bytes > 0).then(|| bytes.max(MIN_LIMIT_BYTES) as usize)
}

/// Closes the largest clients until the rest are within the limit together.
pub(super) fn enforce(eviction: &Eviction, config: &Config) {
    let Some(limit_bytes) = limit_bytes(config) else { return };
    let connected =
        eviction.runtime.clients.present().into_iter().filter(|c| c.addresses.is_some());
    let mut clients: Vec<_> = connected.map(|client| (memory_bytes(&client), client)).collect();
    let mut total_bytes: usize = clients.iter().map(|(bytes, _)| bytes).sum();
    // Connections that are closed already go first.
    let flushing_bytes: usize =
        eviction.runtime.cores.iter().map(|it| it.flushing_bytes.load(Relaxed)).sum();
    if flushing_bytes > 0 && total_bytes + flushing_bytes > limit_bytes {
        eviction.runtime.broadcast(|| Mail::AbortFlushing);
    }
    if total_bytes > limit_bytes {
        clients.sort_by_key(|(bytes, _)| Reverse(*bytes));
    }
    for (bytes, client) in clients {
        if total_bytes <= limit_bytes {
            break;
        }
        if dismiss(eviction, &client) {
            total_bytes -= bytes;
        }
    }
}

/// Closes a client that is over the limit by itself, without waiting for the steward.
#[inline]
pub fn dismiss_if_oversized(eviction: &Eviction, config: &Config, client: &Client) -> bool {
    limit_bytes(config).is_some_and(|limit_bytes| memory_bytes(client) > limit_bytes)
        && dismiss(eviction, client)
}

fn memory_bytes(client: &Client) -> usize {
    client.activity.lock().memory_bytes()
}

/// Returns false for a client that is exempt.
#[cold]
fn dismiss(eviction: &Eviction, client: &Client) -> bool {
    let is_protected = client.session.lock().profile.modes.contains(Modes::NO_EVICT);
    let is_replica = replication::unsent_bytes(eviction.replication, client.id).is_some();
    if is_protected || is_replica || client.addresses.is_none() {
        return false;
    }
    if !client.gone.swap(true, Relaxed) {
        log::warn!("Closing client {}, since clients passed maxmemory-clients", client.id);
        eviction.runtime.clients.note(client.id);
        eviction.evicted_clients.fetch_add(1, Relaxed);
        eviction.runtime.close(client, Flush::Nothing);
    }
    true
}
