//! The adjustment by which Linux chooses a process to kill when memory runs out.

use std::sync::OnceLock;
use std::{fs, io};

use super::files::add_path_context;

const PATH: &str = "/proc/self/oom_score_adj";

/// The adjustment that the process had before it first changed it.
static INITIAL: OnceLock<i32> = OnceLock::new();

pub(crate) enum Adjustment {
    Initial,
    /// Added to the initial adjustment.
    Relative(i32),
    Absolute(i32),
}

pub(crate) fn set_adjustment(adjustment: Adjustment) -> io::Result<()> {
    let initial = match (INITIAL.get(), &adjustment) {
        (Some(&initial), _) => initial,
        (None, Adjustment::Initial) => return Ok(()),
        (None, _) => {
            let text = fs::read_to_string(PATH).map_err(add_path_context(PATH.as_ref()))?;
            let initial = text.trim().parse().map_err(io::Error::other)?;
            *INITIAL.get_or_init(|| initial)
        }
    };
    let score = match adjustment {
        Adjustment::Initial => initial,
        Adjustment::Relative(difference) => initial + difference,
        Adjustment::Absolute(score) => score,
    };
    fs::write(PATH, score.clamp(-1000, 1000).to_string()).map_err(add_path_context(PATH.as_ref()))
}
