//! Reads directives, from files or from the command line, into a [`Config`].

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::ignored::DEPRECATED_OPTIONS;
use super::value::{format_os_error, path_from_bytes};
use super::{Config, Setting};
use crate::text::{quote_bytes, split_args};

/// A file of this size is rejected: it cannot be a configuration file.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_INCLUDE_DEPTH: usize = 32;

/// Where a directive was written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum ConfigLocation {
    #[default]
    CommandLine,
    File(PathBuf),
    Line(PathBuf, usize),
}

/// Why a configuration was refused.
#[derive(Debug)]
pub struct Error {
    pub(crate) location: ConfigLocation,
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            ConfigLocation::CommandLine => write!(formatter, "command line: {}", self.cause),
            ConfigLocation::File(file) => write!(formatter, "{}: {}", file.display(), self.cause),
            ConfigLocation::Line(file, line) => {
                write!(formatter, "{}, line {line}: {}", file.display(), self.cause)
            }
        }
    }
}

impl std::error::Error for Error {}

impl ConfigLocation {
    pub(crate) fn make_error(&self, cause: impl Into<String>) -> Error {
        Error { location: self.clone(), cause: cause.into() }
    }
}

/// `user NAME RULE...`. The rules are checked when the users are created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserLine {
    pub name: Vec<u8>,
    pub rules: Vec<Vec<u8>>,
    pub(crate) location: ConfigLocation,
}

/// `rename-command FROM TO`, in lower case. An empty new name removes the command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RenamedCommand {
    pub from: Vec<u8>,
    pub to: Vec<u8>,
    pub(crate) location: ConfigLocation,
}

pub(super) struct ConfigReader {
    config: Config,
    /// The stack of files being read, for detecting include loops.
    open_files: Vec<PathBuf>,
    has_save_directive: bool,
}

impl ConfigReader {
    /// Relative paths are resolved against `directory` until a `dir` directive changes it.
    pub(super) fn new(directory: PathBuf) -> Self {
        let config =
            Config { dir: directory.clone(), startup_directory: directory, ..Config::default() };
        Self { config, open_files: Vec::new(), has_save_directive: false }
    }

    pub(super) fn finish(mut self) -> Config {
        // `save ""` conventionally configures a cache, so it also disables the default AOF.
        if !self.config.is_appendonly_explicit && self.config.save.is_empty() {
            self.config.appendonly = false;
        }
        if self.config.cluster_enabled {
            self.config.databases = 1;
        }
        self.config
    }

