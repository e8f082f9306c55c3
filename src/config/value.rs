//! Parsing and formatting of option values of the primitive types.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::node_names::{check_hostname, check_node_address, check_node_name};
use crate::text::{parse_integer, parse_memory_size};

pub(super) const INT_MIN: i128 = i32::MIN as i128;
pub(super) const INT_MAX: i128 = i32::MAX as i128;
pub(super) const LONG_MAX: i128 = i64::MAX as i128;
pub(super) const UNLIMITED: i128 = u64::MAX as i128;

/// An option's constraint on its value, in addition to its type.
#[derive(Clone, Copy)]
pub(super) enum Constraint {
    Any,
    Range(i128, i128),
    /// Any count is accepted, and clamped to this range.
    Clamped(i128, i128),
    /// A range whose values may have a unit, like `64mb`.
    Bytes(i128, i128),
    /// Permission bits, in octal.
    FileMode,
    /// A file name without a directory.
    FileName,
    /// An existing directory.
    Directory,
    /// What a cluster node announces: its address, its host name and its name for the log.
    NodeAddress,
    Hostname,
    NodeName,
    /// Text of several words.
    Words,
    OneOf(&'static [&'static str]),
    /// Only these values are supported. Any other is rejected with the given reason.
    Only(&'static [&'static str], &'static str),
}

pub(super) trait OptionValue {
    /// Changes nothing on an error.
    fn set(&mut self, text: &[u8], constraint: Constraint) -> Result<(), String>;

    fn get(&self, constraint: Constraint) -> Vec<u8>;

    fn is_list(&self) -> bool {
        false
    }

    /// The allowed keywords of an enumerated value, or an empty slice.
    fn choices(&self) -> &'static [&'static str] {
        &[]
    }

    /// Checks the type-independent constraints, and then calls `set`.
    fn validate_and_set(&mut self, text: &[u8], constraint: Constraint) -> Result<(), String> {
        match constraint {
            Constraint::OneOf(choices) => {
                self.set(choices[find_choice(text, choices)?].as_bytes(), constraint)
            }
            Constraint::Only(allowed, reason) if find_choice(text, allowed).is_err() => {
                Err(reason.into())
            }
            _ => self.set(text, constraint),
        }
    }

    fn from_default(default: &str, constraint: Constraint) -> Self
    where
        Self: Default,
    {
        let mut value = Self::default();
        value
            .validate_and_set(default.as_bytes(), constraint)
            .expect("the default satisfies the option's constraint");
        value
    }
}

/// Returns the index of `word` in `choices`, ignoring case.
pub(super) fn find_choice(word: &[u8], choices: &[&str]) -> Result<usize, String> {
    let position = choices.iter().position(|choice| choice.as_bytes().eq_ignore_ascii_case(word));
    position
        .ok_or_else(|| format!("argument(s) must be one of the following: {}", choices.join(", ")))
}

pub(super) fn split_on_spaces(text: &[u8]) -> Vec<&[u8]> {
    text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).collect()
}

impl OptionValue for bool {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        *self =
            find_choice(text, self.choices()).map_err(|_| "argument must be 'yes' or 'no'")? == 0;
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        if *self { "yes" } else { "no" }.into()
    }

    fn choices(&self) -> &'static [&'static str] {
        &["yes", "no"]
    }
}

fn parse_number(text: &[u8], constraint: Constraint) -> Result<i128, String> {
    let integer =
        || parse_integer(text).map(i128::from).ok_or("argument couldn't be parsed into an integer");
    let check_range = |number: i128, min, max| {
        if (min..=max).contains(&number) {
            Ok(number)
        } else {
            Err(format!("argument must be between {min} and {max} inclusive"))
        }
    };
    match constraint {
        Constraint::Range(min, max) => check_range(integer()?, min, max),
        Constraint::Clamped(min, max) => Ok(check_range(integer()?, 0, INT_MAX)?.clamp(min, max)),
        Constraint::Bytes(min, max) => check_range(
            parse_memory_size(text).ok_or("argument must be a memory value")?.into(),
            min,
            max,
        ),
        Constraint::FileMode => match i128::from_str_radix(&String::from_utf8_lossy(text), 8) {
            Ok(mode @ 0..=0o777) => Ok(mode),
            Ok(_) => Err("argument must be between 0 and 777 inclusive".into()),
            Err(_) => Err("argument couldn't be parsed as an octal number".into()),
        },
        _ => check_range(integer()?, 0, LONG_MAX),
    }
}

macro_rules! impl_integer_values {
    ($($type:ty),*) => {$(
        impl OptionValue for $type {
            fn set(&mut self, text: &[u8], rule: Constraint) -> Result<(), String> {
                *self = parse_number(text, rule)?.try_into().map_err(|_| "argument is too large")?;
                Ok(())
            }

            fn get(&self, rule: Constraint) -> Vec<u8> {
                if matches!(rule, Constraint::FileMode) { format!("{self:o}") } else { self.to_string() }.into()
            }
        }
    )*};
}

impl_integer_values!(u16, u32, u64, usize, i32, i64);

impl OptionValue for Vec<u8> {
    fn set(&mut self, text: &[u8], _: Constraint) -> Result<(), String> {
        *self = text.to_vec();
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        self.clone()
    }
}

impl OptionValue for String {
    fn set(&mut self, text: &[u8], constraint: Constraint) -> Result<(), String> {
        let text = str::from_utf8(text).map_err(|_| "argument must be UTF-8 text")?;
        if text.contains(char::is_control) {
            return Err("argument can't contain control characters".into());
        }
        let is_path = matches!(text, "" | "." | "..") || text.contains(['/', '\\']);
        if matches!(constraint, Constraint::FileName) && is_path {
            return Err("argument can't be empty or a path, just a filename".into());
        }
        match constraint {
            Constraint::NodeAddress => check_node_address(text)?,
            Constraint::Hostname => check_hostname(text)?,
            Constraint::NodeName => check_node_name(text)?,
            _ => {}
        }
        *self = text.into();
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        self.clone().into()
    }
}

pub(super) fn path_from_bytes(text: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(text))
}

impl OptionValue for PathBuf {
    fn set(&mut self, text: &[u8], constraint: Constraint) -> Result<(), String> {
        if !matches!(constraint, Constraint::Directory) {
            *self = path_from_bytes(text).into();
            return Ok(());
        }
        // As after `cd`, a relative path is resolved against the previous directory.
        let directory = self.join(path_from_bytes(text));
        match directory.metadata() {
            Ok(metadata) if metadata.is_dir() => {
                *self = directory.canonicalize().unwrap_or(directory)
            }
            Ok(_) => return Err("Not a directory".into()),
            Err(error) => return Err(format_os_error(&error)),
        }
        Ok(())
    }

    fn get(&self, _: Constraint) -> Vec<u8> {
        self.as_os_str().as_bytes().into()
    }
}

/// Returns the system's message for `error`, without the error number.
pub(super) fn format_os_error(error: &std::io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().into()
}

/// Empty text means none.
impl<T: OptionValue + Default> OptionValue for Option<T> {
    fn set(&mut self, text: &[u8], constraint: Constraint) -> Result<(), String> {
        let mut value = T::default();
        *self = if text.is_empty() {
            None
        } else {
            value.set(text, constraint).map(|()| Some(value))?
        };
        Ok(())
    }

    fn get(&self, constraint: Constraint) -> Vec<u8> {
        self.as_ref().map(|value| value.get(constraint)).unwrap_or_default()
    }
}
