//! Client-side caching.

use crate::session::Session;

/// A server whose client 2 speaks RESP3 and is tracked with these options.
fn start_with_tracking(options: &str) -> Session {
    let mut session = Session::new(&[]);
    session.run_transcript(&format!("2> HELLO 3\n{{...}}\n2> CLIENT TRACKING ON {options}\nOK"));
    session
}

#[test]
fn tracking_sends_one_invalidation_per_read() {
    start_with_tracking("").run_transcript(
        r#"
        2> MGET a b
        [nil, nil]
        > SET a 1
        OK
        > SET a 2
        OK
        2< >["invalidate", ["a"]]
        2> INCR b
        1 >["invalidate", ["b"]]
        > FLUSHALL
        OK
        2< >["invalidate", nil]
        "#,
    );
}

#[test]
fn read_that_finds_its_key_expired_is_still_tracked() {
    start_with_tracking("NOLOOP").run_transcript(
        r#"
        > DEBUG SET-ACTIVE-EXPIRE 0
        OK
        2> SET a 1 PX 5
        OK
        2> EVAL "return redis.call('GET', 'a')" 0
        "1"
        +50ms
        2> GET a
        nil >["invalidate", ["a"]]
        > SET a 2
        OK
        2< >["invalidate", ["a"]]
        "#,
    );
}

#[test]
fn client_caching_covers_one_command_or_one_transaction() {
    start_with_tracking("OPTIN").run_transcript(
        r#"
        2> CLIENT CACHING YES
        OK
        2> MULTI
        OK
        2> GET a
        QUEUED
        2> GET b
        QUEUED
        2> EXEC
        [nil, nil]
        2> GET c
        nil
        2> CLIENT CACHING YES
        OK
        2> NONSENSE
        (error) ...
        2> GET d
        nil
        > MSET a 1 b 1 c 1 d 1
        OK
        2< >["invalidate", ["a"]] >["invalidate", ["b"]]
        "#,
    );
}

#[test]
fn broadcast_reports_each_prefix_of_a_key_once() {
    start_with_tracking("BCAST PREFIX ab PREFIX b NOLOOP").run_transcript(
        r#"
        3> HELLO 3
        {...}
        3> CLIENT TRACKING ON BCAST PREFIX a
        OK
        > MSET ab1 1 ac 1 ab1 2 c 1
        OK
        2< >["invalidate", ["ab1"]]
        3< >["invalidate", ["ab1", "ac"]]
        2> SET ab2 1
        OK
        3< >["invalidate", ["ab2"]]
        "#,
    );
}

#[test]
fn redirect_reaches_a_resp2_subscriber_until_it_disconnects() {
    let mut session = start_with_tracking("");
    let target = session.get_client_id(3).serial;
    session.run_transcript(&format!(
        r#"
        3> SUBSCRIBE __redis__:invalidate
        [...]
        2> CLIENT TRACKING ON REDIRECT {target}
        OK
        2> MGET a b
        [nil, nil]
        > SET a 1
        OK
        3< ["message", "__redis__:invalidate", ["a"]]
        3 leaves
        > SET b 1
        OK
        2< >["tracking-redir-broken", {target}]
        2> CLIENT TRACKINGINFO
        {{"flags": ~["on", "broken_redirect"], "redirect": {target}, "prefixes": []}}
        "#
    ));
}

#[test]
fn keys_beyond_the_limit_are_invalidated_and_untracked() {
    let mut session = start_with_tracking("");
    for key in 0..500 {
        _ = session.send(2, &["GET", &key.to_string()]);
    }
    session.run("CONFIG SET tracking-table-max-keys 10");
    session.advance_time(100);
    assert_eq!(session.send(2, &["PING"]).matches("invalidate").count(), 490);
    assert!(session.run("INFO stats").contains(r"tracking_total_keys:10\r\n"));
    session.disconnect(2);
    assert!(session.run("INFO stats").contains(r"tracking_total_keys:0\r\n"));
    assert!(!session.keys.changes().has_key_listeners);
}

#[test]
fn tracking_table_drops_closed_clients() {
    let mut session = Session::new(&[]);
    for number in 1..=300 {
        session.send(number, &["HELLO", "3"]);
        session.send(number, &["CLIENT", "TRACKING", "ON"]);
        session.send(number, &["MGET", "common", &format!("own:{number}")]);
    }
    for number in 2..=300 {
        session.disconnect(number);
    }
    session.run_transcript(
        r#"
        +1000ms
        > INFO stats
        ...tracking_total_keys:2\r\ntracking_total_items:2\r\n...
        301> SET common 1
        OK
        < >["invalidate", ["common"]]
        "#,
    );
}

#[test]
fn keys_stay_tracked_across_off_and_on() {
    let mut session = Session::new(&[]);
    for command in ["HELLO 3", "CLIENT TRACKING ON", "GET k", "CLIENT TRACKING OFF"] {
        session.run(command);
    }
    session.run_transcript(
        r#"
        > CLIENT TRACKING ON OPTIN
        OK
        2> SET k 1
        OK
        < >["invalidate", ["k"]]
        "#,
    );
}
