//! The value that a command edits, for a replica that applies a long transaction in slices.

use crate::resp::Args;

/// What a request needs in order to succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EditTarget<Name> {
    /// `key` is a set, or does not exist.
    Set { key: Name },
    /// `key` is a stream that has `group`.
    Group { key: Name, group: Name },
}

/// Returns a target only if the request cannot fail while that target is valid. The request must use
/// no other key, create no key, leave every valid target valid, and be safe to replay verbatim.
pub(crate) type EditTargetFinder = for<'a> fn(Args<'a>) -> Option<EditTarget<&'a [u8]>>;

impl<Name> EditTarget<Name> {
    pub fn key(&self) -> &Name {
        let (Self::Set { key } | Self::Group { key, .. }) = self;
        key
    }

    pub fn map_names<'a, T>(&'a self, convert: impl Fn(&'a Name) -> T) -> EditTarget<T> {
        match self {
            Self::Set { key } => EditTarget::Set { key: convert(key) },
            Self::Group { key, group } => {
                EditTarget::Group { key: convert(key), group: convert(group) }
            }
        }
    }
}
