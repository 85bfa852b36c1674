//! What a process holds, as the kernel counts it.

use procfs::process::Process;

/// How much the last third of a run may exceed its middle third.
const MEMORY_GROWTH_PERCENT: usize = 5;
const DESCRIPTOR_GROWTH: usize = 10;

#[derive(Clone, Copy)]
pub struct Usage {
    /// Without mapped files, which the kernel can take back.
    pub resident_kib: usize,
    pub descriptors: usize,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let process = Process::new(pid.cast_signed()).expect("the server runs");
        let resident_kib = process.status().ok().and_then(|status| status.rssanon);
        Self {
            resident_kib: resident_kib.expect("the server has memory") as usize,
            descriptors: process.fd_count().expect("the server runs"),
        }
    }
}

/// Compares medians, since a sample may fall into a rewrite. The first third is for warming up.
pub fn assert_flat(samples: &[Usage]) {
    let third = samples.len() / 3;
    let medians = |measure: fn(&Usage) -> usize| {
        [&samples[third..2 * third], &samples[2 * third..]].map(|samples| {
            let mut values: Vec<_> = samples.iter().map(measure).collect();
            values.sort_unstable();
            values[values.len() / 2]
        })
    };
    let [middle, last] = medians(|usage| usage.resident_kib);
    let allowed = middle + middle * MEMORY_GROWTH_PERCENT / 100;
    assert!(last <= allowed, "resident memory grew from {middle} to {last} KiB");
    let [middle, last] = medians(|usage| usage.descriptors);
    assert!(last <= middle + DESCRIPTOR_GROWTH, "descriptors grew from {middle} to {last}");
}
