//! INCREX: a counter with bounds and an expiry, as a rate limiter needs.

use super::counter::{INCRBY_EVENT, INCRBYFLOAT_EVENT, read_float, read_integer};
use super::options::ExpireOption;
use crate::commands::prelude::*;
use crate::keyspace::WriteGuard;
use crate::text::{LongDouble, LongDoubleBuffer};

#[derive(Default)]
struct IncrexOptions<'a> {
    increment: Option<&'a Key<'a>>,
    is_float: bool,
    lower_bound: Option<&'a Key<'a>>,
    upper_bound: Option<&'a Key<'a>>,
    saturate: bool,
    expire_option: Option<ExpireOption<'a>>,
    /// ENX: set the expire time only if the key has none.
    only_if_no_ttl: bool,
    is_malformed: bool,
}

impl<'a> IncrexOptions<'a> {
    /// Parses up to the first invalid option. Unlike SET, INCREX rejects a repeated option.
    fn parse(args: Args<'a>) -> Self {
        let mut options = ArgCursor::new(args);
        let mut parsed = Self::default();
        while let Some(option) = options.next_arg() {
            let expire_option = ExpireOption::parse(option, &mut options)
                .or(option.matches_keyword("persist").then_some(ExpireOption::Persist));
            let mut take_value = |target: &mut Option<_>| {
                options.next_arg().is_some_and(|arg| target.replace(arg).is_none())
            };
            let is_new = match option {
                _ if expire_option.is_some() => {
                    std::mem::replace(&mut parsed.expire_option, expire_option).is_none()
                }
                _ if option.matches_keyword("byint") || option.matches_keyword("byfloat") => {
                    let is_new = parsed.increment.is_none() && take_value(&mut parsed.increment);
                    parsed.is_float |= is_new && option.matches_keyword("byfloat");
                    is_new
                }
                _ if option.matches_keyword("lbound") => take_value(&mut parsed.lower_bound),
                _ if option.matches_keyword("ubound") => take_value(&mut parsed.upper_bound),
                _ if option.matches_keyword("saturate") => {
                    !std::mem::replace(&mut parsed.saturate, true)
                }
                _ if option.matches_keyword("enx") => {
                    !std::mem::replace(&mut parsed.only_if_no_ttl, true)
                }
                _ => false,
            };
            if !is_new
                || parsed.only_if_no_ttl
                    && matches!(parsed.expire_option, Some(ExpireOption::Persist))
            {
                return Self { is_malformed: true, ..parsed };
            }
        }
        parsed
    }
}

