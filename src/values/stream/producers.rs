//! Idempotent XADD (IDMP): the recent messages of each producer, so that a retry adds nothing.
//!
//! A producer identifies each message with a *token* (Redis's idempotent id, IID). A token is
//! stored with the id of its entry until that id is `duration_seconds` old, or until there are
//! `max_tokens` newer ones. Lookups ignore expired tokens, and each insertion removes some of them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{Deref, RangeInclusive};
use std::rc::Rc;

use xxhash_rust::xxh3::Xxh3Default;

use super::StreamId;
use crate::config::Config;
use crate::os::budget::Budget;

/// How long and how many tokens are retained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retention {
    pub(crate) duration_seconds: u64,
    /// For each producer.
    pub(crate) max_tokens: u64,
}

impl Retention {
    pub(crate) const DURATION_RANGE: RangeInclusive<u64> = 1..=86_400;
    pub(crate) const MAX_TOKENS_RANGE: RangeInclusive<u64> = 1..=10_000;

    #[inline]
    fn is_retained(&self, id: StreamId, now_ms: i64) -> bool {
        id.ms.saturating_add(self.duration_seconds * 1000) > now_ms as u64
    }
}

#[derive(Clone)]
pub struct Producers {
    retention: Retention,
    /// How many tokens were ever recorded.
    pub(crate) added_count: u64,
    /// How many messages were recognised as duplicates.
    pub(crate) duplicate_count: u64,
    by_name: BTreeMap<Rc<[u8]>, Producer>,
    /// The producer whose expired tokens were removed last.
    expire_cursor: Option<Rc<[u8]>>,
}

#[derive(Clone, Default)]
struct Producer {
    oldest_first: VecDeque<(Rc<[u8]>, StreamId)>,
    ids: HashMap<Rc<[u8]>, StreamId>,
}

impl Producer {
    fn evict_tokens(&mut self, retention: Retention, now_ms: i64) {
        while let Some((token, id)) = self.oldest_first.front()
            && (self.ids.len() as u64 > retention.max_tokens || !retention.is_retained(*id, now_ms))
        {
            self.ids.remove(token);
            self.oldest_first.pop_front();
        }
    }
}

impl Producers {
    /// A time at which no token has expired, for callers that have no clock.
    pub(crate) const KEEP_ALL_MS: i64 = 0;

    pub(super) fn new(config: &Config) -> Self {
        let retention = Retention {
            duration_seconds: config.stream_idmp_duration,
            max_tokens: config.stream_idmp_maxsize as u64,
        };
        Self {
            retention,
            added_count: 0,
            duplicate_count: 0,
            by_name: BTreeMap::new(),
            expire_cursor: None,
        }
    }

