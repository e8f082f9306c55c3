//! The names and values of INFO's fields. Most are plain text or integers, for which `std::fmt`
//! costs several times as much as appending them.

use std::borrow::Cow;
use std::fmt::{Arguments, NumBuffer, Write};

pub(super) trait InfoText {
    fn append_to(&self, report: &mut String);
}

/// Replaces CR and LF from offset `start` on. A path or an error code must not be able to start a
/// line of its own.
#[cold]
fn replace_line_breaks(report: &mut String, start: usize) {
    let text = report.split_off(start);
    *report += &text.replace(['\r', '\n'], " ");
}

#[inline(always)]
fn has_line_break(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | (byte == b'\r') | (byte == b'\n'))
}

impl InfoText for str {
    #[inline(always)]
    fn append_to(&self, report: &mut String) {
        report.push_str(self);
        if has_line_break(self) {
            replace_line_breaks(report, report.len() - self.len());
        }
    }
}

impl InfoText for Arguments<'_> {
    fn append_to(&self, report: &mut String) {
        let start = report.len();
        _ = report.write_fmt(*self);
        if has_line_break(&report[start..]) {
            replace_line_breaks(report, start);
        }
    }
}

impl<T: InfoText + ?Sized> InfoText for &T {
    #[inline(always)]
    fn append_to(&self, report: &mut String) {
        (**self).append_to(report);
    }
}

macro_rules! implement_for_displayed {
    ($($type:ty),*) => {$(
        impl InfoText for $type {
            fn append_to(&self, report: &mut String) {
                format_args!("{self}").append_to(report);
            }
        }
    )*};
}

macro_rules! implement_for_integers {
    ($($type:ty),*) => {$(
        impl InfoText for $type {
            fn append_to(&self, report: &mut String) {
                match *self {
                    digit @ 0..10 => report.push(char::from(b'0' + digit as u8)),
                    number => report.push_str(number.format_into(&mut NumBuffer::new())),
                }
            }
        }
    )*};
}

implement_for_displayed!(String, Cow<'_, str>, std::path::Display<'_>);
implement_for_integers!(u8, u16, u32, u64, usize, i32, i64);
