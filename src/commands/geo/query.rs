//! The arguments of GEOSEARCH and of the older GEORADIUS commands, which share one query type.

use super::area::Shape;
use super::grid::Point;
use super::polygon::Polygon;
use crate::resp::{Arg, ArgCursor, Args, Error};
use crate::structures::dict::Key;
use crate::text::parse_double;
use crate::values::zset::{Direction, Zset};

/// The argument syntax of a search command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QuerySyntax {
    /// `key longitude latitude radius unit`, then options.
    Radius { may_store: bool },
    /// `key member radius unit`, then options.
    RadiusByMember { may_store: bool },
    /// `key`, then options for everything.
    Search,
    /// `destination key`, then options for everything.
    SearchStore,
}

impl QuerySyntax {
    pub(crate) fn source_key_index(self) -> usize {
        if self == Self::SearchStore { 2 } else { 1 }
    }

    fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::SearchStore)
    }

    fn has_store_options(self) -> bool {
        matches!(self, Self::Radius { may_store: true } | Self::RadiusByMember { may_store: true })
    }
}

#[derive(Default)]
pub(crate) struct GeoQuery<'a> {
    /// Left at its default if it is a member of a key that does not exist.
    pub(crate) center: Point,
    /// The shape, and its unit in meters.
    pub(crate) extent: Option<(Shape, f64)>,
    /// If there is one, `extent` is a circle around it.
    pub(crate) polygon: Option<Polygon>,
    /// The sort order, by distance.
    pub(crate) order: Option<Direction>,
    pub count: Option<usize>,
    /// ANY: return the first `count` matches found, rather than the nearest.
    pub any: bool,
    pub(crate) with_distance: bool,
    pub(crate) with_hash: bool,
    pub(crate) with_coordinates: bool,
    pub(crate) destination: Option<&'a Key<'a>>,
    pub(crate) stores_distance: bool,
    from_member: bool,
    from_point: bool,
    allows_polygon: bool,
}

impl<'a> GeoQuery<'a> {
    pub fn parse(
        syntax: QuerySyntax,
        args: Args<'a>,
        zset: Option<&Zset>,
        allows_polygon: bool,
    ) -> Result<Self, Error> {
        let mut query = Self { allows_polygon, ..Self::default() };
        let rest = match (syntax, args) {
            (QuerySyntax::Radius { .. }, [_, _, longitude, latitude, radius, unit, rest @ ..]) => {
                query.center = parse_point(longitude, latitude)?;
                query.extent = Some(parse_circle(radius, unit)?);
                rest
            }
            (QuerySyntax::RadiusByMember { .. }, [_, _, member, radius, unit, rest @ ..]) => {
                query.center = lookup_position(member, zset)?;
                query.extent = zset.map(|_| parse_circle(radius, unit)).transpose()?;
                rest
            }
            (QuerySyntax::SearchStore, [_, destination, _, rest @ ..]) => {
                query.destination = Some(destination);
                rest
            }
            _ => &args[2..],
        };
        let mut cursor = ArgCursor::new(rest);
        while !cursor.is_empty() {
            query.parse_option(syntax, &mut cursor, zset)?;
        }
        query.validate(syntax, &args[0])?;
        if query.count.is_some() && !query.any {
            query.order.get_or_insert(Direction::Ascending);
        }
        Ok(query)
    }

    /// The number of reply fields for each match, besides the member's name.
    pub(crate) fn extra_field_count(&self) -> usize {
        usize::from(self.with_distance)
            + usize::from(self.with_hash)
            + usize::from(self.with_coordinates)
    }

    fn parse_option(
        &mut self,
        syntax: QuerySyntax,
        cursor: &mut ArgCursor<'a>,
        zset: Option<&Zset>,
    ) -> Result<(), Error> {
        let is_search = syntax.is_search();
        let is_box = self.extent.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
        if is_search
            && !self.from_point
            && let Some(member) = cursor.take_option("frommember")
        {
            self.center = lookup_position(member, zset)?;
            self.from_member = true;
        } else if is_search
            && !self.from_member
            && let Some([longitude, latitude]) = cursor.take_option_values("fromlonlat")
        {
            self.center = parse_point(longitude, latitude)?;
            self.from_point = true;
        } else if is_search
            && is_box != Some(true)
            && let Some([radius, unit]) = cursor.take_option_values("byradius")
        {
            self.extent = Some(parse_circle(radius, unit)?);
        } else if is_search
            && is_box != Some(false)
            && let Some([width, height, unit]) = cursor.take_option_values("bybox")
        {
            self.extent = Some(parse_box(width, height, unit)?);
        } else if is_search
            && self.allows_polygon
            && let Some(count) = cursor.take_option("bypolygon")
        {
            let coordinate_count = count.parse_count(3, Error::SYNTAX)?.saturating_mul(2);
            self.set_polygon(cursor.next_args(coordinate_count).ok_or(Error::SYNTAX)?)?;
        } else if let Some(count) = cursor.take_option("count") {
            count.parse_integer()?;
            self.count = Some(count.parse_count(1, Error::new("ERR COUNT must be > 0"))?);
        } else if syntax.has_store_options()
            && let Some(key) = cursor.take_option("store")
        {
            self.destination = Some(key);
            self.stores_distance = false;
        } else if syntax.has_store_options()
            && let Some(key) = cursor.take_option("storedist")
        {
            self.destination = Some(key);
            self.stores_distance = true;
        } else {
            self.parse_flag(syntax, cursor.next_value()?)?;
        }
        Ok(())
    }

