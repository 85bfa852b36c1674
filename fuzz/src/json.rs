//! JSON text and paths.

use crate::engine::{self, call};
use crate::parts;

/// The input is a document, a path and a value. A command that fails must change nothing, and whatever
/// the commands leave must come back from its text and from its dump.
pub fn edits(input: &[u8]) {
    let [document, path, value] = parts(input);
    let engine = &mut engine::start();
    let requests: [&[&[u8]]; 13] = [
        &[b"JSON.GET", b"k", path, b"$"],
        &[b"JSON.ARRINDEX", b"k", path, value],
        &[b"JSON.SET", b"k", path, value, b"FPHA", b"FP16"],
        &[b"JSON.SET", b"k", path, value, b"FORMAT", b"BSON"],
        &[b"JSON.MSET", b"k", path, value, b"k", path, document],
        &[b"JSON.MERGE", b"k", path, value],
        &[b"JSON.NUMPOWBY", b"k", path, value],
        &[b"JSON.STRAPPEND", b"k", path, value],
        &[b"JSON.ARRINSERT", b"k", path, b"1", value],
        &[b"JSON.ARRPOP", b"k", path, b"0"],
        &[b"JSON.ARRTRIM", b"k", path, b"1", b"-2"],
        &[b"JSON.CLEAR", b"k", path],
        &[b"JSON.DEL", b"k", path],
    ];
    for request in requests {
        call(engine, &[b"JSON.SET", b"k", b"$", document]);
        let before = engine::describe(engine, b"k");
        if call(engine, request).as_error().is_some() {
            assert_eq!(engine::describe(engine, b"k"), before);
        }
        engine::assert_restorable(engine, b"k");
        if let Some(text) = call(engine, &[b"JSON.GET", b"k"]).as_bytes() {
            assert_eq!(call(engine, &[b"JSON.SET", b"copy", b"$", text]).to_string(), "+OK");
        }
    }
}
