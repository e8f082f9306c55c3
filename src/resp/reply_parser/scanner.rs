//! Finds the end of a number of replies, without storing or building any of them.
//!
//! Nesting needs no stack: a token decrements `pending_count`, and adds the number of its items.

use std::io::{self, BufRead, ErrorKind, Read};
use std::mem;

use super::token::{ReplyKind, ReplyParseError, ReplyToken};

#[derive(Default)]
pub struct ReplyScanner {
    pending_count: usize,
    /// What remains of a string and its CRLF, which are skipped unread.
    bytes_to_skip: usize,
    /// The start of a line that the last chunk ended in.
    partial_line: Vec<u8>,
    first_error: Option<String>,
}

impl ReplyScanner {
    pub fn new(reply_count: usize) -> Self {
        Self { pending_count: reply_count, ..Self::default() }
    }

    #[inline]
    pub fn is_complete(&self) -> bool {
        self.pending_count == 0 && self.bytes_to_skip == 0
    }

    /// Returns the text of the first `-` reply so far, at any depth.
    #[inline]
    pub fn first_error(&self) -> Option<&str> {
        self.first_error.as_deref()
    }

    /// Scans `chunk`, which may end anywhere. Returns how many of its bytes belong to the replies.
    pub fn scan(&mut self, chunk: &[u8]) -> Result<usize, ReplyParseError> {
        let mut rest = chunk;
        if !self.partial_line.is_empty() {
            self.continue_line(&mut rest)?;
        }
        loop {
            let skipped_len = self.bytes_to_skip.min(rest.len());
            self.bytes_to_skip -= skipped_len;
            rest = &rest[skipped_len..];
            if rest.is_empty() || self.pending_count == 0 {
                return Ok(chunk.len() - rest.len());
            }
            match self.scan_line(&mut rest) {
                Err(ReplyParseError::Incomplete) => self.partial_line = mem::take(&mut rest).into(),
                result => result?,
            }
        }
    }

    /// Consumes the replies from a blocking `reader`, and passes their bytes to `on_chunk`.
    pub fn read_from(
        &mut self,
        reader: &mut impl BufRead,
        mut on_chunk: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        while !self.is_complete() {
            let chunk = match reader.fill_buf() {
                Ok([]) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            };
            let len = self.scan(chunk)?;
            on_chunk(&chunk[..len]);
            reader.consume(len);
        }
        Ok(())
    }

    #[cold]
    fn continue_line(&mut self, input: &mut &[u8]) -> Result<(), ReplyParseError> {
        let Some(end) = memchr::memchr(b'\n', input) else {
            self.partial_line.extend_from_slice(mem::take(input));
            return Ok(());
        };
        let mut line = mem::take(&mut self.partial_line);
        line.extend_from_slice(&input[..=end]);
        *input = &input[end + 1..];
        self.scan_line(&mut &line[..])
    }

    #[inline(always)]
    fn scan_line(&mut self, input: &mut &[u8]) -> Result<(), ReplyParseError> {
        let (token, string_len) = ReplyToken::parse_line(input)?;
        self.pending_count = (self.pending_count - 1).saturating_add(token.item_count);
        if let Some(len) = string_len {
            self.bytes_to_skip = len + 2;
        } else if token.kind == ReplyKind::Error && self.first_error.is_none() {
            self.first_error = Some(String::from_utf8_lossy(token.bytes).into_owned());
        }
        Ok(())
    }
}

/// Reads one reply from a blocking `reader`. One that exceeds `max_len` bytes is an unexpected EOF.
pub fn read_reply_bytes(reader: &mut impl BufRead, max_len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ReplyScanner::new(1)
        .read_from(&mut reader.take(max_len), |chunk| bytes.extend_from_slice(chunk))?;
    Ok(bytes)
}
