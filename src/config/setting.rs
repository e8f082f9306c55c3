//! Options by name.

use std::sync::LazyLock;

use super::Config;
use super::ignored::Ignored;
use super::table::{Contains, OptionFlags, TableEntry};
use super::value::Constraint;

/// One option, and its field in [`Config`].
pub type Setting = TableEntry<Config>;

impl Contains<Ignored> for Config {
    fn get_part(&self) -> &Ignored {
        &self.ignored
    }

    fn get_part_mut(&mut self) -> &mut Ignored {
        &mut self.ignored
    }
}

/// Valkey's aliases for Redis options. They are accepted, and never listed.
const VALKEY_NAMES: [(&str, &str); 5] = [
    ("lua-enable-insecure-api", "lua-enable-deprecated-api"),
    ("primaryauth", "masterauth"),
    ("primaryuser", "masteruser"),
    ("commandlog-execution-slower-than", "slowlog-log-slower-than"),
    ("commandlog-slow-execution-max-len", "slowlog-max-len"),
];

impl Setting {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Setting>> = LazyLock::new(|| {
            let ignored = Ignored::settings::<Config>().into_iter();
            let ignored = ignored
                .map(|setting| Setting { flags: setting.flags | OptionFlags::IGNORED, ..setting });
            Config::settings().into_iter().chain(ignored).collect()
        });
        &ALL
    }

    /// Looks an option up by any of its names, in any case.
    pub fn find(name: &[u8]) -> Option<&'static Self> {
        let is_named = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
        if let Some((_, redis_name)) =
            VALKEY_NAMES.iter().find(|(valkey_name, _)| is_named(valkey_name))
        {
            return Self::find(redis_name.as_bytes());
        }
        Self::all().iter().find(|setting| setting.names().any(is_named))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.name).chain(self.alias)
    }

    /// The value as CONFIG GET shows it.
    pub fn get(&self, config: &Config) -> Vec<u8> {
        (self.field)(config).get(self.constraint)
    }

    /// Stores a new value, or returns Redis's error message and changes nothing.
    pub fn set(&self, config: &mut Config, text: &[u8]) -> Result<(), String> {
        (self.field_mut)(config).validate_and_set(text, self.constraint)
    }

    /// Whether the value is written as several words, like that of `save`.
    pub(super) fn is_list(&self, config: &Config) -> bool {
        (self.field)(config).is_list() || matches!(self.constraint, Constraint::Words)
    }
}
