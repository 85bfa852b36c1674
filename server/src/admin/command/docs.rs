//! Commands as COMMAND DOCS describes them. redis-cli makes its help and its hints from this.

use pinion_engine::{Group, Registered};
use pinion_resp::Reply;

use super::syntax::{self, Argument, Form};
use super::{module_of, releases, write_flags};

pub fn group_name(group: Group) -> &'static str {
    match group {
        Group::String => "string",
        Group::Bitmap => "bitmap",
        Group::HyperLogLog => "hyperloglog",
        Group::List => "list",
        Group::Hash => "hash",
        Group::Set => "set",
        Group::SortedSet => "sorted-set",
        Group::Geo => "geo",
        Group::Stream => "stream",
        Group::Array => "array",
        Group::Extension(kind) => kind.about().group_name,
        Group::Generic => "generic",
        Group::PubSub => "pubsub",
        Group::Transactions => "transactions",
        Group::Scripting => "scripting",
        Group::Connection => "connection",
        Group::Server => "server",
        Group::Cluster => "cluster",
    }
}

pub fn write(commands: impl ExactSizeIterator<Item = &'static Registered>, reply: &mut Reply) {
    reply.map(commands.len());
    commands.for_each(|command| write_command(command, reply));
}

fn write_command(command: &Registered, reply: &mut Reply) {
    let (arguments, subcommands) = (syntax::parse(command.syntax), &command.subcommands);
    reply.bulk(command.name);
    let deprecated_since = releases::deprecated_since(command.name);
    let texts = [
        ("summary", Some(command.summary)),
        ("since", Some(releases::since(command.name))),
        ("group", Some(group_name(command.group))),
        ("module", module_of(command).map(|module| module.name)),
        ("deprecated_since", deprecated_since),
    ];
    let texts: Vec<_> =
        texts.into_iter().filter_map(|(field, text)| Some([field, text?])).collect();
    let has_parts = !subcommands.is_empty() || !arguments.is_empty();
    reply.map(texts.len() + usize::from(deprecated_since.is_some()) + usize::from(has_parts));
    texts.iter().flatten().for_each(|word| reply.bulk(word));
    if deprecated_since.is_some() {
        reply.bulk("doc_flags");
        write_flags(&["deprecated"], reply);
    }
    if !subcommands.is_empty() {
        reply.bulk("subcommands");
        write(subcommands.iter().copied(), reply);
    } else if !arguments.is_empty() {
        write_arguments(&arguments, reply);
    }
}

fn write_arguments(arguments: &[Argument], reply: &mut Reply) {
    reply.bulk("arguments");
    reply.array(arguments.len());
    arguments.iter().for_each(|argument| write_argument(argument, reply));
}

fn write_argument(argument: &Argument, reply: &mut Reply) {
    let flags = [(argument.is_optional, "optional"), (argument.repeats, "multiple")];
    let flags: Vec<_> = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
    reply.map(3 + usize::from(!flags.is_empty()));
    let mut pair = |field: &str, value: &str| {
        reply.bulk(field);
        reply.bulk(value);
    };
    pair("name", &name(argument));
    match &argument.form {
        Form::Token(token) => {
            pair("type", "pure-token");
            pair("token", token);
        }
        Form::Value(text) => {
            pair("type", "string");
            pair("display_text", text);
        }
        Form::Sequence(parts) => {
            pair("type", "block");
            write_arguments(parts, reply);
        }
        Form::Choice(choices) => {
            pair("type", "oneof");
            write_arguments(choices, reply);
        }
    }
    if !flags.is_empty() {
        reply.bulk("flags");
        write_flags(&flags, reply);
    }
}

fn name(argument: &Argument) -> String {
    match &argument.form {
        Form::Token(word) | Form::Value(word) => word.to_ascii_lowercase(),
        Form::Sequence(parts) | Form::Choice(parts) => {
            parts.iter().map(name).collect::<Vec<_>>().join("-")
        }
    }
}
