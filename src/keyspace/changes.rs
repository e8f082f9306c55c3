//! The changes that a command made to keys.
//!
//! Handlers do not unblock clients, invalidate WATCHes or send notifications. They only record an
//! event here, and the engine's `apply_changes` processes the records afterwards.

use std::ops::Range;

use crate::config::KeyspaceEvents as Class;

/// A keyspace event, named as in keyspace notifications.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: &'static str,
    pub(crate) class: Class,
    /// Whether it invalidates a WATCH and a tracking client's cache.
    pub(crate) modifies_key: bool,
    /// Whether the server initiated it (expiry, eviction), so that no propagated command covers it.
    pub(crate) is_server_initiated: bool,
}

macro_rules! define_class_constructors {
    ($($function:ident $class:ident),*) => {$(
        pub const fn $function(name: &'static str) -> Self {
            Self::new(Class::$class, name)
        }
    )*};
}

impl Event {
    pub(crate) const DEL: Self = Self::generic("del");
    pub(crate) const EXPIRE: Self = Self::generic("expire");
    pub(crate) const PERSIST: Self = Self::generic("persist");
    pub(crate) const EXPIRED: Self =
        Self { is_server_initiated: true, ..Self::new(Class::EXPIRED, "expired") };
    pub(crate) const EVICTED: Self =
        Self { is_server_initiated: true, ..Self::new(Class::EVICTED, "evicted") };
    pub(crate) const FIELDS_EXPIRED: Self =
        Self { is_server_initiated: true, ..Self::hash("hexpired") };
    pub const NEW: Self = Self::new(Class::NEW, "new").notification_only();
    pub(crate) const MISS: Self = Self::new(Class::KEY_MISS, "keymiss").notification_only();
    pub(crate) const OVERWRITTEN: Self =
        Self::new(Class::OVERWRITTEN, "overwritten").notification_only();
    pub(crate) const TYPE_CHANGED: Self =
        Self::new(Class::TYPE_CHANGED, "type_changed").notification_only();
    /// A change that Redis sends no notification for.
    pub(crate) const SILENT: Self = Self::new(Class::empty(), "");

    const fn new(class: Class, name: &'static str) -> Self {
        Self { name, class, modifies_key: true, is_server_initiated: false }
    }

    define_class_constructors!(generic GENERIC, string STRING, list LIST, set SET, hash HASH, zset ZSET, stream STREAM);

    /// The same event, for a change that WATCH ignores, such as one to a consumer group.
    pub(crate) const fn notification_only(self) -> Self {
        Self { modifies_key: false, ..self }
    }
}

struct ChangeRecord {
    db: usize,
    event: Event,
    key: Range<usize>,
    fields: Vec<Vec<u8>>,
}

pub struct Change<'a> {
    pub db: usize,
    pub event: Event,
    pub key: &'a [u8],
    /// The affected hash fields. Recorded only if they are needed.
    pub fields: &'a [Vec<u8>],
}

#[derive(Default)]
pub struct ChangeRecords {
    records: Vec<ChangeRecord>,
    keys: Vec<u8>,
}

impl ChangeRecords {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Change<'_>> {
        self.records.iter().map(|ChangeRecord { db, event, key, fields }| Change {
            db: *db,
            event: *event,
            key: &self.keys[key.clone()],
            fields,
        })
    }

    pub(super) fn remove_misses(&mut self) {
        self.records.retain(|record| record.event != Event::MISS);
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.records.shrink_to(1024);
        self.keys.clear();
        self.keys.shrink_to(64 << 10);
    }
}

pub struct ChangeTracker {
    /// Whether a client watches, tracks or is blocked on a key.
    pub has_key_listeners: bool,
    /// The notification classes that are enabled and may have a subscriber.
    pub notified_classes: Class,
    /// Changes since the server started, as the `save` points count them.
    pub dirty_count: u64,
    /// Whether the running command has changed anything, and so must be propagated.
    pub(crate) is_command_dirty: bool,
    pub records: ChangeRecords,
}

impl ChangeTracker {
    pub(super) fn new() -> Self {
        Self {
            has_key_listeners: false,
            notified_classes: Class::empty(),
            dirty_count: 0,
            is_command_dirty: false,
            records: ChangeRecords::default(),
        }
    }

    #[inline(always)]
    fn should_record(&self, event: Event) -> bool {
        event.is_server_initiated
            || self.has_key_listeners && event.modifies_key
            || self.notified_classes.intersects(event.class)
    }

    /// Adds `count` changes by the running command to `dirty_count`.
    #[inline(always)]
    pub(crate) fn add_dirty(&mut self, count: usize) {
        self.dirty_count += count as u64;
        self.is_command_dirty |= count > 0;
    }

    #[inline(always)]
    pub fn record(&mut self, db: usize, key: &[u8], event: Event) {
        if self.should_record(event) {
            self.push(db, key, event, Vec::new());
        }
    }

    /// [`Self::record`] with hash fields. `fields` is consumed only for a server-initiated event or
    /// if field notifications are enabled.
    #[inline]
    pub(crate) fn record_fields<F: AsRef<[u8]>>(
        &mut self,
        db: usize,
        key: &[u8],
        event: Event,
        fields: impl IntoIterator<Item = F>,
    ) {
        if event.is_server_initiated || self.notified_classes.intersects(Class::SUBKEY_CHANNELS) {
            self.push(
                db,
                key,
                event,
                fields.into_iter().map(|field| field.as_ref().to_vec()).collect(),
            );
        } else {
            self.record(db, key, event);
        }
    }

    #[inline(never)]
    fn push(&mut self, db: usize, key: &[u8], event: Event, fields: Vec<Vec<u8>>) {
        let ChangeRecords { records, keys } = &mut self.records;
        records.push(ChangeRecord { db, event, key: keys.len()..keys.len() + key.len(), fields });
        keys.extend_from_slice(key);
    }
}
