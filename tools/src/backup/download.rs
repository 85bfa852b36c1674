//! Getting a snapshot from a server, by asking for one as a replica does.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use anyhow::{anyhow, bail};
use pinion_cluster::replication::Transfer;

use crate::cluster::node::TIMEOUT;
use crate::fleet::Holder;
use crate::progress;
use crate::text::printable;

const BUFFER_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: u64 = 1024;

pub fn download(holder: &Holder, mut out: &File) -> anyhow::Result<()> {
    let mut connection = holder.node.url.connect(TIMEOUT)?;
    // The snapshot then needs no disk on the server, and no writes pile up there behind it. Valkey
    // sends hash fields' TTLs only to a peer of its own version. An old server refuses some of these.
    let version = holder.info.text("valkey_version").map(|version| ("version", version));
    for option in [("capa", "eof"), ("rdb-only", "1")].into_iter().chain(version) {
        _ = redis::cmd("REPLCONF").arg(option).exec(&mut connection);
    }
    let mut stream = connection.into_stream()?;
    stream.write_all(&redis::cmd("SYNC").get_packed_command())?;
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    let mut transfer = read_announcement(&mut stream)?;
    let bar = progress::of_unknown_bytes("Receiving");
    let mut pending = Vec::new();
    loop {
        let bytes = stream.fill_buf().map_err(explain_silence)?;
        let count = bytes.len();
        if count == 0 {
            bail!("the server closed the connection before the snapshot's end; see its log");
        }
        pending.extend_from_slice(bytes);
        stream.consume(count);
        let (len, end) = transfer.take(&pending);
        out.write_all(&pending[..len])?;
        pending.drain(..len);
        bar.inc(len as u64);
        if end.is_some() {
            return Ok(());
        }
    }
}

/// The server sends empty lines until the snapshot starts.
fn read_announcement(stream: &mut impl BufRead) -> anyhow::Result<Transfer> {
    loop {
        let mut line = Vec::new();
        if stream.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(explain_silence)? == 0 {
            bail!("the server closed the connection before the snapshot; see its log");
        }
        match line.trim_ascii() {
            [] => {}
            [b'-', refusal @ ..] => {
                bail!("the server refuses SYNC, which a backup takes: {}", printable(refusal))
            }
            line => return Ok(Transfer::announced_by(&printable(line))?),
        }
    }
}

fn explain_silence(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => anyhow!("no answer in time"),
        _ => error.into(),
    }
}
