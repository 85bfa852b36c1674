//! Builds Lua 5.1 from the sources in `lua-src`, with one line changed.
//!
//! Stock Lua hashes only 32 bytes of a long string. Values of one length that differ in a few bytes,
//! such as documents with an id, then share a bucket, and a script that reads many of them takes
//! quadratic time. Redis hashes every byte. Doing the same also gives its order of a table's keys.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "a build script uses files"
)]

use std::path::{Path, PathBuf};
use std::{env, fs};

const PATCHED_FILE: &str = "lstring.c";
const STOCK_LINE: &str = "size_t step = (l>>5)+1;";
const PATCHED_LINE: &str = "size_t step = 1;";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let sources = find_sources(&out.join("stock"));

    let stock = fs::read_to_string(sources.join(PATCHED_FILE)).expect("Lua has this file");
    assert!(stock.contains(STOCK_LINE), "{PATCHED_FILE} is not that of Lua 5.1.5");
    let patched = out.join(PATCHED_FILE);
    fs::write(&patched, stock.replace(STOCK_LINE, PATCHED_LINE)).expect("OUT_DIR is writable");

    let others = files_in(&sources, "c").filter(|file| !file.ends_with(PATCHED_FILE));
    let mut build = cc::Build::new();
    build.include(&sources).files(others).file(patched).define("LUA_USE_LINUX", None);
    if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        build.define("LUA_USE_APICHECK", None);
    }
    build.warnings(false).compile("lua");
}

/// `lua-src` offers to compile its sources but does not say where they are. So it is asked to, in
/// `scratch`, with a flag that makes the compiler list what it reads.
#[expect(unsafe_code)]
fn find_sources(scratch: &Path) -> PathBuf {
    let flags = env::var("CFLAGS").unwrap_or_default();
    // SAFETY: this program has one thread.
    unsafe { env::set_var("CFLAGS", format!("{flags} -MMD")) };
    let stock = lua_src::Build::new().out_dir(scratch).opt_level("0").build(lua_src::Lua51);
    // SAFETY: likewise.
    unsafe { env::set_var("CFLAGS", flags) };

    // A list is a rule for `make`: `lapi.o: /some\ path/lapi.c /some\ path/lua.h …`.
    let list = files_in(stock.lib_dir(), "d").next().expect("the compiler has listed its input");
    let rule = fs::read_to_string(list).expect("a list is text").replace("\\ ", "\0");
    let source = rule.split_whitespace().find(|word| word.ends_with(".c"));
    let source = PathBuf::from(source.expect("a list names a source").replace('\0', " "));
    source.parent().expect("a source is in a directory").to_owned()
}

/// In order of name, so that every build is the same.
fn files_in(directory: &Path, extension: &str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(directory).expect("the directory exists");
    let mut files: Vec<_> = entries.map(|entry| entry.expect("it can be read").path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    files.into_iter()
}
