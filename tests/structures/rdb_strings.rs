//! The lengths, strings and compression of the RDB format.

use kuai::persistence::{Input, LoadError};
use kuai::rdb::{Decoder, Encoder, legacy_encodings, lzf};
use kuai::text::IntOrBytes;

fn create_decoder(bytes: &[u8]) -> Decoder<'_> {
    Decoder::new(Input::new(bytes, bytes.len() as u64))
}

/// Returns `length` random bytes with repeats at every distance, some beyond LZF's maximum offset.
fn generate_repetitive_bytes(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![rng.u8(..)];
    while bytes.len() < length {
        if rng.bool() {
            bytes.extend((0..rng.usize(..40)).map(|_| rng.u8(..)));
        } else {
            let from = rng.usize(..bytes.len());
            for index in from..from + rng.usize(..600) {
                bytes.push(bytes[index]);
            }
        }
    }
    bytes.truncate(length);
    bytes
}

#[test]
fn lengths_and_integers_round_trip_at_every_width() {
    let boundaries =
        (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1u64 << bit).wrapping_neg()]);
    for number in boundaries {
        let mut encoder = Encoder::new(true);
        encoder.write_length(number);
        encoder.write_integer(number as i64);
        let mut decoder = create_decoder(&encoder.bytes);
        assert_eq!(decoder.read_length().unwrap(), number);
        assert_eq!(decoder.read_string().unwrap(), (number as i64).to_string().as_bytes());
    }
}

#[test]
fn strings_round_trip_with_a_reused_compressor() {
    let mut rng = fastrand::Rng::with_seed(1);
    let lengths = (0..300).chain([8191, 8200, 70_000, 600_000]);
    let strings: Vec<_> =
        lengths.map(|length| generate_repetitive_bytes(&mut rng, length)).collect();
    let mut encoder = Encoder::new(true);
    for string in &strings {
        encoder.write_string(string);
    }
    assert!(encoder.bytes.len() < strings.iter().map(Vec::len).sum::<usize>() * 3 / 4);
    let mut decoder = create_decoder(&encoder.bytes);
    for string in &strings {
        assert_eq!(decoder.read_string().unwrap(), string);
    }
}

#[test]
fn corrupt_lzf_data_fails_or_has_the_declared_length() {
    let mut rng = fastrand::Rng::with_seed(2);
    let (mut compressed, mut decompressed) = (Vec::new(), Vec::new());
    lzf::Compressor::default()
        .compress(&generate_repetitive_bytes(&mut rng, 2000), &mut compressed);
    for _ in 0..2000 {
        let mut corrupted = compressed.clone();
        corrupted[rng.usize(..compressed.len())] = rng.u8(..);
        assert!(
            lzf::decompress(&corrupted, 2000, &mut decompressed).is_none()
                || decompressed.len() == 2000
        );
    }
}

#[test]
fn declared_length_is_not_preallocated() {
    let before = kuai::os::heap::used_bytes();
    let mut plain = create_decoder(b"\x80\x7F\x00\x00\x00abc");
    let mut compressed = create_decoder(b"\xC3\x02\x80\x7F\xFF\xFF\xFF\x00a");
    assert!(matches!(plain.read_string(), Err(LoadError::Truncated)));
    assert!(matches!(compressed.read_string(), Err(LoadError::Corrupt(_))));
    assert!(kuai::os::heap::used_bytes() < before + 1024);
}

#[test]
fn legacy_ziplist_is_decoded_and_validated() {
    let blob =
        b"\x1b\0\0\0\x15\0\0\0\x04\0\0\x03abc\x05\xf3\x02\xc0\x18\xfc\x04\xf0\x00\x00\x80\xff";
    let expected = [
        IntOrBytes::Bytes(b"abc"),
        IntOrBytes::Int(2),
        IntOrBytes::Int(-1000),
        IntOrBytes::Int(-(1 << 23)),
    ];
    assert_eq!(legacy_encodings::parse_ziplist(blob).unwrap(), expected);
    for index in (0..12).chain([15, 17, 21, 26]) {
        let mut corrupted = *blob;
        corrupted[index] ^= 0x10;
        assert_eq!(legacy_encodings::parse_ziplist(&corrupted), None, "corrupt byte at {index}");
    }
}

#[test]
fn zipmap_decoding_skips_padding() {
    let blob = b"\x02\x01a\x02\x01xy?\x01b\x00\x00\xff";
    assert_eq!(
        legacy_encodings::parse_zipmap(blob).unwrap(),
        [&b"a"[..], b"xy", b"b", b""].map(IntOrBytes::Bytes)
    );
    assert!(
        (0..blob.len()).all(|length| legacy_encodings::parse_zipmap(&blob[..length]).is_none())
    );
}
