//! A disk that keeps written bytes apart from durable ones, and can crash, fail or fill at any step.
//!
//! All its chance comes from one seed. Its owner steers it through [`SimulatedDisk::machine`]: it
//! kills the process with [`Machine::steps_left`], and may then [`Machine::cut_power`].

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{Contents, Disk, DiskFile, SegmentSizes};

/// Small, so that most records span several.
const PAGE_LEN: usize = 48;

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty_pages: BTreeSet<usize>,
}

impl Inode {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.cached.resize(end.max(self.cached.len()), 0);
        self.cached[offset..end].copy_from_slice(bytes);
        self.dirty_pages.extend(offset / PAGE_LEN..end.div_ceil(PAGE_LEN));
    }

    fn take_dirty(&mut self, range: Range<usize>) -> Vec<usize> {
        let pages = range.start / PAGE_LEN..range.end.div_ceil(PAGE_LEN);
        self.dirty_pages.extract_if(pages, |_| true).collect()
    }

    fn write_back(&mut self, page: usize) {
        let end = self.cached.len().min((page + 1) * PAGE_LEN);
        let range = end.min(page * PAGE_LEN)..end;
        self.durable.resize(end.max(self.durable.len()), 0);
        self.durable[range.clone()].copy_from_slice(&self.cached[range]);
    }

    fn write_back_length(&mut self) {
        self.durable.resize(self.cached.len(), 0);
    }
}

/// Names that change together, each to a file or to none.
type Relinking = Vec<(String, Option<usize>)>;

fn relink(names: &mut BTreeMap<String, usize>, change: Relinking) {
    for (name, inode) in change {
        match inode {
            Some(inode) => names.insert(name, inode),
            None => names.remove(&name),
        };
    }
}

#[derive(Clone)]
pub struct Machine {
    rng: Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_relinkings: Vec<Relinking>,
    boots: u32,
    is_mapped: bool,
    /// The process dies in the step that takes this to 0. Nothing that it does then has any effect.
    pub steps_left: u32,
    /// The chance that a system call or a store fails.
    pub failure_rate: f64,
    pub capacity: usize,
    /// What [`Disk::clock`] reads.
    pub clock: Duration,
    /// Whether a failed sync has left pages that look clean and are not on the disk.
    pub has_dropped_pages: bool,
}

impl Machine {
    pub fn is_dead(&self) -> bool {
        self.steps_left == 0
    }

    /// Keeps any of the unsynced pages, lengths and names.
    pub fn cut_power(&mut self) {
        let rng = &mut self.rng.fork();
        let kept = self.rng.f64();
        for inode in &mut self.inodes {
            let pages = std::mem::take(&mut inode.dirty_pages);
            pages.into_iter().filter(|_| rng.f64() < kept).for_each(|page| inode.write_back(page));
            if rng.bool() {
                inode.write_back_length();
            }
            inode.cached = inode.durable.clone();
        }
        let changes = self.unsynced_relinkings.drain(..).filter(|_| rng.bool());
        changes.for_each(|change| relink(&mut self.durable_names, change));
        self.names = self.durable_names.clone();
        self.boots += 1;
        self.has_dropped_pages = false;
    }

    pub fn contents(&mut self, name: &str) -> &mut Vec<u8> {
        &mut self.inodes[self.names[name]].cached
    }

    /// Returns whether the process lives through the step.
    fn step(&mut self) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        !self.is_dead()
    }

    fn system_call(&mut self) -> io::Result<()> {
        let works = self.step() && self.rng.f64() >= self.failure_rate;
        if works { Ok(()) } else { Err(io::Error::other("simulated failure")) }
    }

    fn free_bytes(&self) -> usize {
        let used = self.names.values().map(|&inode| self.inodes[inode].cached.len()).sum();
        self.capacity.saturating_sub(used)
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn relink(&mut self, change: Relinking) {
        relink(&mut self.names, change.clone());
        self.unsynced_relinkings.push(change);
    }
}

pub type Hook = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub struct SimulatedDisk {
    machine: Arc<Mutex<Machine>>,
    /// What another thread does while a system call runs.
    meanwhile: Arc<Mutex<Option<Hook>>>,
}

impl SimulatedDisk {
    /// `is_mapped` says whether it reserves space, and so takes stores.
    pub fn new(rng: Rng, is_mapped: bool) -> Self {
        Self::of(Machine {
            rng,
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_relinkings: Vec::new(),
            boots: 0,
            is_mapped,
            steps_left: u32::MAX,
            failure_rate: 0.0,
            capacity: usize::MAX,
            clock: Duration::ZERO,
            has_dropped_pages: false,
        })
    }

    fn of(machine: Machine) -> Self {
        Self { machine: Arc::new(machine.into()), meanwhile: Arc::default() }
    }

    pub fn copy(&self) -> Self {
        Self::of(self.machine().clone())
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock()
    }

