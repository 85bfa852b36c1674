//! MEMORY's subcommands that concern the whole process.

use pinion_engine::keyspace::Database;
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Flag, Group};
use pinion_resp::Reply;

use super::{budget, steps};
use crate::features::eviction::Eviction;
use crate::features::replication;
use crate::os::memory::{self, Resident};
use crate::runtime::RuntimeContext;

pub const COMMANDS: &[Command] = &[STATS, DOCTOR, PURGE, MALLOC_STATS];

/// MEMORY DOCTOR does not mention less than this.
const NOTABLE_BYTES: usize = 32 << 20;

/// Where the memory is.
pub struct Breakdown {
    pub used_bytes: usize,
    pub peak_bytes: usize,
    pub startup_bytes: usize,
    pub replication_bytes: usize,
    pub client_bytes: usize,
    pub script_bytes: usize,
    pub function_bytes: usize,
    /// The keys and the bytes of the table, for each database.
    tables: Vec<(usize, usize)>,
    pub resident: Option<Resident>,
}

impl Breakdown {
    /// Holds every shard.
    pub fn measure(cx: &mut Context) -> Self {
        memory::report();
        let (eviction, used_bytes) = (Eviction::of(cx), memory::used_bytes());
        let scripts = cx.shared().scripts.summary();
        let total = |db: usize, count: fn(&Database) -> usize| -> usize {
            cx.shards().iter().map(|shard| count(&shard.databases()[db])).sum()
        };
        let table = |db| {
            (total(db, |part| part.entries().len()), total(db, |p| p.entries().overhead_bytes()))
        };
        Self {
            used_bytes,
            peak_bytes: eviction.note_memory(used_bytes),
            startup_bytes: eviction.startup().used_bytes,
            replication_bytes: replication::buffer_bytes(eviction.replication),
            client_bytes: eviction.runtime.clients.census().memory_bytes,
            script_bytes: scripts.script_bytes,
            function_bytes: scripts.library_bytes,
            tables: (0..cx.shared().database_count).map(table).collect(),
            resident: Resident::read(),
        }
    }

    fn used_tables(&self) -> impl Iterator<Item = (usize, (usize, usize))> {
        self.tables.iter().copied().enumerate().filter(|(_, (keys, _))| *keys > 0)
    }

    /// All that is known not to be keys and values.
    pub fn overhead_bytes(&self) -> usize {
        let table_bytes: usize = self.used_tables().map(|(_, (_, bytes))| bytes).sum();
        let script_bytes = self.script_bytes + self.function_bytes;
        self.startup_bytes + self.replication_bytes + self.client_bytes + script_bytes + table_bytes
    }

    pub fn dataset_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.overhead_bytes())
    }

    fn added_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.startup_bytes)
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * self.dataset_bytes() as f64 / self.added_bytes().max(1) as f64
    }

    pub fn peak_percent(&self) -> f64 {
        100.0 * self.used_bytes as f64 / self.peak_bytes as f64
    }

    /// Resident memory against allocated memory: their ratio and their difference.
    pub fn fragmentation(&self) -> Option<(f64, i64)> {
        let (resident, used) = (self.resident?.anonymous_bytes, self.used_bytes);
        Some((resident as f64 / used as f64, resident as i64 - used as i64))
    }
}

const STATS: Command = Command {
    name: "memory|stats",
    summary: "Breaks down the server's memory.",
    group: Group::Server,
    arity: Arity::Exactly(2),
    flags: &[Flag::AllShards],
    run: stats,
    ..Command::BASE
};

fn stats(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let memory = Breakdown::measure(cx);
    let keys: usize = memory.tables.iter().map(|(keys, _)| keys).sum();
    let sizes = [
        ("peak.allocated", memory.peak_bytes),
        ("total.allocated", memory.used_bytes),
        ("startup.allocated", memory.startup_bytes),
        ("replication.backlog", memory.replication_bytes),
        ("clients.normal", memory.client_bytes),
        ("lua.caches", memory.script_bytes),
        ("functions.caches", memory.function_bytes),
        ("overhead.total", memory.overhead_bytes()),
        ("keys.count", keys),
        ("keys.bytes-per-key", memory.added_bytes().checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", memory.dataset_bytes()),
    ];
    let (fragmentation, fragmentation_bytes) = memory.fragmentation().unwrap_or_default();
    let ratios = [
        ("dataset.percentage", memory.dataset_percent()),
        ("peak.percentage", memory.peak_percent()),
        ("fragmentation", fragmentation),
    ];
    reply.map(sizes.len() + memory.used_tables().count() + ratios.len() + 1);
    for (name, size) in sizes {
        reply.bulk(name);
        reply.count(size);
    }
    for (db, (_, bytes)) in memory.used_tables() {
        reply.bulk(format!("db.{db}"));
        reply.map(2);
        for (name, size) in [("overhead.hashtable.main", bytes), ("overhead.hashtable.expires", 0)]
        {
            reply.bulk(name);
            reply.count(size);
        }
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        reply.double(ratio);
    }
    reply.bulk("fragmentation.bytes");
    reply.integer(fragmentation_bytes);
    Ok(())
}

const DOCTOR: Command = Command {
    name: "memory|doctor",
    summary: "Describes what is unusual about the server's memory.",
    run: doctor,
    ..STATS
};

fn doctor(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let (memory, exempt_bytes) =
        (Breakdown::measure(cx), budget::exempt_bytes(Eviction::of(cx), &cx.rules().config));
    let unused_bytes = memory.fragmentation().map_or(0, |(_, bytes)| bytes.max(0) as usize);
    let findings = [
        (unused_bytes, "are resident but not allocated. MEMORY PURGE compacts the keys."),
        (memory.client_bytes, "are in clients' buffers. See CLIENT LIST and maxmemory-clients."),
        (exempt_bytes, "are in buffers for replicas, snapshots and large requests."),
        (memory.script_bytes, "are cached scripts. Pass values as arguments, not in the source."),
        (memory.peak_bytes - memory.used_bytes, "more were allocated at the peak."),
    ];
    let notable =
        findings.iter().filter(|(bytes, _)| *bytes > NOTABLE_BYTES.max(memory.used_bytes / 4));
    let lines: String =
        notable.map(|(bytes, text)| format!("{} MiB {text}\n", bytes >> 20)).collect();
    reply
        .verbatim(b"txt", if lines.is_empty() { "No memory problem was found.\n" } else { &lines });
    Ok(())
}

const PURGE: Command = Command {
    name: "memory|purge",
    summary: "Compacts the keys in the background, and returns free pages to the kernel.",
    flags: &[],
    run: purge,
    ..STATS
};

fn purge(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    steps::compact(Eviction::of(cx));
    reply.ok();
    Ok(())
}

const MALLOC_STATS: Command = Command {
    name: "memory|malloc-stats",
    summary: "Returns the allocator's own report.",
    run: malloc_stats,
    ..PURGE
};

fn malloc_stats(_: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.verbatim(b"txt", memory::statistics());
    Ok(())
}
