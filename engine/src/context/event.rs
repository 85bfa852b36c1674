//! Keyspace notifications.

use super::Context;
use crate::Key;
use crate::types::Kind;

bitflags::bitflags! {
    /// The letters of `notify-keyspace-events`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClasses: u32 {
        const KEYSPACE = 1;
        const KEYEVENT = 1 << 1;
        const GENERIC = 1 << 2;
        const STRING = 1 << 3;
        const LIST = 1 << 4;
        const SET = 1 << 5;
        const HASH = 1 << 6;
        const SORTED_SET = 1 << 7;
        const EXPIRED = 1 << 8;
        const EVICTED = 1 << 9;
        const STREAM = 1 << 10;
        const MODULE = 1 << 11;
        const KEY_MISS = 1 << 12;
        const NEW = 1 << 13;
        const ARRAY = 1 << 14;
        const OVERWRITTEN = 1 << 15;
        const TYPE_CHANGED = 1 << 16;
        // Like the first two, these choose channels. Theirs name the fields of a hash that changed.
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

impl EventClasses {
    const REPLACEMENTS: Self = Self::OVERWRITTEN.union(Self::TYPE_CHANGED);
    const SUBKEY_CHANNELS: Self = Self::SUBKEYSPACE
        .union(Self::SUBKEYEVENT)
        .union(Self::SUBKEYSPACE_ITEM)
        .union(Self::SUBKEYSPACE_EVENT);

    /// The classes that `letters` name. Other letters name none.
    pub fn from_letters(letters: &str) -> Self {
        const IN_BIT_ORDER: &str = "KEg$lshzxetdmnaocSTIV";
        let letters = letters.replace('A', "g$lshzxetda");
        let bits = letters.chars().filter_map(|letter| IN_BIT_ORDER.find(letter));
        bits.map(|bit| Self::from_bits_retain(1 << bit)).collect()
    }
}

/// What a change is announced as.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    class: EventClasses,
    name: &'static str,
}

impl Event {
    /// For a change that the handler announces itself, or that Redis does not announce.
    pub const SILENT: Self = Self::of(EventClasses::empty(), "");
    pub const DEL: Self = Self::generic("del");
    pub(super) const EXPIRED: Self = Self::of(EventClasses::EXPIRED, "expired");
    pub(super) const KEY_MISS: Self = Self::of(EventClasses::KEY_MISS, "keymiss");
    pub(super) const NEW: Self = Self::of(EventClasses::NEW, "new");

    pub const fn of(class: EventClasses, name: &'static str) -> Self {
        Self { class, name }
    }

    pub const fn generic(name: &'static str) -> Self {
        Self::of(EventClasses::GENERIC, name)
    }

    pub const fn string(name: &'static str) -> Self {
        Self::of(EventClasses::STRING, name)
    }

    pub const fn list(name: &'static str) -> Self {
        Self::of(EventClasses::LIST, name)
    }

    pub const fn set(name: &'static str) -> Self {
        Self::of(EventClasses::SET, name)
    }

    pub const fn hash(name: &'static str) -> Self {
        Self::of(EventClasses::HASH, name)
    }

    pub const fn sorted_set(name: &'static str) -> Self {
        Self::of(EventClasses::SORTED_SET, name)
    }

    pub const fn stream(name: &'static str) -> Self {
        Self::of(EventClasses::STREAM, name)
    }

    pub const fn array(name: &'static str) -> Self {
        Self::of(EventClasses::ARRAY, name)
    }
}

impl Context<'_> {
    /// Announces an event beyond the one that came with a change.
    #[inline]
    pub fn notify(&mut self, event: Event, key: Key) {
        if self.settings().notify.intersects(event.class) {
            self.announce(event.name.as_bytes(), key.name);
        }
    }

    fn announce(&mut self, event: &[u8], key: &[u8]) {
        self.announce_on(EventClasses::KEYSPACE, "keyspace", &[key], &[event]);
        self.announce_on(EventClasses::KEYEVENT, "keyevent", &[event], &[key]);
    }

    /// Publishes a message on a channel of a `family`, if its `class` is enabled.
    fn announce_on(
        &mut self,
        class: EventClasses,
        family: &str,
        subject: &[&[u8]],
        message: &[&[u8]],
    ) {
        if self.settings().notify.contains(class) {
            let mut channel = format!("__{family}@{}__:", self.caller.db).into_bytes();
            subject.iter().for_each(|part| channel.extend(*part));
            self.publish(&channel, &message.concat());
        }
    }

    #[inline]
    pub(super) fn notifies_replacements(&self) -> bool {
        self.settings().notify.intersects(EventClasses::REPLACEMENTS)
    }

    /// Announces that a value of the `old` kind has given way to one of the `new`.
    pub fn notify_replacement(&mut self, key: Key, old: Kind, new: Kind) {
        self.notify(Event::of(EventClasses::OVERWRITTEN, "overwritten"), key);
        if old != new {
            self.notify(Event::of(EventClasses::TYPE_CHANGED, "type_changed"), key);
        }
    }

    #[inline]
    pub(crate) fn notifies_fields(&self) -> bool {
        let classes = self.settings().notify;
        classes.intersects(EventClasses::SUBKEY_CHANNELS) && classes.contains(EventClasses::HASH)
    }

    /// Says which fields of a hash an event, which has just been announced, concerns.
    #[inline]
    pub(crate) fn notify_fields<'n>(
        &mut self,
        event: Event,
        key: Key,
        names: impl IntoIterator<Item = &'n [u8]>,
    ) {
        if self.notifies_fields() {
            let names: Vec<_> = names.into_iter().collect();
            self.announce_fields(event.name.as_bytes(), key.name, &names);
        }
    }

    #[cold]
    fn announce_fields(&mut self, event: &[u8], key: &[u8], names: &[&[u8]]) {
        use EventClasses as Class;
        if names.is_empty() {
            return;
        }
        let counted = |word: &[u8]| [word.len().to_string().as_bytes(), b":", word].concat();
        let list = names.iter().map(|name| counted(name)).collect::<Vec<_>>().join(&b',');
        self.announce_on(Class::SUBKEYSPACE, "subkeyspace", &[key], &[event, b"|", &list]);
        self.announce_on(
            Class::SUBKEYEVENT,
            "subkeyevent",
            &[event],
            &[&counted(key), b"|", &list],
        );
        // A line feed ends the key in these channels, so a key that has one would be ambiguous.
        if !key.contains(&b'\n') {
            for name in names {
                let subject = &[key, b"\n", name];
                self.announce_on(Class::SUBKEYSPACE_ITEM, "subkeyspaceitem", subject, &[event]);
            }
        }
        let subject = &[event, b"|", key];
        self.announce_on(Class::SUBKEYSPACE_EVENT, "subkeyspaceevent", subject, &[&list]);
    }
}
