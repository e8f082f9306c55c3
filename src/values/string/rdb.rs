//! The RDB codec of strings.

use crate::rdb::format::kind;
use crate::rdb::{Decoder, LoadError, Slice};
use crate::text::IntOrBytes;

/// Writes the next slice of `string`, and returns whether it is finished.
#[inline]
pub fn save(string: IntOrBytes<'_>, slice: &mut Slice<'_>) -> bool {
    let capacity = slice.limit.saturating_sub(slice.encoder.bytes.len());
    let bytes = match string {
        IntOrBytes::Bytes(bytes) if slice.progress.has_started || bytes.len() > capacity => bytes,
        _ => {
            slice.begin_value(kind::STRING).write_int_or_bytes(string);
            return true;
        }
    };
    // The compressed length would have to come first, so a string in slices is not compressed.
    if !slice.progress.has_started {
        slice.begin_value(kind::STRING).write_length(bytes.len() as u64);
    }
    let rest = &bytes[slice.progress.cursor as usize..];
    let write_len = rest.len().min(capacity);
    slice.encoder.write_raw(&rest[..write_len]);
    slice.progress.cursor += write_len as u64;
    write_len == rest.len()
}

/// Reads a string, as an integer if it is the canonical form of one.
#[inline]
pub fn load<'a>(decoder: &'a mut Decoder<'_>) -> Result<IntOrBytes<'a>, LoadError> {
    let value = decoder.read_int_or_bytes()?;
    Ok(value.to_integer().map_or(value, IntOrBytes::Int))
}
