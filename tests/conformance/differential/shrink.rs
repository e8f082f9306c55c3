//! Shrinks a failing round to a minimal list of commands.

use std::time::{Duration, Instant};

use super::Step;
use super::generate::is_comparable;
use super::pair::Difference;

const SHRINK_TIMEOUT: Duration = Duration::from_secs(5);
/// A command with more words than this is worth shortening.
const LONG_COMMAND_LEN: usize = 12;

/// Drops ever smaller runs of steps, then the ends of long commands, while `compare` still finds
/// a difference.
pub fn shrink(
    mut best: Difference,
    mut compare: impl FnMut(&[Step]) -> Option<Difference>,
) -> Difference {
    let deadline = Instant::now() + SHRINK_TIMEOUT;
    let mut improve = |best: &mut Difference, steps: Vec<Step>| {
        let worth_trying = Instant::now() < deadline && steps.iter().flatten().all(is_comparable);
        worth_trying && compare(&steps).map(|smaller| *best = smaller).is_some()
    };
    for run in iter_halved_lengths(best.steps.len()).chain([1]) {
        let mut start = 0;
        while start + run <= best.steps.len() && run < best.steps.len() {
            let steps = [&best.steps[..start], &best.steps[start + run..]].concat();
            if !improve(&mut best, steps) {
                start += run;
            }
        }
    }
    for index in 0..best.steps.len() {
        // Arguments are removed in pairs, which keeps fields with their values.
        for removed_count in iter_halved_lengths(512).map(|pairs| pairs * 2) {
            while let Some([command]) = best.steps.get(index).map(Vec::as_slice)
                && command.len() > LONG_COMMAND_LEN.max(removed_count + 2)
            {
                let mut steps = best.steps.clone();
                steps[index][0].truncate(command.len() - removed_count);
                if !improve(&mut best, steps) {
                    break;
                }
            }
        }
    }
    best
}

fn iter_halved_lengths(length: usize) -> impl Iterator<Item = usize> {
    (1..usize::BITS).map(move |shift| length >> shift).take_while(|&half| half > 0)
}
