//! The four-bit type and encoding tag of an entry's value.

use std::any::TypeId;

use crate::values::{ObjectType, StoredValue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Int,
    Embstr,
    RawString,
    List,
    Set,
    Zset,
    Hash,
    Stream,
    /// A pointer to a value of any `ValueType`.
    Extension,
    /// These hold a `CompressedValue`. Each type has its own, so that the type is one table lookup.
    CompressedString,
    CompressedList,
    CompressedSet,
    CompressedZset,
    CompressedHash,
}

/// Evaluates `$body` with `$T` naming the Rust type of this kind, or else `$inline` or `$compressed`.
macro_rules! with_type {
    ($kind:expr, $T:ident => $body:expr, $inline:expr, $compressed:expr) => {
        // Each core type is listed here, under the name that `values` exports it by.
        with_type!(@match $kind, $T, $body, $inline, $compressed, RawString List Set Zset Hash Stream)
    };
    (@match $kind:expr, $T:ident, $body:expr, $inline:expr, $compressed:expr, $($name:ident)*) => {
        match $kind {
            $($crate::keyspace::kind::Kind::$name => {
                type $T = $crate::values::$name;
                $body
            })*
            $crate::keyspace::kind::Kind::Extension => {
                type $T = $crate::values::ExtensionValue;
                $body
            }
            $crate::keyspace::kind::Kind::Int | $crate::keyspace::kind::Kind::Embstr => $inline,
            _ => $compressed,
        }
    };
}
pub(super) use with_type;

impl Kind {
    /// The kind of an entry that holds a `T` itself, not a pointer to one.
    #[inline(always)]
    pub fn of<T: StoredValue>() -> Self {
        let kind = match T::TYPE {
            ObjectType::String => Self::RawString,
            ObjectType::List => Self::List,
            ObjectType::Set => Self::Set,
            ObjectType::Zset => Self::Zset,
            ObjectType::Hash => Self::Hash,
            ObjectType::Stream => Self::Stream,
            ObjectType::Extension => Self::Extension,
        };
        // Entries are cast by their kind, so each must have one Rust type. Optimized out.
        let type_id = with_type!(kind, Known => Some(TypeId::of::<Known>()), None, None);
        assert!(type_id == Some(TypeId::of::<T>()));
        kind
    }

    /// The kind of an entry whose value of `value_type` is compressed.
    pub(crate) fn of_compressed(value_type: ObjectType) -> Self {
        match value_type {
            ObjectType::String => Self::CompressedString,
            ObjectType::List => Self::CompressedList,
            ObjectType::Set => Self::CompressedSet,
            ObjectType::Zset => Self::CompressedZset,
            ObjectType::Hash => Self::CompressedHash,
            ObjectType::Stream | ObjectType::Extension => unreachable!("it has no single block"),
        }
    }

    #[inline(always)]
    pub(crate) fn is_compressed(self) -> bool {
        self as u8 >= Self::CompressedString as u8
    }

    #[inline(always)]
    pub(crate) fn is_inline(self) -> bool {
        matches!(self, Self::Int | Self::Embstr)
    }

    /// Whether the value has to start at a multiple of eight.
    #[inline(always)]
    pub(crate) fn is_aligned(self) -> bool {
        with_type!(self, T => align_of::<T>() > 1, false, true)
    }

    #[inline(always)]
    pub fn value_type(self) -> ObjectType {
        with_type!(self, T => T::TYPE, ObjectType::String, match self {
            Self::CompressedList => ObjectType::List,
            Self::CompressedSet => ObjectType::Set,
            Self::CompressedZset => ObjectType::Zset,
            Self::CompressedHash => ObjectType::Hash,
            _ => ObjectType::String,
        })
    }
}
