//! The extension types that one server can load.

use super::stored::ExtensionValue;
use super::value_type::{RdbTypeId, TypeDescriptor, ValueType};
use crate::config::Config;
use crate::rdb::format::kind;
use crate::rdb::{Decoder, Dialect, LoadError, ModuleTypeId};

/// A [`ValueType`]'s descriptor and loader.
#[derive(Clone, Copy)]
pub struct RegisteredType {
    descriptor: TypeDescriptor,
    load: fn(&mut Decoder<'_>, u16, &Config) -> Result<ExtensionValue, LoadError>,
}

impl RegisteredType {
    pub const fn of<T: ValueType>() -> Self {
        Self {
            descriptor: T::DESCRIPTOR,
            load: |decoder, encoding_version, config| {
                Ok(ExtensionValue(Box::new(T::load_rdb(decoder, encoding_version, config)?)))
            },
        }
    }
}

#[derive(Clone, Default)]
pub struct ValueTypeRegistry {
    types: Vec<RegisteredType>,
}

impl ValueTypeRegistry {
    /// Panics if another type has the same RDB id, because its values would be loaded as that type.
    pub fn register(&mut self, value_type: RegisteredType) {
        let TypeDescriptor { name, rdb_id, .. } = value_type.descriptor;
        assert!(
            self.find_type(rdb_id).is_none(),
            "the RDB id of the type {name} is already registered"
        );
        self.types.push(value_type);
    }

    /// Ignores a module type's encoding version.
    fn find_type(&self, rdb_id: RdbTypeId) -> Option<&RegisteredType> {
        self.types.iter().find(|candidate| match (candidate.descriptor.rdb_id, rdb_id) {
            (RdbTypeId::Module(first), RdbTypeId::Module(second)) => first.has_same_name(second),
            (first, second) => first == second,
        })
    }

    /// Reads a value whose type byte, `kind`, is not that of a core type.
    pub fn load(
        &self,
        kind: u8,
        dialect: Dialect,
        decoder: &mut Decoder<'_>,
        config: &Config,
    ) -> Result<ExtensionValue, LoadError> {
        if matches!(kind, kind::MODULE | kind::MODULE_PRE_GA) {
            return self.load_module_value(kind, decoder, config);
        }
        match self.find_type(RdbTypeId::TypeByte(kind)) {
            Some(value_type) if dialect == Dialect::Redis => (value_type.load)(decoder, 0, config),
            _ => Err(LoadError::Rejected(format!(
                "its type, number {kind}, is not one that kuai can hold"
            ))),
        }
    }

    fn load_module_value(
        &self,
        kind: u8,
        decoder: &mut Decoder<'_>,
        config: &Config,
    ) -> Result<ExtensionValue, LoadError> {
        let id = ModuleTypeId(decoder.read_length()?);
        let reject = |reason: String| {
            let name = id.decode_name();
            Err(LoadError::Rejected(format!("its type belongs to a module ({name}), {reason}")))
        };
        let Some(value_type) = self.find_type(RdbTypeId::Module(id)) else {
            return reject("which kuai does not have".into());
        };
        let version = id.encoding_version();
        let is_newer = matches!(value_type.descriptor.rdb_id, RdbTypeId::Module(ours) if version > ours.encoding_version());
        if is_newer || kind == kind::MODULE_PRE_GA {
            return reject(format!("and kuai cannot read its encoding version {version}"));
        }
        let value = (value_type.load)(decoder, version, config)?;
        decoder.read_module_eof()?;
        Ok(value)
    }
}
