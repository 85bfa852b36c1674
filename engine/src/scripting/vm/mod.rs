//! A safe interface to Lua 5.1's C API, with a bound on memory.
//!
//! A script may make a call into Rust for each command, so this binding is thin: it borrows Lua's
//! strings and sets up no protected call for each operation, as a general one must. Three things
//! could then go wrong, and each is ruled out here so that no other module needs `unsafe`.
//!
//! **Lua raises an error with `longjmp`,** which must not cross a Rust frame that owns anything.
//!
//! ```text
//! Stack::call ─▶ lua_pcall ─▶ script ─▶ trampoline ─▶ Native
//!                    ▲                      │  ▲         │ returns its error, and drops what it owns
//!                    └────── longjmp ───────┘  └─────────┘
//! ```
//!
//! - Rust enters Lua only through protected calls.
//! - Every other operation of [`Stack`] is one that cannot raise. It uses no metamethod, no value
//!   has a finalizer, and the allocator refuses nothing while Rust runs: Rust checks the limit
//!   itself, in [`Stack::reserve`].
//! - A [`Native`] function returns its error. The trampoline raises it from a frame with nothing
//!   to drop.
//!
//! **The C API checks no index, type or room.** [`Stack`] keeps its own count of the frame and asserts
//! all three, so a mistake in a library function is a panic and not a write to other memory.
//!
//! **The collector frees a string that has left the stack,** while Rust may still borrow it. Lua never
//! moves a string, so it is enough to keep it there: a borrow of any slot holds `&Stack`, which rules
//! out a pop, and arguments lie under a floor below which nothing is popped or replaced.
#![allow(unsafe_code)]

mod arguments;
mod heap;
mod native;
mod stack;
mod value;

use std::cell::Cell;
use std::ptr::{self, NonNull};

use heap::Heap;
use mlua_sys as ffi;
pub use native::{Failure, Native, Outcome};
pub use stack::{CallError, Position, Reference, Slot, Stack};
pub use value::Value;

/// How many instructions run between two calls of the hook.
pub const INSTRUCTIONS_PER_TICK: u32 = 1000;

/// What the callbacks of one interpreter share. Lua keeps its address as the allocator's data, which
/// every coroutine can reach without a table look-up, and no script can. A callback may run inside
/// another, so it is only ever shared, and changes through `Cell`s.
struct Control {
    heap: Heap,
    /// The `Session` of the innermost [`Stack::call`].
    session: Cell<*mut ()>,
    /// Where the thread's stack stood when Rust last entered the interpreter.
    stack_origin: Cell<usize>,
    on_tick: Native,
}

/// An interpreter with the base, table, string and math libraries, not yet sandboxed.
pub struct Vm {
    state: NonNull<ffi::lua_State>,
    /// Owned, from a `Box`. Moving a real `Box` would invalidate the pointer that Lua has.
    control: NonNull<Control>,
}

// SAFETY: a Lua state is tied to no thread, and nothing outside the `Vm` points into it.
unsafe impl Send for Vm {}

impl Vm {
    /// `on_tick` runs every [`INSTRUCTIONS_PER_TICK`]. Once it fails, it is asked before every
    /// instruction, so `pcall` cannot keep the script going.
    pub fn new(memory_limit_bytes: usize, on_tick: Native) -> Self {
        let control = NonNull::from(Box::leak(Box::new(Control {
            heap: Heap::new(memory_limit_bytes),
            session: Cell::new(ptr::null_mut()),
            stack_origin: Cell::new(0),
            on_tick,
        })));
        let libraries: [ffi::lua_CFunction; 4] =
            [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math];
        // SAFETY: `control` outlives the state. Opening a library can fail only for lack of memory,
        // and the heap is not yet enforcing its limit.
        unsafe {
            let state = ffi::lua_newstate(heap::reallocate, control.as_ptr().cast());
            let state = NonNull::new(state).expect("the allocator refuses nothing yet");
            for open in libraries {
                ffi::lua_pushcfunction(state.as_ptr(), open);
                ffi::lua_call(state.as_ptr(), 0, 0);
            }
            native::set_hook(state.as_ptr(), INSTRUCTIONS_PER_TICK);
            Self { state, control }
        }
    }

    /// The main thread's stack, emptied.
    pub fn stack(&mut self) -> Stack<'_> {
        let control = self.control();
        // The interpreter of functions moves between threads, so the origin is taken at each entry.
        control.stack_origin.set(stack::thread_stack_address());
        control.heap.headroom.shrink_to(2 * control.heap.used_bytes());
        // SAFETY: `&mut self` proves that no Lua code is running, so this is the bottom frame.
        unsafe {
            ffi::lua_settop(self.state.as_ptr(), 0);
            Stack::of_frame(self.state.as_ptr(), control)
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.control().heap.used_bytes()
    }

    fn control(&self) -> &Control {
        // SAFETY: it lives until `drop`, and is only ever shared.
        unsafe { self.control.as_ref() }
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both are owned, and the state is closed before its allocator's data is freed.
        unsafe {
            ffi::lua_close(self.state.as_ptr());
            drop(Box::from_raw(self.control.as_ptr()));
        }
    }
}
