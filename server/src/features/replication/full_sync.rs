//! Making one snapshot, and handing it to the senders of the replicas that wait for it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};

use pinion_cluster::replication::{
    Generation, Position, ReplicationId, Replicator, SnapshotForm, SnapshotStart,
};
use pinion_engine::types::{Hash, redis_8};
use pinion_engine::{Context, Settings};
use pinion_persistence::rdb::payload::{self, Payload};
use pinion_persistence::rdb::{Dialect, Format, Needs, Version};

use super::driver::drive;
use super::sending::Parcel;
use crate::features::replication::Replication;
use crate::features::storage;
use crate::features::storage::snapshot::{self, Snapshot};
use crate::os::threads;
use crate::runtime::{RuntimeContext, after_release};

pub(super) fn start(replication: &'static Replication, form: SnapshotForm) {
    let end = move |result: io::Result<()>| {
        if let Err(error) = result {
            log::warn!("A snapshot for replicas failed: {error}");
        }
        drive(replication, Replicator::handle_snapshot_ended);
    };
    if let Err(error) = threads::spawn("full-sync", move || end(serve(replication, form))) {
        end(Err(error));
    }
}

fn serve(replication: &'static Replication, form: SnapshotForm) -> io::Result<()> {
    let (sender, gathered) = mpsc::channel();
    let snapshot = replication.runtime.run_epoch(move |cx| {
        let snapshot = start_snapshot(cx, form)?;
        after_release(cx, move || _ = sender.send(gather(replication, form)));
        Some(snapshot)
    });
    let (Some(mut snapshot), Ok(Some((position, mut audience)))) = (snapshot, gathered.recv())
    else {
        return Ok(());
    };
    snapshot.header.aux = position.to_aux();
    let target = if form.is_diskless { "replicas sockets" } else { "disk" };
    log::info!("Starting BGSAVE for SYNC with target: {target}");
    if form.is_diskless {
        let mark = ReplicationId::random(&mut fastrand::Rng::new()).to_string();
        audience.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
        snapshot.write(&mut audience)?.finish()?;
        return audience.send(|| Ok(Parcel::Mark(mark.clone())));
    }
    let draft = storage::new_draft(&replication.runtime.rules().config.dir)?;
    snapshot.write(draft.as_file())?.finish_seekable()?;
    audience.send(|| draft.reopen().map(Parcel::File))
}

fn start_snapshot(cx: &mut Context, form: SnapshotForm) -> Option<Snapshot> {
    let format = Format {
        dialect: if form.is_for_valkey { Dialect::Valkey } else { Dialect::Redis },
        checksum: true,
        max_version: match form.is_for_valkey {
            true => Version::NEWEST,
            false => Version::loaded_by(form.generation.version()),
        },
        ..snapshot::format(&cx.rules().config)
    };
    let mut snapshot = Snapshot::start(cx, format)?;
    // A header that is sent cannot be corrected later. It announces no more than the replica loads,
    // so the snapshot of an old one fails only if it meets something newer.
    snapshot.header.needs = Needs {
        field_deadlines: Hash::deadlines_are_in_use(),
        redis_8_types: redis_8::is_in_use(),
    };
    Some(snapshot)
}

/// See [`pinion_cluster::replication::Repack`].
pub(super) fn repack(bytes: &[u8], reader: Generation) -> Option<Vec<u8>> {
    let format = Format { max_version: Version::loaded_by(reader.version()), ..Format::default() };
    let payload = Payload::open(bytes).ok()?;
    if payload.version <= format.max_version {
        return Some(bytes.to_vec());
    }
    let entry = payload.entry(b"", None, &Settings::default()).ok()?;
    payload::dump_for(&entry, format).ok()
}

fn gather(replication: &Replication, form: SnapshotForm) -> Option<(Position, Audience)> {
    let mut state = replication.lock();
    let start = state.replicator.handle_snapshot_started(form);
    state.carry_out(replication);
    let SnapshotStart { position, replicas } = start?;
    let senders = replicas.into_iter().filter_map(|(id, answer)| {
        state.post(id, Parcel::Answer(answer));
        state.replicas.get_mut(&id)?.parcels.take()
    });
    Some((position, Audience(senders.collect())))
}

/// The replicas that share a snapshot. It goes at the pace of the slowest.
struct Audience(Vec<SyncSender<Parcel>>);

impl Audience {
    fn send(&mut self, parcel: impl Fn() -> io::Result<Parcel>) -> io::Result<()> {
        for sender in std::mem::take(&mut self.0) {
            if sender.send(parcel()?).is_ok() {
                self.0.push(sender);
            }
        }
        if self.0.is_empty() { Err(io::Error::other("all its replicas have left")) } else { Ok(()) }
    }
}

impl Write for Audience {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let run: Arc<[u8]> = bytes.into();
        self.send(|| Ok(Parcel::Run(run.clone()))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
