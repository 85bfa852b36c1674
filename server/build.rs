//! Builds mimalloc from the sources in `libmimalloc-sys`, with settings for which that crate has no
//! feature. The crate's own build is not linked.

use std::path::PathBuf;
use std::{env, fs, io};

const SOURCE: &str = "src/os/memory/mimalloc.c";

/// mimalloc has no setting for its size classes, so two lines give way to those of [`SOURCE`]: a
/// file, the start of what is replaced, and the replacement. The other files include these.
const EDITS: [(&str, &str, &str); 4] = [
    ("init.c", "#define MI_PAGE_QUEUES_EMPTY", "#define MI_STOCK_PAGE_QUEUES"),
    ("page-queue.c", "const size_t bin = ((b << 2)", "const size_t bin = PINION_BIN(wsize, b); //"),
    ("page.c", "", ""),
    ("static.c", "", ""),
];

fn main() -> io::Result<()> {
    let path = |variable| PathBuf::from(env::var_os(variable).expect("Cargo sets it"));
    let (include, edited) = (path("DEP_MIMALLOC_INCLUDE_DIR"), path("OUT_DIR"));
    let stock = include.with_file_name("src");
    for (name, old, new) in EDITS {
        let text = fs::read_to_string(stock.join(name))?;
        assert!(text.contains(old), "mimalloc's {name} has changed");
        fs::write(edited.join(name), text.replacen(old, new, 1))?;
    }
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new()
        .file(SOURCE)
        .includes([edited, stock, include])
        .flag("-ftls-model=initial-exec")
        .opt_level(2)
        .warnings(false)
        .compile("pinion_mimalloc");
    Ok(())
}
