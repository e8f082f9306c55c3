//! Inline comparison of short strings, for which a call to `memcmp` costs more than the comparison.

#[inline(always)]
pub(crate) fn bytes_equal(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && match left.len() {
            8..=16 => ends_equal::<8>(left, right),
            17..=32 => ends_equal::<16>(left, right),
            4..8 => ends_equal::<4>(left, right),
            2..4 => ends_equal::<2>(left, right),
            0..2 => left.first() == right.first(),
            _ => left == right,
        }
}

/// Compares the first and last `N` bytes, which covers any length from `N` to `2 * N`.
#[inline(always)]
fn ends_equal<const N: usize>(left: &[u8], right: &[u8]) -> bool {
    left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
}
