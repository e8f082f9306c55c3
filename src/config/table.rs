//! The macro that defines a table of options, and the entries that it produces.

use bitflags::bitflags;

use super::value::{Constraint, OptionValue};

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct OptionFlags: u8 {
        /// CONFIG SET cannot change it.
        const STARTUP = 1;
        /// CONFIG SET changes it only where `enable-protected-configs` allows.
        const PROTECTED = 1 << 1;
        /// Its value is redacted in the slow log and in MONITOR.
        const SENSITIVE = 1 << 2;
        /// CONFIG GET shows it only when asked by its exact name.
        const HIDDEN = 1 << 3;
        /// It is checked and stored, and has no effect.
        const IGNORED = 1 << 4;
        /// Redis lacks it, so CONFIG GET treats it as hidden. The help shows it.
        const VALKEY_ONLY = 1 << 5;
        /// It names a file, so CONFIG SET applies it even if the value is unchanged.
        const VOLATILE = 1 << 7;
    }
}

/// One entry of the option table. `C` is the struct that holds every option.
pub struct TableEntry<C> {
    pub name: String,
    /// The older name of the same option.
    pub(crate) alias: Option<&'static str>,
    /// Its section heading. For an ignored option, that is the reason.
    pub section: &'static str,
    pub help: &'static str,
    pub default: &'static str,
    pub flags: OptionFlags,
    pub(super) constraint: Constraint,
    pub(super) field: fn(&C) -> &dyn OptionValue,
    pub(super) field_mut: fn(&mut C) -> &mut dyn OptionValue,
}

/// A struct that is, or has as a field, the struct `Part` of one table.
pub(super) trait Contains<Part> {
    fn get_part(&self) -> &Part;
    fn get_part_mut(&mut self) -> &mut Part;
}

impl<Part> Contains<Part> for Part {
    fn get_part(&self) -> &Part {
        self
    }

    fn get_part_mut(&mut self) -> &mut Part {
        self
    }
}

/// Turns a table of options into a struct, its defaults and its [`TableEntry`] values. An entry reads
///
/// ```text
/// /// One line of help.
/// field: Type = "default", Constraint [FLAGS] alias "older-name";
/// ```
///
/// where the help and all after the default are optional. The option's name is the field's, with hyphens.
macro_rules! options {
    (
        $(#[$about:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$extra_about:meta])* $extra_visibility:vis $extra:ident: $extra_type:ty,)*
        }
        $($section:literal {$(
            $(#[doc = $help:literal])?
            $field:ident: $type:ty = $default:literal
                $(, $rule:ident $(($($bound:expr),*))?)? $([$($trait:ident),*])? $(alias $alias:literal)?;
        )*})*
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility struct $name {
            $($($(#[doc = $help])? pub $field: $type,)*)*
            $($(#[$extra_about])* $extra_visibility $extra: $extra_type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($($field: OptionValue::from_default($default, options!(@rule $($rule $(($($bound),*))?)?)),)*)*
                    $($extra: Default::default(),)*
                }
            }
        }

        impl $name {
            pub(super) fn settings<C: Contains<Self>>() -> Vec<TableEntry<C>> {
                vec![$($(TableEntry {
                    name: stringify!($field).replace('_', "-"),
                    alias: None $(.or(Some($alias)))?,
                    section: $section,
                    help: concat!($($help)?).trim(),
                    default: $default,
                    flags: OptionFlags::empty() $($(| OptionFlags::$trait)*)?,
                    constraint: options!(@rule $($rule $(($($bound),*))?)?),
                    field: |config: &C| &config.get_part().$field,
                    field_mut: |config: &mut C| &mut config.get_part_mut().$field,
                },)*)*]
            }
        }
    };
    (@rule) => { Constraint::Any };
    (@rule $($rule:tt)+) => { Constraint::$($rule)+ };
}

pub(super) use options;
