//! The keys of waiters that span shards.
//!
//! Serving a waiter may need all its keys, and those of any waiter that its push wakes in turn. So
//! before such a command may block, its keys are *linked* into one group, which takes in the groups
//! that they were in. Any command on a linked key borrows the shards of its group.
//!
//! Keys are known by their hashes. Two names with one hash only make a group larger than it need be.

use pinion_engine::keyspace::{hash, shard_of};
use pinion_engine::{Context, Registered, ShardSet};
use pinion_resp::Request;

/// With some thousands of keys linked, it answers for all but a few percent of the others.
const FILTER_BITS: usize = 1 << 17;

/// Each group is a tree, whose root knows its shards.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Root { shards: ShardSet, key_count: usize },
    Child { parent: u64 },
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Links {
    /// A bit for the hash of each linked key.
    filter: Vec<u64>,
    /// Cheap to copy, since each new link makes new rules.
    nodes: imbl::HashMap<u64, Node>,
    /// Those of all groups that have several.
    pub shards: ShardSet,
}

/// The hashes of some keys, and their shards.
pub struct Linkage {
    hashes: Vec<u64>,
    shards: ShardSet,
}

impl Linkage {
    /// What must be linked before a request may block, if anything.
    pub fn of(command: &Registered, request: Request, shard_count: usize) -> Option<Self> {
        if shard_count == 1 {
            return None;
        }
        let has_destination = command.keys.len() > 1;
        let (mut hashes, mut shards) = (Vec::new(), ShardSet::EMPTY);
        command.visit_keys(request, |position, _| {
            hashes.push(hash(request.word(position)));
            shards.insert(shard_of(request.word(position), shard_count));
        });
        // A destination counts even on the same shard, since it may be linked to others later.
        (shards.has_several() || has_destination && !hashes.is_empty())
            .then_some(Self { hashes, shards })
    }
}

impl Links {
    /// The links that the present waiters need. Takes every shard.
    pub fn of_waiters(cx: &Context) -> Self {
        let (mut links, shard_count) = (Self::default(), cx.shared().shard_count);
        for waiter in cx.waiters() {
            let linkage = Linkage::of(waiter.command, waiter.request.as_request(), shard_count);
            linkage.iter().for_each(|linkage| links.add(linkage));
        }
        links
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// False for nearly every key that needs no shard but its own.
    #[inline]
    pub fn may_span(&self, hash: u64) -> bool {
        let bit = hash as usize % FILTER_BITS;
        !self.shards.is_empty() && self.filter[bit / 64] >> (bit % 64) & 1 == 1
    }

    /// The shards of a key's group. It may leave them out if they are only the key's own.
    #[inline]
    pub fn shards_of(&self, name: &[u8]) -> ShardSet {
        if self.shards.is_empty() || !self.may_span(hash(name)) {
            return ShardSet::EMPTY;
        }
        self.root(hash(name)).map_or(ShardSet::EMPTY, |(_, shards, _)| shards)
    }

    pub fn has(&self, linkage: &Linkage) -> bool {
        let group = self.root(linkage.hashes[0]);
        group.is_some_and(|(_, shards, _)| shards.includes(linkage.shards))
            && linkage.hashes[1..].iter().all(|&hash| self.root(hash) == group)
    }

    pub fn add(&mut self, linkage: &Linkage) {
        self.filter.resize(FILTER_BITS / 64, 0);
        let mut groups = Vec::new();
        for &hash in &linkage.hashes {
            let bit = hash as usize % FILTER_BITS;
            self.filter[bit / 64] |= 1 << (bit % 64);
            groups.push(self.root(hash).unwrap_or((hash, ShardSet::EMPTY, 1)));
        }
        // The largest takes the others in, which keeps the trees shallow.
        groups.sort_by_key(|&(root, _, key_count)| (key_count, root));
        groups.dedup();
        let (parent, ..) = groups[groups.len() - 1];
        let (mut shards, mut key_count) = (linkage.shards, 0);
        for (root, its_shards, its_key_count) in groups {
            shards |= its_shards;
            key_count += its_key_count;
            self.nodes.insert(root, Node::Child { parent });
        }
        self.nodes.insert(parent, Node::Root { shards, key_count });
        if shards.has_several() {
            self.shards |= shards;
        }
    }

    /// The root of a key's group, its shards and the number of its keys.
    fn root(&self, mut hash: u64) -> Option<(u64, ShardSet, usize)> {
        loop {
            match *self.nodes.get(&hash)? {
                Node::Root { shards, key_count } => return Some((hash, shards, key_count)),
                Node::Child { parent } => hash = parent,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linkage(keys: &[(&str, usize)]) -> Linkage {
        let hashes = keys.iter().map(|(name, _)| hash(name.as_bytes())).collect();
        Linkage { hashes, shards: keys.iter().map(|&(_, shard)| shard).collect() }
    }

    #[test]
    fn a_key_borrows_the_shards_of_its_own_group_only() {
        let mut links = Links::default();
        let (first, second) = (linkage(&[("a", 0), ("b", 1)]), linkage(&[("c", 2), ("d", 2)]));
        let bridge = linkage(&[("d", 2), ("a", 0)]);
        links.add(&first);
        links.add(&second);
        assert!(links.has(&first) && links.has(&second) && !links.has(&bridge));
        assert_eq!(links.shards_of(b"b"), ShardSet::all(2));
        assert_eq!(links.shards_of(b"e"), ShardSet::EMPTY);
        links.add(&bridge);
        assert_eq!([b"b", b"c"].map(|name| links.shards_of(name)), [ShardSet::all(3); 2]);
    }
}
