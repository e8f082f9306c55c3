//! The value types. Each hides its choice of encoding.

pub mod bitmap;
mod compressed;
mod duplicate;
pub mod hash;
pub mod hyperloglog;
pub mod list;
mod load_context;
mod object;
pub(crate) mod records;
mod registry;
pub mod set;
mod stored;
pub mod stream;
pub mod string;
mod value_type;
pub mod zset;

pub(crate) use compressed::{CompressedValue, PlainValue};
pub(crate) use duplicate::Duplicate;
pub use hash::Hash;
pub use list::{End, List};
pub use load_context::LoadContext;
pub use object::{DynValue, NodeProgress, ObjectType};
pub(crate) use registry::{RegisteredType, ValueTypeRegistry};
pub use set::Set;
pub(crate) use stored::{DynExtension, ExtensionValue, StoredValue};
pub use stream::Stream;
pub(crate) use string::{MAX_EMBSTR_LEN, RawString, StringRef};
pub use value_type::{CommandVisitor, RdbTypeId, TypeDescriptor, ValueType};
pub use zset::Zset;