    pub fn set_meanwhile(&self, hook: Option<Hook>) {
        *self.meanwhile.lock() = hook;
    }

    fn enter(&self) -> MutexGuard<'_, Machine> {
        let hook = self.meanwhile.lock().clone();
        hook.inspect(|hook| hook());
        self.machine()
    }

    fn system_call(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.enter();
        machine.system_call().map(|()| machine)
    }
}

impl Disk for SimulatedDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn boot_id(&self) -> io::Result<String> {
        Ok(self.machine().boots.to_string())
    }

    fn clock(&self) -> Duration {
        self.machine().clock
    }

    fn unix_micros(&self) -> i64 {
        self.clock().as_micros() as i64
    }

    fn len(&self, name: &str) -> io::Result<u64> {
        let machine = self.machine();
        Ok(machine.inodes[machine.find(name)?].cached.len() as u64)
    }

    /// Small, so that a short run crosses many segments.
    fn segment_sizes(&self) -> SegmentSizes {
        SegmentSizes { min_bytes: 512, max_bytes: 2048 }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.machine().names.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Contents> {
        let machine = self.machine();
        Ok(Box::new(machine.inodes[machine.find(name)?].cached.clone()))
    }

    fn create(&self, name: &str, reserved_len: usize) -> io::Result<Arc<dyn DiskFile>> {
        let mut machine = self.system_call()?;
        let inode = machine.find(name).unwrap_or_else(|_| {
            let inode = machine.inodes.len();
            machine.inodes.push(Inode::default());
            machine.relink(vec![(name.into(), Some(inode))]);
            inode
        });
        machine.inodes[inode].cached.clear();
        let is_mapped = machine.is_mapped && reserved_len > 0;
        if is_mapped {
            if reserved_len > machine.free_bytes() {
                return Err(io::ErrorKind::StorageFull.into());
            }
            machine.inodes[inode].cached.resize(reserved_len, 0);
        }
        Ok(Arc::new(SimulatedFile { disk: self.clone(), inode, is_mapped }))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let inode = self.system_call()?.find(name)?;
        Ok(Arc::new(SimulatedFile { disk: self.clone(), inode, is_mapped: false }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.system_call()?;
        let inode = machine.find(from)?;
        machine.relink(vec![(from.into(), None), (to.into(), Some(inode))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut machine = self.system_call()?;
        machine.find(name)?;
        machine.relink(vec![(name.into(), None)]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.system_call()?;
        machine.unsynced_relinkings.clear();
        machine.durable_names = machine.names.clone();
        Ok(())
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    inode: usize,
    is_mapped: bool,
}

impl DiskFile for SimulatedFile {
    fn is_mapped(&self) -> bool {
        self.is_mapped
    }

    fn store(&self, mut offset: usize, parts: &[&[u8]]) -> io::Result<()> {
        let machine = &mut *self.disk.machine();
        for part in parts {
            if machine.is_dead() {
                break;
            }
            let fails = machine.rng.f64() < machine.failure_rate;
            // `memcpy` is free to copy the start last.
            let mut done = 0..part.len();
            if !machine.step() || fails {
                let split = machine.rng.usize(..=part.len());
                done = if machine.rng.bool() { 0..split } else { split..part.len() };
            }
            let inode = &mut machine.inodes[self.inode];
            assert!(self.is_mapped && offset + part.len() <= inode.cached.len());
            inode.write(offset + done.start, &part[done]);
            offset += part.len();
            if fails {
                return Err(io::Error::other("simulated bus error"));
            }
        }
        Ok(())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let machine = &mut *self.disk.enter();
        let was_dead = machine.is_dead();
        let result = machine.system_call();
        let mut len = bytes.len();
        if result.is_err() {
            len = if was_dead { return result } else { machine.rng.usize(..=len) };
        }
        let room = machine.inodes[self.inode].cached.len().saturating_add(machine.free_bytes());
        len = len.min(room.saturating_sub(offset));
        machine.inodes[self.inode].write(offset, &bytes[..len]);
        result.and(if len < bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) })
    }

    fn sync(&self, range: Range<usize>) -> io::Result<()> {
        let machine = &mut *self.disk.enter();
        let result = machine.system_call();
        if !machine.is_dead() {
            let inode = &mut machine.inodes[self.inode];
            let pages = inode.take_dirty(range);
            if result.is_ok() {
                pages.into_iter().for_each(|page| inode.write_back(page));
                inode.write_back_length();
            }
            machine.has_dropped_pages |= result.is_err();
        }
        result
    }

    fn truncate(&self, len: usize) -> io::Result<()> {
        self.disk.system_call()?.inodes[self.inode].cached.resize(len, 0);
        Ok(())
    }

    fn advise(&self, behind: Range<usize>, ahead: Range<usize>) {
        assert!(behind.start <= behind.end && ahead.start <= ahead.end);
    }
}
