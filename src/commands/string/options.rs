//! The options of SET, of which GETEX and MSETEX accept a subset.

use super::condition::{Comparison, Condition};
use crate::commands::expiry::TimeFormat;
use crate::commands::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SetCommandKind {
    Set,
    Getex,
    Msetex,
    /// From an AOF or a primary. Redis propagates `EX 1 EX 2` as `EX 1 PXAT t`, so the last wins.
    ReplayedMsetex,
}

#[derive(Clone, Copy)]
pub(crate) enum ExpireOption<'a> {
    KeepTtl,
    Persist,
    Expire(TimeFormat, &'a Key<'a>),
}

impl<'a> ExpireOption<'a> {
    /// If `option` is EX, PX, EXAT or PXAT, consumes its time from the front of `options`.
    #[inline]
    pub fn parse(option: &Key, options: &mut ArgCursor<'a>) -> Option<Self> {
        let format = TimeFormat::from_option(option)?;
        Some(Self::Expire(format, options.next_arg()?))
    }

    fn is_same_option(self, other: Self) -> bool {
        match (self, other) {
            (Self::Expire(format, _), Self::Expire(other, _)) => format == other,
            _ => std::mem::discriminant(&self) == std::mem::discriminant(&other),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SetOptions<'a> {
    /// NX is `Some(false)` and XX is `Some(true)`.
    pub(crate) must_exist: Option<bool>,
    pub condition: Option<Condition<'a>>,
    pub get: bool,
    pub(crate) expire_option: Option<ExpireOption<'a>>,
}

impl<'a> SetOptions<'a> {
    /// An option may be repeated, but not contradicted.
    #[inline(always)]
    pub fn parse(args: Args<'a>, command_kind: SetCommandKind) -> Result<Self, Error> {
        let mut options = ArgCursor::new(args);
        let mut parsed = Self::default();
        while let Some(option) = options.next_arg() {
            let expire_option = ExpireOption::parse(option, &mut options)
                .or_else(|| {
                    (option.matches_keyword("keepttl") && command_kind != SetCommandKind::Getex)
                        .then_some(ExpireOption::KeepTtl)
                })
                .or_else(|| {
                    (option.matches_keyword("persist") && command_kind == SetCommandKind::Getex)
                        .then_some(ExpireOption::Persist)
                });
            let is_valid = if let Some(expire_option) = expire_option {
                parsed.expire_option.replace(expire_option).is_none_or(|previous| {
                    previous.is_same_option(expire_option)
                        || command_kind == SetCommandKind::ReplayedMsetex
                })
            } else if command_kind != SetCommandKind::Getex
                && (option.matches_keyword("nx") || option.matches_keyword("xx"))
            {
                parsed
                    .must_exist
                    .replace(option.matches_keyword("xx"))
                    .is_none_or(|previous| previous == option.matches_keyword("xx"))
            } else if command_kind != SetCommandKind::Set {
                false
            } else if let Some(comparison) = Comparison::from_option(option)
                && let Some(operand) = options.next_arg()
            {
                let previous = parsed.condition.replace(Condition { comparison, operand });
                parsed.must_exist.is_none()
                    && previous.is_none_or(|previous| previous.comparison == comparison)
            } else {
                parsed.get = true;
                option.matches_keyword("get")
            };
            if !is_valid {
                return Err(Error::SYNTAX);
            }
        }
        Ok(parsed)
    }

    #[inline(always)]
    pub(crate) fn parse_expire_ms(
        &self,
        cx: &CommandContext<'_>,
        command: &[u8],
    ) -> Result<Option<i64>, Error> {
        let Some(ExpireOption::Expire(format, time)) = self.expire_option else { return Ok(None) };
        format.parse_expire_ms(time, cx.keys.now_ms(), command).map(Some)
    }

    #[inline]
    pub(crate) fn keeps_ttl(&self) -> bool {
        matches!(self.expire_option, Some(ExpireOption::KeepTtl))
    }
}
