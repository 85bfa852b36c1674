//! The globals that scripts see, none of which they can change.
//!
//! Stock Lua has no read-only tables, so a script gets only *views*: empty tables whose metatable
//! reads from the real table and refuses writes. The functions that ignore metatables are guarded
//! in `lib/base.rs`, and no function ever hands out a real table or a real metatable.

use super::lib::{self, Dialect};
use super::session::Session;
use super::vm::{Failure, Native, Outcome, Reference, Slot, Stack, Value};

pub const READ_ONLY: &str = "Attempt to modify a readonly table";

/// What scripts keep of Lua's base library. Above all they lack `getfenv`, `setfenv` and
/// `newproxy`, which reach shared environments and finalizers.
const BASE_NAMES: [&str; 20] = [
    "_VERSION",
    "assert",
    "collectgarbage",
    "error",
    "gcinfo",
    "getmetatable",
    "ipairs",
    "next",
    "pairs",
    "pcall",
    "rawequal",
    "rawget",
    "rawset",
    "select",
    "setmetatable",
    "tonumber",
    "tostring",
    "type",
    "unpack",
    "xpcall",
];

/// Fills in the library whose table is in a slot.
type Opener = fn(&mut Stack, Slot);

const LIBRARIES: [(&str, Opener); 11] = [
    ("bit", lib::bit::open),
    ("cjson", lib::json::open),
    ("cmsgpack", lib::msgpack::open),
    ("coroutine", lib::base::open_coroutine),
    ("math", lib::system::open_math),
    ("os", lib::system::open_os),
    ("redis", |stack, table| lib::api::open(stack, table, Dialect::Redis)),
    ("server", |stack, table| lib::api::open(stack, table, Dialect::Server)),
    ("string", lib::base::open_string),
    ("struct", lib::structs::open),
    ("table", lib::base::open_table),
];

pub struct Sandbox {
    /// A table from each view to the table that it shows.
    pub views: Reference,
    globals: Reference,
    /// The globals of a library's top-level code.
    loading_globals: Reference,
}

impl Sandbox {
    /// Replaces the globals of a new interpreter.
    pub fn install(stack: &mut Stack) -> Self {
        let stock = stack.push_globals();
        let views = stack.push_table(0, 0);
        let globals = stack.push_table(0, 64);
        for name in BASE_NAMES {
            stack.push_field(stock, name);
            stack.set_field(globals, name);
        }
        lib::base::open(stack, globals);
        for (name, open) in LIBRARIES {
            if stack.push_field(stock, name) == Value::Nil {
                stack.pop(1);
                stack.push_table(0, 0);
            }
            open(stack, stack.top());
            replace_with_view(stack, views);
            stack.set_field(globals, name);
        }
        hide_string_metatable(stack, views, globals);
        refuse_missing_names(stack, globals);
        keep_array_metatable(stack, views);

        stack.push_copy(globals);
        replace_with_view(stack, views);
        stack.push_copy(stack.top());
        stack.set_field(globals, "_G");
        stack.set_globals();

        push_loading_globals(stack, views);
        let (loading_globals, globals, views) = (stack.store(), stack.store(), stack.store());
        stack.pop(1);
        Self { views, globals, loading_globals }
    }

    /// Pops the tables `KEYS` and `ARGV`.
    #[inline]
    pub fn set_keys_and_arguments(&self, stack: &mut Stack) {
        let globals = stack.push_stored(self.globals);
        for (name, slot) in [("KEYS", globals - 2), ("ARGV", globals - 1)] {
            stack.push_copy(slot);
            stack.set_field(globals, name);
        }
        stack.pop(3);
    }

    pub fn clear_keys_and_arguments(&self, stack: &mut Stack) {
        stack.push_nil();
        stack.push_nil();
        self.set_keys_and_arguments(stack);
    }

    /// Chooses what the view of the globals shows. A library's functions keep that view.
    pub fn show_loading_globals(&self, stack: &mut Stack, is_loading: bool) {
        let view = stack.push_globals();
        let metatable = stack.push_metatable(view).expect("a view has a metatable");
        stack.push_stored(if is_loading { self.loading_globals } else { self.globals });
        stack.set_field(metatable, "__index");
        stack.pop(2);
    }
}

