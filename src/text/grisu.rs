//! The decimal digits of a double, by Florian Loitsch's Grisu2.
//!
//! Every number between the midpoints to a double's two neighbours parses to that double. Grisu2
//! scales that interval by a power of ten in 64-bit arithmetic, narrows it by the possible error,
//! and takes digits from its upper end until the remainder fits inside it.
//!
//! Current libraries use algorithms that always give the shortest form, while this one emits an
//! extra digit, or rounds the last differently, for about one double in 200. Redis uses it, so it
//! is required for identical replies.

use std::sync::OnceLock;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;

/// `digits` times ten to the `exponent`.
pub(super) struct Decimal {
    pub digits: u64,
    pub exponent: i32,
}

/// Converts `value`, which is finite and positive, to decimal.
pub(super) fn to_decimal(value: f64) -> Decimal {
    const LEADING_ONE: u64 = 1 << 52;
    let (significand, exponent) = match (value.to_bits() % LEADING_ONE, value.to_bits() >> 52) {
        (fraction, 0) => (fraction, -1074),
        (fraction, biased_exponent) => (fraction + LEADING_ONE, biased_exponent as i32 - 1075),
    };
    let shift = significand.leading_zeros();
    let (middle, half_gap) = (significand << shift, 1 << (shift - 1));
    // Below a power of two the neighbour is only half as far away.
    let gap_below = if significand == LEADING_ONE { half_gap / 2 } else { half_gap };

    let (power, factor, point) = choose_scale(exponent - shift as i32);
    let scale = |number: u64| ((u128::from(number) * u128::from(factor) + (1 << 63)) >> 64) as u64;
    let upper = scale(middle + half_gap) - 1;
    let mut width = upper - (scale(middle - gap_below) + 1);
    let mut distance = upper - scale(middle);

    // `upper` is `digits * unit + remainder`. Find the largest unit whose remainder is within
    // `width`.
    let (mut digits, mut unit, mut exponent) = (upper >> point, 1u64 << point, -power);
    let mut remainder = upper & (unit - 1);
    if remainder <= width {
        while digits >= 10 && remainder + digits % 10 * unit <= width {
            remainder += digits % 10 * unit;
            digits /= 10;
            unit *= 10;
            exponent += 1;
        }
    } else {
        while remainder >= width {
            remainder *= 10;
            width *= 10;
            distance *= 10;
            digits = digits * 10 + (remainder >> point);
            exponent -= 1;
            remainder &= unit - 1;
        }
    }
    // Step down from the upper end for as long as that comes closer to the value.
    while remainder < distance && width - remainder >= unit && distance - remainder > unit / 2 {
        digits -= 1;
        remainder += unit;
    }
    Decimal { digits, exponent }
}

/// For a 64-bit number times two to the `exponent`: a power of ten, its top 64 bits, and the
/// position of the binary point in the top half of their product, which is from 32 to 60.
fn choose_scale(exponent: i32) -> (i32, u64, i32) {
    const MIN_POWER: i32 = -348;
    const POWER_STEP: i32 = 8;
    static POWERS: [OnceLock<u128>; 87] = [const { OnceLock::new() }; 87];

    let estimate = (f64::from(-exponent - 87) * std::f64::consts::LOG10_2) as i32;
    let mut index = (estimate - MIN_POWER) / POWER_STEP;
    loop {
        let power = MIN_POWER + index * POWER_STEP;
        // An 80-bit float holds exactly that: a rounded 64-bit significand and an exponent.
        let bits = *POWERS[index as usize].get_or_init(|| {
            format!("1e{power}")
                .parse::<X87DoubleExtended>()
                .expect("valid float literal")
                .to_bits()
        });
        match -(exponent + (bits >> 64) as i32 - 16382) {
            ..32 => index -= 1,
            61.. => index += 1,
            point => return (power, bits as u64, point),
        }
    }
}
