//! The format's lengths, strings and numbers, appended to a buffer.

use std::io::{self, Write};

use pinion_engine::types::{CHUNK_LEN, TextRef};
use pinion_resp::number::parse_i64;

use super::Format;
use crate::rdb::format::{opcode, prefix};
use crate::rdb::lzf;

/// How much the buffer holds before it is passed on.
const SPILL_LEN: usize = 128 << 10;
/// Shorter strings are not worth compressing.
const MIN_COMPRESSED_LEN: usize = 21;
/// What compression must save to pay for its header.
const MIN_SAVING: usize = 4;
/// The length of `i32::MIN` in decimal.
const MAX_INTEGER_LEN: usize = 11;

pub struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    /// Takes the buffer's contents as it fills, so that memory stays bounded.
    spill: Option<&'a mut dyn Write>,
    compression: bool,
}

impl<'a> Output<'a> {
    /// Lets `write` append to `buffer`.
    #[inline]
    pub fn in_memory(
        buffer: &'a mut Vec<u8>,
        format: Format,
        write: impl FnOnce(&mut Self) -> io::Result<()>,
    ) {
        let mut output = Self { buffer, spill: None, compression: format.compression };
        write(&mut output).expect("only spilling can fail");
    }

    /// An output that leaves in `buffer` only what is too little to pass on to `spill`.
    pub fn spilling(buffer: &'a mut Vec<u8>, format: Format, spill: &'a mut dyn Write) -> Self {
        Self { buffer, spill: Some(spill), compression: format.compression }
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.buffer.push(byte);
    }

    /// Bytes of any number, as they are.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.spill {
            Some(spill) if self.buffer.len() + bytes.len() >= SPILL_LEN => {
                spill.write_all(self.buffer)?;
                self.buffer.clear();
                spill.write_all(bytes)
            }
            _ => {
                self.buffer.extend_from_slice(bytes);
                Ok(())
            }
        }
    }

    #[inline]
    pub fn spill_if_full(&mut self) -> io::Result<()> {
        self.raw(&[])
    }

    #[inline]
    pub fn time_ms(&mut self, time_ms: i64) {
        self.buffer.extend(time_ms.to_le_bytes());
    }

    pub fn optional_time_ms(&mut self, time_ms: Option<i64>) {
        self.time_ms(time_ms.unwrap_or(-1));
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.length(count as u64);
    }

    #[inline]
    pub fn length(&mut self, len: u64) {
        match len {
            ..0x40 => self.byte(len as u8),
            0x40..0x4000 => self.buffer.extend((0x4000 | len as u16).to_be_bytes()),
            0x4000..=0xffff_ffff => self.prefixed(prefix::LEN_32, &(len as u32).to_be_bytes()),
            _ => self.prefixed(prefix::LEN_64, &len.to_be_bytes()),
        }
    }

    fn prefixed(&mut self, prefix: u8, bytes: &[u8]) {
        self.byte(prefix);
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    pub fn string(&mut self, text: &[u8]) -> io::Result<()> {
        let shortened = match text.len() {
            ..=MAX_INTEGER_LEN => self.try_integer(text),
            _ if !self.compression => false,
            MIN_COMPRESSED_LEN..=lzf::BLOCK_LEN => self.try_compressed(text),
            len if len > lzf::BLOCK_LEN && len <= lzf::MAX_LEN => {
                self.try_in_blocks(len, text.chunks(lzf::BLOCK_LEN))?
            }
            _ => false,
        };
        if shortened {
            return self.spill_if_full();
        }
        self.count(text.len());
        self.raw(text)
    }

    /// [`Self::string`] of a key's value.
    #[inline]
    pub fn text(&mut self, text: TextRef) -> io::Result<()> {
        const _: () = assert!(CHUNK_LEN <= lzf::BLOCK_LEN);
        let len = text.len();
        if len <= CHUNK_LEN {
            return self.string(text.head());
        }
        if self.compression && len <= lzf::MAX_LEN && self.try_in_blocks(len, text.all_slices())? {
            return Ok(());
        }
        self.count(len);
        text.all_slices().try_for_each(|slice| self.raw(slice))
    }

    #[inline]
    fn try_integer(&mut self, text: &[u8]) -> bool {
        let Some(Ok(value)) = parse_i64(text).map(i32::try_from) else { return false };
        let (prefix, width) = match value {
            -0x80..0x80 => (prefix::INT_8, 1),
            _ if i16::try_from(value).is_ok() => (prefix::INT_16, 2),
            _ => (prefix::INT_32, 4),
        };
        self.prefixed(prefix, &value.to_le_bytes()[..width]);
        true
    }

    fn try_compressed(&mut self, text: &[u8]) -> bool {
        let start = self.buffer.len();
        lzf::compress_block(text, self.buffer);
        let stored_len = self.buffer.len() - start;
        if !self.compressed_header(stored_len, text.len()) {
            self.buffer.truncate(start);
            return false;
        }
        self.buffer[start..].rotate_left(stored_len);
        true
    }

    /// Compresses twice, to learn the length that comes first without keeping the result.
    fn try_in_blocks<'b>(
        &mut self,
        len: usize,
        blocks: impl Iterator<Item = &'b [u8]> + Clone,
    ) -> io::Result<bool> {
        let (start, mut stored_len) = (self.buffer.len(), 0);
        for block in blocks.clone() {
            lzf::compress_block(block, self.buffer);
            stored_len += self.buffer.len() - start;
            self.buffer.truncate(start);
        }
        if !self.compressed_header(stored_len, len) {
            return Ok(false);
        }
        for block in blocks {
            lzf::compress_block(block, self.buffer);
            self.spill_if_full()?;
        }
        Ok(true)
    }

    /// Announces a compressed string, if that is worth it.
    fn compressed_header(&mut self, stored_len: usize, len: usize) -> bool {
        let worthwhile = stored_len + MIN_SAVING <= len;
        if worthwhile {
            self.byte(prefix::LZF);
            self.count(stored_len);
            self.count(len);
        }
        worthwhile
    }

    pub fn functions(&mut self, sources: &[impl AsRef<[u8]>]) -> io::Result<()> {
        sources.iter().try_for_each(|source| {
            self.byte(opcode::FUNCTION);
            self.string(source.as_ref())
        })
    }
}
