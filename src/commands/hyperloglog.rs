//! HyperLogLogs.

use super::prelude::*;
use crate::command_table::Acl;
use crate::keyspace::{EditGuard, Keyspace};
use crate::os::set_wide_simd_enabled;
use crate::values::hyperloglog::{HyperLogLog, INVALID_HLL, Registers, Run, run_self_test};
use crate::values::{RawString, StringRef};

const PFADD_EVENT: Event = Event::string("pfadd");
const CACHE_UPDATE_ACCESS: Access = Access::RW.union(Access::ACCESS);

pub const COMMAND_GROUP: CommandGroup =
    CommandGroup { name: "hyperloglog", acl: Acl::HYPERLOGLOG, commands: COMMANDS };

const COMMANDS: &[Command] = &[
    Command::new("pfadd", -2, pfadd)
        .flags(WRITE.union(DENYOOM).union(FAST))
        .keys(&[KeySpec::at(1, Access::RW_INSERT)])
        .doc(
            "key [element [element ...]]",
            "Adds elements to a HyperLogLog, and says whether that changed it.",
        ),
    Command::new("pfcount", -2, pfcount)
        .flags(READONLY.union(MAY_REPLICATE))
        .keys(&[KeySpec::range(1, -1, 1, CACHE_UPDATE_ACCESS)])
        .flags(REPLAYABLE)
        .doc("key [key ...]", "Estimates the cardinality of the union of HyperLogLogs."),
    Command::new("pfmerge", -2, pfmerge)
        .flags(WRITE.union(DENYOOM))
        .keys(&[
            KeySpec::at(1, Access::RW_INSERT.union(Access::ACCESS)),
            KeySpec::range(2, -1, 1, Access::RO_ACCESS),
        ])
        .doc("destkey [sourcekey [sourcekey ...]]", "Merges other HyperLogLogs into the first."),
    Command::new("pfdebug", 3, pfdebug)
        .flags(WRITE.union(DENYOOM).union(ADMIN))
        .keys(&[KeySpec::at(2, CACHE_UPDATE_ACCESS)])
        .doc("subcommand key", "Inspects a HyperLogLog: GETREG, DECODE, ENCODING or TODENSE."),
    Command::new("pfselftest", 1, pfselftest)
        .flags(ADMIN)
        .doc("", "Checks the HyperLogLog encodings against each other and against a known count."),
];

#[inline]
fn parse_hll(value: StringRef<'_>) -> Result<HyperLogLog<&[u8]>, Error> {
    match value.to_int_or_bytes() {
        IntOrBytes::Bytes(bytes) => HyperLogLog::from_bytes(bytes),
        IntOrBytes::Int(_) => Err(INVALID_HLL),
    }
}

/// Returns the string at `key` for editing. A new key is initialized with an empty HyperLogLog.
#[inline]
fn edit_or_create_hll<'a>(
    keys: &'a mut Keyspace,
    key: &Key<'a>,
) -> Result<EditGuard<'a, RawString>, Error> {
    let write = keys.lookup_write(key);
    // Validate first, so that a string that is not a HyperLogLog keeps its encoding.
    write.get_string()?.map(parse_hll).transpose()?;
    let mut string = write.edit_bytes()?;
    if string.is_new() {
        HyperLogLog::create(string.blob_mut());
    }
    Ok(string)
}

fn pfadd(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let sparse_max_bytes = cx.state.config.hll_sparse_max_bytes;
    let mut string = edit_or_create_hll(cx.keys, &args[1])?;
    let mut change_count = usize::from(string.is_new());
    let mut hll = HyperLogLog::from_blob_mut(string.blob_mut())?;
    let result = args[2..].iter().try_for_each(|element| {
        hll.add(element, sparse_max_bytes).map(|is_updated| change_count += usize::from(is_updated))
    });
    if change_count > 0 {
        hll.invalidate_cache();
    }
    // Corruption may be detected after some registers have changed; those changes are committed.
    string.commit(PFADD_EVENT, change_count);
    result.map(|()| cx.reply.add_flag(change_count > 0))
}

/// Merges the HyperLogLogs at `key_names` into `registers`. Returns whether any is dense.
fn merge_keys(
    keys: &mut Keyspace,
    key_names: &[Key],
    registers: &mut Registers,
) -> Result<bool, Error> {
    let mut any_dense = false;
    for name in key_names {
        if let Some(hll) = keys.get_string(name)?.map(parse_hll).transpose()? {
            any_dense |= hll.is_dense();
            hll.merge_into(registers)?;
        }
    }
    Ok(any_dense)
}

