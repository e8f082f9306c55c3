//! BITFIELD: a series of operations on integers inside a string.

use super::{change_bits, get_bytes_or_empty, parse_offset};
use crate::commands::prelude::*;
use crate::commands::string_write::{Preparation, StringWrite};
use crate::text::parse_integer;
use crate::values::bitmap::{BitField, Overflow};

#[derive(Clone, Copy)]
enum WriteOperation {
    Set(i64),
    IncrBy(i64),
}

struct Operation {
    field: BitField,
    /// `None` for GET.
    change: Option<WriteOperation>,
    overflow: Overflow,
}

pub(crate) fn bitfield(
    cx: &mut CommandContext<'_>,
    args: Args<'_>,
    may_write: bool,
    preparation: Preparation,
) -> CommandResult {
    let operations = parse_operations(cx, &args[2..])?;
    let writes = operations.iter().filter(|operation| operation.change.is_some());
    let Some(len) = writes.map(|operation| operation.field.byte_range().end).max() else {
        let mut buffer = IntBuffer::new();
        let bytes = get_bytes_or_empty(cx.keys.get_string(&args[1])?, &mut buffer);
        cx.reply.add_array_len(operations.len());
        for operation in &operations {
            cx.reply.add_integer(operation.field.get(bytes));
        }
        return Ok(Replied);
    };
    if !may_write {
        return Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    let write = cx.keys.lookup_write(&args[1]);
    let string_write = StringWrite { padded_len: len - 1, end: len };
    if string_write.needs_preparation(write.get_string()?, preparation) {
        return string_write.prepare_and_run(cx, args, |cx, args, preparation| {
            bitfield(cx, args, true, preparation)
        });
    }
    change_bits(write, len, |bytes, grew| {
        cx.reply.add_array_len(operations.len());
        let written = operations.iter().filter_map(|operation| operation.execute(bytes, cx.reply));
        written.filter(|&is_changed| is_changed || grew).count()
    })?;
    Ok(Replied)
}

impl Operation {
    /// Writes the reply. If the field was written, returns whether its value changed.
    fn execute(&self, bytes: &mut [u8], reply: &mut Reply) -> Option<bool> {
        let old = self.field.get(bytes);
        let requested = match self.change {
            Some(WriteOperation::IncrBy(increment)) => i128::from(old) + i128::from(increment),
            Some(WriteOperation::Set(value)) if self.field.signed => value.into(),
            // For an unsigned field, a negative value is reinterpreted as a `u64`.
            Some(WriteOperation::Set(value)) => value.cast_unsigned().into(),
            None => {
                reply.add_integer(old);
                return None;
            }
        };
        let Some(new) = self.field.apply_overflow(requested, self.overflow) else {
            reply.add_null();
            return None;
        };
        self.field.set(bytes, new);
        reply.add_integer(if matches!(self.change, Some(WriteOperation::Set(_))) {
            old
        } else {
            new
        });
        Some(new != old)
    }
}

fn parse_operations(cx: &CommandContext<'_>, mut rest: Args<'_>) -> Result<Vec<Operation>, Error> {
    let mut operations = Vec::with_capacity(rest.len() / 3);
    let mut overflow = Overflow::Wrap;
    loop {
        rest = match rest {
            [] => return Ok(operations),
            [name, mode, rest @ ..] if name.matches_keyword("OVERFLOW") => {
                overflow = parse_overflow(mode)?;
                rest
            }
            [name, field_type, offset, rest @ ..] if name.matches_keyword("GET") => {
                operations.push(Operation {
                    field: parse_field(cx, field_type, offset)?,
                    change: None,
                    overflow,
                });
                rest
            }
            [name, field_type, offset, number, rest @ ..]
                if name.matches_keyword("SET") || name.matches_keyword("INCRBY") =>
            {
                let field = parse_field(cx, field_type, offset)?;
                let number = number.parse_integer()?;
                let change = if name.matches_keyword("SET") {
                    WriteOperation::Set(number)
                } else {
                    WriteOperation::IncrBy(number)
                };
                operations.push(Operation { field, change: Some(change), overflow });
                rest
            }
            _ => return Err(Error::SYNTAX),
        };
    }
}

fn parse_overflow(mode: &Key) -> Result<Overflow, Error> {
    [("WRAP", Overflow::Wrap), ("SAT", Overflow::Saturate), ("FAIL", Overflow::Fail)]
        .into_iter()
        .find_map(|(name, overflow)| mode.matches_keyword(name).then_some(overflow))
        .ok_or(Error::new("ERR Invalid OVERFLOW type specified"))
}

/// Parses a type such as `u8`, and an offset in bits or, after a `#`, in fields of that type.
fn parse_field(
    cx: &CommandContext<'_>,
    field_type: &[u8],
    offset: &[u8],
) -> Result<BitField, Error> {
    let (signed, width) = match (field_type.first(), field_type.get(1..).and_then(parse_integer)) {
        (Some(b'i'), Some(width @ 1..=64)) => (true, width as u32),
        (Some(b'u'), Some(width @ 1..=63)) => (false, width as u32),
        _ => {
            return Err(Error::new(
                "ERR Invalid bitfield type. Use something like i16 u8. \
                 Note that u64 is not supported but i64 is.",
            ));
        }
    };
    let offset = match offset.strip_prefix(b"#") {
        Some(index) => parse_offset(cx, index, width)?,
        None => parse_offset(cx, offset, 1)?,
    };
    Ok(BitField { offset, width, signed })
}

/// A BITFIELD that only reads needs no permission to write.
pub(crate) fn find_key(args: Args<'_>, on_key: &mut dyn FnMut(usize, Access)) {
    let mut rest = &args[2..];
    loop {
        rest = match rest {
            [] => return on_key(1, Access::RO_ACCESS),
            [name, _, rest @ ..] if name.matches_keyword("OVERFLOW") => rest,
            [name, _, _, rest @ ..] if name.matches_keyword("GET") => rest,
            _ => return on_key(1, Access::RW_ACCESS_UPDATE),
        };
    }
}
