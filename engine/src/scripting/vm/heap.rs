//! The interpreter's allocator.
//!
//! Lua turns a refused allocation into an error, and so into a `longjmp`. A refusal is therefore safe
//! only while Lua is in control and inside a protected call. At other times the heap only counts, and
//! the limit is checked by Rust before it builds something large, and by the hook.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use super::Control;
use crate::headroom::Headroom;

/// The size of one Lua value.
const SLOT_BYTES: usize = 16;

/// A block may always double and grow by this much more, as a stack does. Lua grows the stack of a
/// coroutine outside any protected call, where a refusal would end the process. The hook stops a
/// script that passes the limit by such steps.
const UNREFUSED_GROWTH_BYTES: usize = 8192 * SLOT_BYTES;

pub struct Heap {
    used_bytes: Cell<usize>,
    pub headroom: Headroom,
    /// Whether Lua is in control, so that an allocation may fail.
    pub enforcing: Cell<bool>,
}

impl Heap {
    pub fn new(limit_bytes: usize) -> Self {
        let headroom = Headroom::up_to(limit_bytes);
        Self { used_bytes: Cell::new(0), headroom, enforcing: Cell::new(false) }
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    #[inline]
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.headroom.allows(self.used_bytes().saturating_add(bytes))
    }

    #[inline]
    fn refuses(&self, old_size: usize, new_size: usize) -> bool {
        new_size > 2 * old_size + UNREFUSED_GROWTH_BYTES
            && self.enforcing.get()
            && !self.has_room_for(new_size - old_size)
    }

    /// A size that is refused while the limit is enforced.
    pub fn impossible_size(&self) -> usize {
        self.headroom.limit_bytes() + UNREFUSED_GROWTH_BYTES + 1
    }
}

#[inline]
fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, align_of::<f64>()).expect("larger blocks are refused")
}

/// Lua's `lua_Alloc`.
pub unsafe extern "C" fn reallocate(
    control: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: `Vm::new` gave Lua this pointer, and it outlives the state.
    let heap = unsafe { &(*control.cast::<Control>()).heap };
    if heap.refuses(old_size, new_size) {
        return ptr::null_mut();
    }
    heap.used_bytes.set(heap.used_bytes() + new_size - old_size);
    // SAFETY: Lua passes the size that it last asked for, which is zero only with a null block, so
    // `layout` gives what the block was allocated with.
    let moved = unsafe {
        match (old_size, new_size) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_size));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(new_size)),
            _ => alloc::realloc(block.cast(), layout(old_size), new_size),
        }
    };
    // Returning null here could raise an error across Rust's frames, so it ends the process instead.
    if moved.is_null() {
        alloc::handle_alloc_error(layout(new_size));
    }
    moved.cast()
}
