//! Builds mimalloc from the sources in `libmimalloc-sys`, with settings for which that crate has no
//! feature. The crate's own build is not linked.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SOURCE: &str = "src/os/memory/mimalloc.c";

/// mimalloc has no setting for its size classes or for the sizes of its pages, so some lines give way
/// to those of [`SOURCE`]: a file, what is replaced, and the replacement. `page.c` and `static.c`
/// include edited files from beside them, so they are copied too.
const EDITS: [(&str, &str, &str); 8] = [
    ("include/mimalloc-stats.h", "(73U)", "PINION_BIN_COUNT"),
    ("include/mimalloc/types.h", "MI_BIN_HUGE != 73U", "0"),
    ("src/init.c", "#define MI_PAGE_QUEUES_EMPTY", "#define MI_STOCK_PAGE_QUEUES"),
    (
        "src/page-queue.c",
        "const size_t bin = ((b << 2)",
        "const size_t bin = PINION_BIN(wsize, b); //",
    ),
    (
        "src/arena.c",
        "// 1. look for an abandoned page",
        "slice_count = pinion_page_slices(block_size);",
    ),
    // A thread's heap has a queue and two statistics for each class, and no longer fits in 8 KiB.
    ("src/arena-meta.c", "(MI_BCHUNK_SIZE * MI_META", "(2 * MI_BCHUNK_SIZE * MI_META"),
    ("src/page.c", "", ""),
    ("src/static.c", "", ""),
];

fn main() -> io::Result<()> {
    let path = |variable| PathBuf::from(env::var_os(variable).expect("Cargo sets it"));
    let (include, edited) = (path("DEP_MIMALLOC_INCLUDE_DIR"), path("OUT_DIR"));
    let stock = include.parent().expect("it is beside the sources");
    for (name, old, new) in EDITS {
        let text = fs::read_to_string(stock.join(name))?;
        assert!(text.contains(old), "mimalloc's {name} has changed");
        let copy = edited.join(name);
        fs::create_dir_all(copy.parent().expect("it is in a directory"))?;
        fs::write(copy, text.replacen(old, new, 1))?;
    }
    let search = |root: &Path| ["src", "include", "include/mimalloc"].map(|dir| root.join(dir));
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new()
        .file(SOURCE)
        .includes(search(&edited))
        .includes(search(stock))
        .flag("-ftls-model=initial-exec")
        .opt_level(2)
        .warnings(false)
        .compile("pinion_mimalloc");
    Ok(())
}
