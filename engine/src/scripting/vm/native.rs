//! Rust functions that Lua calls.
//!
//! Each is a C closure over three values: one for the function's own use, the [`Native`], and the C
//! function that it stands in front of or behind, if any. The function's own value comes first because
//! a wrapped function of Lua's library, such as `pairs`, looks for its upvalue there.
//!
//! A call has two halves. [`run`] does all that needs Rust's ownership and returns plain data; only
//! then may its caller raise. The entry points are `C-unwind` because Lua's jump leaves through them.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use mlua_sys as ffi;

use super::{Control, INSTRUCTIONS_PER_TICK, Slot, Stack};
use crate::scripting::session::Session;

const BOUND: c_int = ffi::lua_upvalueindex(1);
const NATIVE: c_int = ffi::lua_upvalueindex(2);
const ORIGINAL: c_int = ffi::lua_upvalueindex(3);

/// How many values on top of the stack are a function's results.
pub type Outcome = Result<Slot, Failure>;

pub type Native = fn(&mut Stack, &mut Session) -> Outcome;

/// An error to raise in Lua.
#[derive(Debug)]
pub enum Failure {
    /// A message, after the caller's source and line if `located`.
    Message { text: Box<[u8]>, located: bool },
    /// The value on top of the stack.
    Thrown,
    /// A memory error, which no `xpcall` handler sees.
    Unwind,
}

impl Failure {
    #[cold]
    pub fn located(text: impl Into<Vec<u8>>) -> Self {
        Self::Message { text: text.into().into(), located: true }
    }

    #[cold]
    pub fn plain(text: impl Into<Vec<u8>>) -> Self {
        Self::Message { text: text.into().into(), located: false }
    }
}

/// What is left to do once every Rust value has been dropped.
#[repr(C)]
#[derive(Clone, Copy)]
enum Ending {
    Return(Slot),
    Throw,
    Unwind,
}

/// # Safety
/// `state` belongs to a `Vm`, which outlives `'a`.
#[inline]
unsafe fn control<'a>(state: *mut ffi::lua_State) -> &'a Control {
    let mut control = ptr::null_mut();
    // SAFETY: the allocator's data is the `Control`.
    unsafe {
        ffi::lua_getallocf(state, &mut control);
        &*control.cast()
    }
}

/// Runs a native function on the current frame. A panic aborts here, before it reaches C.
///
/// # Safety
/// Lua has just called the caller, as a function or a hook, below a [`Stack::call`].
#[inline]
#[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
unsafe extern "C" fn run(state: *mut ffi::lua_State, native: Native) -> Ending {
    // SAFETY: the frame is new. The innermost `Stack::call` has lent its session, and any native
    // function further out lent it to that call.
    let (mut stack, session) = unsafe {
        let control = control(state);
        (Stack::of_frame(state, control), &mut *control.session.get().cast::<Session>())
    };
    // From here a failed allocation would jump over the native function's destructors.
    stack.control.heap.enforcing.set(false);
    let ending = match native(&mut stack, session) {
        Ok(count) => {
            assert!((0..=stack.top()).contains(&count), "the results are on the stack");
            Ending::Return(count)
        }
        Err(failure) => stack.prepare(failure),
    };
    stack.control.heap.enforcing.set(true);
    ending
}

/// Runs a native function, and returns its count of results or raises its error.
///
/// # Safety
/// As for [`run`], and no Rust frame between here and Lua has anything to drop.
#[inline]
unsafe fn run_or_raise(state: *mut ffi::lua_State, native: Native) -> Slot {
    // SAFETY: the caller's promise.
    unsafe {
        match run(state, native) {
            Ending::Return(count) => count,
            Ending::Throw => ffi::lua_error(state),
            Ending::Unwind => unwind(state),
        }
    }
}

/// Raises a memory error by asking for too much. An ordinary error from a hook would run the
/// script's `xpcall` handler with hooks switched off, where it could loop for ever.
///
/// # Safety
/// As for [`run_or_raise`].
#[cold]
unsafe fn unwind(state: *mut ffi::lua_State) -> ! {
    // SAFETY: the limit is being enforced, so the call raises before it pushes.
    unsafe { ffi::lua_newuserdata(state, control(state).heap.impossible_size()) };
    unreachable!("the allocator refuses that size")
}

/// # Safety
/// The running function was made by [`Stack::push_closure`].
#[inline]
unsafe fn own_native(state: *mut ffi::lua_State) -> Native {
    // SAFETY: that upvalue was made from a `Native`, and scripts cannot reach upvalues.
    unsafe { mem::transmute::<*mut c_void, Native>(ffi::lua_touserdata(state, NATIVE)) }
}

/// # Safety
/// The running function was made by [`Stack::wrap`], and its caller has nothing to drop.
#[inline]
unsafe fn call_original(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the original finds its arguments, and its upvalue if it has one, where it expects.
    unsafe { ffi::lua_tocfunction(state, ORIGINAL).expect("a C function was wrapped")(state) }
}