    /// Reads the file at `path`, which the directive at `location` names.
    pub(super) fn read_file(
        &mut self,
        path: &Path,
        location: &ConfigLocation,
    ) -> Result<(), Error> {
        let text = File::open(path).and_then(read_all).map_err(|error| {
            location.make_error(format!(
                "cannot read {}: {}",
                path.display(),
                format_os_error(&error)
            ))
        })?;
        let canonical_path = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.open_files.contains(&canonical_path) {
            return Err(
                location.make_error(format!("include loop: {} includes itself", path.display()))
            );
        }
        if self.open_files.len() == MAX_INCLUDE_DEPTH {
            return Err(
                location.make_error(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep"))
            );
        }
        self.open_files.push(canonical_path);
        self.read_text(&text, path)?;
        self.open_files.pop();
        Ok(())
    }

    pub(super) fn read_text(&mut self, text: &[u8], path: &Path) -> Result<(), Error> {
        for (index, line) in split_lines(text).enumerate() {
            let location = ConfigLocation::Line(path.into(), index + 1);
            if let [name, values @ ..] =
                &tokenize_line(line).map_err(|cause| location.make_error(cause))?[..]
            {
                self.apply_directive(name, values, &location)?;
            }
        }
        Ok(())
    }

    /// Errors name the option but never its value, which may be a password.
    pub(super) fn apply_directive(
        &mut self,
        name: &[u8],
        values: &[Vec<u8>],
        location: &ConfigLocation,
    ) -> Result<(), Error> {
        let name = String::from_utf8_lossy(name).to_lowercase();
        let result = match (&*name, values) {
            ("include", [pattern]) => return self.read_includes(pattern, location),
            ("user", [user, rules @ ..]) => self.add_user(user, rules, location),
            ("rename-command", [from, to]) => {
                let from = from.to_ascii_lowercase();
                let to = to.to_ascii_lowercase();
                self.config.renamed_commands.push(RenamedCommand {
                    from,
                    to,
                    location: location.clone(),
                });
                Ok(())
            }
            ("include" | "user" | "rename-command", _) => Err("wrong number of arguments".into()),
            ("loadmodule", _) => Err("kuai cannot load modules".into()),
            ("sentinel", _) => Err("kuai is no Sentinel: run redis-sentinel beside it".into()),
            _ if DEPRECATED_OPTIONS.contains(&&*name) => Ok(()),
            _ => match Setting::find(name.as_bytes()) {
                Some(setting) => self.set_option(setting, values),
                None => return Err(location.make_error(format_unknown_option(&name))),
            },
        };
        result.map_err(|cause| location.make_error(format!("{name}: {cause}")))
    }

    fn set_option(&mut self, setting: &Setting, values: &[Vec<u8>]) -> Result<(), String> {
        match values.len() {
            0 => return Err("wrong number of arguments: the value is missing".into()),
            2.. if !setting.is_list(&self.config) => {
                return Err("wrong number of arguments: expected one value (put quotes around \
                            spaces, and a comment on a line of its own)"
                    .into());
            }
            _ => {}
        }
        let mut text = values.join(&b' ');
        if setting.name == "save" {
            // The first line replaces the default points, and later lines add to it.
            if self.has_save_directive && !text.is_empty() {
                text = [setting.get(&self.config), text].join(&b' ');
            }
            self.has_save_directive = true;
        }
        self.config.is_appendonly_explicit |= setting.name == "appendonly";
        setting.set(&mut self.config, &text)
    }

    fn add_user(
        &mut self,
        name: &[u8],
        rules: &[Vec<u8>],
        location: &ConfigLocation,
    ) -> Result<(), String> {
        if self.config.users.iter().any(|user| user.name == name) {
            return Err(format!(
                "Duplicate user found: {} can only be defined once",
                quote_bytes(name)
            ));
        }
        let user = UserLine { name: name.into(), rules: rules.into(), location: location.clone() };
        self.config.users.push(user);
        Ok(())
    }

    /// A pattern may match no file, but a plain name must exist.
    fn read_includes(&mut self, pattern: &[u8], location: &ConfigLocation) -> Result<(), Error> {
        if memchr::memchr3(b'*', b'?', b'[', pattern).is_none() {
            return self.read_file(&self.config.dir.join(path_from_bytes(pattern)), location);
        }
        let make_error =
            |cause: &dyn fmt::Display| location.make_error(format!("include: {cause}"));
        let directory = glob::Pattern::escape(&self.config.dir.to_string_lossy());
        let pattern = Path::new(&directory).join(path_from_bytes(pattern));
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for path in
            glob::glob_with(&pattern.to_string_lossy(), options).map_err(|e| make_error(&e))?
        {
            self.read_file(&path.map_err(|error| make_error(&error))?, location)?;
        }
        Ok(())
    }
}

fn format_unknown_option(name: &str) -> String {
    let quoted_name = quote_bytes(&name.as_bytes()[..name.len().min(60)]);
    let normalize = |name: &str| name.replace(['-', '_', ':', '='], "");
    match Setting::all()
        .iter()
        .flat_map(Setting::names)
        .find(|known| normalize(known) == normalize(name))
    {
        Some(known) => format!("unknown option {quoted_name}: did you mean \"{known}\"?"),
        None => format!("unknown option {quoted_name} (`kuai --help` lists the options)"),
    }
}

pub(crate) fn read_all(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    source.take(MAX_FILE_BYTES).read_to_end(&mut text)?;
    if text.len() as u64 == MAX_FILE_BYTES {
        return Err(io::Error::other("too large for a configuration file"));
    }
    Ok(text)
}

/// Lines may end in LF, CRLF or CR, and the first may start with a byte order mark.
pub fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.trim_prefix("\u{feff}".as_bytes());
    text.split_inclusive(|&byte| byte == b'\n').flat_map(|line| {
        let line = line.trim_suffix(b"\n");
        line.trim_suffix(b"\r").split(|&byte| byte == b'\r')
    })
}

/// Splits `line` into arguments. A comment has none.
pub(super) fn tokenize_line(line: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    if line.contains(&0) {
        return Err("the line holds a zero byte: the file must be UTF-8 text, not UTF-16".into());
    }
    if line.trim_ascii_start().starts_with(b"#") {
        return Ok(Vec::new());
    }
    split_args(line).map_err(|error| error.to_string())
}
