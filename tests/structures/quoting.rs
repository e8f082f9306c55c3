//! Quoting, and sizes with units.

use kuai::text::{
    format_memory_exact, format_memory_human, parse_memory_size, quote_bytes, split_args,
};

#[test]
fn split_args_handles_quotes_and_escapes() {
    let args = split_args(br#"  set "a b\x41\n\xzz" 'it\'s\n' pre"fix" "" "#).unwrap();
    assert_eq!(args, [&b"set"[..], b"a bA\nxzz", b"it's\\n", b"prefix", b""]);
    for line in [r#""open"#, r#""a"b"#, "'a'b", r#""a\"#] {
        assert!(split_args(line.as_bytes()).is_err(), "{line}");
    }
}

#[test]
fn every_byte_round_trips_through_quoting() {
    let bytes: Vec<u8> = (0..=255).collect();
    assert!(quote_bytes(&bytes).bytes().all(|byte| matches!(byte, b' '..=b'~')));
    assert_eq!(split_args(quote_bytes(&bytes).as_bytes()).unwrap(), [bytes]);
}

#[test]
fn sizes_have_decimal_and_binary_units() {
    assert_eq!(parse_memory_size(b"2k"), Some(2000));
    assert_eq!(parse_memory_size(b"1GB"), Some(1 << 30));
    for text in ["", "mb", "-1", "1.5gb", "1 mb", "1tb", "99999999999gb"] {
        assert_eq!(parse_memory_size(text.as_bytes()), None, "{text}");
    }
    assert_eq!([0, 1000, 3 << 20].map(format_memory_exact), ["0", "1000", "3mb"]);
    assert_eq!([0, 1023, 3 << 19].map(format_memory_human), ["0B", "1023B", "1.50M"]);
}
