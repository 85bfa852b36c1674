//! One frame of the Lua stack.
//!
//! ```text
//! | arguments | pushed values | free |
//! 1         floor            top   ceiling
//! ```
//!
//! Lua trusts its caller to stay within the frame. Here `top` always equals Lua's own: each method
//! first accounts for what its call will push or pop, which asserts the bounds, and then makes the
//! call. All access to tables is raw, since a metamethod is a script's code and could raise.

use std::ffi::{CStr, CString, c_int};
use std::{mem, ptr, slice};

use mlua_sys as ffi;

use super::{Control, Failure, Value};
use crate::commands::support::until_nul;
use crate::scripting::session::Session;

/// Far below the 1 GiB of `=` that overflows the lexer's count in a long bracket (CVE-2025-46819).
const MAX_SOURCE_LEN: usize = 64 << 20;
/// How much of its thread's stack a script may use, which leaves a margin in Rust's default 2 MiB.
const MAX_THREAD_STACK_BYTES: usize = 1280 << 10;
/// How far out from an error a line of Lua is looked for.
const MAX_LEVELS_SEARCHED: c_int = 4;

/// A place in a frame, from 1.
pub type Slot = c_int;

/// A value that the interpreter keeps until it is released.
#[derive(Clone, Copy, Debug)]
pub struct Reference(c_int);

/// A line of Lua.
pub struct Position {
    /// The chunk's name, such as `@user_script`.
    pub source: Vec<u8>,
    pub line: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallError {
    /// The error value is on top of the stack.
    Thrown,
    OutOfMemory,
}

/// A frame whose arguments stay in place for `'a`.
///
/// A new frame has room for 20 more values; [`Self::reserve`] makes more. Going past that, or
/// naming a slot that is empty or of the wrong type, is a bug and panics.
pub struct Stack<'a> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) control: &'a Control,
    argument_count: Slot,
    /// Slots up to this one may not be changed.
    floor: Slot,
    top: Slot,
    /// Lua has room up to this slot.
    ceiling: Slot,
}

