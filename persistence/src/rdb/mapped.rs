//! A file as a slice of bytes.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

/// A read-only mapping of a whole file. Nobody may shorten or rewrite the file meanwhile.
pub struct MappedFile(Mmap);

impl MappedFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(&File::open(path)?)
    }

    pub fn of(file: &File) -> io::Result<Self> {
        // SAFETY: Pinion, Redis and Valkey replace a snapshot by renaming a new file over it, and a
        // running server only appends to an AOF. Neither changes bytes that are mapped.
        unsafe { Mmap::map(file) }.map(Self)
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
