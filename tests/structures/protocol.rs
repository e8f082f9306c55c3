//! The request parser and the reply buffer.

#[path = "../common/chunked_input.rs"]
mod chunked_input;

use kuai::resp::{BlobRef, Limits, Reply, encode_request};

use chunked_input::parse_in_chunks;

const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, authenticated: true };

#[test]
fn requests_read_the_same_however_they_are_split_or_corrupt() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut input = Vec::new();
        let mut sent = Vec::new();
        for _ in 0..rng.usize(1..6) {
            let mut args = Vec::new();
            for _ in 0..rng.usize(1..14) {
                let max_len = 1 << rng.u32(..11);
                args.push(
                    (0..rng.usize(..max_len))
                        .map(|_| rng.choice(*b"ab\r\n$*1").unwrap())
                        .collect::<Vec<u8>>(),
                );
            }
            encode_request(&mut input, &args);
            input.extend_from_slice(b"SET  k v\r\nECHO \"a b\"\n");
            let words =
                |words: &[&str]| words.iter().map(|word| word.as_bytes().to_vec()).collect();
            sent.extend([args, words(&["SET", "k", "v"]), words(&["ECHO", "a b"])]);
        }
        assert_eq!(parse_in_chunks(&input, LIMITS, || rng.usize(1..40)), (sent, None));

        let index = rng.usize(..input.len());
        input[index] = rng.choice(*b"-09\r\n$*\"x").unwrap();
        assert_eq!(
            parse_in_chunks(&input, LIMITS, || 1),
            parse_in_chunks(&input, LIMITS, || usize::MAX / 2)
        );
    }
}

#[test]
fn header_that_never_ends_is_rejected() {
    for (start, cause) in
        [("*", "mbulk count string"), ("*1\r\n$", "bulk count string"), ("x", "inline request")]
    {
        let input = format!("{start}{}", "1".repeat(70_000));
        assert_eq!(
            parse_in_chunks(input.as_bytes(), LIMITS, || 4096).1,
            Some(format!("ERR Protocol error: too big {cause}"))
        );
    }
}

#[test]
fn reply_is_complete_after_any_partial_writes() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut reply = Reply::default();
    let mut expected = Vec::new();
    let mut sent = Vec::new();
    for step in 0..5000 {
        let max_len = 1 << rng.u32(..12);
        let bytes: Vec<u8> = (0..rng.usize(1..=max_len)).map(|_| rng.u8(..)).collect();
        let mark = reply.position();
        if rng.bool() {
            reply.add_bulk(&bytes)
        } else {
            reply.add_shared_bulk(BlobRef::from(&bytes[..]))
        };
        if rng.u8(..8) == 0 {
            reply.truncate_to(mark);
        } else {
            reply.set_deferred_len(mark, |reply| reply.add_array_len(step));
            expected.extend(
                [format!("*{step}\r\n${}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat(),
            );
        }
        if rng.bool() {
            reply.seal_block(rng.usize(1..200));
        }
        let taken = rng.usize(..500).min(reply.len());
        sent.extend(reply.io_slices().flat_map(|chunk| chunk.to_vec()).take(taken));
        reply.consume(taken);
    }
    sent.extend_from_slice(reply.flatten());
    assert!(sent == expected);
}
