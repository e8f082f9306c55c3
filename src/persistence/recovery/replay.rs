//! Reads RDB and AOF files into a [`Restorer`].

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::os::files::FileSystem;
use crate::persistence::aof::{AofReader, ChecksumError, FileEnd};
use crate::persistence::{Input, LoadError};
use crate::rdb::{self, Decoder};

/// The engine's side of loading.
pub(crate) trait Restorer {
    /// Sets the total size of the files that are about to be read.
    fn set_total_bytes(&mut self, bytes: u64);

    /// A file of the AOF begins, in database 0.
    fn begin_file(&mut self);

    /// With `keep_expired`, expired keys are loaded too: later commands may need them.
    fn load_snapshot(
        &mut self,
        decoder: &mut Decoder<'_>,
        keep_expired: bool,
    ) -> Result<(), LoadError>;

    /// Runs the reader's batch. An error comes with the offset of its command.
    fn replay(&mut self, reader: &AofReader<'_>) -> Result<(), (u64, LoadError)>;

    fn is_command(&self, name: &[u8]) -> bool;

    /// The digest of what has been loaded.
    fn compute_digest(&self) -> u128;

    /// Discards what has been loaded.
    fn clear(&mut self);
}

/// A file whose last bytes could not be used.
pub(crate) struct TruncatedTail {
    pub path: PathBuf,
    pub valid_len: u64,
    pub(crate) dropped_bytes: u64,
}

fn create_load_error(path: &Path, offset: u64, cause: impl Display, hint: &str) -> io::Error {
    let path = path.display();
    io::Error::other(format!("Cannot load {path} at byte {offset}: {cause}. {hint}"))
}

const RDB_ERROR_HINT: &str =
    "The file is untouched. Put a backup in its place, or move it away to start without it";
const AOF_ERROR_HINT: &str = "The file is untouched. Make a copy, then repair that record, or truncate \
    the file there and lose what follows (redis-check-aof --fix does that)";
const CHECKSUM_ERROR_HINT: &str = "The file is untouched. Put a backup in its place, or make a copy \
    and then truncate the file there and lose what follows (redis-check-aof does not verify \
    checksums). To load that batch as it is, as after a deliberate edit, replace its #C: line \
    with the line #EDITED";

fn open_decoder(files: &dyn FileSystem, path: &Path) -> io::Result<Decoder<'static>> {
    let source = files.read_from(path, 0)?;
    Ok(Decoder::new(Input::new(source, get_file_length(files, path)?)))
}

fn get_file_length(files: &dyn FileSystem, path: &Path) -> io::Result<u64> {
    let missing = || io::Error::other(format!("{} is missing", path.display()));
    Ok(files.metadata(path)?.ok_or_else(missing)?.length)
}

pub(crate) fn load_snapshot(
    files: &dyn FileSystem,
    path: &Path,
    keep_expired: bool,
    restorer: &mut dyn Restorer,
) -> io::Result<()> {
    let mut decoder = open_decoder(files, path)?;
    restorer.set_total_bytes(decoder.input.remaining());
    let loaded = restorer.load_snapshot(&mut decoder, keep_expired);
    loaded.map_err(|error| create_load_error(path, decoder.input.offset(), error, RDB_ERROR_HINT))
}

/// Replays the files of an AOF, and changes none of them.
pub(crate) fn replay_aof(
    files: &dyn FileSystem,
    paths: &[PathBuf],
    config: &Config,
    restorer: &mut dyn Restorer,
) -> io::Result<Option<TruncatedTail>> {
    let lengths: Vec<u64> =
        paths.iter().map(|path| get_file_length(files, path)).collect::<Result<_, _>>()?;
    restorer.set_total_bytes(lengths.iter().sum());
    for (index, path) in paths.iter().enumerate() {
        let file_end = replay_file(files, path, restorer)?;
        let (valid_len, offset) = match file_end {
            FileEnd::Complete => continue,
            FileEnd::Truncated { valid_len } => (valid_len, valid_len),
            FileEnd::Corrupt { valid_len, offset }
            | FileEnd::ChecksumMismatch { valid_len, offset, .. } => (valid_len, offset),
        };
        let is_last_file = lengths[index + 1..].iter().all(|&length| length == 0);
        let is_truncated = matches!(file_end, FileEnd::Truncated { .. });
        let dropped_bytes = lengths[index] - valid_len;
        let may_drop = dropped_bytes <= config.aof_load_corrupt_tail_max_size as u64
            || is_truncated && config.aof_load_truncated;
        if is_last_file && may_drop {
            return Ok(Some(TruncatedTail { path: path.clone(), valid_len, dropped_bytes }));
        }
        let (cause, hint) = match file_end {
            FileEnd::ChecksumMismatch { error, .. } => {
                (describe_checksum_error(error), CHECKSUM_ERROR_HINT)
            }
            _ if !is_last_file => (
                "a record is corrupt or truncated, and the AOF continues in the next file",
                AOF_ERROR_HINT,
            ),
            FileEnd::Truncated { .. } => {
                ("its last write is torn, and aof-load-truncated is no", AOF_ERROR_HINT)
            }
            _ => ("a record is corrupt, and valid records follow it", AOF_ERROR_HINT),
        };
        return Err(create_load_error(path, offset, cause, hint));
    }
    Ok(None)
}

fn describe_checksum_error(error: ChecksumError) -> &'static str {
    match error {
        ChecksumError::CorruptHeader => "the checksum line of a batch is corrupt",
        ChecksumError::CorruptBatch => "a batch of commands does not match its checksum",
        ChecksumError::OutOfSequence => {
            "a batch of commands is repeated, or bytes before it are missing or have been inserted"
        }
    }
}

/// A file of the AOF is a snapshot, commands, or (from Redis 6) the one and then the other.
fn replay_file(
    files: &dyn FileSystem,
    path: &Path,
    restorer: &mut dyn Restorer,
) -> io::Result<FileEnd> {
    let mut decoder = open_decoder(files, path)?;
    restorer.begin_file();
    // Checking the extension too keeps a base with a corrupt magic from passing as a truncated
    // tail.
    let has_rdb_extension = path.extension().is_some_and(|extension| extension == "rdb");
    if has_rdb_extension || decoder.input.peek(6).is_ok_and(rdb::has_magic) {
        let loaded = restorer.load_snapshot(&mut decoder, true);
        loaded.map_err(|error| {
            create_load_error(path, decoder.input.offset(), error, RDB_ERROR_HINT)
        })?;
    }
    let mut reader = AofReader::new(decoder.input);
    loop {
        let replayed = match reader.advance(|name| restorer.is_command(name)) {
            Ok(Some(ending)) => {
                if let Some(offset) = reader.get_first_unverified_offset() {
                    log::warn!(
                        "Checksum not verified in {} at byte {offset}: that batch was truncated, \
                         or is marked #EDITED",
                        path.display()
                    );
                }
                return Ok(ending);
            }
            Ok(None) => restorer.replay(&reader),
            Err(error) => Err((reader.offset(), error)),
        };
        replayed
            .map_err(|(offset, error)| create_load_error(path, offset, error, AOF_ERROR_HINT))?;
    }
}
