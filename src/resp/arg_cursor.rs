//! Reads the options of a command from left to right.

use super::args::{Arg, Args};
use super::error::Error;
use crate::structures::dict::Key;

/// A method that does not match consumes nothing, so options can be tried one after another.
pub(crate) struct ArgCursor<'a> {
    rest: Args<'a>,
}

impl<'a> ArgCursor<'a> {
    #[inline]
    pub fn new(args: Args<'a>) -> Self {
        Self { rest: args }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn remaining(&self) -> Args<'a> {
        self.rest
    }

    #[inline]
    pub(crate) fn peek(&self) -> Option<&'a Key<'a>> {
        self.rest.first()
    }

    #[inline]
    pub(crate) fn next_arg(&mut self) -> Option<&'a Key<'a>> {
        self.rest.split_off_first()
    }

    /// Like [`next_arg`](Self::next_arg), but a missing argument is a syntax error.
    #[inline]
    pub(crate) fn next_value(&mut self) -> Result<&'a Key<'a>, Error> {
        self.next_arg().ok_or(Error::SYNTAX)
    }

    #[inline]
    pub(crate) fn next_args(&mut self, count: usize) -> Option<Args<'a>> {
        self.rest.split_off(..count)
    }

    /// Consumes the next argument if it is `keyword`.
    #[inline]
    pub(crate) fn take_keyword(&mut self, keyword: &str) -> bool {
        self.take_option_values::<0>(keyword).is_some()
    }

    /// Consumes `keyword` and its value. As in Redis, a keyword that lacks its value is no match.
    #[inline]
    pub(crate) fn take_option(&mut self, keyword: &str) -> Option<&'a Key<'a>> {
        self.take_option_values(keyword).map(|[value]| value)
    }

    /// Like [`take_option`](Self::take_option), for an option with `N` values.
    #[inline]
    pub(crate) fn take_option_values<const N: usize>(
        &mut self,
        keyword: &str,
    ) -> Option<&'a [Key<'a>; N]> {
        let (name, after_name) = self.rest.split_first()?;
        let (values, rest) = after_name.split_first_chunk()?;
        if !name.matches_keyword(keyword) {
            return None;
        }
        self.rest = rest;
        Some(values)
    }
}
