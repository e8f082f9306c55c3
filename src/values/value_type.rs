//! The trait that a value type outside the core six implements. `docs/contributing.md` has the steps.

use crate::config::Config;
use crate::rdb::{Decoder, LoadError, ModuleTypeId, Slice};
use crate::text::IntOrBytes;

/// Receives a command's name and its arguments after the key.
pub type CommandVisitor<'a> = dyn FnMut(&str, &[IntOrBytes<'_>]) + 'a;

/// How an RDB file or a DUMP payload identifies a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RdbTypeId {
    /// A type byte of Redis that no core type uses.
    TypeByte(u8),
    /// The id of a Redis module's type, with the encoding version that is written. The value
    /// consists of module fields: see `rdb/module.rs`.
    Module(ModuleTypeId),
}

#[derive(Clone, Copy, Debug)]
pub struct TypeDescriptor {
    /// The name that TYPE returns and SCAN TYPE takes.
    pub name: &'static str,
    pub rdb_id: RdbTypeId,
    /// Whether a key is deleted when its value's length becomes 0.
    pub deletes_when_empty: bool,
}

/// A handler uses such a type as it does a core type, with `Keyspace::get`, `edit` and
/// `edit_or_create`. COPY uses `Clone`.
#[expect(clippy::len_without_is_empty, reason = "`DynValue` derives it from `len`")]
pub trait ValueType: Clone + 'static {
    const DESCRIPTOR: TypeDescriptor;

    /// The number of elements. It is called for every write, so it must take constant time.
    fn len(&self) -> usize;

    /// The name that OBJECT ENCODING returns.
    fn encoding(&self) -> &'static str;

    /// The bytes allocated outside `Self`. A large value should estimate them from about `samples`
    /// elements, unless that is zero. A snapshot decides by this whether to save it in slices.
    fn memory_usage(&self, samples: usize) -> usize;

    /// Writes the value until `slice` is full, and returns whether it is finished. If not, it is
    /// called again with the same `slice.progress`, whose `has_started` is then true. The caller
    /// writes the type byte and the key, and a module type's id and EOF opcode.
    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool;

    /// Reads and validates what `save_rdb` writes. `encoding_version` is that of the input, which
    /// is at most the descriptor's; for a type byte it is 0.
    fn load_rdb(
        decoder: &mut Decoder<'_>,
        encoding_version: u16,
        config: &Config,
    ) -> Result<Self, LoadError>;

    /// Passes the parts of each element to `visit`, for DEBUG DIGEST and for the comparison of
    /// files at start-up. The order of the calls is ignored, so include an index if it matters.
    fn digest(&self, visit: &mut dyn FnMut(&[IntOrBytes<'_>]));

    /// The lines with which EXPLAIN KEY describes the value's layout.
    fn explain(&self) -> Vec<String>;

    /// Frees about `budget` blocks, subtracts them from `budget`, and returns whether the rest is
    /// cheap to drop. The default is for a type that is always cheap to drop.
    fn free_incrementally(&mut self, _budget: &mut usize) -> bool {
        true
    }

    /// For an AOF base without the RDB preamble: passes the next few commands that recreate the
    /// value to `visit`, and returns the next cursor. The first and the last cursor are 0.
    ///
    /// With the default, `None`, the value is written as one RESTORE, in a single step.
    fn rewrite_aof(&self, _cursor: u64, _visit: &mut CommandVisitor<'_>) -> Option<u64> {
        None
    }
}
