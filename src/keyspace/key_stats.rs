//! Per-database key statistics, maintained by the write barrier so that INFO needs no scan.

use super::EntryRef;
use super::big_key_index::{BigKeyIndex, SizeClass};
use crate::values::ObjectType;

/// Sizes are binned by powers of two, with a bin of its own for zero.
const SIZE_BINS: usize = usize::BITS as usize + 1;

/// One entry's contribution to [`KeyStats`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct EntryStats {
    pub value_type: ObjectType,
    size_bin: u8,
    has_expiring_fields: bool,
    expire_ms: Option<i64>,
}

impl EntryStats {
    #[inline(always)]
    pub(crate) fn from_entry(entry: EntryRef<'_>) -> Self {
        Self::new(
            entry.value_type(),
            entry.value_len(),
            entry.next_field_expire_ms(),
            entry.expire_ms(),
        )
    }

    #[inline(always)]
    pub fn new(
        value_type: ObjectType,
        len: usize,
        field_expire_ms: Option<i64>,
        expire_ms: Option<i64>,
    ) -> Self {
        let size_bin = len.bit_width() as u8;
        Self { value_type, size_bin, has_expiring_fields: field_expire_ms.is_some(), expire_ms }
    }

    #[inline(always)]
    pub(super) fn get_big_key_class(self) -> Option<SizeClass> {
        SizeClass::new(self.value_type, self.size_bin)
    }
}

pub struct KeyStats {
    /// Keys with an expire time.
    pub volatile_count: usize,
    /// Hashes with an expire time on a field.
    pub(crate) volatile_hash_count: usize,
    expire_sum_ms: i128,
    size_histogram: [[usize; SIZE_BINS]; ObjectType::COUNT],
    pub(super) big_keys: BigKeyIndex,
}

impl KeyStats {
    pub(super) fn new() -> Self {
        Self {
            volatile_count: 0,
            volatile_hash_count: 0,
            expire_sum_ms: 0,
            size_histogram: [[0; SIZE_BINS]; _],
            big_keys: BigKeyIndex::default(),
        }
    }

    /// Keys of one type by size. Bin 0 is for size 0, and bin `n` for sizes from `2^(n-1)`.
    pub(crate) fn size_histogram(&self, value_type: ObjectType) -> &[usize; SIZE_BINS] {
        &self.size_histogram[value_type as usize]
    }

    pub(crate) fn mean_ttl_ms(&self, now_ms: i64) -> i64 {
        let mean = self.expire_sum_ms.checked_div(self.volatile_count as i128);
        mean.map_or(0, |mean| (mean as i64).saturating_sub(now_ms).max(0))
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: &[u8], stats: EntryStats) {
        self.adjust_totals(stats, 1);
        self.big_keys.move_key(key, None, stats.get_big_key_class());
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, key: &[u8], stats: EntryStats) {
        self.adjust_totals(stats, -1);
        self.big_keys.move_key(key, stats.get_big_key_class(), None);
    }

    #[inline(always)]
    pub(super) fn replace(&mut self, key: &[u8], before: EntryStats, after: EntryStats) {
        if before == after {
            return;
        }
        self.adjust_totals(before, -1);
        self.adjust_totals(after, 1);
        self.big_keys.move_key(key, before.get_big_key_class(), after.get_big_key_class());
    }

    #[inline(always)]
    fn adjust_totals(&mut self, stats: EntryStats, sign: isize) {
        let adjust = |total: &mut usize| *total = total.wrapping_add_signed(sign);
        adjust(&mut self.size_histogram[stats.value_type as usize][usize::from(stats.size_bin)]);
        if stats.has_expiring_fields {
            adjust(&mut self.volatile_hash_count);
        }
        if let Some(expire_ms) = stats.expire_ms {
            adjust(&mut self.volatile_count);
            self.expire_sum_ms += i128::from(expire_ms) * sign as i128;
        }
    }
}
