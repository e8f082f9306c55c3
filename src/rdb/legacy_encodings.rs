//! The packed layouts of Redis 6 and before, which are read once and never written.
//!
//! ```text
//! ziplist  u32 bytes | u32 offset of the last entry | u16 count | entry* | 0xFF
//! entry    length of the entry before (1 byte, or 0xFE u32) | encoding | data
//! zipmap   u8 count | (length field length u8-padding value padding)* | 0xFF
//! ```

use crate::text::IntOrBytes;

const END: u8 = 0xFF;
const LONG_LENGTH: u8 = 0xFE;
const ZIPLIST_HEADER_LEN: usize = 10;

/// The entries of a legacy ziplist, or `None` if it is corrupt.
pub fn parse_ziplist(blob: &[u8]) -> Option<Vec<IntOrBytes<'_>>> {
    let mut rest = blob.strip_suffix(&[END])?;
    let total = u32::from_le_bytes(read_array(&mut rest)?) as usize;
    let last_offset = u32::from_le_bytes(read_array(&mut rest)?) as usize;
    let count = u16::from_le_bytes(read_array(&mut rest)?);
    let mut entries = Vec::new();
    let (mut offset, mut previous_length) = (ZIPLIST_HEADER_LEN, 0);
    while !rest.is_empty() {
        let before = rest.len();
        if read_length(&mut rest)? != previous_length {
            return None;
        }
        entries.push(parse_ziplist_entry(&mut rest)?);
        offset += previous_length;
        previous_length = before - rest.len();
    }
    let counted = count == u16::MAX || usize::from(count) == entries.len();
    (total == blob.len() && last_offset == offset && counted).then_some(entries)
}

fn parse_ziplist_entry<'a>(rest: &mut &'a [u8]) -> Option<IntOrBytes<'a>> {
    let encoding = *rest.split_off_first()?;
    let length = match encoding {
        ..0x40 => encoding.into(),
        0x40..0x80 => u16::from_be_bytes([encoding & 0x3F, *rest.split_off_first()?]).into(),
        0x80 => u32::from_be_bytes(read_array(rest)?) as usize,
        0xFE => return read_integer(rest, 1),
        0xC0 => return read_integer(rest, 2),
        0xF0 => return read_integer(rest, 3),
        0xD0 => return read_integer(rest, 4),
        0xE0 => return read_integer(rest, 8),
        0xF1..=0xFD => return Some(IntOrBytes::Int((encoding - 0xF1).into())),
        _ => return None,
    };
    rest.split_off(..length).map(IntOrBytes::Bytes)
}

/// The fields and values of a zipmap by turns, or `None` if it is corrupt.
pub fn parse_zipmap(blob: &[u8]) -> Option<Vec<IntOrBytes<'_>>> {
    let (&count, mut rest) = blob.strip_suffix(&[END])?.split_first()?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let field_length = read_length(&mut rest)?;
        entries.push(IntOrBytes::Bytes(rest.split_off(..field_length)?));
        let value_length = read_length(&mut rest)?;
        let padding = *rest.split_off_first()?;
        entries.push(IntOrBytes::Bytes(rest.split_off(..value_length)?));
        rest.split_off(..usize::from(padding))?;
    }
    (count >= LONG_LENGTH || usize::from(count) * 2 == entries.len()).then_some(entries)
}

fn read_length(rest: &mut &[u8]) -> Option<usize> {
    match *rest.split_off_first()? {
        END => None,
        LONG_LENGTH => Some(u32::from_le_bytes(read_array(rest)?) as usize),
        short => Some(short.into()),
    }
}

fn read_integer<'a>(rest: &mut &[u8], width: usize) -> Option<IntOrBytes<'a>> {
    // Placed in the high bytes, so that shifting it down carries the sign along.
    let mut bytes = [0; 8];
    bytes[8 - width..].copy_from_slice(rest.split_off(..width)?);
    Some(IntOrBytes::Int(i64::from_le_bytes(bytes) >> (64 - 8 * width)))
}

fn read_array<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}
