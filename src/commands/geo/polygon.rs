//! Valkey's BYPOLYGON. Redis has no such option, so clients cannot use it, but Valkey writes a
//! GEOSEARCHSTORE that has it to its AOF and its replicas as it came.

use super::area::{Shape, compute_distance};
use super::grid::{LATITUDE_AXIS, Point};

/// Its edges are straight lines in longitude and latitude.
pub(crate) struct Polygon {
    pub(crate) vertices: Vec<Point>,
}

impl Polygon {
    /// The direction of the sum of the vertices' unit vectors. Distances are measured from it.
    pub(crate) fn compute_centre(&self) -> Point {
        let (mut x, mut y, mut z) = (0.0, 0.0, 0.0);
        for vertex in &self.vertices {
            let (longitude, latitude) =
                (vertex.longitude.to_radians(), vertex.latitude.to_radians());
            x += latitude.cos() * longitude.cos();
            y += latitude.cos() * longitude.sin();
            z += latitude.sin();
        }
        let latitude =
            z.atan2(x.hypot(y)).to_degrees().clamp(-LATITUDE_AXIS.limit, LATITUDE_AXIS.limit);
        Point { longitude: y.atan2(x).to_degrees(), latitude }
    }

    /// A circle around `centre` that contains the polygon, with its radius in metres.
    pub(crate) fn compute_enclosing_circle(&self, centre: Point) -> Shape {
        const WHOLE_GLOBE_M: f64 = 21e6;
        let get_range = |get: fn(&Point) -> f64| {
            let values = self.vertices.iter().map(get);
            [values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max)]
        };
        let longitudes = get_range(|vertex| vertex.longitude);
        // Within a quarter turn of the centre, a corner is the bounding box's farthest point.
        if longitudes.iter().any(|longitude| (longitude - centre.longitude).abs() > 90.0) {
            return Shape::Circle { radius: WHOLE_GLOBE_M };
        }
        let mut radius = 0.0;
        for latitude in get_range(|vertex| vertex.latitude) {
            for longitude in longitudes {
                radius = compute_distance(centre, Point { longitude, latitude }).max(radius);
            }
        }
        Shape::Circle { radius }
    }

    /// Whether a ray from `point` to the east crosses an odd number of edges.
    pub fn contains(&self, point: Point) -> bool {
        let previous_vertices = self.vertices.last().into_iter().chain(&self.vertices);
        let crossings = self.vertices.iter().zip(previous_vertices).filter(|(from, to)| {
            let (width, height) = (to.longitude - from.longitude, to.latitude - from.latitude);
            (from.latitude > point.latitude) != (to.latitude > point.latitude)
                && point.longitude
                    < width * (point.latitude - from.latitude) / height + from.longitude
        });
        crossings.count() % 2 == 1
    }
}
