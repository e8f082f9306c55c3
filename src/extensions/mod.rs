//! The value types outside the core six. Each is one directory here, with its value, its RDB codec
//! and its commands, and one line in [`EXTENSIONS`].

use crate::commands::COMMAND_GROUPS;
use crate::config::{self, Config};
use crate::engine::{CommandGroup, Environment, OwnedEngine};
use crate::values::{RegisteredType, ValueType};

/// The extensions that every engine has.
const EXTENSIONS: &[Extension] = &[];

/// A value type and its commands.
pub struct Extension {
    value_type: RegisteredType,
    commands: &'static CommandGroup,
}

impl Extension {
    pub const fn new<T: ValueType>(commands: &'static CommandGroup) -> Self {
        Self { value_type: RegisteredType::of::<T>(), commands }
    }
}

/// The core command groups, then those of [`EXTENSIONS`] and of `extra`.
pub fn collect_command_groups(extra: &[Extension]) -> Vec<&'static CommandGroup> {
    let extension_groups = EXTENSIONS.iter().chain(extra).map(|extension| extension.commands);
    COMMAND_GROUPS.iter().copied().chain(extension_groups).collect()
}

/// An engine with the core types and commands, and those of [`EXTENSIONS`] and of `extra`.
pub fn create_engine(
    config: Config,
    extra: &[Extension],
    environment: Environment,
) -> Result<OwnedEngine, config::Error> {
    let mut engine = OwnedEngine::new(config, &collect_command_groups(extra), environment)?;
    for extension in EXTENSIONS.iter().chain(extra) {
        engine.keys.register_value_type(extension.value_type);
    }
    Ok(engine)
}
