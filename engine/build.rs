//! Builds Lua 5.1 from the sources in `lua-src`, with a few lines changed for speed.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "a build script uses files"
)]

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SOURCE: &str = "src/scripting/vm/lua.c";

/// A file, what is replaced in it, and the replacement, which mostly calls a function of [`SOURCE`].
const EDITS: [(&str, &str, &str); 17] = [
    ("lobject.h", "unsigned int hash;", "unsigned int hash, key_hash;"),
    ("lstring.c", "ts->tsv.hash = h;", "ts->tsv.hash = h; ts->tsv.key_hash = 0;"),
    ("lstring.c", "h = cast(unsigned int, l);", "h = intern_hash(str, l);"),
    ("lstring.c", "for (l1=l; l1>=step; l1-=step)", "if (0)"),
    ("lstring.c", "if (ts->tsv.len == l", "if (ts->tsv.hash == h && ts->tsv.len == l"),
    ("ltable.c", "(str)->tsv.hash", "key_hash(str)"),
    ("lvm.c", "lua_number2str(", "print_number("),
    ("lobject.c", "lua_str2number(", "read_number("),
    ("lstrlib.c", "sprintf(buff, form, (LUA_INTFRM_T)", "format_integer(buff, form, (long)"),
    ("lstrlib.c", "sprintf(buff, form, s)", "format_string(buff, form, s)"),
    ("lauxlib.c", "while (l--)\n", "while ((l = fill_buffer(B, &s, l)) > 0 && l--)\n"),
    (
        "lvm.c",
        "case OP_GETTABLE: {",
        "case OP_GETTABLE: { if (get_element(RB(i), RKC(i), ra)) continue;",
    ),
    (
        "lvm.c",
        "case OP_SETTABLE: {",
        "case OP_SETTABLE: { if (set_element(L, ra, RKB(i), RKC(i))) continue;",
    ),
    // Every interpreter has a hook that counts instructions, and no other.
    ("lvm.c", "(L->hookmask & (LUA_MASKLINE | LUA_MASKCOUNT)) &&", ""),
    (
        "lvm.c",
        "(--L->hookcount == 0 || L->hookmask & LUA_MASKLINE)",
        "__builtin_expect(--L->hookcount == 0, 0)",
    ),
    ("lgc.c", "sweepwholelist(L, &g->strt.hash[g->sweepstrgc++])", "SWEEP_STRINGS(L, g)"),
    // Between two cycles nothing is marked, so a full collection need not begin with a sweep.
    (
        "lgc.c",
        "if (g->gcstate <= GCSpropagate) {",
        "if (g->gcstate == GCSpause) g->gcstate = GCSfinalize;
         if (g->gcstate == GCSpropagate) {",
    ),
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let stock = find_sources(&out.join("stock"));
    // All are copied, since a source looks for its headers beside itself.
    for file in files_in(&stock, "c").chain(files_in(&stock, "h")) {
        let name = file.file_name().expect("a file has a name");
        let mut text = fs::read_to_string(&file)?;
        for (edited, old, new) in EDITS.into_iter().filter(|edit| name == edit.0) {
            assert!(text.matches(old).count() == 1, "{edited} is not that of Lua 5.1.5: {old}");
            text = text.replace(old, new);
        }
        fs::write(out.join(name), text)?;
    }
    let mut build = cc::Build::new();
    build.file(SOURCE).include(&out).flag("-fno-semantic-interposition");
    if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        build.define("LUA_USE_APICHECK", None);
    }
    build.warnings(false).compile("lua");
    Ok(())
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
