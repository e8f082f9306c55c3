//! The formats and conditions of an expire time argument, shared by many commands.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeFormat {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl TimeFormat {
    /// Parses EX, PX, EXAT or PXAT.
    #[inline]
    pub(crate) fn from_option(option: &Key) -> Option<Self> {
        let names = [
            ("ex", Self::Seconds),
            ("px", Self::Milliseconds),
            ("exat", Self::UnixSeconds),
            ("pxat", Self::UnixMilliseconds),
        ];
        names.into_iter().find(|(name, _)| option.matches_keyword(name)).map(|(_, format)| format)
    }

    pub(crate) fn is_in_seconds(self) -> bool {
        matches!(self, Self::Seconds | Self::UnixSeconds)
    }

    fn base_time_ms(self, now_ms: i64) -> i64 {
        if matches!(self, Self::Seconds | Self::Milliseconds) { now_ms } else { 0 }
    }

    /// Converts `time` to an expire time in Unix milliseconds. Returns `None` on overflow.
    #[inline]
    pub(crate) fn to_expire_ms(self, time: i64, now_ms: i64) -> Option<i64> {
        time.checked_mul(if self.is_in_seconds() { 1000 } else { 1 })?
            .checked_add(self.base_time_ms(now_ms))
    }

    /// Parses `time`, which must be positive. `command` is used in the error message.
    #[inline]
    pub(crate) fn parse_expire_ms(
        self,
        time: &Key,
        now_ms: i64,
        command: &[u8],
    ) -> Result<i64, Error> {
        let time = time.parse_integer()?;
        match self.to_expire_ms(time, now_ms) {
            Some(expire_ms) if time > 0 => Ok(expire_ms),
            _ => Err(Error::invalid_expire_time(command)),
        }
    }

    /// Converts `expire_ms` to this format, for the replies of TTL, EXPIRETIME and their variants.
    pub(crate) fn convert_expire_ms(self, expire_ms: i64, now_ms: i64) -> i64 {
        let milliseconds = expire_ms.saturating_sub(self.base_time_ms(now_ms)).max(0);
        if self.is_in_seconds() {
            milliseconds / 1000 + i64::from(milliseconds % 1000 >= 500)
        } else {
            milliseconds
        }
    }
}

/// The condition under which a key's or a field's expire time is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExpireCondition {
    Nx,
    Xx,
    Gt,
    Lt,
}

impl ExpireCondition {
    pub(crate) fn from_option(option: &Key) -> Option<Self> {
        let conditions = [Self::Nx, Self::Xx, Self::Gt, Self::Lt];
        conditions.into_iter().find(|condition| option.matches_keyword(condition.name()))
    }

    pub fn name(self) -> &'static str {
        ["NX", "XX", "GT", "LT"][self as usize]
    }

    /// No expire time is treated as an infinite TTL.
    pub(crate) fn allows(self, old: Option<i64>, new: i64) -> bool {
        match self {
            Self::Nx => old.is_none(),
            Self::Xx => old.is_some(),
            Self::Gt => old.is_some_and(|old| new > old),
            Self::Lt => old.is_none_or(|old| new < old),
        }
    }
}
