//! Comparing a string before writing or deleting it: a compare-and-swap with no script.

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::commands::prelude::*;
use crate::os::budget::{BYTES_PER_COST_UNIT, Budget};
use crate::text::encode_hex_array;
use crate::values::StringRef;

/// The bytes that are hashed between two checkpoints.
const DIGEST_CHUNK_LEN: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Comparison {
    by_digest: bool,
    pub(crate) expects_equal: bool,
}

impl Comparison {
    pub(crate) fn from_option(option: &Key) -> Option<Self> {
        let index = ["ifne", "ifeq", "ifdne", "ifdeq"]
            .iter()
            .position(|name| option.matches_keyword(name))?;
        Some(Self { by_digest: index >= 2, expects_equal: index % 2 == 1 })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Condition<'a> {
    pub(crate) comparison: Comparison,
    pub(crate) operand: &'a [u8],
}

impl Condition<'_> {
    pub(crate) fn evaluate(&self, value: Option<StringRef<'_>>) -> Result<bool, Error> {
        let is_equal = match value {
            None => false,
            Some(value) if !self.comparison.by_digest => {
                value.to_int_or_bytes() == IntOrBytes::Bytes(self.operand)
            }
            Some(_) if self.operand.len() != 16 => {
                return Err(Error::new("ERR must be exactly 16 hexadecimal characters"));
            }
            Some(value) => {
                let digest = Budget::run_to_end(async |budget| compute_digest(value, budget).await);
                digest.eq_ignore_ascii_case(self.operand)
            }
        };
        Ok(is_equal == self.comparison.expects_equal)
    }
}

async fn compute_digest(value: StringRef<'_>, budget: &Budget) -> [u8; 16] {
    let mut digits = IntBuffer::new();
    let bytes = value.to_bytes(&mut digits);
    if bytes.len() <= DIGEST_CHUNK_LEN {
        return encode_hex_array(&xxh3_64(bytes).to_be_bytes());
    }
    budget.expect_cost(bytes.len() / BYTES_PER_COST_UNIT).await;
    let mut hasher = Box::new(Xxh3Default::new());
    for chunk in bytes.chunks(DIGEST_CHUNK_LEN) {
        hasher.update(chunk);
        budget.checkpoint(chunk.len() / BYTES_PER_COST_UNIT).await;
    }
    encode_hex_array(&hasher.digest().to_be_bytes())
}

pub async fn digest(task: &mut Task<'_>, args: Args<'_>) -> CommandResult {
    let Some(value) = task.get_string(&args[1])? else { return Ok(task.reply().add_null()) };
    let digest = compute_digest(value, task.budget()).await;
    Ok(task.reply().add_bulk(&digest))
}

pub(crate) fn delex(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    match args {
        [_, key] => Ok(cx.reply.add_flag(cx.keys.delete(key))),
        [_, key, option, operand] => {
            let wrong_type =
                Error::new("ERR Key should be of string type if conditions are specified");
            delete_if(cx, key, Comparison::from_option(option), operand, wrong_type)
        }
        _ => Err(Error::wrong_arity("delex")),
    }
}

pub(crate) fn delifeq(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let equal = Comparison { by_digest: false, expects_equal: true };
    delete_if(cx, &args[1], Some(equal), &args[2], Error::WRONG_TYPE)
}

fn delete_if(
    cx: &mut CommandContext<'_>,
    key: &Key,
    comparison: Option<Comparison>,
    operand: &[u8],
    wrong_type: Error,
) -> CommandResult {
    let mut write = cx.keys.lookup_write(key);
    let Some(value) = write.get_string().map_err(|_| wrong_type)? else {
        return Ok(cx.reply.add_flag(false));
    };
    let comparison =
        comparison.ok_or(Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?;
    let is_met = Condition { comparison, operand }.evaluate(Some(value))?;
    if is_met {
        write.delete();
        cx.state.propagator.propagate_as(&[b"DEL", key]);
    }
    Ok(cx.reply.add_flag(is_met))
}
