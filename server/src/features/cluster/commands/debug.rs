//! DEBUG subcommands that disturb the bus.

use pinion_engine::{Args, CommandResult, Context, Error};
use pinion_resp::Reply;

use crate::features::cluster::Cluster;
use crate::features::cluster::control::Control;
use crate::features::cluster::view::DISABLED;
use crate::runtime::{DebugCommand, Epoch};

pub const SUBCOMMANDS: &[DebugCommand] = &[
    DebugCommand {
        name: "CLOSE-CLUSTER-LINK-ON-PACKET-DROP",
        syntax: "(0 | 1)",
        summary: "Sets whether a bus message that is dropped closes its link.",
        arguments: 1..=1,
        run: |cx, mut args, reply| {
            control(cx)?.lock().node.packet_filter().closes_link = args.integer()? != 0;
            reply.ok();
            Ok(())
        },
    },
    DebugCommand {
        name: "CLUSTERLINK",
        syntax: "KILL (TO | FROM | ALL) (node-id | ALL)",
        summary: "Closes links of the cluster bus.",
        arguments: 3..=3,
        run: kill_links,
    },
    DebugCommand {
        name: "DROP-CLUSTER-PACKET-FILTER",
        syntax: "type",
        summary: "Drops incoming bus messages of one type; -2 drops all, and -1 none.",
        arguments: 1..=1,
        run: |cx, mut args, reply| {
            control(cx)?.lock().node.packet_filter().kinds = match args.integer()? {
                -2 => Some(0..=u16::MAX),
                kind => u16::try_from(kind).ok().map(|kind| kind..=kind),
            };
            reply.ok();
            Ok(())
        },
    },
];

fn control(cx: &mut Context) -> Result<&'static Control, Error> {
    Cluster::of(cx).control.get().ok_or(DISABLED)
}

fn kill_links(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let control = control(cx)?;
    let directions = [("TO", Some(false)), ("FROM", Some(true)), ("ALL", None)];
    let (true, Some(inbound)) = (args.keyword("KILL"), args.choice(&directions)) else {
        return Err(Error::SYNTAX);
    };
    let node = &mut control.lock().node;
    let peer = match args.keyword("ALL") {
        true => None,
        false => Some(node.find(args.bytes()?).map_err(Error::new)?.id),
    };
    let chosen = node.links().filter(|(_, link)| {
        inbound.is_none_or(|inbound| link.is_inbound() == inbound)
            && peer.is_none_or(|peer| link.peer == Some(peer))
    });
    chosen.map(|(id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| node.close_link(id));
    control.waker.wake();
    reply.ok();
    Ok(())
}