unsafe extern "C-unwind" fn plain(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this as a closure from `push_closure`.
    unsafe { run_or_raise(state, own_native(state)) }
}

unsafe extern "C-unwind" fn guarded(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this as a closure from `wrap`. The guard's result replaces an argument
    // only if there is one.
    unsafe {
        let argument_count = ffi::lua_gettop(state);
        if run_or_raise(state, own_native(state)) == 1 && argument_count > 0 {
            ffi::lua_replace(state, 1);
        }
        ffi::lua_settop(state, argument_count);
        call_original(state)
    }
}

unsafe extern "C-unwind" fn adjusted(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this as a closure from `wrap`. The native function runs only once the
    // frame has as much room as a new one.
    unsafe {
        let count = call_original(state);
        let last = ffi::lua_gettop(state);
        if count > 0 && ffi::lua_checkstack(state, ffi::LUA_MINSTACK) != 0 {
            if run_or_raise(state, own_native(state)) == 1 {
                ffi::lua_replace(state, last);
            }
            ffi::lua_settop(state, last);
        }
        count
    }
}

unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua gives a hook as much room as a function, and restores the top afterwards.
    unsafe {
        if let Ending::Return(_) = run(state, control(state).on_tick) {
            set_hook(state, INSTRUCTIONS_PER_TICK);
        } else {
            // `pcall` can catch even a memory error, so the very next instruction must fail again.
            set_hook(state, 1);
            unwind(state)
        }
    }
}

/// # Safety
/// `state` belongs to a `Vm`.
pub unsafe fn set_hook(state: *mut ffi::lua_State, instructions: u32) {
    // SAFETY: it only sets fields. Coroutines inherit them.
    unsafe { ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, instructions as c_int) };
}

impl Stack<'_> {
    /// Leaves the value to raise on top.
    #[cold]
    fn prepare(&mut self, failure: Failure) -> Ending {
        match failure {
            Failure::Thrown => assert!(self.top() > 0, "the error is on the stack"),
            Failure::Unwind => return Ending::Unwind,
            Failure::Message { text, located } => {
                // The function may have filled its frame, and the message needs room.
                self.truncate(self.argument_count());
                let mut message = Vec::new();
                if located {
                    self.grow();
                    // SAFETY: the frame has its first 20 slots free, and this pushes one string.
                    unsafe { ffi::luaL_where(self.state, 1) };
                    message.extend_from_slice(&self.last().to_text().unwrap_or_default());
                }
                message.extend(text);
                self.push_string(message);
            }
        }
        Ending::Throw
    }

    pub fn push_native(&mut self, native: Native) {
        self.push_nil();
        self.bind_native(native);
    }

    /// Replaces the value on top with a function that gets it from [`Self::push_bound`].
    pub fn bind_native(&mut self, native: Native) {
        self.push_closure(plain, native, None);
    }

    /// Pushes the value that the running native function was bound to, and returns its slot.
    pub fn push_bound(&mut self) -> Slot {
        assert!(!self.control.session.get().is_null(), "a function is running");
        self.grow();
        // SAFETY: there is room. Only native functions call this, and each has that upvalue.
        unsafe { ffi::lua_pushvalue(self.state, BOUND) };
        self.top()
    }

    /// Replaces the library function on top with one that first runs `guard` on its arguments. If
    /// the guard returns a value, that takes the place of the first argument.
    pub fn guard(&mut self, guard: Native) {
        self.wrap(guarded, guard);
    }

    /// Replaces the library function on top with one that then runs `adjust` on its results. If
    /// that returns a value, it takes the place of the last result.
    pub fn adjust(&mut self, adjust: Native) {
        self.wrap(adjusted, adjust);
    }

    fn wrap(&mut self, trampoline: ffi::lua_CFunction, native: Native) {
        let original = self.top();
        self.grow();
        // SAFETY: there is room for the one value that is pushed either way.
        unsafe {
            assert!(ffi::lua_iscfunction(self.state, original) != 0, "a C function is on top");
            // The original will run in the wrapper's frame, so the wrapper must carry its upvalue.
            if ffi::lua_getupvalue(self.state, original, 1).is_null() {
                ffi::lua_pushnil(self.state);
            }
        }
        self.push_closure(trampoline, native, Some(original));
        self.replace(original);
    }

    /// Replaces the value on top with a closure over it.
    fn push_closure(&mut self, entry: ffi::lua_CFunction, native: Native, original: Option<Slot>) {
        self.grow();
        // SAFETY: there is room.
        unsafe { ffi::lua_pushlightuserdata(self.state, native as *mut c_void) };
        original.inspect(|&slot| self.push_copy(slot));
        let upvalues = 2 + c_int::from(original.is_some());
        self.shrink(upvalues);
        self.grow();
        // SAFETY: the upvalues are on top.
        unsafe { ffi::lua_pushcclosure(self.state, entry, upvalues) }
    }
}
