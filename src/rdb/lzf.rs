//! LZF, the compression of a snapshot's strings.
//!
//! ```text
//! 000lllll  bytes                  l + 1 literal bytes
//! lllddddd  dddddddd               repeat l + 2 bytes from d + 1 back
//! 111ddddd  llllllll  dddddddd     repeat l + 9 bytes from d + 1 back
//! ```
//!
//! The usual compressor clears its table for every string, which for a short one costs far more
//! than compressing it. This one never does: a stale table entry only fails the match check. A short
//! string uses only the start of the table, so DUMP of a small value does not zero all of it.

const MAX_LITERAL_LEN: usize = 32;
const MAX_MATCH_LEN: usize = 264;
const MATCH_BLOCK_LEN: usize = 16;
const MAX_MATCH_DISTANCE: usize = 8192;
const MAX_TABLE_BITS: u32 = 12;

/// Remembers where four bytes with each hash were last seen.
#[derive(Default)]
pub struct Compressor {
    positions: Vec<u16>,
}

impl Compressor {
    /// Appends the compressed form of `input` to `output`.
    pub fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) {
        let table_bits = (input.len().bit_width() + 1).min(MAX_TABLE_BITS);
        if self.positions.len() < 1 << table_bits {
            self.positions.resize(1 << table_bits, 0);
        }
        let positions = &mut self.positions[..];
        let (mut position, mut literal_start) = (0, 0);
        while let Some(word) = input.get(position..).and_then(<[u8]>::first_chunk::<4>) {
            let hash = u32::from_le_bytes(*word).wrapping_mul(0x9E37_79B1) >> (32 - table_bits);
            // Sixteen bits of a position are enough, as a match reaches back only thirteen.
            let seen = std::mem::replace(&mut positions[hash as usize], position as u16);
            let distance = usize::from((position as u16).wrapping_sub(seen));
            let is_in_range = (1..=position.min(MAX_MATCH_DISTANCE)).contains(&distance);
            if !is_in_range || !input[position - distance..].starts_with(word) {
                // The longer nothing matches, the wider the stride, so random bytes cost little.
                position += 1 + (position - literal_start) / 32;
                continue;
            }
            let ahead = &input[position..input.len().min(position + MAX_MATCH_LEN)];
            let length = common_prefix_len(ahead, &input[position - distance..]);
            write_literals(&input[literal_start..position], output);
            write_match(length, distance, output);
            position += length;
            literal_start = position;
        }
        write_literals(&input[literal_start..], output);
    }
}

fn common_prefix_len(left: &[u8], right: &[u8]) -> usize {
    let words = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
    let mut whole = 0;
    for (left, right) in words {
        let difference = u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right);
        if difference != 0 {
            return whole + difference.trailing_zeros() as usize / 8;
        }
        whole += 8;
    }
    let bytes = left[whole..].iter().zip(&right[whole..]);
    whole + bytes.take_while(|(left, right)| left == right).count()
}

fn write_literals(bytes: &[u8], output: &mut Vec<u8>) {
    for run in bytes.chunks(MAX_LITERAL_LEN) {
        output.push(run.len() as u8 - 1);
        output.extend_from_slice(run);
    }
}

fn write_match(length: usize, distance: usize, output: &mut Vec<u8>) {
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    match length - 2 {
        short @ ..7 => output.extend_from_slice(&[(short as u8) << 5 | high, low]),
        long => output.extend_from_slice(&[7 << 5 | high, (long - 7) as u8, low]),
    }
}

/// Whether `compressed_len` bytes can stand for as many as `length`.
pub(super) fn may_expand_to(compressed_len: usize, length: usize) -> bool {
    length / (MAX_MATCH_LEN / 3) <= compressed_len
}

/// Replaces `output` with the `length` bytes that `input` stands for. `None` if it stands for
/// anything else.
pub fn decompress(mut input: &[u8], length: usize, output: &mut Vec<u8>) -> Option<()> {
    output.clear();
    if !may_expand_to(input.len(), length) {
        return None;
    }
    output.try_reserve(length).ok()?;
    decode_tokens(&mut input, 0, output, length)?;
    (output.len() == length).then_some(())
}

/// Decompresses one string in parts.
#[derive(Default)]
pub(super) struct Decompressor {
    /// The earlier output that a match can reach, and then the latest part.
    window: Vec<u8>,
}

impl Decompressor {
    /// Consumes some of `input`, and returns up to about `max_len` bytes of output, or `None` if
    /// `input` is invalid. Unless it `is_last`, `input` may end inside a token.
    pub(super) fn decompress_part(
        &mut self,
        input: &mut &[u8],
        is_last: bool,
        max_len: usize,
    ) -> Option<&[u8]> {
        self.window.drain(..self.window.len().saturating_sub(MAX_MATCH_DISTANCE));
        let start = self.window.len();
        let retained_len = if is_last { 0 } else { MAX_LITERAL_LEN };
        decode_tokens(input, retained_len, &mut self.window, start + max_len)?;
        Some(&self.window[start..])
    }
}

#[inline(always)]
fn has_spare_block(output: &Vec<u8>) -> bool {
    output.capacity() - output.len() >= MAX_LITERAL_LEN
}

/// Decodes tokens while `input` is longer than `retained_len` and `output` is within `max_len`.
///
/// Most tokens are a few bytes long. Where possible it copies a block of fixed length and truncates
/// the excess, which is faster than a call of `memcpy`.
#[inline]
fn decode_tokens(
    input: &mut &[u8],
    retained_len: usize,
    output: &mut Vec<u8>,
    max_len: usize,
) -> Option<()> {
    while input.len() > retained_len && output.len() <= max_len {
        let control = *input.split_off_first()?;
        let (kind, low_bits) = (usize::from(control >> 5), usize::from(control & 0x1F));
        if kind == 0 {
            let end = output.len() + low_bits + 1;
            match input.first_chunk::<MAX_LITERAL_LEN>() {
                Some(block) if has_spare_block(output) => output.extend_from_slice(block),
                _ => output.extend_from_slice(input.get(..low_bits + 1)?),
            }
            output.truncate(end);
            *input = &input[low_bits + 1..];
        } else {
            let extra = if kind == 7 { *input.split_off_first()? } else { 0 };
            let distance = (low_bits << 8 | usize::from(*input.split_off_first()?)) + 1;
            let from = output.len().checked_sub(distance)?;
            let end = output.len() + kind + usize::from(extra) + 2;
            if end - output.len() <= MATCH_BLOCK_LEN
                && has_spare_block(output)
                && let Some(&block) = output[from..].first_chunk::<MATCH_BLOCK_LEN>()
            {
                output.extend_from_slice(&block);
                output.truncate(end);
            }
            // A match may overlap its own output; each pass then doubles what can be copied.
            while output.len() < end {
                output.extend_from_within(from..output.len().min(from + end - output.len()));
            }
        }
    }
    Some(())
}
