//! The commands of pub/sub and of client-side caching.

mod inspect;
mod publish;
mod subscribe;
mod tracking;

use pinion_engine::pubsub::Topic;
use pinion_engine::{CallerFlags, Command, Context};
pub use tracking::tracking_summary;

use crate::runtime::{Client, ClientHook, Fields, Modes};

pub const COMMANDS: &[&[Command]] =
    &[inspect::COMMANDS, publish::COMMANDS, subscribe::COMMANDS, tracking::COMMANDS];

/// Subscriptions and tracking live in the engine, so the feature has no state of its own.
pub struct PubSub;

impl ClientHook for PubSub {
    fn stop_listening(&'static self, cx: &mut Context, client: &Client) {
        cx.shared().subscriptions.write().remove_client(client.seat.recipient());
        cx.stop_tracking(client.id);
        let session = &mut *client.session.lock();
        session.subscription_bytes = 0;
        session.prefix_bytes = 0;
        let profile = &mut session.profile;
        profile.flags -= CallerFlags::SUBSCRIBED | CallerFlags::TRACKS_READS;
        profile.modes -= Modes::TRACKING;
    }
}

/// Adds `pubsub_clients` and `tracking_clients` to INFO's clients section. Holds every shard.
pub fn info_clients(cx: &mut Context, fields: &mut Fields) {
    fields
        .add("tracking_clients", cx.shared().trackers.count())
        .add("pubsub_clients", cx.shared().subscriptions.read().client_count());
}

/// Adds the `pubsub*` and `tracking_total_*` fields to INFO's stats section. Holds every shard.
pub fn info_stats(cx: &mut Context, fields: &mut Fields) {
    let (subscriptions, trackers) = (cx.shared().subscriptions.read(), &cx.shared().trackers);
    let names = |topic| subscriptions.of(topic).names().len();
    fields
        .add("pubsub_channels", names(Topic::Channel))
        .add("pubsub_patterns", names(Topic::Pattern))
        .add("pubsubshard_channels", names(Topic::ShardChannel))
        .add("tracking_total_keys", trackers.key_count())
        .add("tracking_total_items", cx.tracked_reads())
        .add("tracking_total_prefixes", trackers.prefix_count());
}
