//! BITCOUNT and BITPOS, which read a range of a string.

use std::ops::Range;

use super::get_bytes_or_empty;
use crate::commands::prelude::*;
use crate::values::bitmap;

/// A first and a last index, where a negative one counts from the end.
struct IndexRange {
    start: i64,
    stop: i64,
    /// The number of bits per index: 8 for BYTE and 1 for BIT.
    unit_bits: u64,
}

impl IndexRange {
    const WHOLE: Self = Self { start: 0, stop: -1, unit_bits: 8 };

    /// An index before the start of the string is clamped to 0, even if it is `stop`.
    fn to_bit_range(&self, bytes: &[u8]) -> Range<u64> {
        let len = (bytes.len() as u64 * 8 / self.unit_bits) as i64;
        let resolve = |index: i64| (if index < 0 { index + len } else { index }).max(0);
        let start = resolve(self.start).min(len);
        let end = resolve(self.stop).min(len - 1) + 1;
        start as u64 * self.unit_bits..end as u64 * self.unit_bits
    }
}

fn parse_unit(arg: Option<&Key>) -> Result<u64, Error> {
    match arg {
        Some(unit) if unit.matches_keyword("BIT") => Ok(1),
        Some(unit) if !unit.matches_keyword("BYTE") => Err(Error::SYNTAX),
        _ => Ok(8),
    }
}

pub(crate) async fn bitcount(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let range = match &args[2..] {
        [] => IndexRange::WHOLE,
        [start, stop] | [start, stop, _] => IndexRange {
            start: start.parse_integer()?,
            stop: stop.parse_integer()?,
            unit_bits: parse_unit(args.get(4))?,
        },
        _ => return Err(Error::SYNTAX),
    };
    let mut buffer = IntBuffer::new();
    let bytes = get_bytes_or_empty(task.get_string(&args[1])?, &mut buffer);
    let is_reversed = range.stop < range.start && range.start < 0;
    let bits = if is_reversed { 0..0 } else { range.to_bit_range(bytes) };
    let bit_count = bitmap::count_bits(bytes, bits, task.budget()).await;
    Ok(task.reply().add_integer(bit_count as i64))
}

pub(crate) async fn bitpos(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let target_bit = match args[2].parse_integer()? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    let range = match &args[3..] {
        [] => IndexRange::WHOLE,
        [start] => IndexRange { start: start.parse_integer()?, ..IndexRange::WHOLE },
        [start, stop] | [start, stop, _] => IndexRange {
            start: start.parse_integer()?,
            unit_bits: parse_unit(args.get(5))?,
            stop: stop.parse_integer()?,
        },
        _ => return Err(Error::SYNTAX),
    };
    let Some(value) = task.get_string(&args[1])? else {
        return Ok(task.reply().add_integer(if target_bit { -1 } else { 0 }));
    };
    let mut buffer = IntBuffer::new();
    let bytes = value.to_bytes(&mut buffer);
    let bits = range.to_bit_range(bytes);
    // Without an explicit end, the string is treated as padded with zero bits.
    let padding_position = (!target_bit && args.len() < 5 && !bits.is_empty()).then_some(bits.end);
    let position = bitmap::find_bit(bytes, bits, target_bit, task.budget()).await;
    Ok(task.reply().add_integer(position.or(padding_position).map_or(-1, |bit| bit as i64)))
}
