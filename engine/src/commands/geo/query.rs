//! The arguments of the search commands.

use super::area::{Area, Shape};
use super::places::locate;
use super::polygon::Polygon;
use super::sphere::Point;
use super::{parse_point, parse_unit};
use crate::types::SortedSet;
use crate::types::sorted_set::Direction;
use crate::{Args, Error, Key};

/// Which command's arguments a query has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The GEORADIUS family.
    Radius {
        by_member: bool,
        may_store: bool,
    },
    Search,
    SearchStore,
}

/// What the reply shows beside each name.
#[derive(Clone, Copy, Default)]
pub struct Details {
    pub distance: bool,
    pub geohash: bool,
    pub point: bool,
}

impl Details {
    pub fn count(self) -> usize {
        [self.distance, self.geohash, self.point].into_iter().map(usize::from).sum()
    }
}

#[derive(Clone, Copy)]
enum Centre {
    At(Point),
    /// There is no point if the source key is missing.
    Member(Option<Point>),
}

#[derive(Default)]
pub struct Query<'a> {
    centre: Option<Centre>,
    shape: Option<Shape>,
    /// It stands in for both the centre and the shape.
    pub polygon: Option<Polygon>,
    pub unit_m: f64,
    pub details: Details,
    /// The order of distances.
    pub order: Option<Direction>,
    pub count: Option<usize>,
    /// Whether to stop at `count` hits, be they the nearest or not.
    pub any: bool,
    pub destination: Option<Key<'a>>,
    pub stores_distances: bool,
}

impl<'a> Query<'a> {
    /// Takes the arguments after the source key, whose value is `set`.
    pub fn parse(
        mut args: Args<'a>,
        form: Form,
        destination: Option<Key<'a>>,
        set: Option<&SortedSet>,
    ) -> Result<Self, Error> {
        let mut query = Self { destination, ..Self::default() };
        match form {
            // Without a member to start from, Redis does not look at the radius or its unit.
            Form::Radius { by_member: true, .. } if set.is_none() => _ = args.nth(2),
            Form::Radius { by_member, .. } => {
                query.parse_centre(&mut args, by_member, set)?;
                query.parse_circle(&mut args)?;
            }
            Form::Search | Form::SearchStore => {}
        }
        while !args.is_done() {
            if !query.parse_output(&mut args, form)? && !query.parse_area(&mut args, form, set)? {
                return Err(Error::SYNTAX);
            }
        }
        query.check(form, args.request().word(0))?;
        if query.count.is_some() && !query.any {
            query.order.get_or_insert(Direction::Rising);
        }
        Ok(query)
    }

    /// There is always one if the source key exists, unless there is a polygon.
    pub fn area(&self) -> Option<Area> {
        let (Centre::At(centre) | Centre::Member(Some(centre))) = self.centre? else { return None };
        Some(Area { centre, shape: self.shape? })
    }

