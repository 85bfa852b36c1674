//! The primitives that the model check replaces with loom's.

pub use std::sync::atomic::AtomicU64;

pub use parking_lot::Mutex;
