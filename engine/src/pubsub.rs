//! Who is subscribed to what, and the delivery of messages.

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;

use crate::{ClientId, Context, NoticeKind, Recipient, glob};

/// The three separate name spaces of subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

/// The subscriptions of one kind, indexed both ways.
#[derive(Default)]
pub struct Index {
    by_name: AHashMap<Box<[u8]>, BTreeSet<Recipient>>,
    by_client: AHashMap<ClientId, BTreeSet<Box<[u8]>>>,
    /// In the index of patterns, the same names by their literal prefixes.
    by_prefix: Option<Prefixes>,
}

/// Patterns under the length and the bytes of their [`glob::literal_prefix`]. A message costs one
/// look-up for each length that prefixes have, however many patterns there are.
#[derive(Default)]
struct Prefixes(BTreeMap<usize, AHashMap<Box<[u8]>, Patterns>>);

type Patterns = BTreeSet<Box<[u8]>>;

impl Prefixes {
    fn add(&mut self, pattern: &[u8]) {
        let prefix = glob::literal_prefix(pattern);
        let of_len = self.0.entry(prefix.len()).or_default();
        of_len.entry(prefix.into()).or_default().insert(pattern.into());
    }

    fn remove(&mut self, pattern: &[u8]) {
        let prefix = glob::literal_prefix(pattern);
        let of_len = self.0.entry(prefix.len()).or_default();
        if of_len.get_mut(prefix).is_some_and(|all| all.remove(pattern) && all.is_empty()) {
            of_len.remove(prefix);
        }
        if of_len.is_empty() {
            self.0.remove(&prefix.len());
        }
    }

    fn matching(&self, channel: &[u8]) -> impl Iterator<Item = &[u8]> {
        self.0.range(..=channel.len()).flat_map(move |(&len, of_len)| {
            let (prefix, rest) = channel.split_at(len);
            let candidates = of_len.get(prefix).into_iter().flatten().map(Box::as_ref);
            candidates.filter(move |pattern: &&[u8]| glob::matches(&pattern[len..], rest))
        })
    }
}

impl Index {
    /// Returns whether the subscription is new.
    pub fn add(&mut self, client: Recipient, name: &[u8]) -> bool {
        self.by_prefix.iter_mut().for_each(|prefixes| prefixes.add(name));
        self.by_name.entry(name.into()).or_default().insert(client);
        self.by_client.entry(client.id).or_default().insert(name.into())
    }

    /// Returns whether there was such a subscription.
    pub fn remove(&mut self, client: Recipient, name: &[u8]) -> bool {
        let Some(clients) = self.by_name.get_mut(name) else { return false };
        let existed = clients.remove(&client);
        if clients.is_empty() {
            self.by_name.remove(name);
            self.by_prefix.iter_mut().for_each(|prefixes| prefixes.remove(name));
        }
        let names = self.by_client.get_mut(&client.id);
        if names.is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.by_client.remove(&client.id);
        }
        existed
    }

    /// Every name that has a subscriber.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.by_name.keys().map(Box::as_ref)
    }

    pub fn names_of(&self, client: ClientId) -> impl Iterator<Item = &[u8]> {
        self.by_client.get(&client).into_iter().flatten().map(Box::as_ref)
    }

    pub fn count_of(&self, client: ClientId) -> usize {
        self.by_client.get(&client).map_or(0, BTreeSet::len)
    }

    pub fn subscriber_count(&self, name: &[u8]) -> usize {
        self.by_name.get(name).map_or(0, BTreeSet::len)
    }

    pub fn subscribers(&self, name: &[u8]) -> impl Iterator<Item = Recipient> {
        self.by_name.get(name).into_iter().flatten().copied()
    }
}

pub struct Subscriptions([Index; 3]);

impl Default for Subscriptions {
    fn default() -> Self {
        let mut subscriptions = Self(Default::default());
        subscriptions.of_mut(Topic::Pattern).by_prefix = Some(Prefixes::default());
        subscriptions
    }
}

