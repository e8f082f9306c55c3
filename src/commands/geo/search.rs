//! Finding the points within an area.
//!
//! The nine cells around the center can cover twenty times the area, so most of the work is
//! rejecting points. Dense cells are subdivided, and quadrants outside the area are never read. The
//! rest are filtered by score, which is stored in the skiplist's nodes: a member is read only for
//! the reply.

use std::ops::Range;

use super::area::Area;
use super::grid::{Cell, MAX_PRECISION, Point};
use super::polygon::Polygon;
use super::query::GeoQuery;
use crate::os::budget::Budget;
use crate::os::large_vec::TemporaryVec;
use crate::structures::sort;
use crate::values::zset::{Direction, PrefetchMode, RangeBound, ScoredMember, Zset};

/// Up to this many points, scanning a cell is faster than searching for its quadrants.
const SUBDIVIDE_THRESHOLD: usize = 128;

/// Finding the ranks of a cell.
const CELL_COST: usize = 16;

/// Computing the distance of a point.
const POINT_COST: usize = 2;

/// The number of matches by which prefetching runs ahead.
const PREFETCH_DISTANCE: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct GeoMatch<'a> {
    pub item: ScoredMember<'a>,
    /// From the center.
    distance_m: f64,
    /// The number of matches found before this one, which breaks ties.
    sequence: usize,
}

impl GeoMatch<'_> {
    /// The distance from the center, in the unit of `query`.
    pub(crate) fn get_distance(&self, query: &GeoQuery<'_>) -> f64 {
        self.distance_m / query.extent.map_or(1.0, |(_, unit_m)| unit_m)
    }
}

/// Returns the points that match `query`. The first `query.count` of them are in its sort order.
pub(crate) async fn find_matches<'a>(
    zset: Option<&'a Zset>,
    query: &GeoQuery<'_>,
    budget: &'a Budget,
) -> TemporaryVec<'a, GeoMatch<'a>> {
    let mut matches = TemporaryVec::with_capacity(0, budget);
    let (Some(zset), Some((shape, unit_m))) = (zset, query.extent) else { return matches };
    let count = query.count.unwrap_or(usize::MAX);
    let search = Search {
        zset,
        area: Area::new(query.center, shape, unit_m),
        polygon: query.polygon.as_ref(),
        max_matches: if query.any { count } else { usize::MAX },
    };
    search.collect_matches(&mut matches, budget).await;
    if let Some(direction) = query.order {
        let sign = if direction == Direction::Ascending { 1.0 } else { -1.0 };
        let compare = |left: &GeoMatch<'_>, right: &GeoMatch<'_>| {
            let by_distance = f64::total_cmp(&(sign * left.distance_m), &(sign * right.distance_m));
            by_distance.then(left.sequence.cmp(&right.sequence))
        };
        let window = 0..count.min(matches.len());
        sort::sort_window(&mut matches, window, compare, 1, budget).await;
    }
    matches
}

/// Iterates over `matches`, and prefetches their members.
pub(crate) fn iter_with_prefetch<'a, 'b>(
    matches: &'b [GeoMatch<'a>],
) -> impl Iterator<Item = &'b GeoMatch<'a>> {
    let mut ahead = matches.iter();
    for result in ahead.by_ref().take(PREFETCH_DISTANCE) {
        result.item.prefetch();
    }
    matches.iter().inspect(move |_| {
        if let Some(result) = ahead.next() {
            result.item.prefetch();
        }
    })
}

struct Search<'a, 'b> {
    zset: &'a Zset,
    area: Area,
    polygon: Option<&'b Polygon>,
    max_matches: usize,
}

impl<'a> Search<'a, '_> {
    /// Visits the cells depth first.
    async fn collect_matches(&self, matches: &mut TemporaryVec<'_, GeoMatch<'a>>, budget: &Budget) {
        let mut pending_cells = self.area.compute_covering_cells();
        pending_cells.reverse();
        while let Some(cell) = pending_cells.pop() {
            if !self.area.may_intersect(cell) {
                continue;
            }
            let scores = cell.score_range();
            let ranks = self.zset.get_rank_range(
                RangeBound::BeforeScore(scores.start),
                RangeBound::BeforeScore(scores.end),
            );
            budget.checkpoint(CELL_COST).await;
            if ranks.len() > SUBDIVIDE_THRESHOLD && cell.precision < MAX_PRECISION {
                pending_cells.extend(cell.quadrants().into_iter().rev());
                continue;
            }
            // A cell of the finest precision can hold any number of points.
            for start in ranks.clone().step_by(SUBDIVIDE_THRESHOLD) {
                let end = ranks.end.min(start + SUBDIVIDE_THRESHOLD);
                matches.reserve_in_steps(end - start).await;
                self.scan_ranks(start..end, matches);
                if matches.len() == self.max_matches {
                    return;
                }
                budget.checkpoint((end - start) * POINT_COST).await;
            }
        }
    }

    fn scan_ranks(&self, ranks: Range<usize>, matches: &mut Vec<GeoMatch<'a>>) {
        for item in self.zset.iter_range(ranks, Direction::Ascending, PrefetchMode::Scores) {
            let finest_cell = Cell::from_score(item.score());
            if self.area.may_intersect(finest_cell)
                && let Some(distance_m) =
                    self.area.distance_within(Point::from_cell_center(finest_cell))
                && self
                    .polygon
                    .is_none_or(|polygon| polygon.contains(Point::from_cell_center(finest_cell)))
            {
                matches.push(GeoMatch { item, distance_m, sequence: matches.len() });
                if matches.len() == self.max_matches {
                    return;
                }
            }
        }
    }
}
