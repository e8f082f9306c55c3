//! Distances on the globe, and the areas that a search can cover.
//!
//! Because of rounding, the order of the operations here determines the last digit of a distance
//! and whether a point on the boundary matches. This order reproduces Redis's results.

use std::cmp::Ordering;
use std::f64::consts::{FRAC_PI_2, PI};

use super::grid::{Cell, LATITUDE_AXIS, LONGITUDE_AXIS, MAX_PRECISION, Point};

const EARTH_RADIUS_M: f64 = 6_372_797.560_856;
const HALF_EQUATOR_M: f64 = 20_037_726.37;
const RADIANS_PER_DEGREE: f64 = PI / 180.0;

/// Returns the great-circle distance in meters, by the haversine formula.
pub(crate) fn compute_distance(from: Point, to: Point) -> f64 {
    compute_distance_with_cosine(from, to_radians(from.latitude).cos(), to)
}

/// For a caller that measures from one point many times and has the cosine of its latitude.
#[inline]
fn compute_distance_with_cosine(from: Point, from_cosine: f64, to: Point) -> f64 {
    let longitude_sine = ((to_radians(to.longitude) - to_radians(from.longitude)) / 2.0).sin();
    if longitude_sine == 0.0 {
        return compute_latitude_distance(from, to);
    }
    let latitude_sine = ((to_radians(to.latitude) - to_radians(from.latitude)) / 2.0).sin();
    let haversine = latitude_sine * latitude_sine
        + from_cosine * to_radians(to.latitude).cos() * longitude_sine * longitude_sine;
    2.0 * EARTH_RADIUS_M * haversine.sqrt().asin()
}

fn compute_latitude_distance(from: Point, to: Point) -> f64 {
    EARTH_RADIUS_M * (to_radians(to.latitude) - to_radians(from.latitude)).abs()
}

fn to_radians(degrees: f64) -> f64 {
    degrees * RADIANS_PER_DEGREE
}

fn to_degrees(radians: f64) -> f64 {
    radians / RADIANS_PER_DEGREE
}

/// Sizes are in the unit that the user chose.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

/// A shape positioned at a center point.
pub(crate) struct Area {
    center: Point,
    center_cosine: f64,
    is_box: bool,
    /// The area's extent from its center: eastwards, northwards, and the maximum.
    east_m: f64,
    north_m: f64,
    max_distance_m: f64,
    /// The column and row ranges of the finest grid that bound the area.
    columns: GridRange,
    rows: GridRange,
}

impl Area {
    pub fn new(center: Point, shape: Shape, unit_m: f64) -> Self {
        let [east_m, north_m, max_distance_m] = match shape {
            Shape::Circle { radius } => [radius; 3],
            Shape::Box { width, height } => {
                let east = width / 2.0;
                let north = height / 2.0;
                [east, north, (east * east + north * north).sqrt()]
            }
        }
        .map(|length| length * unit_m);
        let (columns, rows) = compute_bounds(center, east_m, north_m);
        let center_cosine = to_radians(center.latitude).cos();
        let is_box = matches!(shape, Shape::Box { .. });
        Self { center, center_cosine, is_box, east_m, north_m, max_distance_m, columns, rows }
    }

    /// Returns the distance in meters from the center to `point`, if it is within the area.
    #[inline]
    pub(crate) fn distance_within(&self, point: Point) -> Option<f64> {
        if self.is_box
            && (compute_latitude_distance(point, self.center) > self.north_m
                || compute_distance(point, Point { latitude: point.latitude, ..self.center })
                    > self.east_m)
        {
            return None;
        }
        let meters = compute_distance_with_cosine(self.center, self.center_cosine, point);
        if !self.is_box && meters > self.max_distance_m { None } else { Some(meters) }
    }

    /// False only if all of `cell` is outside. It takes a few integer operations, where measuring a
    /// distance takes four calls to trigonometry.
    #[inline]
    pub(crate) fn may_intersect(&self, cell: Cell) -> bool {
        self.columns.overlaps(GridRange::from_cell_index(cell.column, cell.precision))
            && self.rows.overlaps(GridRange::from_cell_index(cell.row, cell.precision))
    }

