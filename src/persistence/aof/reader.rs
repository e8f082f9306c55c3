//! Reads the AOF's commands in batches of complete units.
//!
//! A unit is one command, or everything from a MULTI to its EXEC. A unit is returned only once all
//! of it has been read, so a replay never applies part of a transaction. The batches
//! in which the file was written are unrelated to these. Each is verified before any of its commands
//! is returned.

use std::ops::Range;

use super::record::{self, AofParseError};
use super::tail;
use super::verifier::{BatchVerifier, BufferedCheck, ChecksumError};
use crate::persistence::{Input, LoadError};

/// Enough commands to prefetch their keys together.
const COMMANDS_PER_BATCH: usize = 32;

/// How a file of commands ends. `valid_len` is the end offset of the last complete unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileEnd {
    Complete,
    /// The last write is incomplete.
    Truncated {
        valid_len: u64,
    },
    /// The record at `offset` is unreadable, and valid ones follow it.
    Corrupt {
        valid_len: u64,
        offset: u64,
    },
    /// The written batch whose header is at `offset` fails verification.
    ChecksumMismatch {
        valid_len: u64,
        offset: u64,
        error: ChecksumError,
    },
}

struct Command {
    start: usize,
    words: Range<usize>,
}

pub struct AofReader<'a> {
    input: Input<'a>,
    /// These four describe the batch, which lies at the start of the input's window.
    commands: Vec<Command>,
    words: Vec<Range<usize>>,
    annotations: Vec<Range<usize>>,
    batch_bytes: usize,
    verifier: BatchVerifier,
}

/// Why a scan stopped before a full batch, at which offset, and after how many commands of complete
/// units.
struct ScanStop {
    reason: StopReason,
    offset: usize,
    complete_commands: usize,
}

enum StopReason {
    Parse(AofParseError),
    UncheckedHeader,
}

impl<'a> AofReader<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self {
            verifier: BatchVerifier::new(input.offset()),
            input,
            commands: Vec::new(),
            words: Vec::new(),
            annotations: Vec::new(),
            batch_bytes: 0,
        }
    }

    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// The offset of the first written batch that is torn or marked as edited, and so was not verified.
    pub fn get_first_unverified_offset(&self) -> Option<u64> {
        self.verifier.first_unverified_offset
    }

    /// Reads the next batch, or returns how the file ends. `is_command` validates a command name.
    pub fn advance(
        &mut self,
        is_command: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<FileEnd>, LoadError> {
        self.input.take(self.batch_bytes)?;
        loop {
            let Some(stop) = self.scan() else { return Ok(None) };
            if self.batch_bytes > 0 {
                self.commands.truncate(stop.complete_commands);
                return Ok(None);
            }
            match stop.reason {
                StopReason::UncheckedHeader => {
                    if let Err(error) =
                        self.verifier.read_and_check(&mut self.input, stop.offset)?
                    {
                        let valid_len = self.offset();
                        let offset = valid_len + stop.offset as u64;
                        return Ok(Some(FileEnd::ChecksumMismatch { valid_len, offset, error }));
                    }
                }
                StopReason::Parse(AofParseError::Incomplete) if self.input.read_more()? => {}
                StopReason::Parse(_) => {
                    return self.classify_file_end(stop.offset, is_command).map(Some);
                }
            }
        }
    }

    /// The batch's commands: the file offset and the arguments of each.
    pub fn commands(&self) -> impl Iterator<Item = (u64, impl ExactSizeIterator<Item = &[u8]>)> {
        let bytes = self.input.window();
        self.commands.iter().map(move |command| {
            let words = self.words[command.words.clone()].iter();
            (self.offset() + command.start as u64, words.map(move |word| &bytes[word.clone()]))
        })
    }

    /// The lines of the batch after its last command, among which are any `#` annotations.
    pub(crate) fn get_trailing_lines(&self) -> impl Iterator<Item = &[u8]> {
        let start = self.commands.last().map_or(0, |last| self.words[last.words.end - 1].end);
        self.input.window()[start..self.batch_bytes].split(|&byte| byte == b'\n')
    }

    /// The batch's `#` lines, apart from those with checksums.
    pub(crate) fn get_annotations(&self) -> impl Iterator<Item = &[u8]> {
        self.annotations.iter().map(|line| &self.input.window()[line.clone()])
    }

    fn scan(&mut self) -> Option<ScanStop> {
        let bytes = self.input.window();
        self.commands.clear();
        self.words.clear();
        self.annotations.clear();
        self.batch_bytes = 0;
        let (mut start, mut complete_commands, mut in_transaction) = (0, 0, false);
        while complete_commands < COMMANDS_PER_BATCH {
            let first_word = self.words.len();
            let stop = move |reason| Some(ScanStop { reason, offset: start, complete_commands });
            let mut header_end = None;
            if bytes.get(start) != Some(&b'*') {
                match self
                    .verifier
                    .check_buffered(&bytes[start..], self.input.offset() + start as u64)
                {
                    BufferedCheck::Verified { line_len } => header_end = Some(start + line_len),
                    BufferedCheck::NotHeader => {}
                    BufferedCheck::Undecided => return stop(StopReason::UncheckedHeader),
                }
            }
            let end =
                match header_end.map_or_else(|| record::parse(bytes, start, &mut self.words), Ok) {
                    Ok(end) => end,
                    Err(parse_error) => return stop(StopReason::Parse(parse_error)),
                };
            if let Some(name) = self.words.get(first_word) {
                let name = &bytes[name.clone()];
                let opens = name.eq_ignore_ascii_case(b"multi");
                if opens || name.eq_ignore_ascii_case(b"exec") {
                    if opens == in_transaction {
                        return stop(StopReason::Parse(AofParseError::Malformed));
                    }
                    in_transaction = opens;
                } else {
                    self.commands.push(Command { start, words: first_word..self.words.len() });
                }
            } else if header_end.is_none() {
                self.annotations.push(start..end);
            }
            if !in_transaction {
                self.batch_bytes = end;
                complete_commands = self.commands.len();
            }
            start = end;
        }
        None
    }

    /// Classifies the rest of the file, whose first unreadable record is at `stop`.
    fn classify_file_end(
        &mut self,
        stop: usize,
        is_command: impl Fn(&[u8]) -> bool,
    ) -> Result<FileEnd, LoadError> {
        while self.input.read_more()? {}
        let valid_len = self.offset();
        // A corrupt EXEC would make the rest of the file look like one unfinished transaction.
        let unknown = self.commands().find_map(|(offset, mut words)| {
            words.next().is_some_and(|name| !is_command(name)).then_some(offset)
        });
        let rest = &self.input.window()[stop..];
        // In a torn batch, the trusted length shows that nothing follows an incomplete record.
        let is_torn = self.verifier.torn_batch.is_some()
            && record::parse(tail::trim_zeros(rest), 0, &mut Vec::new())
                == Err(AofParseError::Incomplete);
        Ok(match (self.input.window(), unknown) {
            ([], _) => FileEnd::Complete,
            (_, Some(offset)) => FileEnd::Corrupt { valid_len, offset },
            _ if is_torn || tail::is_truncated_tail(rest) => match self.verifier.torn_batch {
                // A header of which no record remains is dropped too.
                Some((header_offset, records_offset)) if records_offset == valid_len => {
                    FileEnd::Truncated { valid_len: header_offset }
                }
                _ => FileEnd::Truncated { valid_len },
            },
            _ => FileEnd::Corrupt { valid_len, offset: valid_len + stop as u64 },
        })
    }
}
