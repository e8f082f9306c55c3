//! The replication position across a restart, which lets either side resume with a partial resync.
//!
//! A position is stored only beside the data set that it describes: in the aux fields of the RDB
//! file that a shutdown writes, as in Redis, and as an annotation at the end of the AOF:
//!
//! ```text
//! #REPL:<replication id>:<offset>:<selected database>
//! ```
//!
//! A command after it invalidates it, so no crash can leave a position that does not match the data.

use super::replication_id::is_replication_id;
use crate::rdb::Header;
use crate::text::{IntOrBytes, parse_integer};

const ANNOTATION_PREFIX: &str = "#REPL:";

/// A point in a replication stream.
#[derive(Clone, Default)]
pub(crate) struct Position {
    pub id: String,
    pub offset: u64,
    /// The database that the stream has selected at `offset`.
    pub db: usize,
}

impl Position {
    fn parse(id: &[u8], offset: &[u8], db: &[u8]) -> Option<Self> {
        let id = str::from_utf8(id).ok().filter(|id| is_replication_id(id))?;
        Some(Self {
            id: id.into(),
            offset: parse_integer(offset)?.try_into().ok()?,
            db: parse_integer(db)?.try_into().ok()?,
        })
    }

    pub(crate) fn from_header(header: &Header) -> Option<Self> {
        let (id, offset) = (header.get_aux_field("repl-id")?, header.get_aux_field("repl-offset")?);
        Self::parse(id, offset, header.get_aux_field("repl-stream-db")?)
    }

    pub(crate) fn to_aux_fields(&self) -> [(&str, IntOrBytes<'_>); 3] {
        [
            ("repl-stream-db", IntOrBytes::Int(self.db as i64)),
            ("repl-id", IntOrBytes::Bytes(self.id.as_bytes())),
            ("repl-offset", IntOrBytes::Int(self.offset as i64)),
        ]
    }

    pub(crate) fn from_annotation(line: &[u8]) -> Option<Self> {
        let fields = line.trim_ascii_end().strip_prefix(ANNOTATION_PREFIX.as_bytes())?;
        let mut fields = fields.splitn(3, |&byte| byte == b':');
        Self::parse(fields.next()?, fields.next()?, fields.next()?)
    }

    pub(crate) fn to_annotation(&self) -> String {
        format!("{ANNOTATION_PREFIX}{}:{}:{}\r\n", self.id, self.offset, self.db)
    }
}
