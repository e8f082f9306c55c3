use crate::session::{Session, check_transcript};

#[test]
fn keyspace_is_counted_by_database_and_size() {
    check_transcript(
        r#"
        > SET short abc PX 5000
        OK
        > SETRANGE long 2047 x
        2048
        > INFO keyspace keysizes
        "... Keyspace\r\ndb0:keys=2,expires=1,avg_ttl=5000,subexpiry=0\r\n...db0_distrib_strings_sizes:2=1,2K=1\r\n"
        "#,
    );
}

#[test]
fn calls_rejections_and_failures_are_counted_until_a_reset() {
    check_transcript(
        r#"
        > SET word text
        OK
        > INCR word
        (error) ERR ...
        > INCR
        (error) ERR ...
        > INFO commandstats errorstats
        "...cmdstat_incr:calls=1,...,rejected_calls=1,failed_calls=1...errorstat_ERR:count=2\r\n"
        > LATENCY HISTOGRAM set
        ["set", ["calls", 1, "histogram_usec", [..., 1]]]
        > CONFIG RESETSTAT
        OK
        > INFO stats
        "...total_commands_processed:1\r\n...total_error_replies:0\r\n..."
        "#,
    );
}

#[test]
fn rate_of_commands_is_measured() {
    let mut session = Session::new(&[]);
    for _ in 0..30 {
        session.exchange(1, &b"PING\r\n".repeat(7));
        session.advance_time(100);
    }
    assert!(session.run("INFO stats").contains(r"instantaneous_ops_per_sec:70\r"));
}

#[test]
fn memory_metrics_track_the_data_size() {
    let mut session = Session::new(&[]);
    let used = |session: &mut Session| -> usize {
        let info = session.run("INFO memory");
        info.split("used_memory:").nth(1).unwrap().split('\\').next().unwrap().parse().unwrap()
    };
    let before = used(&mut session);
    session.run("DEBUG POPULATE 1000 key 1000");
    assert!((1_000_000..1_300_000).contains(&(used(&mut session) - before)));
    assert!((1000..1200).contains(&session.run("MEMORY USAGE key:7").parse().unwrap()));
}

#[test]
fn digest_depends_on_the_data_and_not_on_its_order() {
    let digest = |commands: &[&str]| {
        let mut session = Session::new(&[]);
        for command in commands.iter() {
            _ = session.run(command);
        }
        session.run("DEBUG DIGEST")
    };
    assert_eq!(digest(&[]), "0".repeat(40));
    assert_eq!(digest(&["SET a 1", "SET b 2"]), digest(&["SET b 2", "INCR a"]));
    assert_ne!(digest(&["SET a 1", "SET b 2"]), digest(&["SET a 2", "SET b 1"]));
    assert_ne!(digest(&["SET a 1"]), digest(&["SET a 1 EX 5"]));
}
