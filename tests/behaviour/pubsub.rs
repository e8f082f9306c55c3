//! Pub/Sub, keyspace notifications, and subscribers' output buffer limits.

use kuai::client::ClientFlags;

use crate::session::{Session, check_transcript};

#[test]
fn message_reaches_channels_and_patterns_in_each_protocol() {
    check_transcript(
        r#"
        2> SUBSCRIBE news news
        ["subscribe", "news", 1] ["subscribe", "news", 1]
        3> HELLO 3
        {...}
        3> PSUBSCRIBE n*
        >["psubscribe", "n*", 1]
        3> SSUBSCRIBE news
        >["ssubscribe", "news", 1]
        > PUBLISH news hello
        2
        2< ["message", "news", "hello"]
        3< >["pmessage", "n*", "news", "hello"]
        > SPUBLISH news apart
        1
        2<
        3< >["smessage", "news", "apart"]
        > PUBSUB NUMSUB news other
        ["news", 1, "other", 0]
        > PUBSUB CHANNELS n*
        ["news"]
        2 leaves
        3> RESET
        RESET
        > PUBLISH news hello
        0
        > INFO stats
        "...pubsub_channels:0\r\npubsub_patterns:0\r\npubsubshard_channels:0..."
        "#,
    );
}

#[test]
fn resp2_subscriber_may_only_subscribe_ping_and_quit() {
    check_transcript(
        r#"
        > SUBSCRIBE a b
        ["subscribe", "a", 1] ["subscribe", "b", 2]
        > GET key
        (error) ERR Can't execute 'get': only ...
        > PING
        ["pong", ""]
        2> CLIENT LIST TYPE pubsub
        "...flags=P... db=0 sub=2 psub=0..."
        > UNSUBSCRIBE
        ["unsubscribe", "a", 1] ["unsubscribe", "b", 0]
        > UNSUBSCRIBE
        ["unsubscribe", nil, 0]
        > PING
        PONG
        "#,
    );
}

#[test]
fn message_to_the_publisher_follows_its_reply_and_is_never_suppressed() {
    check_transcript(
        r#"
        > HELLO 3
        {...}
        > SUBSCRIBE own
        >["subscribe", "own", 1]
        > EVAL "return {redis.call('PUBLISH', 'own', 'x'), 7}" 0
        [1, 7] >["message", "own", "x"]
        > CLIENT REPLY OFF
        > PUBLISH own y
        >["message", "own", "y"]
        > UNSUBSCRIBE
        >["unsubscribe", "own", 0]
        "#,
    );
}

