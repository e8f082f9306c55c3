//! DUMP and RESTORE.

use kuai::resp::encode_request;

use crate::session::{Session, check_transcript};

const KEY_NAMES: [&str; 8] = ["list", "integers", "set", "zset", "hash", "timed", "text", "stream"];

pub fn dump(session: &mut Session, key: &str) -> Vec<u8> {
    let mut request = Vec::new();
    encode_request(&mut request, &["DUMP", key]);
    let reply = session.exchange(1, &request);
    reply[reply.iter().position(|&byte| byte == b'\n').unwrap() + 1..reply.len() - 2].to_vec()
}

pub fn restore(session: &mut Session, payload: &[u8]) -> String {
    session.send(1, &[&b"RESTORE"[..], b"copy", b"0", payload, b"REPLACE"])
}

#[test]
fn every_encoding_round_trips_through_dump() {
    for count in [3, 1000] {
        let mut session = Session::new(&[]);
        session.add_every_type("", count, 3);
        for key in KEY_NAMES {
            let payload = dump(&mut session, key);
            assert_eq!(restore(&mut session, &payload), "OK");
            session.run(&format!("PERSIST {key}"));
            for query in ["DEBUG DIGEST-VALUE", "OBJECT ENCODING"] {
                assert_eq!(
                    session.run(&format!("{query} copy")),
                    session.run(&format!("{query} {key}"))
                );
            }
        }
    }
}

#[test]
fn corrupt_payload_without_a_checksum_is_rejected_or_gives_a_valid_value() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut session = Session::new(&[
        "--hash-max-listpack-entries",
        "3",
        "--set-max-listpack-entries",
        "3",
        "--zset-max-listpack-entries",
        "3",
    ]);
    for (count, key) in [3, 4].into_iter().flat_map(|count| KEY_NAMES.map(|key| (count, key))) {
        session.run("FLUSHALL");
        session.add_every_type("", count, 1);
        let mut payload = dump(&mut session, key);
        let body = payload.len() - 10;
        payload[body + 2..].fill(0);
        for _ in 0..150 {
            let mut corrupted = payload.clone();
            corrupted[rng.usize(..body)] = if rng.bool() { rng.u8(..) } else { rng.u8(..28) };
            match restore(&mut session, &corrupted).as_str() {
                // The digest reads every member, and a second round trip validates the value again.
                "OK" => {
                    let digest = session.run("DEBUG DIGEST-VALUE copy");
                    let again = dump(&mut session, "copy");
                    assert_eq!(restore(&mut session, &again), "OK");
                    assert_eq!(session.run("DEBUG DIGEST-VALUE copy"), digest);
                }
                error => assert_eq!(error, "(error) ERR Bad data format"),
            }
        }
    }
}

#[test]
fn restore_checks_its_arguments_in_order() {
    check_transcript(
        r#"
        > SET a b
        OK
        > DUMP a
        "\x00\x01b\x0e\x00d\x7f`\xee\xf5\xd0\x06\xf2"
        > DUMP missing
        nil
        > RESTORE a x junk FREQ 1 IDLETIME 1
        (error) ERR syntax error
        > RESTORE a x junk FREQ 256
        (error) ERR Invalid FREQ value, must be >= 0 and <= 255
        > RESTORE a x junk
        (error) BUSYKEY Target key name already exists.
        > RESTORE b -1 junk
        (error) ERR Invalid TTL value, must be >= 0
        > RESTORE b 0 "\x00\x01c\x0e\x00d\x7f`\xee\xf5\xd0\x06\xf2"
        (error) ERR DUMP payload version or checksum are wrong
        "#,
    );
}

#[test]
fn restore_is_propagated_with_an_absolute_expire_time() {
    let mut session = Session::new(&[]);
    session.run("SET a b");
    let payload = dump(&mut session, "a");
    session.take_propagated();
    session.send(1, &[&b"RESTORE"[..], b"new", b"500", &payload]);
    session.send(1, &[&b"RESTORE"[..], b"a", b"1", &payload, b"REPLACE", b"ABSTTL"]);
    let propagated = session.take_propagated();
    assert!(
        propagated.contains("RESTORE new 1800000000500 ") && propagated.ends_with("ABSTTL\nDEL a"),
        "{propagated}"
    );
}