    fn set_polygon(&mut self, coordinates: Args<'_>) -> Result<(), Error> {
        let vertices = coordinates.chunks(2).map(|pair| parse_point(&pair[0], &pair[1]));
        let polygon = Polygon { vertices: vertices.collect::<Result<_, _>>()? };
        self.center = polygon.compute_centre();
        self.from_point = true;
        self.extent = Some((polygon.compute_enclosing_circle(self.center), 1.0));
        self.polygon = Some(polygon);
        Ok(())
    }

    fn parse_flag(&mut self, syntax: QuerySyntax, flag: &Key) -> Result<(), Error> {
        match flag {
            _ if flag.matches_keyword("withdist") => self.with_distance = true,
            _ if flag.matches_keyword("withhash") => self.with_hash = true,
            _ if flag.matches_keyword("withcoord") => self.with_coordinates = true,
            _ if flag.matches_keyword("any") => self.any = true,
            _ if flag.matches_keyword("asc") => self.order = Some(Direction::Ascending),
            _ if flag.matches_keyword("desc") => self.order = Some(Direction::Descending),
            _ if flag.matches_keyword("storedist") && syntax == QuerySyntax::SearchStore => {
                self.stores_distance = true
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn validate(&self, syntax: QuerySyntax, command: &[u8]) -> Result<(), Error> {
        let exactly_one_error = |option_names: &[u8]| {
            Error::from_parts(&[
                b"ERR exactly one of ",
                option_names,
                b" can be specified for ",
                command,
            ])
        };
        if self.destination.is_some() && self.extra_field_count() > 0 {
            let subject =
                if syntax.is_search() { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(format!(
                "ERR {subject} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )
            .into())
        } else if syntax.is_search() && !self.from_member && !self.from_point {
            Err(exactly_one_error(b"FROMMEMBER or FROMLONLAT"))
        } else if syntax.is_search() && self.extent.is_none() {
            Err(exactly_one_error(b"BYRADIUS and BYBOX"))
        } else if self.any && self.count.is_none() {
            Err(Error::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }
}

pub(crate) fn parse_point(longitude: &Key, latitude: &Key) -> Result<Point, Error> {
    let longitude = longitude.parse_double()?;
    let latitude = latitude.parse_double()?;
    let point = Point { longitude, latitude };
    if !point.is_valid() {
        return Err(
            format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into()
        );
    }
    Ok(point)
}

/// Parses a unit and returns its length in meters.
pub(crate) fn parse_unit(unit: &Key) -> Result<f64, Error> {
    [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)]
        .into_iter()
        .find_map(|(name, meters)| unit.matches_keyword(name).then_some(meters))
        .ok_or(Error::new("ERR unsupported unit provided. please use M, KM, FT, MI"))
}

fn parse_circle(radius: &Key, unit: &Key) -> Result<(Shape, f64), Error> {
    let radius = parse_double(radius).ok_or(Error::new("ERR need numeric radius"))?;
    if radius < 0.0 {
        return Err(Error::new("ERR radius cannot be negative"));
    }
    Ok((Shape::Circle { radius }, parse_unit(unit)?))
}

fn parse_box(width: &Key, height: &Key, unit: &Key) -> Result<(Shape, f64), Error> {
    let width = parse_double(width).ok_or(Error::new("ERR need numeric width"))?;
    let height = parse_double(height).ok_or(Error::new("ERR need numeric height"))?;
    if width < 0.0 || height < 0.0 {
        return Err(Error::new("ERR height or width cannot be negative"));
    }
    Ok((Shape::Box { width, height }, parse_unit(unit)?))
}

fn lookup_position(member: &Key, zset: Option<&Zset>) -> Result<Point, Error> {
    let Some(zset) = zset else { return Ok(Point::default()) };
    let item = zset.get(member).ok_or(Error::new("ERR could not decode requested zset member"))?;
    Ok(Point::from_score(item.score()))
}
