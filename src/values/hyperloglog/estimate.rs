//! Cardinality estimation, by the improved estimator in Otmar Ertl's "New cardinality estimation
//! algorithms for HyperLogLog sketches".
//!
//! The cardinality is inversely proportional to the sum of 2^-register. Registers that are zero or
//! saturated carry less information than the others, and each kind gets a correction.

use super::{PATTERN_BITS, REGISTER_COUNT};

/// 1 / (2 ln 2).
const ALPHA: f64 = std::f64::consts::LOG2_E / 2.0;

/// The weight of an empty register. Weights are integers so that vectors can add them exactly.
const UNIT: u64 = 1 << PATTERN_BITS;

const SATURATED: u8 = PATTERN_BITS as u8 + 1;

/// The statistics of the registers that the estimator needs.
#[derive(Default)]
pub(crate) struct RegisterStats {
    /// The sum of `UNIT >> register`, modulo 2^64.
    weight: u64,
    empty: usize,
    saturated: usize,
}

impl RegisterStats {
    #[inline]
    pub fn add(&mut self, value: u8, registers: usize) {
        self.weight = self.weight.wrapping_add((UNIT >> value).wrapping_mul(registers as u64));
        self.empty += registers * usize::from(value == 0);
        self.saturated += registers * usize::from(value == SATURATED);
    }

    /// Adds a block of registers. They are nearly always low enough for their weights to be summed
    /// in 32 bits, of which a vector holds twice as many.
    #[inline(always)]
    pub(crate) fn add_block(&mut self, values: &[u8; 128]) {
        const MAX_FAST_VALUE: u8 = 24;
        if values.iter().fold(0, |max, &value| value.max(max)) > MAX_FAST_VALUE {
            for &value in values {
                self.add(value, 1);
            }
            return;
        }
        let sum: u32 = values.iter().map(|&value| 1 << MAX_FAST_VALUE >> (value & 31)).sum();
        self.weight = self.weight.wrapping_add(u64::from(sum) * (UNIT >> MAX_FAST_VALUE));
        self.empty += usize::from(values.iter().map(|&value| u8::from(value == 0)).sum::<u8>());
    }

    pub(crate) fn estimate_cardinality(&self) -> u64 {
        let registers = REGISTER_COUNT as f64;
        let nonzero_weight = self.weight.wrapping_sub(UNIT.wrapping_mul(self.empty as u64));
        let high = registers * tau((registers - self.saturated as f64) / registers);
        let low = registers * sigma(self.empty as f64 / registers);
        let sum = (high + nonzero_weight as f64) / UNIT as f64 + low;
        // Only crafted registers give a count that overlaps the header's stale bit.
        ((ALPHA * registers * registers / sum).round() as i64) as u64
    }
}

/// The correction for a `fraction` of empty registers: x + x² + 2x⁴ + 4x⁸ + ...
fn sigma(fraction: f64) -> f64 {
    if fraction == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut factor) = (fraction, 0.5);
    sum_series(fraction, || {
        power *= power;
        factor *= 2.0;
        power * factor
    })
}

/// The correction for a `fraction` of registers that are not saturated.
fn tau(fraction: f64) -> f64 {
    if fraction == 0.0 {
        return 0.0;
    }
    let (mut root, mut factor) = (fraction, 1.0);
    let sum = sum_series(1.0 - fraction, || {
        root = root.sqrt();
        factor /= 2.0;
        -(1.0 - root).powi(2) * factor
    });
    sum / 3.0
}

/// Adds terms until they no longer change the sum.
fn sum_series(mut sum: f64, mut term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
