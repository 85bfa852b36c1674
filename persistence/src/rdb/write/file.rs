//! A whole snapshot, from its signature to its checksum.

use std::io::{self, Seek, SeekFrom, Write};

use crc_fast::Digest;
use pinion_engine::{Entry, REDIS_VERSION};

use super::{Chunk, Format, Needs, Output, encoding_of};
use crate::rdb::format::{CRC, SIGNATURE_LEN, opcode};
use crate::rdb::{TooNew, Usage, Version};

/// What precedes the keys.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// Unix time.
    pub now_ms: i64,
    pub used_memory_bytes: u64,
    /// Further aux fields, such as `repl-id`, `repl-offset` or `aof-base`.
    pub aux: Vec<(String, String)>,
    /// The sources of the function libraries.
    pub functions: Vec<Vec<u8>>,
    /// The size of each database from 0 up, which lets Redis load faster. It may be empty or inexact.
    pub key_counts: Vec<KeyCount>,
    /// What the data may need. If it turns out to need more, only [`FileWriter::finish_seekable`] can
    /// end the snapshot.
    pub needs: Needs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyCount {
    pub keys: usize,
    /// Those of the keys that have a deadline.
    pub volatile: usize,
}

/// Writes a snapshot. Chunks and entries may come in any order. It buffers, so `W` need not.
///
/// After an error the output is useless.
///
/// ```
/// # use pinion_persistence::rdb::{Chunk, FileWriter, Format, Header, Usage};
/// # use pinion_engine::Entry;
/// let (file, format) = (tempfile::tempfile()?, Format::default());
/// let mut writer = FileWriter::new(file, &Header::default(), format)?;
/// let mut chunk = Chunk::new(0, format, 1 << 16);
/// chunk.push(&Entry::text(b"name", b"value", None), Usage::Unknown);
/// writer.write_chunk(&chunk)?;
/// writer.finish_seekable()?.sync_all()?;
/// # std::io::Result::Ok(())
/// ```
pub struct FileWriter<W> {
    body: Body<W>,
    buffer: Vec<u8>,
    format: Format,
    /// The version in the signature that has been written.
    version: Version,
    db: Option<usize>,
    /// Of what has been written.
    needs: Needs,
}

impl<W: Write> FileWriter<W> {
    pub fn new(mut out: W, header: &Header, format: Format) -> io::Result<Self> {
        let version = format.version(header.needs);
        if version < Version::REDIS_7_0 && !header.functions.is_empty() {
            return Err(TooNew::Functions(version).into());
        }
        out.write_all(version.signature().as_bytes())?;
        let body = Body { out, len: 0, digest: format.checksum.then(|| Digest::new(CRC)) };
        let mut writer =
            Self { body, buffer: Vec::new(), format, version, db: None, needs: Needs::default() };
        writer.write_header(header)?;
        Ok(writer)
    }

    fn write_header(&mut self, header: &Header) -> io::Result<()> {
        let (ctime, memory) =
            ((header.now_ms / 1000).to_string(), header.used_memory_bytes.to_string());
        let standard = [
            ("redis-ver", REDIS_VERSION),
            ("pinion-ver", env!("CARGO_PKG_VERSION")),
            ("redis-bits", "64"),
            ("ctime", &ctime),
            ("used-mem", &memory),
        ];
        let further = header.aux.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut output = self.output();
        for (name, value) in standard.into_iter().chain(further) {
            output.byte(opcode::AUX);
            output.string(name.as_bytes())?;
            output.string(value.as_bytes())?;
        }
        output.functions(&header.functions)?;
        for (db, count) in header.key_counts.iter().enumerate().filter(|(_, count)| count.keys > 0)
        {
            let mut output = self.output_for(db);
            output.byte(opcode::RESIZE_DB);
            output.count(count.keys);
            output.count(count.volatile);
        }
        Ok(())
    }

    pub fn write_chunk(&mut self, chunk: &Chunk) -> io::Result<()> {
        assert_eq!(chunk.format.dialect, self.format.dialect, "a snapshot has one dialect");
        assert_eq!(chunk.format.max_version, self.format.max_version, "and one version");
        if let Some(too_new) = &chunk.refused {
            return Err(too_new.clone().into());
        }
        if chunk.is_empty() {
            return Ok(());
        }
        self.needs.add(chunk.needs);
        self.output_for(chunk.db).raw(&chunk.bytes)
    }

    /// Writes an entry of any size, a piece at a time. It takes a few hundred KiB of memory, and as
    /// much again as the largest node of a stream.
    pub fn write_entry(&mut self, db: usize, entry: &Entry, usage: Usage) -> io::Result<()> {
        let encoding = encoding_of(entry, self.format);
        self.format.admit(entry, encoding)?;
        self.needs.add(Needs::of(encoding));
        self.output_for(db).key(entry, encoding, usage)
    }

    /// The length of the snapshot so far, with what is still buffered.
    pub fn byte_len(&self) -> u64 {
        (SIGNATURE_LEN + self.buffer.len()) as u64 + self.body.len
    }

    /// Ends and flushes the snapshot. Fails if it needs more than its header said.
    pub fn finish(mut self) -> io::Result<W> {
        if self.needed_version() > self.version {
            return Err(io::Error::other("the snapshot's version cannot hold its data"));
        }
        self.write_end()?;
        Ok(self.body.out)
    }

    fn needed_version(&self) -> Version {
        self.format.version(self.needs)
    }

    fn write_end(&mut self) -> io::Result<()> {
        self.buffer.push(opcode::EOF);
        self.body.write_all(&std::mem::take(&mut self.buffer))?;
        let checksum = self.body.digest.map_or(0, |body| {
            let signature = crc_fast::checksum(CRC, self.version.signature().as_bytes());
            crc_fast::checksum_combine(CRC, signature, body.finalize(), self.body.len)
        });
        self.body.write_all(&checksum.to_le_bytes())?;
        self.body.flush()
    }

    fn output(&mut self) -> Output<'_> {
        Output::spilling(&mut self.buffer, self.format, &mut self.body)
    }

    fn output_for(&mut self, db: usize) -> Output<'_> {
        let is_selected = self.db.replace(db) == Some(db);
        let mut output = self.output();
        if !is_selected {
            output.byte(opcode::SELECT_DB);
            output.count(db);
        }
        output
    }
}

impl<W: Write + Seek> FileWriter<W> {
    /// Ends and flushes the snapshot, and corrects its version to the oldest that holds its data.
    /// The output must not be a file in append mode.
    pub fn finish_seekable(mut self) -> io::Result<W> {
        self.version = self.needed_version();
        self.write_end()?;
        let (len, mut out) = (self.byte_len(), self.body.out);
        let start = out.seek(SeekFrom::Current(-(len as i64)))?;
        out.write_all(self.version.signature().as_bytes())?;
        out.seek(SeekFrom::Start(start + len))?;
        out.flush()?;
        Ok(out)
    }
}

/// What follows the signature. It has a checksum of its own, so that the signature can change.
struct Body<W> {
    out: W,
    len: u64,
    digest: Option<Digest>,
}

impl<W: Write> Write for Body<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes)?;
        self.len += bytes.len() as u64;
        if let Some(digest) = &mut self.digest {
            digest.update(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
