//! Verifies the AOF's batches, and that no bytes between them have been inserted or removed.
//!
//! An operator who edits a batch replaces its header with [`EDIT_MARKER`]. That batch is then read
//! like an AOF without checksums, and later ones may have moved.

use super::checksum::{
    BatchHeader, HeaderParseResult, MAX_HEADER_LEN, has_header_suffix, parse_batch_header,
};
use super::mismatch::{LOOKAHEAD_LEN, MismatchCause, classify_mismatch};
use super::tail::trim_zeros;
use crate::persistence::{Input, LoadError};

const EDIT_MARKER: &[u8] = b"#EDITED";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChecksumError {
    CorruptHeader,
    CorruptBatch,
    /// The batch is intact, but bytes before it have been inserted or removed.
    OutOfSequence,
}

/// What [`BatchVerifier::check_buffered`] found at a record's start.
pub(super) enum BufferedCheck {
    Verified {
        line_len: usize,
    },
    NotHeader,
    /// [`BatchVerifier::read_and_check`] must decide.
    Undecided,
}

/// All offsets are from the start of the file.
#[derive(Default)]
pub(super) struct BatchVerifier {
    /// Every header before this offset has been checked.
    checked_end: u64,
    /// The end of the last intact batch, or else the start of the commands.
    intact_end: u64,
    /// By how much the last header has moved.
    offset_shift: u16,
    /// Whether there has been an [`EDIT_MARKER`] since the last header.
    follows_edit: bool,
    first_header: Option<BatchHeader>,
    /// The offsets of the header and the records of a batch within which the file ends.
    pub torn_batch: Option<(u64, u64)>,
    /// The offset of the first batch that could not be verified.
    pub first_unverified_offset: Option<u64>,
}

impl BatchVerifier {
    pub fn new(start_offset: u64) -> Self {
        Self { intact_end: start_offset, ..Self::default() }
    }

    /// Checks the record at `offset`, with which `bytes` begin, if that takes no more input.
    #[inline]
    pub fn check_buffered(&mut self, bytes: &[u8], offset: u64) -> BufferedCheck {
        if offset < self.checked_end {
            return BufferedCheck::NotHeader;
        }
        let (header, line_len) = match parse_batch_header(bytes) {
            HeaderParseResult::Valid(header, line_len) => (header, line_len),
            HeaderParseResult::NotHeader => return self.check_annotation(bytes, offset),
            _ => return BufferedCheck::Undecided,
        };
        let batch = bytes[line_len..].get(..header.batch_len);
        if batch.is_some_and(|batch| header.matches_batch(batch))
            && self.accept_batch(header, offset, line_len).is_ok()
        {
            return BufferedCheck::Verified { line_len };
        }
        BufferedCheck::Undecided
    }

    /// Checks the record at `offset`, which is outside any batch and is not a valid header.
    #[cold]
    fn check_annotation(&mut self, bytes: &[u8], offset: u64) -> BufferedCheck {
        if !bytes.starts_with(b"#") {
            return BufferedCheck::NotHeader;
        }
        let Some(line_len) = memchr::memchr(b'\n', bytes) else { return BufferedCheck::NotHeader };
        let line = bytes[..line_len].trim_ascii_end();
        // Corruption that begins in an annotation makes one line of all that it has overwritten.
        let is_binary = line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t');
        let may_be_header = self.first_header.is_some() || offset == self.intact_end;
        if has_header_suffix(line) || is_binary && may_be_header {
            return BufferedCheck::Undecided;
        }
        if line.eq_ignore_ascii_case(EDIT_MARKER) {
            self.follows_edit = true;
            self.first_unverified_offset.get_or_insert(offset);
            self.checked_end = offset + 1;
        }
        BufferedCheck::NotHeader
    }

    /// Reads the batch whose header is at `index` of the window, and checks it. Without an error,
    /// the header is an ordinary annotation from now on.
    #[cold]
    pub fn read_and_check(
        &mut self,
        input: &mut Input<'_>,
        index: usize,
    ) -> Result<Result<(), ChecksumError>, LoadError> {
        let offset = input.offset() + index as u64;
        read_until(input, index + MAX_HEADER_LEN)?;
        let HeaderParseResult::Valid(header, line_len) =
            parse_batch_header(&input.window()[index..])
        else {
            read_past_zeros(input, index + MAX_HEADER_LEN - 1)?;
            let written = trim_zeros(&input.window()[index..]);
            if !matches!(parse_batch_header(written), HeaderParseResult::Incomplete) {
                return Ok(Err(ChecksumError::CorruptHeader));
            }
            self.checked_end = offset + 1;
            return Ok(Ok(()));
        };
        let start = index + line_len;
        let end = start + header.batch_len;
        read_until(input, end + LOOKAHEAD_LEN)?;
        if input.window().get(start..end).is_some_and(|batch| header.matches_batch(batch)) {
            return Ok(self.accept_batch(header, offset, line_len));
        }
        read_past_zeros(input, end - 1)?;
        let written = trim_zeros(&input.window()[start..]);
        let records_offset = offset + line_len as u64;
        match classify_mismatch(header, line_len, offset, written) {
            MismatchCause::Torn => self.torn_batch = Some((offset, records_offset)),
            MismatchCause::Continued => {}
            MismatchCause::Corrupt => return Ok(Err(ChecksumError::CorruptBatch)),
        }
        self.first_unverified_offset.get_or_insert(offset);
        self.checked_end = records_offset;
        Ok(self.check_sequence(header, offset))
    }

    /// Records an intact batch at `offset`, unless it is out of sequence.
    #[inline]
    fn accept_batch(
        &mut self,
        header: BatchHeader,
        offset: u64,
        line_len: usize,
    ) -> Result<(), ChecksumError> {
        self.check_sequence(header, offset)?;
        self.intact_end = offset + (line_len + header.batch_len) as u64;
        self.checked_end = self.intact_end;
        Ok(())
    }

    /// Fails if `header`, which is at `offset`, has moved relative to the header before it.
    #[inline]
    fn check_sequence(&mut self, header: BatchHeader, offset: u64) -> Result<(), ChecksumError> {
        let shift = header.compute_shift(offset);
        // An edit shifts all later batches equally, and so does concatenating two files.
        if shift != 0 && shift != self.offset_shift && !self.follows_edit {
            let is_start_of_file =
                header.offset == 0 || u64::from(header.offset) == offset - self.intact_end;
            if !is_start_of_file || self.first_header == Some(header) {
                return Err(ChecksumError::OutOfSequence);
            }
        }
        self.first_header.get_or_insert(header);
        self.offset_shift = shift;
        self.follows_edit = false;
        Ok(())
    }
}

/// Reads until the window has `len` bytes or the file ends.
fn read_until(input: &mut Input<'_>, len: usize) -> Result<(), LoadError> {
    while input.window().len() < len && input.read_more()? {}
    Ok(())
}

/// Reads until the window has a nonzero byte at or after `index`, or the file ends.
fn read_past_zeros(input: &mut Input<'_>, index: usize) -> Result<(), LoadError> {
    while trim_zeros(input.window()).len() <= index && input.read_more()? {}
    Ok(())
}
