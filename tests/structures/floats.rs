//! Parsing and formatting of doubles and long doubles.

use kuai::text::{DoubleBuffer, LongDouble, LongDoubleBuffer, format_double, parse_double};

fn double_to_string(value: f64) -> String {
    String::from_utf8(format_double(value, &mut DoubleBuffer::new()).to_vec()).unwrap()
}

fn parse_long_double(text: &str) -> LongDouble {
    LongDouble::parse(text.as_bytes()).unwrap_or_else(|| panic!("{text} was rejected"))
}

fn long_double_to_string(value: LongDouble) -> String {
    String::from_utf8(value.format(&mut LongDoubleBuffer::new()).to_vec()).unwrap()
}

#[test]
fn doubles_are_formatted_as_in_redis() {
    for (text, expected) in [
        ("1e5", "100000"),
        ("-0", "-0"),
        (".5", "0.5"),
        ("+inf", "inf"),
        ("-Infinity", "-inf"),
        ("0x10", "16"),
        ("-0x1.8p1", "-3"),
        ("0.00001", "0.00001"),
        ("1e-7", "1e-7"),
        ("1e-320", "1e-320"),
        ("123456.5", "123456.5"),
        ("123456.1234567", "1.234561234567e+5"),
        ("4611686018427387904", "4611686018427387904"),
        ("331.143338", "331.14333800000003"),
        ("769067385859379.2", "769067385859379.3"),
        ("5e18", "5e+18"),
        ("1234567890123456789012", "1234567890123456800000"),
    ] {
        assert_eq!(double_to_string(parse_double(text.as_bytes()).unwrap()), expected, "{text}");
    }
}

#[test]
fn malformed_and_out_of_range_numbers_are_rejected() {
    let malformed =
        ["", " 1", "1 ", "1e", ".", "-", "--1", "1.2.3", "0x", "1\0", "nan", "-nan", "1_0"];
    for text in malformed.into_iter().chain(["1e5000", "1e-5000", "1e99999999999999999999999"]) {
        assert_eq!(parse_double(text.as_bytes()), None, "{text:?}");
        assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text:?}");
    }
    assert_eq!(parse_double(b"0e5000"), Some(0.0));
    assert!(parse_long_double("1e400").is_finite() && !parse_long_double("-inf").is_finite());
}

#[test]
fn formatted_doubles_round_trip() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let typical = rng.i64(..) as f64 / 10f64.powi(rng.i32(-8..30));
        for value in [typical, f64::from_bits(rng.u64(..))] {
            if !value.is_nan() {
                assert_eq!(parse_double(double_to_string(value).as_bytes()), Some(value));
            }
        }
    }
}

#[test]
fn long_doubles_add_as_in_redis() {
    for (left, right, sum) in [
        ("0.1", "0.2", "0.3"),
        ("10.5", "0.1", "10.6"),
        ("5.0e3", "2.0e2", "5200"),
        ("1", "-1", "0"),
        ("-1e-30", "0", "0"),
        ("0.999999999999999999", "0", "1"),
        ("-17179869184", "-1.5", "-17179869185.5"),
        ("0x1p100", "0", "1267650600228229401496703205376"),
    ] {
        assert_eq!(
            long_double_to_string(parse_long_double(left) + parse_long_double(right)),
            sum,
            "{left} + {right}"
        );
    }
    assert_eq!(long_double_to_string(i64::MIN.into()), i64::MIN.to_string());
}

#[test]
fn long_double_fast_path_matches_slow_path() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..5_000 {
        let mut digits = |max_len| (0..rng.usize(1..=max_len)).map(|_| rng.digit(10)).collect();
        let (integer, fraction): (String, String) = (digits(22), digits(28));
        for text in [format!("{integer}.{fraction}"), format!("-{integer}")] {
            // An exponent forces the slow path for the same number.
            assert_eq!(parse_long_double(&text), parse_long_double(&format!("{text}e0")), "{text}");
        }
    }
}

#[test]
fn long_doubles_format_every_double_exactly() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..3_000 {
        let (significand, exponent) = (rng.u64(1..1 << 53), rng.i32(-130..200));
        let expected = format!("{:.17}", significand as f64 * 2f64.powi(exponent));
        let expected = expected.trim_end_matches('0').trim_end_matches('.');
        assert_eq!(
            long_double_to_string(parse_long_double(&format!("{significand:#x}p{exponent}"))),
            expected
        );
    }
}