    /// Returns the center's cell and those of its eight neighbors that are needed to cover the
    /// area. Unsorted results are returned in this order.
    pub(crate) fn compute_covering_cells(&self) -> Vec<Cell> {
        const NEIGHBOR_OFFSETS: [(i32, i32); 9] =
            [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

        let mut center_cell = self.center.to_cell(self.estimate_precision());
        let is_too_small = |(east, north)| {
            self.compare_edge(center_cell.neighbor(east, north), east, north).is_lt()
        };
        if center_cell.precision > 1 && NEIGHBOR_OFFSETS[1..5].iter().copied().any(is_too_small) {
            center_cell = self.center.to_cell(center_cell.precision - 1);
        }
        let is_covered = |east, north| {
            center_cell.precision > 1 && self.compare_edge(center_cell, east, north).is_gt()
        };
        let mut cells = Vec::with_capacity(NEIGHBOR_OFFSETS.len());
        for (east, north) in NEIGHBOR_OFFSETS {
            let cell = center_cell.neighbor(east, north);
            // On the coarsest grids, going east and going west lead to the same cell.
            if !is_covered(east, 0) && !is_covered(0, north) && !cells.contains(&cell) {
                cells.push(cell);
            }
        }
        cells
    }

    /// Compares the edge of `cell` in one direction with the edge of the area: `Greater` if the
    /// cell extends further.
    fn compare_edge(&self, cell: Cell, east: i32, north: i32) -> Ordering {
        let Point { longitude, latitude } = self.center;
        let height = to_degrees(self.north_m / EARTH_RADIUS_M);
        // A degree of longitude is shortest on the side nearer the pole.
        let poleward = if latitude < 0.0 { latitude - height } else { latitude + height };
        let width = to_degrees(self.east_m / EARTH_RADIUS_M / to_radians(poleward).cos());
        let longitudes = LONGITUDE_AXIS.interval_bounds(cell.column, cell.precision);
        let latitudes = LATITUDE_AXIS.interval_bounds(cell.row, cell.precision);
        let margin = match (east, north) {
            (1, _) => longitudes.end - (longitude + width),
            (-1, _) => (longitude - width) - longitudes.start,
            (_, 1) => latitudes.end - (latitude + height),
            (_, -1) => (latitude - height) - latitudes.start,
            _ => 0.0,
        };
        margin.partial_cmp(&0.0).unwrap_or(Ordering::Equal)
    }

    /// The finest grid whose cells are likely to be larger than `max_distance_m`.
    fn estimate_precision(&self) -> u32 {
        if self.max_distance_m == 0.0 {
            return MAX_PRECISION;
        }
        let doublings =
            std::iter::successors(Some(self.max_distance_m), |meters| Some(meters * 2.0))
                .take_while(|&meters| meters < HALF_EQUATOR_M)
                .count() as u32;
        // Cells narrow towards the poles.
        let latitude = self.center.latitude.abs();
        let precision_reduction = 1 + u32::from(latitude > 66.0) + u32::from(latitude > 80.0);
        doublings.saturating_sub(precision_reduction).clamp(1, MAX_PRECISION)
    }
}

/// Returns the columns and rows that contain every point within `east_m` and `north_m`.
fn compute_bounds(center: Point, east_m: f64, north_m: f64) -> (GridRange, GridRange) {
    let height = to_degrees(north_m / EARTH_RADIUS_M);
    let poleward = (center.latitude.abs() + height).min(LATITUDE_AXIS.limit);
    // The haversine formula solved for longitude, where a degree of it is shortest.
    let half_angle = (east_m / EARTH_RADIUS_M / 2.0).min(FRAC_PI_2);
    let width = to_degrees(2.0 * (half_angle.sin() / to_radians(poleward).cos()).min(1.0).asin());
    let finest_cell = center.to_cell(MAX_PRECISION);
    let columns = GridRange::from_center(finest_cell.column, width / (2.0 * LONGITUDE_AXIS.limit));
    (columns, GridRange::from_center(finest_cell.row, height / (2.0 * LATITUDE_AXIS.limit)))
}

/// Consecutive columns or rows of the finest grid, which may wrap around.
#[derive(Clone, Copy)]
struct GridRange {
    first: u32,
    len: u32,
}

impl GridRange {
    const GRID_SIZE: u32 = 1 << MAX_PRECISION;

    /// Extends `fraction` of the map to each side of `center_index`, plus a rounding margin.
    fn from_center(center_index: u32, fraction: f64) -> Self {
        let half_len = (fraction.min(0.5) * f64::from(Self::GRID_SIZE)) as u32 + 4;
        Self { first: center_index.wrapping_sub(half_len), len: 2 * half_len + 1 }
    }

    #[inline]
    fn from_cell_index(index: u32, precision: u32) -> Self {
        Self { first: index << (MAX_PRECISION - precision), len: 1 << (MAX_PRECISION - precision) }
    }

    #[inline]
    fn overlaps(self, other: Self) -> bool {
        let contains =
            |range: Self, index: u32| index.wrapping_sub(range.first) % Self::GRID_SIZE < range.len;
        contains(self, other.first) || contains(other, self.first)
    }
}
