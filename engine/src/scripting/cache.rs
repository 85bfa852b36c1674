//! The scripts that EVALSHA can run.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashTable;
use sha1::{Digest, Sha1};

use super::shebang::ScriptFlags;

/// How many scripts EVAL may leave in the cache, and how much source.
const MAX_EVICTABLE_SCRIPTS: usize = 500;
const MAX_EVICTABLE_BYTES: usize = 256 << 20;

/// A SHA-1 digest in lower-case hexadecimal.
pub type Sha = [u8; 40];

pub fn sha_of(bytes: &[u8]) -> Sha {
    let mut sha = [0; 40];
    hex::encode_to_slice(Sha1::digest(bytes), &mut sha).expect("20 bytes make 40 digits");
    sha
}

/// A script that compiles.
pub struct Script {
    pub sha: Sha,
    pub source: Box<[u8]>,
    pub flags: ScriptFlags,
    pub is_confined: bool,
    /// The cache's clock at the latest use.
    pub used_at: AtomicU64,
}

/// How a request names a script.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Source(&'a [u8]),
    /// In any case.
    Sha(&'a [u8]),
}

#[derive(Default)]
pub struct Cache {
    hasher: ahash::RandomState,
    by_sha: HashTable<Arc<Script>>,
    /// Spares EVAL a digest.
    by_source: HashTable<Arc<Script>>,
    /// Those that SCRIPT LOAD has not asked for, oldest first.
    evictable: Vec<Arc<Script>>,
    /// Moves only when a script is added, so that running one seldom writes to shared memory.
    clock: u64,
    pub source_bytes: usize,
}

impl Cache {
    pub fn len(&self) -> usize {
        self.by_sha.len()
    }

    #[inline]
    pub fn get(&self, lookup: Lookup) -> Option<&Arc<Script>> {
        match lookup {
            Lookup::Source(source) => {
                self.by_source.find(self.hasher.hash_one(source), |known| *known.source == *source)
            }
            Lookup::Sha(sha) => {
                let mut sha = Sha::try_from(sha).ok()?;
                sha.make_ascii_lowercase();
                self.by_sha.find(self.hasher.hash_one(sha), |known| known.sha == sha)
            }
        }
    }

    /// [`Self::get`], counted as a use.
    #[inline]
    pub fn get_to_run(&self, lookup: Lookup) -> Option<Arc<Script>> {
        let script = self.get(lookup)?;
        if script.used_at.load(Relaxed) != self.clock {
            script.used_at.store(self.clock, Relaxed);
        }
        Some(Arc::clone(script))
    }

    /// Adds a script that stays until the cache is flushed.
    pub fn pin(&mut self, script: &Arc<Script>) {
        if !self.insert(script) {
            self.evictable.retain(|known| known.sha != script.sha);
        }
    }

    /// Adds a script that may be evicted, and returns how many were evicted for it.
    pub fn add(&mut self, script: &Arc<Script>) -> u64 {
        if !self.insert(script) {
            return 0;
        }
        script.used_at.store(self.clock + 1, Relaxed);
        self.clock += 2;
        self.evictable.push(Arc::clone(script));
        let mut bytes: usize = self.evictable.iter().map(|known| known.source.len()).sum();
        let mut evicted = 0;
        while self.evictable.len() > MAX_EVICTABLE_SCRIPTS || bytes > MAX_EVICTABLE_BYTES {
            let oldest = (0..self.evictable.len())
                .min_by_key(|&index| self.evictable[index].used_at.load(Relaxed));
            let victim = self.evictable.remove(oldest.expect("a limit is exceeded"));
            self.remove(&victim);
            bytes -= victim.source.len();
            evicted += 1;
        }
        evicted
    }

    /// Returns whether the digest was new.
    fn insert(&mut self, script: &Arc<Script>) -> bool {
        if self.get(Lookup::Sha(&script.sha)).is_some() {
            return false;
        }
        let of_sha = |script: &Arc<Script>| self.hasher.hash_one(script.sha);
        let of_source = |script: &Arc<Script>| self.hasher.hash_one(&*script.source);
        self.by_sha.insert_unique(of_sha(script), Arc::clone(script), of_sha);
        self.by_source.insert_unique(of_source(script), Arc::clone(script), of_source);
        self.source_bytes += script.source.len();
        true
    }

    fn remove(&mut self, script: &Arc<Script>) {
        let hashes = [self.hasher.hash_one(script.sha), self.hasher.hash_one(&*script.source)];
        for (table, hash) in [&mut self.by_sha, &mut self.by_source].into_iter().zip(hashes) {
            let entry = table.find_entry(hash, |known| Arc::ptr_eq(known, script));
            entry.ok().expect("an evictable script is in both tables").remove();
        }
        self.source_bytes -= script.source.len();
    }
}
