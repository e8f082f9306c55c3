//! A large hash: a dict with one record for each field. The dict finds the expired records.

use super::{Field, FieldContent};
use crate::os::budget::Budget;
use crate::structures::dict::{BucketSlot, Dict, Item, Key, Occupied, Record, Ref};
use crate::text::{IntBuffer, IntOrBytes};

/// About how many fields one `Dict::expire_step` reads, whether or not they have expired.
const EXPIRE_STEP_COST: usize = 8;

#[derive(Clone)]
pub struct FieldTable {
    pub(super) records: Dict<Record>,
    /// The number of fields with an expire time. The dict keeps only a lower bound on the expire
    /// times, which remains after its field is removed.
    volatile_count: usize,
}

impl<'a> From<Ref<'a, Record>> for Field<'a> {
    #[inline(always)]
    fn from(record: Ref<'a, Record>) -> Self {
        Self {
            name: IntOrBytes::Bytes(record.key()),
            value: IntOrBytes::Bytes(record.value()),
            expire_ms: record.expire_ms(),
        }
    }
}

impl FieldTable {
    /// A table of `fields`, which have distinct names.
    pub(super) fn from_fields<'a>(
        fields: impl Iterator<Item = Field<'a>>,
        capacity: usize,
    ) -> Self {
        let mut table = Self { records: Dict::with_capacity(capacity), volatile_count: 0 };
        for Field { name, value, expire_ms } in fields {
            let mut buffer = IntBuffer::new();
            let name = name.to_bytes(&mut buffer);
            let record =
                Record::with_expire(name, value.to_bytes(&mut IntBuffer::new()), expire_ms);
            table.records.insert(&Key::new(name), record);
            table.update_volatile_count(None, expire_ms);
        }
        table
    }

    pub(crate) async fn duplicate(&self, budget: &Budget) -> Self {
        Self { records: self.records.duplicate(budget).await, volatile_count: self.volatile_count }
    }

    #[inline]
    pub fn records(&self) -> &Dict<Record> {
        &self.records
    }

    #[inline]
    pub(super) fn next_expire_ms(&self) -> Option<i64> {
        if self.volatile_count == 0 { None } else { self.records.next_expire_ms() }
    }

    /// Updates `volatile_count` for a field whose expire time changed from `before` to `after`.
    #[inline]
    fn update_volatile_count(&mut self, before: Option<i64>, after: Option<i64>) {
        self.volatile_count =
            self.volatile_count + usize::from(after.is_some()) - usize::from(before.is_some());
    }

    #[inline]
    pub(super) fn update<'v, E>(
        &mut self,
        name: &Key,
        compute: impl FnOnce(Option<Field<'_>>) -> Result<FieldContent<'v>, E>,
    ) -> Result<bool, E> {
        let entry = self.records.entry(name);
        let old = if let BucketSlot::Occupied(entry) = &entry {
            Some(Field::from(entry.get()))
        } else {
            None
        };
        let is_new = old.is_none();
        let old_expire_ms = old.and_then(|old| old.expire_ms);
        let (value, expire_ms) = compute(old)?;
        let mut buffer = IntBuffer::new();
        let value = value.to_bytes(&mut buffer);
        match entry {
            BucketSlot::Occupied(mut entry) => entry.update(|record| {
                record.set_value(value);
                record.set_expire(expire_ms);
            }),
            BucketSlot::Vacant(entry) => {
                _ = entry.insert(Record::with_expire(name, value, expire_ms))
            }
        }
        self.update_volatile_count(old_expire_ms, expire_ms);
        Ok(is_new)
    }

    pub(super) fn set_expire_if(
        &mut self,
        name: &Key,
        expire_ms: Option<i64>,
        predicate: impl FnOnce(Field<'_>) -> bool,
    ) -> bool {
        let entry =
            self.records.entry(name).into_occupied().filter(|entry| predicate(entry.get().into()));
        let Some(mut entry) = entry else { return false };
        let before = entry.get().expire_ms();
        entry.update(|record| record.set_expire(expire_ms));
        self.update_volatile_count(before, expire_ms);
        true
    }

    #[inline]
    pub(super) fn remove_if(
        &mut self,
        name: &Key,
        predicate: impl FnOnce(Field<'_>) -> bool,
    ) -> bool {
        let entry =
            self.records.entry(name).into_occupied().filter(|entry| predicate(entry.get().into()));
        let Some(record) = entry.map(Occupied::remove) else { return false };
        self.update_volatile_count(record.view().expire_ms(), None);
        true
    }

    pub(super) fn expire_fields(
        &mut self,
        now_ms: i64,
        mut budget: usize,
        mut on_expired: impl FnMut(IntOrBytes<'_>),
    ) {
        while budget > 0 {
            let mut count = 0;
            let has_scanned = self.records.expire_step(now_ms, |record| {
                on_expired(IntOrBytes::Bytes(record.view().key()));
                count += 1;
                None
            });
            if !has_scanned {
                return;
            }
            self.volatile_count -= count;
            budget = budget.saturating_sub(count.max(EXPIRE_STEP_COST));
        }
    }

    pub(super) fn check_invariants(&self) {
        self.records.check_invariants();
        assert_eq!(
            self.volatile_count,
            self.records.iter().filter_map(|record| record.expire_ms()).count()
        );
    }
}
