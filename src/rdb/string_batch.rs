//! Strings that have been copied out of the input, so that a batch can be prefetched for at once.

use super::{Decoder, LoadError};
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::structures::dict::Key;

const ELEMENTS_PER_BATCH: usize = 32;

/// A batch of long elements ends at this many bytes.
const MAX_BATCH_BYTES: usize = 64 << 10;

/// Inserting one element, which in a new table often faults in a page.
const ELEMENT_COST: usize = 8;

#[derive(Default)]
pub(crate) struct StringBatch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl StringBatch {
    #[inline]
    pub fn read(&mut self, decoder: &mut Decoder<'_>) -> Result<&[u8], LoadError> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(decoder.read_string()?);
        self.ends.push(self.bytes.len());
        Ok(&self.bytes[start..])
    }

    pub(crate) fn remove_last(&mut self) {
        self.ends.pop();
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn keys(&self) -> Vec<Key<'_>> {
        let mut start = 0;
        let key = |&end| Key::new(&self.bytes[std::mem::replace(&mut start, end)..end]);
        self.ends.iter().map(key).collect()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

/// Reads `count` elements with `read`, and passes them to `add` in batches. `add` returns false if
/// it finds a duplicate.
pub(crate) async fn read_in_batches<T>(
    count: usize,
    decoder: &mut Decoder<'_>,
    budget: &Budget,
    read: impl Fn(&mut Decoder<'_>, &mut StringBatch) -> Result<T, LoadError>,
    mut add: impl FnMut(&[Key], &[T]) -> bool,
) -> Result<(), LoadError> {
    budget.expect_cost(count.saturating_mul(ELEMENT_COST)).await;
    let (mut strings, mut extras) = (StringBatch::default(), Vec::new());
    for element_number in 1..=count {
        extras.push(read(decoder, &mut strings)?);
        if extras.len() == ELEMENTS_PER_BATCH
            || element_number == count
            || strings.bytes.len() >= MAX_BATCH_BYTES
        {
            LoadError::ensure(add(&strings.keys(), &extras), "a member occurs twice")?;
            budget
                .checkpoint(
                    extras.len() * ELEMENT_COST + 4 * strings.bytes.len() / BYTES_PER_COST_UNIT,
                )
                .await;
            strings.clear();
            extras.clear();
        }
    }
    Ok(())
}
