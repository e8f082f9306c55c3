//! The dense encoding: six bits for every register, so four registers share three bytes.
//!
//! ```text
//!   byte 0     byte 1     byte 2
//! [bbaaaaaa] [ccccbbbb] [ddddddcc]
//! ```

use super::REGISTER_COUNT;
use super::estimate::RegisterStats;
use crate::os::with_wide_simd;

const GROUPS: usize = REGISTER_COUNT / 4;
pub(crate) const DENSE_BYTES: usize = GROUPS * 3;

/// Sets register `index` to `value` if it is lower, and returns whether it was.
#[inline]
pub(crate) fn update_register(body: &mut [u8], index: usize, value: u8) -> bool {
    let group = &mut body.as_chunks_mut().0[index / 4];
    let mut values = unpack_group(*group);
    let is_lower = values[index % 4] < value;
    if is_lower {
        values[index % 4] = value;
        *group = pack(values);
    }
    is_lower
}

#[inline(always)]
fn unpack_group([x, y, z]: [u8; 3]) -> [u8; 4] {
    [x & 63, x >> 6 | (y & 15) << 2, y >> 4 | (z & 3) << 4, z >> 2]
}

#[inline(always)]
fn pack([a, b, c, d]: [u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

/// The registers at one byte each, the form used for merging and counting.
///
/// Plane 0 holds the first register of every group, plane 1 the second, and so on. The same shifts
/// then apply to a whole plane, so the loops vectorize.
#[repr(align(64))]
pub(crate) struct Registers(Planes);

type Planes = [[u8; GROUPS]; 4];

impl Default for Registers {
    fn default() -> Self {
        Self([[0; GROUPS]; 4])
    }
}

impl Registers {
    #[inline]
    pub(super) fn update_register(&mut self, index: usize, value: u8) {
        let register = &mut self.0[index % 4][index / 4];
        *register = value.max(*register);
    }

    /// Every register, in order.
    pub fn values(&self) -> impl Iterator<Item = u8> {
        (0..REGISTER_COUNT).map(|index| self.0[index % 4][index / 4])
    }

    pub(super) fn merge_dense(&mut self, body: &[u8]) {
        let groups = body.as_chunks().0.first_chunk().expect("the length was checked");
        with_wide_simd(
            #[inline(always)]
            || {
                merge_planes(&mut self.0, groups);
            },
        );
    }

    pub(super) fn pack(&self, body: &mut [u8]) {
        let groups = body.as_chunks_mut().0.first_chunk_mut().expect("the length was checked");
        with_wide_simd(
            #[inline(always)]
            || {
                pack_planes(&self.0, groups);
            },
        );
    }

    pub(crate) fn estimate_cardinality(&self) -> u64 {
        let mut stats = RegisterStats::default();
        with_wide_simd(
            #[inline(always)]
            || {
                for values in self.0.as_flattened().as_chunks().0 {
                    stats.add_block(values);
                }
            },
        );
        stats.estimate_cardinality()
    }
}

#[inline(always)]
fn merge_planes([a, b, c, d]: &mut Planes, groups: &[[u8; 3]; GROUPS]) {
    for group in 0..GROUPS {
        let values = unpack_group(groups[group]);
        a[group] = a[group].max(values[0]);
        b[group] = b[group].max(values[1]);
        c[group] = c[group].max(values[2]);
        d[group] = d[group].max(values[3]);
    }
}

#[inline(always)]
fn pack_planes([a, b, c, d]: &Planes, groups: &mut [[u8; 3]; GROUPS]) {
    for group in 0..GROUPS {
        groups[group] = pack([a[group], b[group], c[group], d[group]]);
    }
}
