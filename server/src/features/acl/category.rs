//! ACL categories, which follow from a command's group and flags.

use pinion_engine::types::Kind;
use pinion_engine::{Flag, Group, Registered};

/// Whether a command belongs to a category.
type Test = fn(&Registered) -> bool;

#[derive(Clone, Copy)]
pub enum Category {
    Core(Test),
    Extension(Kind),
    Empty,
}

impl Category {
    pub fn has(self, command: &Registered) -> bool {
        match self {
            Self::Core(test) => test(command),
            Self::Extension(kind) => is_in(command, Group::Extension(kind)),
            Self::Empty => false,
        }
    }
}

/// In Redis's order.
const CORE_CATEGORIES: [(&str, Test); 22] = [
    ("keyspace", is_for_any_key),
    // A read-only script can do far more than read keys, so `@read` does not grant it.
    ("read", |command| command.has(Flag::ReadOnly) && !is_in(command, Group::Scripting)),
    ("write", |command| command.has(Flag::Write)),
    ("set", |command| is_in(command, Group::Set)),
    ("sortedset", |command| is_in(command, Group::SortedSet)),
    ("list", |command| is_in(command, Group::List)),
    ("hash", |command| is_in(command, Group::Hash)),
    ("string", |command| is_in(command, Group::String)),
    ("array", |command| is_in(command, Group::Array)),
    ("bitmap", |command| is_in(command, Group::Bitmap)),
    ("hyperloglog", |command| is_in(command, Group::HyperLogLog)),
    ("geo", |command| is_in(command, Group::Geo)),
    ("stream", |command| is_in(command, Group::Stream)),
    ("pubsub", |command| command.has(Flag::PubSub)),
    ("admin", |command| command.has(Flag::Admin) || matches!(command.name, "lastsave" | "role")),
    ("fast", |command| command.has(Flag::Fast)),
    ("slow", |command| !command.has(Flag::Fast)),
    ("blocking", |command| command.has(Flag::Blocking)),
    ("dangerous", |command| command.has(Flag::Admin) || command.has(Flag::Dangerous)),
    ("connection", |command| is_in(command, Group::Connection)),
    ("transaction", |command| is_in(command, Group::Transactions)),
    ("scripting", |command| is_in(command, Group::Scripting)),
];

/// Categories of Redis 8 and its modules, which its ACL files name. Each is empty unless an extension
/// declares it.
const EMPTY_CATEGORIES: [&str; 7] =
    ["cms", "cuckoo", "json", "search", "tdigest", "timeseries", "topk"];

fn is_in(command: &Registered, group: Group) -> bool {
    let only_holds_subcommands = !command.subcommands.is_empty() && !command.arity.allows(1);
    !only_holds_subcommands && (command.group == group || command.also_in.contains(&group))
}

/// A generic command that names other groups, as SORT names its types, belongs to those alone.
fn is_for_any_key(command: &Registered) -> bool {
    is_in(command, Group::Generic) && command.also_in.iter().all(|&group| group == Group::Generic)
}

fn all() -> impl Iterator<Item = (&'static str, Category)> {
    let core = CORE_CATEGORIES.into_iter().map(|(name, test)| (name, Category::Core(test)));
    let extensions = Kind::EXTENSIONS.iter();
    core.chain(extensions.map(|&kind| (kind.about().category, Category::Extension(kind))))
}

pub fn names() -> Vec<&'static str> {
    all().map(|(name, _)| name).collect()
}

pub fn named(name: &[u8]) -> Option<Category> {
    let mut known = all().chain(EMPTY_CATEGORIES.map(|name| (name, Category::Empty)));
    known
        .find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()))
        .map(|(_, category)| category)
}

/// A command's ACL categories, without the `@`, in Redis's order.
pub fn categories(command: &Registered) -> Vec<&'static str> {
    all().filter(|(_, category)| category.has(command)).map(|(name, _)| name).collect()
}
