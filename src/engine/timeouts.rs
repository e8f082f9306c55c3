//! Parsing of a blocking command's timeout into a deadline on the monotonic clock. `None` means no
//! timeout.

use super::CommandContext;
use crate::resp::{Arg, Error};
use crate::structures::dict::Key;
use crate::text::{LongDouble, parse_double};

impl CommandContext<'_> {
    /// Parses a `timeout` in seconds, as for BLPOP, and returns its deadline.
    pub(crate) fn parse_timeout_seconds(&self, timeout: &Key) -> Result<Option<i64>, Error> {
        // Redis parses a long double, whose range is wider. Rust parses values outside the range of
        // a double as zero or infinity.
        let parse_long_double =
            || LongDouble::parse(timeout).and(str::from_utf8(timeout).ok()?.parse().ok());
        let seconds = parse_double(timeout)
            .or_else(parse_long_double)
            .ok_or(Error::new("ERR timeout is not a float or out of range"))?;
        // A timeout such as 0.001 is not exact, and must not round up to 2 ms or down to none.
        let milliseconds = seconds * 1000.0;
        let nearest = milliseconds.round();
        let rounded_ms = if nearest != 0.0 && (milliseconds - nearest).abs() < 1e-6 {
            nearest
        } else {
            milliseconds.ceil()
        };
        self.compute_deadline(rounded_ms as i64)
    }

    /// Parses a `timeout` in milliseconds, as for XREAD, and returns its deadline.
    pub(crate) fn parse_timeout_ms(&self, timeout: &Key) -> Result<Option<i64>, Error> {
        let error = Error::new("ERR timeout is not an integer or out of range");
        self.compute_deadline(timeout.parse_integer().map_err(|_| error)?)
    }

    fn compute_deadline(&self, milliseconds: i64) -> Result<Option<i64>, Error> {
        match milliseconds {
            ..0 => Err(Error::new("ERR timeout is negative")),
            0 => Ok(None),
            // Redis's limit, which follows from its deadlines being Unix times.
            _ if self.keys.now_ms().checked_add(milliseconds).is_none() => {
                Err(Error::new("ERR timeout is out of range"))
            }
            _ => Ok(Some(self.state.clock.monotonic_ms().saturating_add(milliseconds))),
        }
    }
}
