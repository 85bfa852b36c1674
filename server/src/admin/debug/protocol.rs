//! The DEBUG subcommands that send chosen replies, for testing clients. The samples are Redis's.

use pinion_engine::{Args, CommandResult, Error};
use pinion_resp::Reply;

use crate::runtime::{DebugCommand, Epoch};

pub const ERROR: DebugCommand = DebugCommand {
    name: "ERROR",
    syntax: "text",
    summary: "Answers with this error.",
    arguments: 1..=1,
    run: |_, mut args, _| Err(Error::coded(args.bytes()?)),
};

pub const PROTOCOL: DebugCommand = DebugCommand {
    name: "PROTOCOL",
    syntax: "type",
    summary: "Answers with a sample of a RESP3 type.",
    arguments: 1..=1,
    run: protocol,
};

fn protocol(_: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    match &args.bytes()?.to_ascii_lowercase()[..] {
        b"string" => reply.bulk("Hello World"),
        b"integer" => reply.integer(12345),
        b"double" => reply.double_text("3.141"),
        b"bignum" => reply.big_number("1234567999999999999999999999999999999"),
        b"null" => reply.null(),
        b"array" => {
            reply.array(3);
            (0..3).for_each(|number| reply.integer(number));
        }
        b"set" => {
            reply.set(3);
            (0..3).for_each(|number| reply.integer(number));
        }
        b"map" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"attrib" => with_attribute(reply),
        b"push" => with_push(reply)?,
        b"verbatim" => reply.verbatim(b"txt", "This is a verbatim\nstring"),
        b"true" => reply.boolean(true),
        b"false" => reply.boolean(false),
        _ => {
            return Err(Error::fixed(
                "ERR Wrong protocol type name. Please use one of the following: \
                 string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
            ));
        }
    }
    Ok(())
}

fn with_attribute(reply: &mut Reply) {
    if reply.is_resp3() {
        reply.attribute(1);
        reply.bulk("key-popularity");
        reply.array(2);
        reply.bulk("key:123");
        reply.integer(90);
    }
    reply.bulk("Some real reply following the attribute");
}

fn with_push(reply: &mut Reply) -> CommandResult {
    if !reply.is_resp3() {
        return Err(Error::fixed("ERR RESP2 is not supported by this command"));
    }
    reply.bulk("Some real reply following the push reply");
    reply.push(2);
    reply.bulk("server-cpu-usage");
    reply.integer(42);
    Ok(())
}
