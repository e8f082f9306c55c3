//! Geohashes: a position encoded as one number.
//!
//! The map is a grid of 2^26 by 2^26 squares, each about 60 cm wide. Interleaving the bits of a
//! square's column and row gives a 52-bit number, which a score holds exactly:
//!
//! ```text
//! column  c25     c24     c23     ...  c0
//! row         r25     r24     r23 ...      r0
//!         '--.--'
//!            which quadrant of the map, then which quadrant of that, and so on
//! ```
//!
//! All points within one cell of a coarser grid share their leading bits. A cell is therefore one
//! range of scores, and a sorted set finds everything in it with one search.

use std::ops::Range;

/// Bits in a column or a row of the finest grid.
pub(crate) const MAX_PRECISION: u32 = 26;

pub(crate) const LONGITUDE_AXIS: Axis = Axis { limit: 180.0 };
/// The edges of the square Mercator map, which excludes the poles.
pub(crate) const LATITUDE_AXIS: Axis = Axis { limit: 85.05112878 };
/// The latitude range of the standard geohash string.
const STANDARD_LATITUDE_AXIS: Axis = Axis { limit: 90.0 };

/// The degrees from `-limit` to `limit`, divided into 2^precision equal intervals.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub limit: f64,
}

impl Axis {
    /// The limit itself falls one past the last interval, as it does in Redis.
    pub(crate) fn index_of(self, degrees: f64, precision: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1 << precision)) as u32
    }

    pub(crate) fn interval_bounds(self, index: u32, precision: u32) -> Range<f64> {
        let edge =
            |index| f64::from(index) / f64::from(1 << precision) * (2.0 * self.limit) - self.limit;
        edge(index)..edge(index.wrapping_add(1))
    }

    fn interval_center(self, index: u32) -> f64 {
        let edges = self.interval_bounds(index, MAX_PRECISION);
        ((edges.start + edges.end) / 2.0).clamp(-self.limit, self.limit)
    }
}

/// A position, in degrees.
#[derive(Clone, Copy, Default)]
pub(crate) struct Point {
    pub(crate) longitude: f64,
    pub(crate) latitude: f64,
}

impl Point {
    pub(crate) fn from_score(score: f64) -> Self {
        Self::from_cell_center(Cell::from_score(score))
    }

    /// The cell must have `MAX_PRECISION`.
    #[inline]
    pub(crate) fn from_cell_center(Cell { column, row, .. }: Cell) -> Self {
        Self {
            longitude: LONGITUDE_AXIS.interval_center(column),
            latitude: LATITUDE_AXIS.interval_center(row),
        }
    }

    pub(crate) fn to_score(self) -> f64 {
        self.to_cell(MAX_PRECISION).score_range().start
    }

    pub(crate) fn is_valid(self) -> bool {
        self.longitude.abs() <= LONGITUDE_AXIS.limit && self.latitude.abs() <= LATITUDE_AXIS.limit
    }

    pub(crate) fn to_cell(self, precision: u32) -> Cell {
        let column = LONGITUDE_AXIS.index_of(self.longitude, precision);
        Cell { column, row: LATITUDE_AXIS.index_of(self.latitude, precision), precision }
    }

    /// The standard geohash, with five bits per character. 52 bits fill only ten of the eleven.
    pub(crate) fn to_geohash_string(self) -> [u8; 11] {
        const BASE32_ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = STANDARD_LATITUDE_AXIS.index_of(self.latitude, MAX_PRECISION);
        let bits = Cell { row, ..self.to_cell(MAX_PRECISION) }.interleave_bits();
        std::array::from_fn(|position| match position {
            0..10 => {
                BASE32_ALPHABET[(bits >> (47 - 5 * position)) as usize % BASE32_ALPHABET.len()]
            }
            _ => b'0',
        })
    }
}

/// One rectangle of the grid that has 2^precision columns and as many rows.
#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub column: u32,
    pub row: u32,
    pub(crate) precision: u32,
}

impl Cell {
    #[inline]
    pub(crate) fn from_score(score: f64) -> Self {
        // ZADD can store any score. One that is not a geohash wraps around, as in Redis.
        let bits = match score {
            ..0.0 => score as i64 as u64,
            _ if score < u64::MAX as f64 => score as u64,
            _ => 0,
        };
        Self { column: gather_bits(bits >> 1), row: gather_bits(bits), precision: MAX_PRECISION }
    }

    /// The scores of all points within the cell.
    pub(crate) fn score_range(self) -> Range<f64> {
        let first_score = |bits: u64| (bits << (2 * (MAX_PRECISION - self.precision))) as f64;
        first_score(self.interleave_bits())..first_score(self.interleave_bits() + 1)
    }

    /// The cell at the offset (`east`, `north`), wrapping around the edges of the map.
    pub(crate) fn neighbor(self, east: i32, north: i32) -> Self {
        let shift_index = |index: u32, offset| match offset {
            0 => index,
            _ => index.wrapping_add_signed(offset) % (1 << self.precision),
        };
        Self { column: shift_index(self.column, east), row: shift_index(self.row, north), ..self }
    }

    /// The four cells within this one, in the order of their scores.
    pub(crate) fn quadrants(self) -> [Self; 4] {
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(east, north)| Self {
            column: self.column * 2 + east,
            row: self.row * 2 + north,
            precision: self.precision + 1,
        })
    }

    fn interleave_bits(self) -> u64 {
        spread_bits(self.column) << 1 | spread_bits(self.row)
    }
}

/// `MASKS[n]` keeps every other group of 2^n bits.
const MASKS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves bit n to bit 2n, by separating the halves, then the quarters, and so on.
fn spread_bits(index: u32) -> u64 {
    (0..5).rev().fold(u64::from(index), |bits, n| (bits | bits << (1 << n)) & MASKS[n])
}

/// Moves bit 2n to bit n.
#[inline]
fn gather_bits(bits: u64) -> u32 {
    (0..5).fold(bits & MASKS[0], |bits, n| (bits | bits >> (1 << n)) & MASKS[n + 1]) as u32
}
