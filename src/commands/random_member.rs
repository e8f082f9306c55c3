//! The arguments and the reply that SRANDMEMBER, HRANDFIELD and ZRANDMEMBER have in common.

use fastrand::Rng;

use super::prelude::*;
use crate::os::budget::BYTES_PER_COST_UNIT;
use crate::structures::SampleSpec;

/// A negative count can request a reply of any size from a one-element collection, which could
/// exhaust the memory. These limit the reply's element count and size in bytes.
const MAX_REPEATING_COUNT: usize = 10_000_000;
const MAX_REPEATING_REPLY_BYTES: usize = 512 << 20;

const COUNT_OUT_OF_RANGE: Error = Error::new("ERR value is out of range");

#[derive(Clone, Copy)]
pub(crate) struct RandomMemberArgs {
    pub(crate) sample_spec: SampleSpec,
    /// Without a count the reply is one item and not an array.
    has_count: bool,
    /// Whether each item comes with its value or score.
    with_values: bool,
}

/// Writes the sampled items to the reply.
pub(crate) struct SampleWriter<'a> {
    task: &'a Task<'a>,
    with_values: bool,
    written_bytes: usize,
    max_bytes: usize,
}

impl RandomMemberArgs {
    /// Parses `[count [keyword]]`, the arguments after the key.
    #[inline]
    pub fn parse(options: Args<'_>, keyword: Option<&str>) -> Result<Self, Error> {
        let (count, rest) = match options {
            [] => {
                return Ok(Self {
                    sample_spec: SampleSpec::ONE,
                    has_count: false,
                    with_values: false,
                });
            }
            [_, _, ..] if keyword.is_none() => return Err(Error::SYNTAX),
            [count, rest @ ..] => (count.parse_integer_in_range(-i64::MAX..=i64::MAX)?, rest),
        };
        let with_values = match rest {
            [] => false,
            [option] if keyword.is_some_and(|keyword| option.matches_keyword(keyword)) => true,
            _ => return Err(Error::SYNTAX),
        };
        if with_values && count.abs() > i64::MAX / 2 {
            return Err(COUNT_OUT_OF_RANGE);
        }
        let size = count.unsigned_abs() as usize;
        let sample_spec =
            if count < 0 { SampleSpec::WithReplacement(size) } else { SampleSpec::Distinct(size) };
        Ok(Self { sample_spec, has_count: true, with_values })
    }

    /// Replies with a sample of a collection of `len` items. `sample` must add the items that
    /// [`Self::sample_spec`] specifies; it is not called if the sample is empty.
    #[inline]
    pub(crate) async fn write_reply(
        self,
        task: &Task<'_>,
        len: usize,
        sample: impl AsyncFnOnce(&mut SampleWriter<'_>, &mut Rng),
    ) -> CommandResult {
        let size = self.sample_spec.sample_size(len);
        let with_values = self.with_values;
        let max_bytes = match self.sample_spec {
            SampleSpec::WithReplacement(_) if size > MAX_REPEATING_COUNT => {
                return Err(COUNT_OUT_OF_RANGE);
            }
            SampleSpec::WithReplacement(2..) => MAX_REPEATING_REPLY_BYTES,
            _ => usize::MAX,
        };
        task.expect_cost(size).await;
        let replied = match (self.has_count, size) {
            (false, 0) => task.reply().add_null(),
            (false, _) => Replied,
            (true, _) if with_values => task.reply().add_pairs_len(size),
            (true, _) => task.reply().add_array_len(size),
        };
        let mut writer = SampleWriter { task, with_values, written_bytes: 0, max_bytes };
        if size > 0 {
            let mut rng = task.state().rng.fork();
            sample(&mut writer, &mut rng).await;
        }
        if writer.written_bytes > max_bytes { Err(COUNT_OUT_OF_RANGE) } else { Ok(replied) }
    }
}

impl SampleWriter<'_> {
    /// Adds one item, and returns the cost. `write_value` writes its value or score, if the client
    /// requested those.
    #[inline]
    pub(crate) fn add_item(
        &mut self,
        item: IntOrBytes<'_>,
        write_value: impl FnOnce(&mut Reply) -> Replied,
    ) -> usize {
        if self.written_bytes > self.max_bytes {
            return 0;
        }
        let mut reply = self.task.reply();
        let start_len = reply.len();
        if self.with_values {
            reply.add_pair_header();
        }
        reply.add_bulk_value(item);
        if self.with_values {
            write_value(&mut reply);
        }
        let item_bytes = reply.len() - start_len;
        self.written_bytes += item_bytes;
        1 + item_bytes / BYTES_PER_COST_UNIT
    }
}