    /// Takes one option about the result, and returns whether there was one.
    fn parse_output(&mut self, args: &mut Args<'a>, form: Form) -> Result<bool, Error> {
        if args.keyword("WITHDIST") {
            self.details.distance = true;
        } else if args.keyword("WITHHASH") {
            self.details.geohash = true;
        } else if args.keyword("WITHCOORD") {
            self.details.point = true;
        } else if let Some(order) =
            args.choice(&[("ASC", Direction::Rising), ("DESC", Direction::Falling)])
        {
            self.order = Some(order);
        } else if args.keyword("ANY") {
            self.any = true;
        } else if args.keyword("COUNT") {
            let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
            self.count = Some(count.ok_or(Error::fixed("ERR COUNT must be > 0"))?);
        } else if form == Form::SearchStore && args.keyword("STOREDIST") {
            self.stores_distances = true;
        } else if matches!(form, Form::Radius { may_store: true, .. })
            && let Some(distances) = args.choice(&[("STORE", false), ("STOREDIST", true)])
        {
            (self.destination, self.stores_distances) = (Some(args.key()?), distances);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Takes one of GEOSEARCH's options about the area, and returns whether there was one. Each may
    /// be repeated, but excludes its alternative.
    fn parse_area(
        &mut self,
        args: &mut Args,
        form: Form,
        set: Option<&SortedSet>,
    ) -> Result<bool, Error> {
        let is_search = !matches!(form, Form::Radius { .. });
        let has_round_parts = self.centre.is_some() || self.shape.is_some();
        if is_search && !has_round_parts && args.len() > 2 && args.keyword("BYPOLYGON") {
            self.polygon = Some(Polygon::parse(args)?);
            self.unit_m = 1.0;
            return Ok(true);
        }
        let is_open = is_search && self.polygon.is_none();
        let mut option = |keyword, operands, excluded: bool| {
            is_open && !excluded && args.len() > operands && args.keyword(keyword)
        };
        if option("FROMMEMBER", 1, matches!(self.centre, Some(Centre::At(_)))) {
            self.parse_centre(args, true, set)?;
        } else if option("FROMLONLAT", 2, matches!(self.centre, Some(Centre::Member(_)))) {
            self.parse_centre(args, false, set)?;
        } else if option("BYRADIUS", 2, matches!(self.shape, Some(Shape::Box { .. }))) {
            self.parse_circle(args)?;
        } else if option("BYBOX", 3, matches!(self.shape, Some(Shape::Circle { .. }))) {
            self.parse_box(args)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn parse_centre(
        &mut self,
        args: &mut Args,
        by_member: bool,
        set: Option<&SortedSet>,
    ) -> Result<(), Error> {
        self.centre = Some(if by_member {
            let point = locate(set, args.bytes()?);
            if point.is_none() && set.is_some() {
                return Err(Error::fixed("ERR could not decode requested zset member"));
            }
            Centre::Member(point)
        } else {
            Centre::At(parse_point(args)?)
        });
        Ok(())
    }

    fn parse_circle(&mut self, args: &mut Args) -> Result<(), Error> {
        let radius = parse_length(args, "radius")?;
        if radius < 0.0 {
            return Err(Error::fixed("ERR radius cannot be negative"));
        }
        self.unit_m = parse_unit(args)?;
        self.shape = Some(Shape::Circle { radius_m: radius * self.unit_m });
        Ok(())
    }

    fn parse_box(&mut self, args: &mut Args) -> Result<(), Error> {
        let (width, height) = (parse_length(args, "width")?, parse_length(args, "height")?);
        if width < 0.0 || height < 0.0 {
            return Err(Error::fixed("ERR height or width cannot be negative"));
        }
        self.unit_m = parse_unit(args)?;
        let [half_width_m, half_height_m] = [width, height].map(|side| side * self.unit_m / 2.0);
        self.shape = Some(Shape::Box { half_width_m, half_height_m });
        Ok(())
    }

    /// Checks the options against each other. `name` is the command's, as the client spelled it.
    fn check(&self, form: Form, name: &[u8]) -> Result<(), Error> {
        let is_search = !matches!(form, Form::Radius { .. });
        let needs_round_parts = is_search && self.polygon.is_none();
        let missing = |options: &str| {
            Error::quoting(&format!("ERR exactly one of {options} can be specified for "), name, "")
        };
        if self.destination.is_some() && self.details.count() > 0 {
            let subject = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(Error::new(format_args!(
                "{subject} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )))
        } else if needs_round_parts && self.centre.is_none() {
            Err(missing("FROMMEMBER or FROMLONLAT"))
        } else if needs_round_parts && self.shape.is_none() {
            Err(missing("BYRADIUS and BYBOX"))
        } else if self.any && self.count.is_none() {
            Err(Error::fixed("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }
}

/// Takes a length, and turns -0 into 0.
fn parse_length(args: &mut Args, name: &str) -> Result<f64, Error> {
    args.float()
        .map(|length| length + 0.0)
        .map_err(|_| Error::new(format_args!("need numeric {name}")))
}
