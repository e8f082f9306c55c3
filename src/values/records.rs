//! Memory accounting and defrag for a boxed dict of records, shared by large sets and hashes.

use crate::structures::dict::{Dict, Record};

/// Buckets defragmented in one step: a few dozen records.
const DEFRAG_STEP_BUCKETS: usize = 8;

pub fn memory_usage(records: &Dict<Record>) -> usize {
    size_of::<Dict<Record>>() + records.memory_usage() + records.item_bytes()
}

pub fn defrag_step(records: &mut Dict<Record>, cursor: u64) -> u64 {
    let step = |cursor, _| Some(records.defrag_step(cursor)).filter(|&next| next != 0);
    (0..DEFRAG_STEP_BUCKETS).try_fold(cursor, step).unwrap_or(0)
}
