//! Key locks, which keep a command atomic while it runs in slices.
//!
//! A command's locks are all added at once, under one [`Ticket`]. It may run when no earlier ticket
//! has a conflicting lock. Tickets are totally ordered and every holder's precedes every waiter's, so
//! there is no cycle to deadlock on, and nothing overtakes a waiter whose locks are in the table.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl Ticket {
    const FIRST_WAITER: Self = Self(1 << 63);
    /// The tickets of running commands.
    pub(crate) const HOLDERS: Range<Self> = Self(0)..Self::FIRST_WAITER;
    pub(crate) const ALL: Range<Self> = Self(0)..Self(u64::MAX);

    pub(crate) fn to_number(self) -> u64 {
        self.0
    }

    /// The tickets that precede this one.
    pub(crate) fn get_predecessors(self) -> Range<Self> {
        Self(0)..self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

#[derive(Clone, PartialEq, Eq)]
pub enum LockTarget<'a> {
    Key(Cow<'a, [u8]>),
    /// Every key that starts with `prefix` and ends with `suffix`, whether or not it exists.
    Pattern {
        prefix: Cow<'a, [u8]>,
        suffix: Cow<'a, [u8]>,
    },
}

impl LockTarget<'_> {
    pub(crate) const EVERY_KEY: Self =
        Self::Pattern { prefix: Cow::Borrowed(b""), suffix: Cow::Borrowed(b"") };

    fn covers(&self, key: &[u8]) -> bool {
        match self {
            Self::Key(own_key) => **own_key == *key,
            Self::Pattern { prefix, suffix } => key.starts_with(prefix) && key.ends_with(suffix),
        }
    }

    fn overlaps(&self, other: &LockTarget<'_>) -> bool {
        match (self, other) {
            (_, LockTarget::Key(key)) => self.covers(key),
            (Self::Key(key), _) => other.covers(key),
            (
                Self::Pattern { prefix, suffix },
                LockTarget::Pattern { prefix: other_prefix, suffix: other_suffix },
            ) => {
                (prefix.starts_with(other_prefix) || other_prefix.starts_with(prefix))
                    && (suffix.ends_with(other_suffix) || other_suffix.ends_with(suffix))
            }
        }
    }
}

#[derive(Clone)]
pub struct Lock<'a> {
    pub db: usize,
    pub target: LockTarget<'a>,
    pub mode: LockMode,
}

impl<'a> Lock<'a> {
    pub(crate) fn on_key(db: usize, key: &'a [u8], mode: LockMode) -> Self {
        Self { db, target: LockTarget::Key(key.into()), mode }
    }

    pub(crate) fn into_owned(self) -> Lock<'static> {
        let target = match self.target {
            LockTarget::Key(key) => LockTarget::Key(key.into_owned().into()),
            LockTarget::Pattern { prefix, suffix } => LockTarget::Pattern {
                prefix: prefix.into_owned().into(),
                suffix: suffix.into_owned().into(),
            },
        };
        Lock { db: self.db, target, mode: self.mode }
    }
}

/// The tickets that hold or wait for one target.
#[derive(Default)]
struct LockQueue {
    shared: BTreeSet<Ticket>,
    exclusive: BTreeSet<Ticket>,
}

impl LockQueue {
    fn get_tickets_mut(&mut self, mode: LockMode) -> &mut BTreeSet<Ticket> {
        match mode {
            LockMode::Shared => &mut self.shared,
            LockMode::Exclusive => &mut self.exclusive,
        }
    }

    fn is_empty(&self) -> bool {
        self.shared.is_empty() && self.exclusive.is_empty()
    }

    fn find_conflict(&self, mode: LockMode, tickets: &Range<Ticket>) -> Option<Ticket> {
        let mut conflict = self.exclusive.range(tickets.clone()).next();
        if mode == LockMode::Exclusive && conflict.is_none() {
            conflict = self.shared.range(tickets.clone()).next();
        }
        conflict.copied()
    }
}

#[derive(Default)]
struct DatabaseLocks {
    keys: BTreeMap<Vec<u8>, LockQueue>,
    patterns: Vec<(LockTarget<'static>, LockQueue)>,
}

#[derive(Default)]
pub(crate) struct LockTable {
    /// Only the databases that have a lock.
    databases: BTreeMap<usize, DatabaseLocks>,
    next_sequence: u64,
    /// The holder whose slice is running.
    pub(crate) running_ticket: Option<Ticket>,
}

impl LockTable {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.databases.is_empty()
    }

