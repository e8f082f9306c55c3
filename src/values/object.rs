//! The interface between the keyspace and a value of any type.

use std::any::Any;

use crate::rdb::Slice;
use crate::structures::compression::{BlockCompressor, CompressedSizes};
use crate::structures::dict::Key;
use crate::text::IntOrBytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectType {
    String,
    List,
    Set,
    Zset,
    Hash,
    Stream,
    /// Any type that implements `ValueType`.
    Extension,
}

impl ObjectType {
    pub const COUNT: usize = Self::Extension as usize + 1;

    /// The name that TYPE returns for a core type. See also `EntryRef::type_name`.
    pub fn name(self) -> &'static str {
        ["string", "list", "set", "zset", "hash", "stream", "extension"][self as usize]
    }
}

/// The result of [`DynValue::compress_node`].
pub struct NodeProgress {
    pub next_cursor: u128,
    /// Whether the node stays plain for now because it is in use.
    pub is_hot: bool,
}

/// A value that owns memory outside its key's entry.
pub trait DynValue: Any {
    /// The number of elements, or of bytes for a string.
    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name that OBJECT ENCODING returns.
    fn encoding(&self) -> &'static str;

    /// The bytes allocated outside the entry. A large value may estimate them from about `samples`
    /// elements, unless that is zero. Compressed blocks count as if they were plain.
    fn memory_usage(&self, samples: usize) -> usize;

    /// The sizes of the compressed blocks, estimated as in [`Self::memory_usage`].
    fn measure_compression(&self, _samples: usize) -> CompressedSizes {
        CompressedSizes::default()
    }

    /// The bytes of a value that can be compressed as a whole.
    fn as_single_block(&self) -> Option<&[u8]> {
        None
    }

    /// The number of nodes that [`Self::compress_node`] visits.
    fn count_compressible_nodes(&self) -> usize {
        0
    }

    /// Compresses the node at `cursor`, which starts at 0. Returns `None` past the last node. The
    /// nodes that pushes change are skipped unless `includes_ends`.
    fn compress_node(
        &mut self,
        _cursor: u128,
        _includes_ends: bool,
        _compress: &mut BlockCompressor<'_>,
    ) -> Option<NodeProgress> {
        None
    }

    /// Prefetches what a command will read, for `member` if the command names one. Called with a
    /// `depth` of 0, 1, 2... for as long as it returns true, interleaved with the calls for other
    /// commands, so each call may read what the previous one prefetched.
    fn prefetch(&self, member: Option<&Key>, depth: usize) -> bool;

    /// Writes the value in RDB format, starting with [`Slice::begin_value`], until `slice` is full.
    /// Returns whether the value is finished; if not, it is called again with the same progress.
    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool;

    /// Passes the parts of each element to `visit`, in any order. They do not depend on the
    /// encoding, and leave out what replaying an AOF does not reproduce: fields that have expired
    /// by `now_ms`, and consumers' idle times.
    fn digest(&self, now_ms: i64, visit: &mut dyn FnMut(&[IntOrBytes<'_>]));

    /// Frees about `budget` blocks, subtracts them from `budget`, and returns whether the rest is
    /// cheap to drop. The value must not be used for anything else afterwards.
    fn free_incrementally(&mut self, budget: &mut usize) -> bool;

    /// Moves a few dozen blocks out of sparse pages. Returns the next cursor; a pass starts and
    /// ends with cursor 0. The value may be changed, or even replaced, between calls.
    fn defrag_step(&mut self, cursor: u64) -> u64;

    /// A lower bound on the expire times of the value's fields, in Unix milliseconds.
    fn next_expire_ms(&self) -> Option<i64> {
        None
    }

    /// Removes about `budget` fields whose expire time is `now_ms` or earlier, and passes the name
    /// of each to `on_expired`. If none remains, [`Self::next_expire_ms`] is then later than
    /// `now_ms`.
    fn expire_fields(&mut self, _now_ms: i64, _budget: usize, _on_expired: &mut dyn FnMut(&[u8])) {}
}
