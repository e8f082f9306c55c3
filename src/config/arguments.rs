//! The command line: `kuai [redis.conf] [--option value...]... [-]`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::reader::{ConfigReader, read_all, tokenize_line};
use super::value::path_from_bytes;
use super::{Config, ConfigLocation, Error};

/// The action that the command line selects.
#[derive(Debug)]
pub enum StartupAction {
    Run(Box<Config>),
    Help,
    Version,
}

impl Config {
    /// Reads the arguments after the program's name. Options override the file, and a lone `-`
    /// reads more of the file from standard input.
    pub fn from_args(
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<StartupAction, Error> {
        let args: Vec<_> = args.into_iter().map(|arg| arg.into().into_vec()).collect();
        let location = ConfigLocation::CommandLine;
        let mut reader = ConfigReader::new(Self::default().dir);
        let mut rest = &args[..];
        let mut file = None;

        if let [first, remaining_args @ ..] = rest
            && !first.starts_with(b"-")
        {
            reader.read_file(path_from_bytes(first), &location)?;
            rest = remaining_args;
            file = std::path::absolute(path_from_bytes(first)).ok();
        }
        let dash = [b"-".to_vec()];
        if let Some(options) = rest.strip_prefix(&dash).or(rest.strip_suffix(&dash)) {
            let text = read_all(std::io::stdin())
                .map_err(|error| location.make_error(error.to_string()))?;
            reader.read_text(&text, Path::new("standard input"))?;
            rest = options;
        }
        while let [first, remaining_args @ ..] = rest {
            match &first[..] {
                b"-h" | b"--help" => return Ok(StartupAction::Help),
                b"-v" | b"--version" => return Ok(StartupAction::Version),
                _ => rest = apply_option(&mut reader, first, remaining_args)?,
            }
        }
        Ok(StartupAction::Run(Box::new(Self { file, ..reader.finish() })))
    }
}

/// Applies one `--option` with its values, and returns the arguments after them.
fn apply_option<'a>(
    reader: &mut ConfigReader,
    option: &[u8],
    remaining_args: &'a [Vec<u8>],
) -> Result<&'a [Vec<u8>], Error> {
    let location = ConfigLocation::CommandLine;
    let Some(option) = option.strip_prefix(b"--") else {
        return Err(
            location.make_error("options are written as in `--port 7000`: see `kuai --help`")
        );
    };
    // The value may be inside the argument: `--port=7000` or `"--port 7000"`.
    let name_len = option.iter().take_while(|byte| !b"= ".contains(byte)).count();
    let (name, mut values) = match option.split_at(name_len) {
        (name, [b'=', value @ ..]) => (name, vec![value.to_vec()]),
        (name, words) => (name, tokenize_line(words).map_err(|cause| location.make_error(cause))?),
    };
    // A first value may itself start with dashes, as a password can. Only `--save` needs none.
    let is_save = name.eq_ignore_ascii_case(b"save");
    let required = usize::from(values.is_empty() && !is_save).min(remaining_args.len());
    let count = required
        + remaining_args[required..].iter().take_while(|arg| !arg.starts_with(b"--")).count();
    values.extend_from_slice(&remaining_args[..count]);
    if is_save && values.is_empty() {
        values.push(Vec::new());
    }
    reader.apply_directive(name, &values, &location)?;
    Ok(&remaining_args[count..])
}