/// The operations that INCREX needs on integers and floats.
trait Number: Copy + PartialOrd {
    const TYPE_DESCRIPTION: &str;
    const EVENT: Event;
    /// The widest bounds, as text.
    const DEFAULT_BOUNDS: [&str; 2];
    fn parse(text: &[u8]) -> Option<Self>;
    fn read_stored(write: &WriteGuard<'_>) -> Result<Self, Error>;
    fn try_add(self, other: Self) -> Option<Self>;
    fn try_sub(self, other: Self) -> Option<Self>;
    fn with_int_or_bytes<R>(self, callback: impl FnOnce(IntOrBytes<'_>) -> R) -> R;
}

impl Number for i64 {
    const TYPE_DESCRIPTION: &str = "an integer or out of range";
    const EVENT: Event = INCRBY_EVENT;
    const DEFAULT_BOUNDS: [&str; 2] = ["-9223372036854775808", "9223372036854775807"];

    fn parse(text: &[u8]) -> Option<Self> {
        text.parse_integer().ok()
    }

    fn read_stored(write: &WriteGuard<'_>) -> Result<Self, Error> {
        read_integer(write)
    }

    fn try_add(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn try_sub(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_int_or_bytes<R>(self, callback: impl FnOnce(IntOrBytes<'_>) -> R) -> R {
        callback(IntOrBytes::Int(self))
    }
}

impl Number for LongDouble {
    const TYPE_DESCRIPTION: &str = "a valid float";
    const EVENT: Event = INCRBYFLOAT_EVENT;
    const DEFAULT_BOUNDS: [&str; 2] = ["-0xffffffffffffffffp16320", "0xffffffffffffffffp16320"];

    fn parse(text: &[u8]) -> Option<Self> {
        LongDouble::parse(text)
    }

    fn read_stored(write: &WriteGuard<'_>) -> Result<Self, Error> {
        Some(read_float(write)?)
            .filter(|value| value.is_finite())
            .ok_or(Error::new("ERR value cannot be Infinity"))
    }

    fn try_add(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn try_sub(self, other: Self) -> Option<Self> {
        self.try_add(-other)
    }

    fn with_int_or_bytes<R>(self, callback: impl FnOnce(IntOrBytes<'_>) -> R) -> R {
        callback(IntOrBytes::Bytes(self.format(&mut LongDoubleBuffer::new())))
    }
}

pub(crate) fn increx(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let options = IncrexOptions::parse(&args[2..]);
    if options.is_float {
        increment_bounded::<LongDouble>(cx, &args[1], options)
    } else {
        increment_bounded::<i64>(cx, &args[1], options)
    }
}

fn increment_bounded<N: Number>(
    cx: &mut CommandContext<'_>,
    key: &Key,
    options: IncrexOptions<'_>,
) -> CommandResult {
    let parse_number = |arg: Option<&Key>, default: &str, name: &str| {
        N::parse(arg.map_or(default.as_bytes(), |arg| arg))
            .ok_or_else(|| Error::from(format!("ERR {name} is not {}", N::TYPE_DESCRIPTION)))
    };
    let zero = parse_number(None, "0", "")?;
    let increment = parse_number(options.increment, "1", "Increment")?;
    zero.try_add(increment).ok_or(Error::new("ERR BYFLOAT increment cannot be Infinity"))?;
    if options.is_malformed {
        return Err(Error::SYNTAX);
    }
    let lower = parse_number(options.lower_bound, N::DEFAULT_BOUNDS[0], "LBOUND")?;
    let upper = parse_number(options.upper_bound, N::DEFAULT_BOUNDS[1], "UBOUND")?;
    if lower > upper {
        return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
    }
    let expire_ms = match options.expire_option {
        Some(ExpireOption::Expire(format, time)) => {
            Some(format.parse_expire_ms(time, cx.keys.now_ms(), b"increx")?)
        }
        _ => None,
    };
    if options.only_if_no_ttl && expire_ms.is_none() {
        return Err(Error::new("ERR ENX flag requires an expiration"));
    }
    let is_expired = expire_ms.is_some_and(|expire_ms| cx.keys.is_already_expired(expire_ms));
    let mut write = cx.keys.lookup_write(key);
    let old = N::read_stored(&write)?;
    let new = match old.try_add(increment) {
        Some(sum) if lower <= sum && sum <= upper => Some(sum),
        _ if !options.saturate => None,
        Some(sum) => Some(if sum < lower { lower } else { upper }),
        None => Some(if increment < zero { lower } else { upper }),
    };
    let overflow_message = if options.is_float {
        "ERR applied increment would be Infinity"
    } else {
        "ERR applied increment would overflow"
    };
    let applied =
        new.map_or(Some(zero), |new| new.try_sub(old)).ok_or(Error::new(overflow_message))?;
    cx.reply.add_array_len(2);
    for number in [new.unwrap_or(old), applied] {
        number.with_int_or_bytes(|element| match element {
            IntOrBytes::Int(number) => cx.reply.add_integer(number),
            IntOrBytes::Bytes(text) => cx.reply.add_formatted_double(text),
        });
    }
    let Some(new) = new else { return Ok(Replied) };
    let old_expire_ms = write.expire_ms();
    let keeps_ttl =
        options.expire_option.is_none() || options.only_if_no_ttl && old_expire_ms.is_some();
    if is_expired && !keeps_ttl {
        if write.delete() {
            cx.state.propagator.propagate_as(&[b"DEL", key]);
        }
        return Ok(Replied);
    }
    new.with_int_or_bytes(|element| {
        write.update_string(element, if keeps_ttl { old_expire_ms } else { expire_ms });
        write.commit(N::EVENT);
        let mut value = IntBuffer::new();
        let mut time = IntBuffer::new();
        let value = element.to_bytes(&mut value);
        match expire_ms {
            _ if keeps_ttl => cx.state.propagator.propagate_as(&[b"SET", key, value, b"KEEPTTL"]),
            Some(expire_ms) => cx.state.propagator.propagate_as(&[
                b"SET",
                key,
                value,
                b"PXAT",
                expire_ms.format_into(&mut time).as_bytes(),
            ]),
            None => cx.state.propagator.propagate_as(&[b"SET", key, value]),
        }
    });
    if !keeps_ttl && expire_ms.or(old_expire_ms).is_some() {
        write.record_event(if expire_ms.is_some() { Event::EXPIRE } else { Event::PERSIST });
    }
    Ok(Replied)
}