    pub(crate) fn create_holder_ticket(&mut self) -> Ticket {
        self.next_sequence += 1;
        Ticket(self.next_sequence)
    }

    pub(crate) fn create_waiter_ticket(&mut self) -> Ticket {
        self.next_sequence += 1;
        Ticket(Ticket::FIRST_WAITER.0 + self.next_sequence)
    }

    pub(crate) fn insert(&mut self, ticket: Ticket, locks: &[Lock<'static>]) {
        for lock in locks {
            let DatabaseLocks { keys, patterns } = self.databases.entry(lock.db).or_default();
            let queue = match &lock.target {
                LockTarget::Key(key) => keys.entry(key.to_vec()).or_default(),
                pattern => match patterns.iter().position(|(target, _)| target == pattern) {
                    Some(index) => &mut patterns[index].1,
                    None => &mut patterns.push_mut((pattern.clone(), LockQueue::default())).1,
                },
            };
            queue.get_tickets_mut(lock.mode).insert(ticket);
        }
    }

    pub(crate) fn remove(&mut self, ticket: Ticket, locks: &[Lock<'static>]) {
        for lock in locks {
            let Some(DatabaseLocks { keys, patterns }) = self.databases.get_mut(&lock.db) else {
                continue;
            };
            let remove_ticket = |queue: &mut LockQueue| {
                queue.get_tickets_mut(lock.mode).remove(&ticket);
                queue.is_empty()
            };
            match &lock.target {
                LockTarget::Key(key) => {
                    if keys.get_mut(&**key).is_some_and(remove_ticket) {
                        keys.remove(&**key);
                    }
                }
                pattern => patterns
                    .retain_mut(|(target, queue)| target != pattern || !remove_ticket(queue)),
            }
            if keys.is_empty() && patterns.is_empty() {
                self.databases.remove(&lock.db);
            }
        }
    }

    /// Returns one of `tickets` that has a lock in conflict with `lock`.
    pub(crate) fn find_conflict(&self, lock: &Lock<'_>, tickets: Range<Ticket>) -> Option<Ticket> {
        let DatabaseLocks { keys, patterns } = self.databases.get(&lock.db)?;
        let find_in_queue = |queue: &LockQueue| queue.find_conflict(lock.mode, &tickets);
        let key_conflict = match &lock.target {
            LockTarget::Key(key) => keys.get(&**key).and_then(find_in_queue),
            LockTarget::Pattern { prefix, suffix } => keys
                .range::<[u8], _>((Bound::Included(&**prefix), Bound::Unbounded))
                .take_while(|(key, _)| key.starts_with(prefix))
                .filter(|(key, _)| key.ends_with(suffix))
                .find_map(|(_, queue)| find_in_queue(queue)),
        };
        key_conflict.or_else(|| {
            let mut overlapping =
                patterns.iter().filter(|(target, _)| target.overlaps(&lock.target));
            overlapping.find_map(|(_, queue)| find_in_queue(queue))
        })
    }

    /// Whether a suspended command holds a lock on `key`, which must then not be changed, moved or
    /// freed.
    #[inline(always)]
    pub(crate) fn is_pinned(&self, db: usize, key: &[u8]) -> bool {
        !self.is_empty() && self.has_other_holder(db, key)
    }

    #[inline(never)]
    fn has_other_holder(&self, db: usize, key: &[u8]) -> bool {
        let lock = Lock::on_key(db, key, LockMode::Exclusive);
        let has_holder = |tickets| self.find_conflict(&lock, tickets).is_some();
        match self.running_ticket {
            Some(ticket) => {
                has_holder(ticket.get_predecessors())
                    || has_holder(Ticket(ticket.0 + 1)..Ticket::FIRST_WAITER)
            }
            None => has_holder(Ticket::HOLDERS),
        }
    }

    /// Whether a running command holds a lock on `key` itself, rather than on a pattern.
    #[inline]
    pub(crate) fn has_key_holder(&self, db: usize, key: &[u8]) -> bool {
        let queue = self.databases.get(&db).and_then(|locks| locks.keys.get(key));
        queue.and_then(|queue| queue.find_conflict(LockMode::Exclusive, &Ticket::HOLDERS)).is_some()
    }

    /// Returns a running command that holds a lock in database `db`.
    pub(crate) fn find_database_holder(&self, db: usize) -> Option<Ticket> {
        let lock = Lock { db, target: LockTarget::EVERY_KEY, mode: LockMode::Exclusive };
        self.find_conflict(&lock, Ticket::HOLDERS)
    }
}
