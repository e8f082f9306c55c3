//! The numbers that the RDB format gives a meaning.
//!
//! ```text
//! file    "REDIS0014"  aux*  function*  (select-db  resize-db?  entry*)*  0xFF  crc64
//! entry   expire?  (idle | frequency)?  type  key  value
//! length  00xxxxxx | 01xxxxxx xxxxxxxx | 0x80 u32 | 0x81 u64           big-endian
//! string  length bytes | 0xC0 i8 | 0xC1 i16 | 0xC2 i32 | 0xC3 packed-length length lzf
//! ```

use super::LoadError;

/// The version that Redis 8.8 writes.
pub(crate) const VERSION: u16 = 14;
pub(crate) const MAGIC: &[u8; 9] = b"REDIS0014";
/// The version that Valkey 9 writes. Its earlier files are Redis's.
const VALKEY_VERSION: u16 = 80;

/// The server that wrote the file. The two agree on type numbers up to 21 only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub(crate) fn from_version(version: u16) -> Option<Self> {
        match version {
            ..=VERSION => Some(Self::Redis),
            VALKEY_VERSION => Some(Self::Valkey),
            _ => None,
        }
    }
}

/// Whether a file that starts with these bytes is a snapshot, of any version.
pub(crate) fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}

/// The dialect and version that a file's first bytes announce.
pub(crate) fn parse_magic(magic: &[u8; 9]) -> Result<(Dialect, u16), LoadError> {
    let digits = magic.strip_prefix(b"REDIS").or(magic.strip_prefix(b"VALKEY"));
    let version = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    let version = version.ok_or(LoadError::Corrupt("wrong RDB signature"))?;
    match Dialect::from_version(version) {
        Some(dialect) => Ok((dialect, version)),
        None => Err(LoadError::Rejected(format!(
            "its format, version {version}, is newer than that of Redis 8.8 or Valkey 9.1"
        ))),
    }
}

/// Opcodes, which take the position of an entry's type byte.
pub(crate) mod opcode {
    /// Redis: data that modules attach to a key. Valkey: a cluster slot being imported.
    pub(crate) const KEY_METADATA_OR_SLOT_IMPORT: u8 = 243;
    pub(crate) const SLOT_INFO: u8 = 244;
    pub(crate) const FUNCTION: u8 = 245;
    pub(crate) const FUNCTION_PRE_GA: u8 = 246;
    pub(crate) const MODULE_AUX: u8 = 247;
    pub(crate) const IDLE: u8 = 248;
    pub(crate) const FREQUENCY: u8 = 249;
    pub(crate) const AUX: u8 = 250;
    pub(crate) const RESIZE_DB: u8 = 251;
    pub(crate) const EXPIRETIME_MS: u8 = 252;
    pub(crate) const EXPIRETIME_SECONDS: u8 = 253;
    pub(crate) const SELECT_DB: u8 = 254;
    pub(crate) const EOF: u8 = 255;
}

/// RDB type bytes. What Redis calls a listpack is this server's `Ziplist`; the `*_ZIPLIST` types
/// are the legacy encodings from before Redis 7.
pub mod kind {
    pub(crate) const STRING: u8 = 0;
    pub(crate) const LIST: u8 = 1;
    pub(crate) const SET: u8 = 2;
    pub(crate) const ZSET_TEXT_SCORES: u8 = 3;
    pub(crate) const HASH: u8 = 4;
    pub(crate) const ZSET: u8 = 5;
    pub(crate) const MODULE_PRE_GA: u8 = 6;
    pub(crate) const MODULE: u8 = 7;
    pub(crate) const HASH_ZIPMAP: u8 = 9;
    pub(crate) const LIST_ZIPLIST: u8 = 10;
    pub(crate) const SET_INTSET: u8 = 11;
    pub(crate) const ZSET_ZIPLIST: u8 = 12;
    pub(crate) const HASH_ZIPLIST: u8 = 13;
    pub(crate) const LIST_QUICKLIST: u8 = 14;
    pub(crate) const HASH_LISTPACK: u8 = 16;
    pub(crate) const ZSET_LISTPACK: u8 = 17;
    pub(crate) const LIST_QUICKLIST_2: u8 = 18;
    pub(crate) const SET_LISTPACK: u8 = 20;
    /// Valkey's hash with field expire times, or that of Redis 7.4's release candidates.
    pub(crate) const HASH_METADATA_PRE_GA: u8 = 22;
    pub(crate) const HASH_LISTPACK_EX_PRE_GA: u8 = 23;
    pub(crate) const HASH_METADATA: u8 = 24;
    pub(crate) const HASH_LISTPACK_EX: u8 = 25;
}

/// What a node of a list holds.
pub mod node {
    pub(crate) const PLAIN: u64 = 1;
    pub(crate) const PACKED: u64 = 2;
}

/// First bytes of a length or a string.
pub mod prefix {
    pub(crate) const LENGTH_14: u8 = 0x40;
    pub(crate) const LENGTH_32: u8 = 0x80;
    pub(crate) const LENGTH_64: u8 = 0x81;
    pub(crate) const INT_8: u8 = 0xC0;
    pub(crate) const INT_16: u8 = 0xC1;
    pub(crate) const INT_32: u8 = 0xC2;
    pub(crate) const LZF: u8 = 0xC3;
}
