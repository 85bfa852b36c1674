//! Stands in for `vector.rs` on other processors, and leaves all the work to the plain loops.

use super::registers::{Histogram, Registers};

pub fn merge_into(_: &[u8], _: &mut Registers) -> usize {
    0
}

pub fn encode(_: &Registers, _: &mut [u8]) -> usize {
    0
}

pub fn histogram(_: &Registers) -> Option<Histogram> {
    None
}
