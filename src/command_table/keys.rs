//! Which of a command's arguments are keys, and what it does to them.

use std::iter::StepBy;
use std::ops::Range;

use bitflags::bitflags;

use crate::resp::{Arg, Args};

bitflags! {
    /// A key has one of the first four, which say what happens to the value, and any of the next
    /// four, which say what a user must be allowed.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u16 {
        const RO = 1;
        const RW = 1 << 1;
        /// Overwritten.
        const OW = 1 << 2;
        /// Removed.
        const RM = 1 << 3;
        /// Some of the data is returned to the user.
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const NOT_KEY = 1 << 8;
        const INCOMPLETE = 1 << 9;
        const VARIABLE_FLAGS = 1 << 10;
    }
}

impl Access {
    pub(crate) const RO_ACCESS: Self = Self::RO.union(Self::ACCESS);
    pub const RW_UPDATE: Self = Self::RW.union(Self::UPDATE);
    pub(crate) const RW_INSERT: Self = Self::RW.union(Self::INSERT);
    pub(crate) const RW_DELETE: Self = Self::RW.union(Self::DELETE);
    pub(crate) const RW_ACCESS_UPDATE: Self = Self::RW_UPDATE.union(Self::ACCESS);
    pub(crate) const RW_ACCESS_DELETE: Self = Self::RW_DELETE.union(Self::ACCESS);
    pub(crate) const OW_UPDATE: Self = Self::OW.union(Self::UPDATE);
    pub(crate) const OW_INSERT: Self = Self::OW.union(Self::INSERT);
    pub(crate) const RM_DELETE: Self = Self::RM.union(Self::DELETE);
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum BeginSearch {
    Index(usize),
    /// After a keyword, searched for from this index forwards or, if negative, from the end.
    Keyword(&'static str, isize),
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum FindKeys {
    /// `last` counts from the first key or, if negative, from the end. With a `limit` of 2 only the
    /// first half of the remaining arguments are keys.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// The number of keys, and then the keys.
    KeyNum {
        step: usize,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub(crate) begin_search: BeginSearch,
    pub find_keys: FindKeys,
    pub access: Access,
}

impl KeySpec {
    /// One key.
    pub const fn at(index: usize, access: Access) -> Self {
        Self::range(index, 0, 1, access)
    }

    /// See [`FindKeys::Range`].
    pub const fn range(first: usize, last: isize, step: usize, access: Access) -> Self {
        Self {
            begin_search: BeginSearch::Index(first),
            find_keys: FindKeys::Range { last, step, limit: 0 },
            access,
        }
    }

    /// The keys that follow their number, which is at `index`.
    pub const fn counted(index: usize, access: Access) -> Self {
        Self {
            begin_search: BeginSearch::Index(index),
            find_keys: FindKeys::KeyNum { step: 1 },
            access,
        }
    }

    /// The indexes of the keys, or `None` if `args` do not match this spec.
    #[inline]
    pub fn positions(&self, args: Args<'_>) -> Option<StepBy<Range<usize>>> {
        let no_keys = Some((0..0).step_by(1));
        let first = match self.begin_search {
            BeginSearch::Index(index) => index,
            BeginSearch::Keyword(keyword, from) => {
                let is_keyword = |&index: &usize| args[index].matches_keyword(keyword);
                let found = match usize::try_from(from) {
                    Ok(from) => (from..args.len() - 1).find(is_keyword),
                    Err(_) => (1..args.len().saturating_add_signed(from + 1)).rfind(is_keyword),
                };
                let Some(found) = found else { return no_keys };
                found + 1
            }
            BeginSearch::Unknown => return no_keys,
        };
        let (first, end, step) = match self.find_keys {
            FindKeys::Range { last: last @ 0.., step, .. } => {
                (first, first + last as usize + 1, step)
            }
            FindKeys::Range { last, step, limit } => {
                let len = args.len().checked_sub(first)? / limit.max(1);
                (first, (first + len).checked_add_signed(last + 1)?, step)
            }
            FindKeys::KeyNum { step } => {
                let count = usize::try_from(args.get(first)?.parse_integer().ok()?).ok()?;
                (first + 1, count.checked_mul(step)?.checked_add(first + 1)?, step)
            }
            FindKeys::Unknown => return no_keys,
        };
        (end <= args.len()).then(|| (first..end).step_by(step))
    }
}
