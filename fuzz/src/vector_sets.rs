//! VSIM's filters. The `dump` target covers the stored form of vector sets.

use crate::engine::{self, call};
use crate::parts;

/// The input is a filter and an element's attributes. A filter and its negation must not both match.
pub fn filter(input: &[u8]) {
    let [filter, attributes] = parts(input);
    let engine = &mut engine::start();
    call(engine, &[b"VADD", b"k", b"VALUES", b"1", b"1", b"a", b"SETATTR", attributes]);
    let mut matches = |filter: &[u8]| {
        let found = call(engine, &[b"VSIM", b"k", b"ELE", b"a", b"FILTER", filter]);
        found.as_items().is_some_and(|found| !found.is_empty())
    };
    assert!(!(matches(filter) && matches(&[b"not (", filter, b")"].concat())));
}