fn pfcount(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let count = match args {
        [_, key] => count_single_key(cx.keys, key)?,
        _ => count_union(cx.keys, &args[1..])?,
    };
    Ok(cx.reply.add_integer(count.cast_signed()))
}

fn count_single_key(keys: &mut Keyspace, key: &Key) -> Result<u64, Error> {
    let Some(value) = keys.get_string(key)? else { return Ok(0) };
    if let Some(count) = parse_hll(value)?.cached_count() {
        return Ok(count);
    }
    // The cache is part of the string, so updating it is a write.
    let mut string = edit_or_create_hll(keys, key)?;
    let count = HyperLogLog::from_blob_mut(string.blob_mut())?.update_cache()?;
    string.commit(Event::SILENT, 1);
    Ok(count)
}

/// Not inlined, so that reading a cached count does not need a 16 KB stack frame.
#[inline(never)]
fn count_union(keys: &mut Keyspace, key_names: &[Key]) -> Result<u64, Error> {
    let mut registers = Registers::default();
    merge_keys(keys, key_names, &mut registers)?;
    Ok(registers.estimate_cardinality())
}

fn pfmerge(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut registers = Registers::default();
    let any_dense = merge_keys(cx.keys, &args[1..], &mut registers)?;
    let mut string = edit_or_create_hll(cx.keys, &args[1])?;
    HyperLogLog::from_blob_mut(string.blob_mut())?.store_registers(
        &registers,
        any_dense,
        cx.state.config.hll_sparse_max_bytes,
    )?;
    string.commit(PFADD_EVENT, 1);
    Ok(cx.reply.add_ok())
}

fn pfdebug(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let subcommand = &args[1];
    let key = &args[2];
    if subcommand.matches_keyword("SIMD") {
        return set_simd_enabled(cx.reply, key);
    }
    if cx.keys.lookup_write(key).get().is_none() {
        return Err(Error::new("ERR The specified key does not exist"));
    }
    let mut string = edit_or_create_hll(cx.keys, key)?;
    let mut hll = HyperLogLog::from_blob_mut(string.blob_mut())?;
    if subcommand.matches_keyword("ENCODING") {
        return Ok(cx.reply.add_status(if hll.view().is_dense() { "dense" } else { "sparse" }));
    }
    if subcommand.matches_keyword("DECODE") {
        let runs = hll.view().runs().ok_or(Error::new("ERR HLL encoding is not sparse"))?;
        return Ok(cx.reply.add_bulk_str(&runs.map(format_opcode).collect::<Vec<_>>().join(" ")));
    }
    if !subcommand.matches_keyword("GETREG") && !subcommand.matches_keyword("TODENSE") {
        return Err(Error::from_parts(&[
            b"ERR Unknown PFDEBUG subcommand '",
            subcommand.truncate_for_error(usize::MAX),
            b"'",
        ]));
    }
    let converted = hll.convert_to_dense()?;
    if subcommand.matches_keyword("GETREG") {
        let mut registers = Registers::default();
        hll.view().merge_into(&mut registers)?;
        cx.reply.add_array_len(registers.values().count());
        for value in registers.values() {
            cx.reply.add_integer(value.into());
        }
    } else {
        cx.reply.add_flag(converted);
    }
    string.commit(Event::SILENT, usize::from(converted));
    Ok(Replied)
}

fn format_opcode(Run { value, len, size }: Run) -> String {
    match (value, size) {
        (0, 1) => format!("z:{len}"),
        (0, _) => format!("Z:{len}"),
        _ => format!("v:{value},{len}"),
    }
}

fn set_simd_enabled(reply: &mut Reply, setting: &Key) -> CommandResult {
    if !setting.matches_keyword("ON") && !setting.matches_keyword("OFF") {
        return Err(Error::new("ERR Argument must be ON or OFF"));
    }
    set_wide_simd_enabled(setting.matches_keyword("ON"));
    Ok(reply.add_status(if setting.matches_keyword("ON") { "enabled" } else { "disabled" }))
}

fn pfselftest(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    run_self_test(&mut cx.state.rng, cx.state.config.hll_sparse_max_bytes)?;
    Ok(cx.reply.add_ok())
}