    /// The token for a message that has none: a hash of its fields, whatever their order. It is
    /// Redis's, since tokens are stored, and a retry may reach a server that loaded them.
    pub fn compute_token(fields: &[impl Deref<Target = [u8]>]) -> [u8; 16] {
        let (mut low_sum, mut high_sum, mut xor) = (0u64, 0u64, 0u128);
        let mut hasher = Xxh3Default::new();
        for [field, value] in fields.as_chunks().0 {
            hasher.reset();
            hasher.update(field);
            hasher.update(&(field.len() as u64).to_le_bytes());
            hasher.update(value);
            let hash = hasher.digest128();
            low_sum = low_sum.wrapping_add(hash as u64);
            high_sum = high_sum.wrapping_add((hash >> 64) as u64);
            xor ^= hash;
        }
        let low = low_sum ^ ((xor >> 64) as u64).rotate_left(1);
        let high = high_sum ^ (xor as u64).rotate_left(1);
        (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
    }

    pub(crate) fn retention(&self) -> Retention {
        self.retention
    }

    /// Also removes every token, and returns them to be freed.
    pub(crate) fn set_retention(&mut self, retention: Retention) -> Self {
        self.retention = retention;
        Self { by_name: std::mem::take(&mut self.by_name), ..self.clone_without_tokens() }
    }

    pub(super) fn clone_without_tokens(&self) -> Self {
        Self { by_name: BTreeMap::new(), expire_cursor: self.expire_cursor.clone(), ..*self }
    }

    pub(super) async fn copy_tokens_into(&self, target: &mut Self, budget: &Budget) {
        const TOKEN_COST: usize = 4;
        for (name, producer) in &self.by_name {
            target.by_name.insert(Rc::clone(name), producer.clone());
            budget.checkpoint((1 + producer.ids.len()) * TOKEN_COST).await;
        }
    }

    /// The id of the entry that was added for `token`, if the token is retained.
    pub fn find(&self, producer: &[u8], token: &[u8], now_ms: i64) -> Option<StreamId> {
        let id = *self.by_name.get(producer)?.ids.get(token)?;
        self.retention.is_retained(id, now_ms).then_some(id)
    }

    pub fn record(&mut self, name: &[u8], token: &[u8], id: StreamId, now_ms: i64) {
        self.expire_next_producer(now_ms);
        self.added_count = self.added_count.wrapping_add(1);
        let producer = match self.by_name.get_mut(name) {
            Some(producer) => producer,
            None => self.by_name.entry(name.into()).or_default(),
        };
        let token = Rc::<[u8]>::from(token);
        if producer.ids.insert(token.clone(), id).is_some()
            && let Some(stale) = producer.oldest_first.iter().position(|(old, _)| *old == token)
        {
            producer.oldest_first.remove(stale);
        }
        producer.oldest_first.push_back((token, id));
        producer.evict_tokens(self.retention, now_ms);
    }

    /// Removes the expired tokens of the next producer in round-robin order, so that inactive
    /// producers are dropped.
    fn expire_next_producer(&mut self, now_ms: i64) {
        let after = self.expire_cursor.take();
        let rest = (after.as_deref().map_or(Unbounded, Excluded), Unbounded);
        let Some((name, producer)) = self.by_name.range_mut::<[u8], _>(rest).next() else { return };
        producer.evict_tokens(self.retention, now_ms);
        let name = self.expire_cursor.insert(name.clone());
        if producer.ids.is_empty() {
            self.by_name.remove(name);
        }
    }

    /// Each producer that has unexpired tokens, with those tokens from the oldest.
    pub fn iter(
        &self,
        now_ms: i64,
    ) -> impl Iterator<Item = (&[u8], impl Iterator<Item = (&[u8], StreamId)> + Clone)> {
        self.iter_from(b"", now_ms)
    }

    /// [`Self::iter`], from the first producer whose name is not less than `start`.
    pub(super) fn iter_from<'a>(
        &'a self,
        start: &[u8],
        now_ms: i64,
    ) -> impl Iterator<
        Item = (&'a [u8], impl Iterator<Item = (&'a [u8], StreamId)> + Clone + use<'a>),
    > + use<'a> {
        let producers = self.by_name.range::<[u8], _>((Included(start), Unbounded));
        producers.filter_map(move |(name, producer)| {
            let tokens = producer.oldest_first.iter().map(|(token, id)| (&**token, *id));
            let tokens = tokens.filter(move |&(_, id)| self.retention.is_retained(id, now_ms));
            tokens.clone().next().map(|_| (&**name, tokens))
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub(super) fn memory_usage(&self) -> usize {
        // A token is in both collections, and its bytes follow two reference counts.
        let per_token = 2 * size_of::<(Rc<[u8]>, StreamId)>() + 2 * size_of::<usize>();
        let producer_bytes = |(name, producer): (&Rc<[u8]>, &Producer)| {
            let tokens: usize =
                producer.oldest_first.iter().map(|(token, _)| per_token + token.len()).sum();
            size_of::<(Rc<[u8]>, Producer)>() + name.len() + tokens
        };
        self.by_name.iter().map(producer_bytes).sum()
    }

    /// Returns whether every token is freed.
    pub(crate) fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        while *budget > 0
            && let Some((_, producer)) = self.by_name.pop_last()
        {
            *budget = budget.saturating_sub(1 + producer.ids.len());
        }
        self.is_empty()
    }
}
