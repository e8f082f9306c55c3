//! Commands that run in slices, and the key locks that keep them atomic.

mod busy_script;
mod collections;
mod commands;
mod comparison;
mod interactions;
mod isolation;
mod key_listing;
mod locks;
mod memory;
pub mod replica;
mod replica_transaction;
mod sorted;
mod streams;
mod strings;
mod whole_values;

pub use comparison::assert_slicing_changes_nothing;

use crate::session::Session;

/// A server on which every incremental command yields at each checkpoint. It has the sets `big` and
/// `other` of six members each, and the list `list` of the numbers 1 to 9.
fn start_sliced(options: &[&str]) -> Session {
    let mut session = Session::new(&[&["--incremental-threshold", "0"], options].concat());
    session.run("SADD big a b c d e f");
    session.run("SADD other d e f g h i");
    session.run("RPUSH list 1 2 3 4 5 6 7 8 9");
    session.are_slices_stopped = true;
    session
}

#[track_caller]
fn check_sliced_transcript(text: &str) {
    start_sliced(&[]).run_transcript(text);
}

/// The reply to `SMEMBERS big`.
const BIG: &str = r#"["a", "b", "c", "d", "e", "f"]"#;

/// Returns `command` followed by `prefix` with each of `numbers`.
pub fn append_words(command: &str, prefix: &str, numbers: std::ops::Range<usize>) -> String {
    numbers.fold(command.to_owned(), |line, number| format!("{line} {prefix}{number}"))
}
