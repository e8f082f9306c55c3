//! Strings as bit arrays.

mod fields;
mod ranges;

use super::prelude::*;
use super::string_write::{Preparation, StringWrite};
use crate::command_table::Acl;
use crate::keyspace::WriteGuard;
use crate::structures::Blob;
use crate::text::parse_integer;
use crate::values::bitmap::{self, BitOp};
use crate::values::{DynValue, RawString, StringRef};

const SETBIT_EVENT: Event = Event::string("setbit");

pub const COMMAND_GROUP: CommandGroup =
    CommandGroup { name: "bitmap", acl: Acl::BITMAP, commands: COMMANDS };

const COMMANDS: &[Command] = &[
    Command::new("getbit", 3, getbit)
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS)
        .doc("key offset", "Reads one bit of a string."),
    Command::new("setbit", 4, |cx, args| setbit(cx, args, Preparation::Pending))
        .flags(WRITE.union(DENYOOM)).keys(&[KeySpec::at(1, Access::RW_ACCESS_UPDATE)])
        .doc("key offset value", "Sets or clears one bit, lengthening the string if need be, and returns the old bit."),
    Command::new("bitcount", -2, |cx, args| cx.run_task(args, ranges::bitcount))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key [start end [BYTE|BIT]]", "Counts the bits that are set."),
    Command::new("bitpos", -3, |cx, args| cx.run_task(args, ranges::bitpos))
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key bit [start [end [BYTE|BIT]]]", "Finds the first bit that is set, or the first that is clear."),
    Command::new("bitop", -4, |cx, args| cx.run_task(args, bitop))
        .flags(WRITE.union(DENYOOM))
        .keys(&[KeySpec::at(2, Access::OW_UPDATE), KeySpec::range(3, -1, 1, Access::RO_ACCESS)])
        .doc("AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE destkey key [key ...]", "Combines strings bit by bit and stores the result."),
    Command::new("bitfield", -2, |cx, args| fields::bitfield(cx, args, true, Preparation::Pending))
        .flags(WRITE.union(DENYOOM))
        .keys(&[KeySpec::at(1, Access::RW_ACCESS_UPDATE.union(Access::VARIABLE_FLAGS))])
        .key_finder(fields::find_key)
        .doc(
            "key [GET encoding offset|OVERFLOW WRAP|SAT|FAIL|SET encoding offset value|INCRBY encoding offset increment ...]",
            "Reads and changes integers of any width inside a string.",
        ),
    Command::new("bitfield_ro", -2, |cx, args| fields::bitfield(cx, args, false, Preparation::Pending))
        .flags(READONLY.union(FAST)).keys(READ_KEY_SPECS)
        .doc("key [GET encoding offset ...]", "Reads integers of any width inside a string."),
];

/// Parses a bit offset in units of `unit_bits`. It must be within the maximum string length.
#[inline]
fn parse_offset(cx: &CommandContext<'_>, text: &[u8], unit_bits: u32) -> Result<u64, Error> {
    // A field may extend eight bytes beyond its offset.
    let max_len = cx.max_bulk_len().min(Blob::MAX_LEN - 8) as u64;
    parse_integer(text)
        .and_then(|offset| u64::try_from(offset).ok()?.checked_mul(unit_bits.into()))
        .filter(|offset| offset / 8 < max_len)
        .ok_or_else(|| Error::new("ERR bit offset is not an integer or out of range"))
}

/// Returns the string's bytes, or an empty slice for a missing key.
#[inline]
fn get_bytes_or_empty<'a>(text: Option<StringRef<'a>>, buffer: &'a mut IntBuffer) -> &'a [u8] {
    text.map_or(&[], |text| text.to_bytes(buffer))
}

/// Extends the string to at least `len` bytes and calls `change` with its bytes and whether it
/// grew. `change` returns the number of changes.
#[inline]
fn change_bits(
    write: WriteGuard<'_>,
    len: usize,
    change: impl FnOnce(&mut [u8], bool) -> usize,
) -> Result<(), Error> {
    let mut string = write.edit_bytes()?;
    let blob = string.blob_mut();
    let grew = blob.len() < len;
    if grew {
        blob.resize(len, 0);
    }
    match change(blob, grew) {
        // No bit was written, but the new length must still be propagated.
        0 => string.commit(Event::SILENT, usize::from(grew)),
        change_count => string.commit(SETBIT_EVENT, change_count),
    }
    Ok(())
}

fn getbit(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let bit = parse_offset(cx, &args[2], 1)?;
    Ok(cx.reply.add_flag(bitmap::get_bit(
        get_bytes_or_empty(cx.keys.get_string(&args[1])?, &mut IntBuffer::new()),
        bit,
    )))
}

fn setbit(cx: &mut CommandContext<'_>, args: Args<'_>, preparation: Preparation) -> CommandResult {
    let bit = parse_offset(cx, &args[2], 1)?;
    let new_bit = match &*args[3] {
        b"0" => false,
        b"1" => true,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    let len = bitmap::required_len(bit);
    let write = cx.keys.lookup_write(&args[1]);
    let string_write = StringWrite { padded_len: len - 1, end: len };
    if string_write.needs_preparation(write.get_string()?, preparation) {
        return string_write.prepare_and_run(cx, args, setbit);
    }
    change_bits(write, len, |bytes, grew| {
        let old_bit = bitmap::set_bit(bytes, bit, new_bit);
        cx.reply.add_flag(old_bit);
        usize::from(grew || old_bit != new_bit)
    })?;
    Ok(Replied)
}

fn parse_operator(arg: &Key, sources: usize) -> Result<BitOp, Error> {
    const OPERATORS: [(&str, BitOp); 8] = [
        ("AND", BitOp::And),
        ("OR", BitOp::Or),
        ("XOR", BitOp::Xor),
        ("NOT", BitOp::Not),
        ("DIFF", BitOp::Diff),
        ("DIFF1", BitOp::Diff1),
        ("ANDOR", BitOp::AndOr),
        ("ONE", BitOp::One),
    ];
    let (name, operator) =
        OPERATORS.into_iter().find(|(name, _)| arg.matches_keyword(name)).ok_or(Error::SYNTAX)?;
    let requirement = match operator {
        BitOp::Not if sources > 1 => "a single source key",
        BitOp::Diff | BitOp::Diff1 | BitOp::AndOr if sources < 2 => "at least two source keys",
        _ => return Ok(operator),
    };
    Err(format!("ERR BITOP {name} must be called with {requirement}.").into())
}

async fn bitop(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let keys = &args[3..];
    let operator = parse_operator(&args[1], keys.len())?;
    for key in keys {
        task.get_string(key)?;
    }
    let mut buffers: Vec<_> = keys.iter().map(|_| IntBuffer::new()).collect();
    let values = keys.iter().map(|key| task.peek(key)?.as_string().ok());
    let sources: Vec<_> =
        values.zip(&mut buffers).map(|(text, buffer)| get_bytes_or_empty(text, buffer)).collect();
    let result = RawString::from(bitmap::apply_bitop(operator, &sources, task.budget()).await);
    let len = result.len();
    let cx = task.context();
    cx.keys.store(&args[2], result, Event::string("set"));
    Ok(cx.reply.add_count(len))
}
