//! Large arguments, which are read from the socket into the block that their key will keep.
//!
//! ```text
//! query buffer   *3 $3 SET $1 k $0 ""            an empty argument marks the position
//!                                  |
//! block                            [ 1 MB ]      a string, or a list node of one element
//! ```
//!
//! A handler sees such an argument as a slice like any other. One that stores it asks
//! [`LargeArgIndex`] for the block, and copies the slice if there is none.

use std::collections::BTreeMap;

use crate::command_table::{Acl, CommandEntry, Flags};
use crate::os::client_memory::TrackedBytes;
use crate::resp::encode::get_header_len;
use crate::structures::Blob;
use crate::structures::dict::Key;
use crate::structures::quicklist::{NodeZiplist, SharedElement};
use crate::structures::shared::{SharedBlob, SharedRef};

/// A shorter argument is cheaper to copy than to read with a system call of its own.
pub(crate) const MIN_LARGE_ARG_LEN: usize = 32 << 10;

/// Replaces a large argument's header and bytes in the query buffer.
pub(crate) const PLACEHOLDER_HEADER: &[u8] = b"$0\r\n";

/// The form in which a command stores its large arguments.
#[derive(Clone, Copy)]
pub(crate) enum BlockLayout {
    String,
    ListElement,
}

impl BlockLayout {
    pub(crate) fn for_command(entry: &CommandEntry) -> Option<Self> {
        if !entry.flags.contains(Flags::DENYOOM) {
            None
        } else if entry.acl.intersects(Acl::STRING.union(Acl::KEYSPACE)) {
            // RESTORE stores no argument, but keeps its payload while it runs in slices.
            Some(Self::String)
        } else if entry.acl.contains(Acl::LIST) {
            Some(Self::ListElement)
        } else {
            None
        }
    }
}

#[derive(Clone)]
enum Block {
    String(SharedRef<Blob>),
    ListElement(SharedRef<NodeZiplist>),
}

impl Block {
    fn get_bytes(&self) -> &[u8] {
        match self {
            Self::String(block) => block,
            Self::ListElement(block) => block,
        }
    }

    fn get_address(&self) -> usize {
        self.get_bytes().as_ptr().addr()
    }
}

/// An argument that is still being received.
struct PartialArg {
    index: usize,
    layout: BlockLayout,
    blob: Blob,
    /// The length of `blob` once the argument is complete.
    end: usize,
    _client_memory: TrackedBytes,
}

/// The large arguments of the request at the start of a connection's input.
#[derive(Default)]
pub(crate) struct LargeArgs {
    /// Each with its index in the request.
    complete: Vec<(usize, Block)>,
    partial: Option<PartialArg>,
    received_len: usize,
}

impl LargeArgs {
    /// Allocates the block for argument `index`, which has `len` bytes.
    pub(crate) fn begin_arg(&mut self, index: usize, len: usize, layout: BlockLayout) {
        let blob = match layout {
            BlockLayout::String => Blob::with_capacity(len),
            BlockLayout::ListElement => NodeZiplist::begin_single_entry(len),
        };
        let client_memory = TrackedBytes::default();
        client_memory.set_bytes(blob.memory_usage());
        self.received_len += get_header_len(len) - PLACEHOLDER_HEADER.len();
        let end = blob.len() + len;
        self.partial = Some(PartialArg { index, layout, blob, end, _client_memory: client_memory });
    }

    /// The bytes that the partial argument lacks, or 0 if there is none.
    pub(crate) fn get_missing_len(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.end - partial.blob.len())
    }

    /// The bytes received for the arguments, beyond their placeholders in the query buffer.
    pub(crate) fn received_len(&self) -> usize {
        self.received_len
    }

    /// Lets `fill` append up to [`Self::get_missing_len`] bytes to the partial argument's block.
    pub(crate) fn fill_arg<R>(&mut self, fill: impl FnOnce(&mut Blob) -> R) -> R {
        let partial = self.partial.as_mut().expect("an argument is being received");
        let len_before = partial.blob.len();
        let result = fill(&mut partial.blob);
        self.received_len += partial.blob.len() - len_before;
        if let Some(PartialArg { index, layout, blob, .. }) =
            self.partial.take_if(|partial| partial.blob.len() == partial.end)
        {
            let block = match layout {
                BlockLayout::String => Block::String(SharedRef::new(blob)),
                BlockLayout::ListElement => {
                    Block::ListElement(SharedRef::new(NodeZiplist::finish_single_entry(blob)))
                }
            };
            self.complete.push((index, block));
        }
        result
    }

    /// Replaces the empty arguments that stand for the blocks in a complete request's `args`.
    #[cold]
    pub(crate) fn substitute_args<'a>(&'a self, args: &mut [Key<'a>]) {
        for (index, block) in &self.complete {
            args[*index] = Key::new(block.get_bytes());
        }
    }
}

/// The blocks of the running requests, by the address of their argument.
#[derive(Default)]
pub(crate) struct LargeArgIndex(BTreeMap<usize, Block>);

impl LargeArgIndex {
    pub(in crate::engine) fn insert_all(&mut self, args: &LargeArgs) {
        self.0.extend(args.complete.iter().map(|(_, block)| (block.get_address(), block.clone())));
    }

    pub(in crate::engine) fn remove_all(&mut self, args: &LargeArgs) {
        for (_, block) in &args.complete {
            self.0.remove(&block.get_address());
        }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `arg` as a string to store, if it was read into one.
    #[inline(always)]
    pub(crate) fn get_string(&self, arg: &[u8]) -> Option<SharedBlob> {
        if arg.len() < MIN_LARGE_ARG_LEN {
            return None;
        }
        self.get_string_ref(arg).map(SharedRef::into_owner)
    }

    /// Returns a client's reference to `arg`, if it was read into a string.
    pub(in crate::engine) fn get_string_ref(&self, arg: &[u8]) -> Option<SharedRef<Blob>> {
        match self.find_block(arg)? {
            Block::String(block) => Some(block),
            Block::ListElement(_) => None,
        }
    }

    /// Returns `arg` as a list element to store, if it was read into one.
    pub(crate) fn get_list_element(&self, arg: &[u8]) -> Option<SharedElement> {
        match self.find_block(arg)? {
            Block::ListElement(block) => Some(block.into_owner()),
            Block::String(_) => None,
        }
    }

    #[cold]
    fn find_block(&self, arg: &[u8]) -> Option<Block> {
        let block = self.0.get(&arg.as_ptr().addr())?;
        (block.get_bytes().len() == arg.len()).then(|| block.clone())
    }
}