#[inline(always)]
pub(super) fn thread_stack_address() -> usize {
    let local = 0u8;
    ptr::from_ref(&local).addr()
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `state` belongs to `control`, and its current frame is new and has no other user during `'a`.
    #[inline]
    pub(super) unsafe fn of_frame(state: *mut ffi::lua_State, control: &'a Control) -> Self {
        // SAFETY: the state is valid.
        let top = unsafe { ffi::lua_gettop(state) };
        let ceiling = top + ffi::LUA_MINSTACK;
        Self { state, control, argument_count: top, floor: top, top, ceiling }
    }

    #[inline]
    pub fn top(&self) -> Slot {
        self.top
    }

    #[inline]
    pub fn argument_count(&self) -> Slot {
        self.argument_count
    }

    /// Makes room for `slots` more values, and checks the limits on memory and recursion.
    #[inline]
    pub fn reserve(&mut self, slots: Slot) -> Result<(), Failure> {
        self.check_memory(0)?;
        if self.control.stack_origin.get().abs_diff(thread_stack_address()) > MAX_THREAD_STACK_BYTES
        {
            return Err(Failure::located("C stack overflow"));
        }
        if self.top + slots > self.ceiling {
            // SAFETY: it reports a limit by its result, and allocation cannot fail.
            if unsafe { ffi::lua_checkstack(self.state, slots) } == 0 {
                return Err(Failure::located("stack overflow"));
            }
            self.ceiling = self.top + slots;
        }
        Ok(())
    }

    /// Fails unless the script may use `bytes` more.
    #[inline]
    pub fn check_memory(&self, bytes: usize) -> Result<(), Failure> {
        if self.control.heap.has_room_for(bytes) { Ok(()) } else { Err(Failure::Unwind) }
    }

    pub fn used_bytes(&self) -> usize {
        self.control.heap.used_bytes()
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: nothing has a finalizer, and every borrowed string is still on the stack.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }

    /// Accounts for a value that is about to be pushed.
    #[inline]
    pub(super) fn grow(&mut self) {
        assert!(self.top < self.ceiling, "room was reserved on the Lua stack");
        self.top += 1;
    }

    /// Accounts for values that are about to be popped.
    #[inline]
    pub(super) fn shrink(&mut self, count: Slot) {
        assert!((0..=self.top - self.floor).contains(&count), "only pushed values are popped");
        self.top -= count;
    }

    #[inline]
    fn filled(&self, slot: Slot) -> Slot {
        assert!((1..=self.top).contains(&slot), "the slot holds a value");
        slot
    }

    #[inline]
    fn table(&self, slot: Slot) -> Slot {
        // SAFETY: the slot is valid.
        let kind = unsafe { ffi::lua_type(self.state, self.filled(slot)) };
        assert!(kind == ffi::LUA_TTABLE, "the slot holds a table");
        slot
    }

    /// # Safety
    /// `slot` is valid, and keeps its value during `'v`.
    #[inline]
    unsafe fn read<'v>(&self, slot: Slot) -> Value<'v> {
        // SAFETY: each accessor matches the type, so none converts. A string does not move, and
        // lives while it is on the stack.
        unsafe {
            match ffi::lua_type(self.state, slot) {
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, slot) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, slot)),
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, slot, &mut len);
                    Value::String(slice::from_raw_parts(start.cast(), len))
                }
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Thread,
                _ => Value::Null,
            }
        }
    }

    #[inline]
    pub fn value(&self, slot: Slot) -> Value<'_> {
        // SAFETY: changing a slot needs `&mut self`.
        unsafe { self.read(self.filled(slot)) }
    }

    #[inline]
    pub fn last(&self) -> Value<'_> {
        self.value(self.top)
    }

    /// An argument; a missing one is nil.
    #[inline]
    pub fn argument(&self, position: Slot) -> Value<'a> {
        if !(1..=self.argument_count).contains(&position) {
            return Value::Nil;
        }
        // SAFETY: arguments lie under the floor.
        unsafe { self.read(position) }
    }

    /// An argument that is a number, or a string that spells one.
    #[inline]
    pub fn argument_as_number(&self, position: Slot) -> Option<f64> {
        match self.argument(position) {
            Value::Number(number) => Some(number),
            // SAFETY: the slot is valid, and neither call changes it.
            Value::String(_) => unsafe {
                (ffi::lua_isnumber(self.state, position) != 0)
                    .then(|| ffi::lua_tonumber(self.state, position))
            },
            _ => None,
        }
    }

    #[inline]
    pub fn push_nil(&mut self) {
        self.grow();
        // SAFETY: there is room.
        unsafe { ffi::lua_pushnil(self.state) }
    }

    /// Pushes [`Value::Null`].
    pub fn push_null(&mut self) {
        self.grow();
        // SAFETY: there is room.
        unsafe { ffi::lua_pushlightuserdata(self.state, ptr::null_mut()) }
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) {
        self.grow();
        // SAFETY: there is room.
        unsafe { ffi::lua_pushboolean(self.state, value.into()) }
    }

    #[inline]
    pub fn push_number(&mut self, value: f64) {
        self.grow();
        // SAFETY: there is room.
        unsafe { ffi::lua_pushnumber(self.state, value) }
    }

    #[inline]
    pub fn push_string(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        // An empty slice may dangle, and Lua passes the pointer to `memcmp` and `memcpy`.
        let start = if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() };
        self.grow();
        // SAFETY: there is room, and Lua copies the bytes.
        unsafe { ffi::lua_pushlstring_(self.state, start, text.len()) }
    }

    /// Pushes an empty table with space for that many elements and fields, and returns its slot.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: u8) -> Slot {
        const MAX_PREALLOCATED: usize = 1 << 20;
        let elements = elements.min(MAX_PREALLOCATED) as c_int;
        self.grow();
        // SAFETY: there is room, and the sizes are far below Lua's limits.
        unsafe { ffi::lua_createtable(self.state, elements, fields.into()) };
        self.top
    }

    #[inline]
    pub fn push_copy(&mut self, slot: Slot) {
        let slot = self.filled(slot);
        self.grow();
        // SAFETY: there is room, and the slot is valid.
        unsafe { ffi::lua_pushvalue(self.state, slot) }
    }

    /// Pushes the table in which new chunks look up globals, and returns its slot.
    pub fn push_globals(&mut self) -> Slot {
        self.grow();
        // SAFETY: there is room.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        self.top
    }

    /// Pops a table, in which new chunks then look up globals.
    pub fn set_globals(&mut self) {
        self.table(self.top);
        self.shrink(1);
        // SAFETY: a table is on top.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) }
    }

    #[inline]
    pub fn pop(&mut self, count: Slot) {
        self.shrink(count);
        // SAFETY: the top only falls.
        unsafe { ffi::lua_settop(self.state, self.top) }
    }

    /// Pops everything above `slot`.
    #[inline]
    pub fn truncate(&mut self, slot: Slot) {
        self.pop(self.top - slot);
    }

    /// Pops a value into `slot`.
    pub fn replace(&mut self, slot: Slot) {
        self.shrink(1);
        assert!(self.filled(slot) > self.floor, "arguments stay in place");
        // SAFETY: the slot is valid, and nothing borrows from it.
        unsafe { ffi::lua_replace(self.state, slot) }
    }

    /// What `#` gives for a table. With holes it may be far more than the table holds.
    pub fn len(&self, table: Slot) -> usize {
        // SAFETY: the slot holds a table.
        unsafe { ffi::lua_objlen(self.state, self.table(table)) }
    }

    /// Replaces the key on top with its value in a table.
    #[inline]
    pub fn get(&mut self, table: Slot) -> Value<'_> {
        let table = self.table(table);
        assert!(self.top > self.floor, "a key was pushed");
        // SAFETY: a table and a key are there.
        unsafe { ffi::lua_rawget_(self.state, table) };
        self.last()
    }

    #[inline]
    pub fn push_field(&mut self, table: Slot, name: &str) -> Value<'_> {
        self.push_string(name);
        self.get(table)
    }

    #[inline]
    pub fn push_element(&mut self, table: Slot, position: usize) -> Value<'_> {
        let table = self.table(table);
        let Ok(position) = c_int::try_from(position) else {
            self.push_number(position as f64);
            return self.get(table);
        };
        self.grow();
        // SAFETY: there is room, and a table.
        unsafe { ffi::lua_rawgeti_(self.state, table, position) };
        self.last()
    }

    /// Pops a value and the key under it into a table.
    #[inline]
    pub fn set(&mut self, table: Slot) -> Result<(), Failure> {
        let table = self.table(table);
        // These are the keys for which `lua_rawset` would raise.
        match self.value(self.top - 1) {
            Value::Nil => return Err(Failure::plain("table index is nil")),
            Value::Number(key) if key.is_nan() => return Err(Failure::plain("table index is NaN")),
            _ => self.shrink(2),
        }
        // SAFETY: the key is valid, and the memory limit keeps a table far below Lua's largest.
        unsafe { ffi::lua_rawset(self.state, table) };
        Ok(())
    }

    /// Pops a value into a table.
    #[inline]
    pub fn set_field(&mut self, table: Slot, name: &str) {
        let table = self.table(table);
        self.push_string(name);
        self.shrink(2);
        // SAFETY: as in `set`, once the key is under the value.
        unsafe {
            ffi::lua_insert(self.state, -2);
            ffi::lua_rawset(self.state, table);
        }
    }

    /// Pops a value into a table.
    #[inline]
    pub fn set_element(&mut self, table: Slot, position: usize) {
        let table = self.table(table);
        let position = c_int::try_from(position).expect("the memory limit bounds an array");
        self.shrink(1);
        // SAFETY: as in `set`.
        unsafe { ffi::lua_rawseti_(self.state, table, position) }
    }

    /// Calls `visit` with the slots of each key and value of a table, until it returns false.
    /// It must not change that table.
    #[inline]
    pub fn for_each_pair(
        &mut self,
        table: Slot,
        mut visit: impl FnMut(&mut Self, Slot, Slot) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let table = self.table(table);
        self.reserve(2)?;
        self.push_nil();
        let key = self.top;
        // `lua_next` raises if it gets a key that is not in the table, so `visit` must not replace it.
        let floor = mem::replace(&mut self.floor, key);
        let mut outcome = Ok(true);
        while matches!(outcome, Ok(true)) {
            // SAFETY: there is room, and the floor has kept the key as the last step left it.
            if unsafe { ffi::lua_next(self.state, table) } == 0 {
                self.top -= 1;
                break;
            }
            self.top += 1;
            outcome = visit(self, key, key + 1);
            self.truncate(key);
        }
        self.floor = floor;
        self.truncate(key - 1);
        outcome.map(drop)
    }

    /// Pushes the metatable of a value, if it has one.
    #[inline]
    pub fn push_metatable(&mut self, slot: Slot) -> Option<Slot> {
        let slot = self.filled(slot);
        self.grow();
        // SAFETY: there is room, and the slot is valid.
        if unsafe { ffi::lua_getmetatable(self.state, slot) } == 0 {
            self.top -= 1;
            return None;
        }
        Some(self.top)
    }

    /// Pops a table, which becomes the metatable of another.
    pub fn set_metatable(&mut self, table: Slot) {
        let table = self.table(table);
        self.table(self.top);
        self.shrink(1);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// Pops a value and keeps it.
    pub fn store(&mut self) -> Reference {
        self.assert_spare_slot();
        self.shrink(1);
        // SAFETY: a value is on top, with the spare slot that the function uses.
        Reference(unsafe { ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX) })
    }

    /// Pushes a stored value, and returns its slot.
    #[inline]
    pub fn push_stored(&mut self, reference: Reference) -> Slot {
        self.grow();
        // SAFETY: there is room, and the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, reference.0) };
        self.top
    }

    pub fn release(&mut self, reference: Reference) {
        self.assert_spare_slot();
        // SAFETY: there is the spare slot that the function uses.
        unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, reference.0) }
    }

    fn assert_spare_slot(&mut self) {
        self.grow();
        self.top -= 1;
    }

    /// Runs `action`, a protected call into Lua, with the memory limit enforced.
    #[inline]
    fn enforcing(&mut self, action: impl FnOnce(*mut ffi::lua_State) -> c_int) -> c_int {
        self.control.heap.enforcing.set(true);
        let status = action(self.state);
        self.control.heap.enforcing.set(false);
        status
    }

    /// Pushes the function that `source` spells, or returns why not. Bytecode is refused.
    pub fn compile(&mut self, source: &[u8], name: &[u8]) -> Result<(), Vec<u8>> {
        if source.len() > MAX_SOURCE_LEN {
            return Err(format!("the source is longer than {MAX_SOURCE_LEN} bytes").into());
        }
        // Lua 5.1 cannot verify bytecode, and a forged chunk can read and write any memory.
        if source.starts_with(b"\x1b") {
            return Err("binary chunks cannot be loaded".into());
        }
        let name = until_nul(name);
        // The parser does not protect its copy of the name from the collector (CVE-2025-49844).
        // Strings are interned, so this one is that copy.
        self.push_string(name);
        let name = CString::new(name).expect("the name was cut at its first zero");
        self.grow();
        // SAFETY: the call is protected and pushes one value. The source is text.
        let status = self.enforcing(|state| unsafe {
            ffi::luaL_loadbuffer(state, source.as_ptr().cast(), source.len(), name.as_ptr())
        });
        self.replace(self.top - 1);
        if status == 0 {
            return Ok(());
        }
        let problem = self.last().to_text().unwrap_or_default().into_owned();
        self.pop(1);
        Err(problem)
    }

    /// Replaces a function and the arguments above it with its first result, or with its error
    /// as `handler` leaves it.
    #[inline]
    pub fn call(
        &mut self,
        session: &mut Session,
        argument_count: Slot,
        handler: Option<Slot>,
    ) -> Result<(), CallError> {
        self.shrink(argument_count + 1);
        let handler = handler.map_or(0, |slot| self.filled(slot));
        self.grow();
        // `load` calls back into Lua from a native function, so the outer session is put back after.
        let outer = self.control.session.replace(ptr::from_mut(session).cast());
        // SAFETY: the call is protected, and the function and arguments are there.
        let status =
            self.enforcing(|state| unsafe { ffi::lua_pcall(state, argument_count, 1, handler) });
        self.control.session.set(outer);
        match status {
            0 => Ok(()),
            ffi::LUA_ERRMEM => Err(CallError::OutOfMemory),
            _ => Err(CallError::Thrown),
        }
    }

    /// Describes the function `level` calls out from the running one.
    fn inspect(&self, level: c_int) -> Option<ffi::lua_Debug> {
        // SAFETY: the record is plain data, and these options push nothing.
        unsafe {
            let mut record = mem::zeroed();
            (ffi::lua_getstack(self.state, level, &mut record) != 0
                && ffi::lua_getinfo(self.state, c"nSl".as_ptr(), &mut record) != 0)
                .then_some(record)
        }
    }

    /// The name by which the running function was called.
    pub(super) fn function_name(&self) -> String {
        match self.inspect(0).filter(|record| !record.name.is_null()) {
            // SAFETY: the name is a string of the calling function, which is still running.
            Some(record) => unsafe { CStr::from_ptr(record.name) }.to_string_lossy().into_owned(),
            None => "?".into(),
        }
    }

    /// The innermost line of Lua that is running.
    pub fn position(&self) -> Option<Position> {
        let mut records = (0..=MAX_LEVELS_SEARCHED).map_while(|level| self.inspect(level));
        let record = records.find(|record| record.currentline > 0)?;
        // SAFETY: a running Lua function has a source, and keeps it alive.
        let source = unsafe { CStr::from_ptr(record.source) }.to_bytes().to_vec();
        Some(Position { source, line: record.currentline })
    }
}
