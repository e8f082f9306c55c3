//! Bytes as lower-case hexadecimal digits, two for each.

#[inline]
fn iter_digits(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.map(|nibble| b"0123456789abcdef"[usize::from(nibble)])
}

pub fn encode_hex(bytes: &[u8]) -> String {
    iter_digits(bytes).map(char::from).collect()
}

/// Like [`encode_hex`], without an allocation. `DIGIT_COUNT` is twice the length of `bytes`.
#[inline]
pub(crate) fn encode_hex_array<const DIGIT_COUNT: usize>(bytes: &[u8]) -> [u8; DIGIT_COUNT] {
    assert_eq!(DIGIT_COUNT, 2 * bytes.len());
    let mut digits = [0; DIGIT_COUNT];
    for (target, digit) in digits.iter_mut().zip(iter_digits(bytes)) {
        *target = digit;
    }
    digits
}
