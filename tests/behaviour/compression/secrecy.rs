//! A compressed size tells a user nothing about keys that the ACL hides.

use super::*;

const TENANT: usize = 2;

fn add_tenant(session: &mut Session, key_rules: &str) {
    assert_eq!(session.run(&format!("ACL SETUSER tenant on nopass +@all {key_rules}")), "OK");
    assert_eq!(session.send(TENANT, &["AUTH", "tenant", "password"]), "OK");
}

#[test]
fn a_restricted_user_sees_only_plain_sizes() {
    let mut session = start_with_cold_records(&[]);
    add_tenant(&mut session, "~record:*");
    let get_size = |reply: String| reply.parse::<usize>().unwrap();
    assert!(get_size(session.run("MEMORY USAGE record:1")) < RECORD_LEN / 2);
    let plain_bytes = get_size(session.send(TENANT, &["MEMORY", "USAGE", "record:1"]));
    assert!(plain_bytes > RECORD_LEN);
    let memory = plain_bytes - size_of::<usize>();
    let explanation = session.send(TENANT, &["EXPLAIN", "KEY", "record:1"]);
    assert!(
        explanation.contains(&format!("memory={memory}")) && !explanation.contains("compressed")
    );
    assert!(
        session
            .send(TENANT, &["DEBUG", "OBJECT", "record:1"])
            .contains(&format!("memory:{memory}"))
    );
}

#[test]
fn a_guess_is_never_compressed_with_a_dictionary_of_hidden_keys() {
    for (key_rules, is_hidden) in [("~guess:*", true), ("~* db=1", true), ("~*", false)] {
        let mut session = start_with_cold_records(&[]);
        session.run(&format!("ACL SETUSER tenant on nopass +@all {key_rules}"));
        let stored_bytes = get_info_field(&mut session, "compression_stored_bytes");
        // The hidden keys get a new dictionary under the new rules.
        set_records(&mut session, "record", 1, RECORD_COUNT);
        advance_seconds(&mut session, 35);
        assert!(get_info_field(&mut session, "compression_stored_bytes") < 2 * stored_bytes);
        session.run("SELECT 1");
        set_records(&mut session, "guess", 1, 1);
        advance_seconds(&mut session, 25);
        assert_eq!(is_compressed(&mut session, "guess:0"), !is_hidden, "{key_rules}");
    }
}

#[test]
fn a_key_that_a_user_may_write_but_not_read_stays_plain() {
    let mut session = Session::new(&["--compression-idle-seconds", "0"]);
    add_tenant(&mut session, "%W~inbox:* ~own:*");
    for (key, is_expected) in [("inbox:1", false), ("own:1", true)] {
        session.send(TENANT, &["APPEND", key, &"secret".repeat(100)]);
        assert_eq!(is_compressed(&mut session, key), is_expected);
    }
}

#[test]
fn flushall_drops_the_dictionaries() {
    let mut session = start_with_cold_records(&[]);
    session.run("FLUSHALL");
    session.advance_time(1);
    for field in ["compressed_blocks", "compression_dictionaries", "compression_dictionary_bytes"] {
        assert_eq!(get_info_field(&mut session, field), 0, "{field}");
    }
    set_records(&mut session, "record", 1, 1);
    advance_seconds(&mut session, 25);
    assert!(!is_compressed(&mut session, "record:0"));
}