#[test]
fn large_message_arrives_whole_between_small_ones() {
    let mut session = Session::new(&[]);
    let large = "x".repeat(20_000);
    session.send(2, &["SUBSCRIBE", "c"]);
    let messages = ["before", &large, "after"];
    messages
        .iter()
        .for_each(|message| assert_eq!(session.send(1, &["PUBLISH", "c", message]), "1"));
    let expected = messages.map(|message| format!(r#"["message", "c", "{message}"]"#));
    session.run_transcript(&format!("2< {}", expected.join(" ")));
}

#[test]
fn publishing_goes_to_replicas_but_not_to_the_aof() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    session.state.propagator.aof.set_enabled(true);
    session.run("PUBLISH news hello");
    assert_eq!(session.take_propagated(), "SELECT 0\nPUBLISH news hello");
    assert_eq!(session.state.propagator.aof.ready_bytes(), b"");
}

#[test]
fn keyspace_events_are_published_by_class() {
    Session::new(&["--notify-keyspace-events", "KExhS"]).run_transcript(
        r#"
        2> SUBSCRIBE __keyevent@0__:expired __keyspace@0__:k __subkeyspace@0__:h
        ...
        > SET k v PX 10
        OK
        2<
        +50ms
        2< ["message", "__keyspace@0__:k", "expired"] ["message", "__keyevent@0__:expired", "k"]
        > HSET h a 1 bc 2
        2
        2< ["message", "__subkeyspace@0__:h", "hset|1:a,2:bc"]
        "#,
    );
}

#[test]
fn keyspace_events_are_not_recorded_without_subscribers() {
    let mut session = Session::new(&["--notify-keyspace-events", "KEA"]);
    for (command, is_received) in [
        ("SUBSCRIBE news", false),
        ("PSUBSCRIBE n*", false),
        ("PSUBSCRIBE *", true),
        ("RESET", false),
    ] {
        session.run(command);
        assert_eq!(!session.keys.changes().notified_classes.is_empty(), is_received, "{command}");
    }
}

/// A server whose client 2 has sent `listen`, and then not read a hundred kilobytes.
fn start_with_unread_output(limit: &str, listen: &[&[&str]], flood: &str) -> Session {
    let mut session = Session::new(&["--client-output-buffer-limit", limit]);
    for command in listen.iter() {
        _ = session.send(2, command);
    }
    for _ in 0..100 {
        session.send(1, &[flood, &"c".repeat(1000), "x"]);
    }
    session
}

fn is_disconnected(session: &mut Session) -> bool {
    let id = session.get_client_id(2);
    session.state.clients[id].flags.contains(ClientFlags::KILLED)
}

#[test]
fn every_kind_of_receiver_is_disconnected_at_the_hard_limit() {
    let listeners: [(&[&[&str]], &str, usize); _] = [
        (&[&["PSUBSCRIBE", "*"]], "PUBLISH", 50),
        (&[&["MONITOR"]], "SET", 6),
        (&[&["HELLO", "3"], &["CLIENT", "TRACKING", "ON", "BCAST"]], "SET", 6),
    ];
    for (listen, flood, limit_kb) in listeners {
        let [low_limit, high_limit] =
            [limit_kb, 4 * limit_kb].map(|kb| format!("pubsub {kb}kb 0 0"));
        assert!(
            !is_disconnected(&mut start_with_unread_output(&high_limit, listen, flood)),
            "{listen:?}"
        );
        let mut session = start_with_unread_output(&low_limit, listen, flood);
        assert!(is_disconnected(&mut session), "{listen:?}");
        session.disconnect(2);
        assert!(session.run("INFO stats").contains("client_output_buffer_limit_disconnections:1"));
    }
}

#[test]
fn soft_limit_disconnects_only_a_subscriber_that_stays_over_it() {
    for catches_up in [false, true] {
        let mut session =
            start_with_unread_output("pubsub 0 50kb 5", &[&["PSUBSCRIBE", "*"]], "PUBLISH");
        session.advance_time(100);
        session.advance_time(4000);
        assert!(!is_disconnected(&mut session));
        if catches_up {
            session.exchange(2, b"");
        }
        session.advance_time(1100);
        assert_eq!(is_disconnected(&mut session), !catches_up);
    }
}

#[test]
fn channel_reaches_exactly_its_subscribers_at_any_size() {
    let mut session = Session::new(&[]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut subscribers = std::collections::BTreeSet::new();
    for join_percent in [90, 50, 0, 90] {
        for number in 2..600 {
            if rng.u32(..100) < join_percent {
                session.send(number, &["SUBSCRIBE", "news"]);
                subscribers.insert(number);
            } else if subscribers.remove(&number) {
                session.disconnect(number);
            }
        }
        assert_eq!(session.run("PUBLISH news hello"), subscribers.len().to_string());
        for &number in &subscribers {
            session.run_transcript(&format!(r#"{number}< ["message", "news", "hello"]"#));
        }
    }
}

#[test]
fn unsubscribing_from_a_large_channel_does_not_copy_its_subscribers() {
    let mut session = Session::new(&[]);
    for number in 0..2000 {
        _ = session.send(number, &["SUBSCRIBE", "news"]);
    }
    let allocations_before = kuai::structures::arena::allocation_count();
    for number in 0..2000 {
        session.disconnect(number);
    }
    assert!(kuai::structures::arena::allocation_count() - allocations_before < 500);
}