pub fn define(stack: &mut Stack, table: Slot, functions: &[(&str, Native)]) {
    for (name, function) in functions {
        stack.push_native(*function);
        stack.set_field(table, name);
    }
}

/// If the first argument is a view, pushes the table that it shows and returns its slot.
#[inline]
pub fn push_shown_table(stack: &mut Stack, session: &Session) -> Option<Slot> {
    if stack.argument_count() == 0 {
        return None;
    }
    stack.push_metatable(1)?;
    let views = stack.push_stored(session.views);
    stack.push_copy(1);
    (stack.get(views) == Value::Table).then(|| stack.top())
}

/// Every script's decoded arrays share one metatable, so it is a view. It is kept beside the views.
fn keep_array_metatable(stack: &mut Stack, views: Slot) {
    let fields = stack.push_table(0, 1);
    stack.push_boolean(true);
    stack.set_field(fields, lib::json::ARRAY_MARK);
    replace_with_view(stack, views);
    stack.set_element(views, 1);
}

/// Pushes the metatable of `cjson.decode_array_with_array_mt`, and returns its slot.
pub fn push_array_metatable(stack: &mut Stack, session: &Session) -> Slot {
    let views = stack.push_stored(session.views);
    stack.push_element(views, 1);
    stack.top()
}

fn push_loading_globals(stack: &mut Stack, views: Slot) {
    let globals = stack.push_table(0, 2);
    for dialect in [Dialect::Redis, Dialect::Server] {
        let api = stack.push_table(0, 0);
        lib::register::open(stack, api, dialect);
        refuse_missing_names(stack, api);
        replace_with_view(stack, views);
        stack.set_field(globals, dialect.name());
    }
    refuse_missing_names(stack, globals);
}

/// Replaces the table on top with a view of it, for which `getmetatable` gives an empty view.
fn replace_with_view(stack: &mut Stack, views: Slot) {
    stack.push_table(0, 0);
    stack.push_boolean(false);
    make_view(stack, views);
    make_view(stack, views);
}

/// Replaces a table, and what `getmetatable` is to give for its view, with that view.
fn make_view(stack: &mut Stack, views: Slot) {
    let (real, decoy) = (stack.top() - 1, stack.top());
    let view = stack.push_table(0, 0);
    let metatable = stack.push_table(0, 3);
    for (name, slot) in [("__index", real), ("__metatable", decoy)] {
        stack.push_copy(slot);
        stack.set_field(metatable, name);
    }
    define(stack, metatable, &[("__newindex", |_, _| Err(Failure::located(READ_ONLY)))]);
    stack.set_metatable(view);
    stack.push_copy(view);
    stack.push_copy(real);
    stack.set(views).expect("a table is a valid key");
    stack.replace(real);
    stack.pop(1);
}

/// All strings share one metatable (CVE-2025-46818), so `getmetatable` gives a view in its place.
fn hide_string_metatable(stack: &mut Stack, views: Slot, globals: Slot) {
    stack.push_string("");
    let metatable = stack.push_metatable(stack.top()).expect("the string library is open");
    let decoy = stack.push_table(0, 1);
    stack.push_field(globals, "string");
    stack.set_field(decoy, "__index");
    replace_with_view(stack, views);
    stack.set_field(metatable, "__metatable");
    stack.pop(2);
}

fn refuse_missing_names(stack: &mut Stack, table: Slot) {
    let metatable = stack.push_table(0, 1);
    define(stack, metatable, &[("__index", missing_name)]);
    stack.set_metatable(table);
}

fn missing_name(stack: &mut Stack, _: &mut Session) -> Outcome {
    let Some(name) = stack.argument(2).to_text() else {
        return Err(Failure::located("The name of a global variable must be a string or number"));
    };
    let before = b"Script attempted to access nonexistent global variable '";
    Err(Failure::located([before, &*name, b"'"].concat()))
}
