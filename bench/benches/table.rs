//! The cost of looking a key up, with and without prefetching, and of growing a table.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use pinion_engine::table::Table;
use pinion_engine::{Entry, Key};

const GROUP: usize = 32;

fn name(number: u64) -> [u8; 16] {
    u128::from(number).to_le_bytes()
}

fn filled(len: u64) -> Table<Entry> {
    let mut table = Table::default();
    for name in (0..len).map(name) {
        table.insert(Key::new(&name).hash, Entry::text(&name, &[0; 32], None));
    }
    table
}

fn look_up(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("look-up");
    group.throughput(Throughput::Elements(GROUP as u64));
    for len in [1_000_000, 10_000_000] {
        let (table, mut rng) = (filled(len), fastrand::Rng::with_seed(1));
        for (label, prefetches) in [("plain", false), ("prefetched", true)] {
            group.bench_function(BenchmarkId::new(label, len), |bencher| {
                bencher.iter(|| {
                    let names: [_; GROUP] = std::array::from_fn(|_| name(rng.u64(..len)));
                    let keys = names.each_ref().map(|name| Key::new(name));
                    if prefetches {
                        keys.iter().for_each(|key| table.prefetch_bucket(key.hash));
                        keys.iter().for_each(|key| _ = table.prefetch_item(key.hash));
                    }
                    keys.iter().for_each(|key| _ = black_box(table.get(key.hash, key.name)));
                });
            });
        }
    }
}

fn grow(criterion: &mut Criterion) {
    const LEN: u64 = 1_000_000;
    let mut group = criterion.benchmark_group("growth");
    group.throughput(Throughput::Elements(LEN)).sample_size(10);
    group.bench_function("insert", |bencher| bencher.iter_with_large_drop(|| filled(LEN)));
}

criterion_group!(benches, look_up, grow);
criterion_main!(benches);