impl Subscriptions {
    pub fn of(&self, topic: Topic) -> &Index {
        &self.0[topic as usize]
    }

    pub fn of_mut(&mut self, topic: Topic) -> &mut Index {
        &mut self.0[topic as usize]
    }

    /// The count that confirms a change to `topic`. Channels and patterns are counted together.
    pub fn count_with(&self, topic: Topic, client: ClientId) -> usize {
        let count = |topic| self.of(topic).count_of(client);
        match topic {
            Topic::Channel | Topic::Pattern => count(Topic::Channel) + count(Topic::Pattern),
            Topic::ShardChannel => count(topic),
        }
    }

    /// How many clients have a subscription. Those of channels, which are most, are not walked.
    pub fn client_count(&self) -> usize {
        let [channels, patterns, shard_channels] = self.0.each_ref().map(|index| &index.by_client);
        let no_channel = |client: &&ClientId| !channels.contains_key(client);
        let no_pattern = |client: &&ClientId| !patterns.contains_key(client);
        channels.len()
            + patterns.keys().filter(no_channel).count()
            + shard_channels.keys().filter(no_channel).filter(no_pattern).count()
    }

    pub fn has_client(&self, client: ClientId) -> bool {
        self.0.iter().any(|index| index.count_of(client) > 0)
    }

    pub fn remove_client(&mut self, client: Recipient) {
        for index in &mut self.0 {
            for name in index.by_client.remove(&client.id).unwrap_or_default() {
                index.remove(client, &name);
            }
        }
    }
}

impl Context<'_> {
    /// Sends a message to the subscribers of a channel and of the patterns that match it. Returns
    /// how many subscriptions those are.
    pub fn publish(&mut self, channel: &[u8], message: &[u8]) -> usize {
        let subscriptions = self.shards[0].shared.subscriptions.read();
        let mut send = |topic, name, words: &[&[u8]]| {
            self.outputs.send(subscriptions.of(topic).subscribers(name), NoticeKind::Push, |push| {
                push.push(words.len());
                words.iter().for_each(|word| push.bulk(word));
            })
        };
        let direct = send(Topic::Channel, channel, &[b"message", channel, message]);
        let prefixes = subscriptions.of(Topic::Pattern).by_prefix.iter();
        prefixes.flat_map(|prefixes| prefixes.matching(channel)).fold(direct, |count, pattern| {
            count + send(Topic::Pattern, pattern, &[b"pmessage", pattern, channel, message])
        })
    }

    /// [`Self::publish`] to a shard channel.
    pub fn publish_to_shard_channel(&mut self, channel: &[u8], message: &[u8]) -> usize {
        let subscriptions = self.shards[0].shared.subscriptions.read();
        let subscribers = subscriptions.of(Topic::ShardChannel).subscribers(channel);
        self.outputs.send(subscribers, NoticeKind::Push, |push| {
            push.push(3);
            [b"smessage", channel, message].iter().for_each(|word| push.bulk(word));
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_find_what_trying_each_pattern_does() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let text = |rng: &mut fastrand::Rng, letters: &[u8]| -> Vec<u8> {
            (0..rng.usize(..4)).map(|_| *rng.choice(letters).unwrap()).collect()
        };
        let (mut prefixes, mut model) = (Prefixes::default(), BTreeSet::new());
        for _ in 0..2000 {
            let pattern = text(rng, b"ab*?[\\");
            if model.remove(&pattern) {
                prefixes.remove(&pattern);
            } else {
                prefixes.add(&pattern);
                model.insert(pattern);
            }
            let channel = text(rng, b"ab*");
            let expected = model.iter().map(Vec::as_slice).filter(|it| glob::matches(it, &channel));
            assert_eq!(BTreeSet::from_iter(prefixes.matching(&channel)), expected.collect());
        }
        model.iter().for_each(|pattern| prefixes.remove(pattern));
        assert!(prefixes.0.is_empty());
    }
}
