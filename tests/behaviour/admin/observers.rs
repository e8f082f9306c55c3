use crate::session::{Session, check_transcript};

#[test]
fn slow_log_keeps_the_latest_commands_shortened() {
    let limits = ["--slowlog-entry-max-argc 3", "--slowlog-entry-max-string-len 4"];
    Session::new(&[&["--slowlog-log-slower-than 0", "--slowlog-max-len 2"][..], &limits].concat()).run_transcript(
        r#"
        > PING
        PONG
        > ECHO abcdefg
        "abcdefg"
        > MSET a 1 b 2
        OK
        > SLOWLOG GET
        [[2, 1800000000, ..., ["MSET", "a", "... (3 more arguments)"], ...], [1, ..., ["ECHO", "abcd... (3 more bytes)"], ":0", ""]]
        "#,
    );
}

#[test]
fn passwords_are_redacted_in_slowlog_and_monitor() {
    let mut session = Session::new(&["--slowlog-log-slower-than", "0"]);
    session.send(2, &["MONITOR"]);
    for line in [
        "CONFIG SET hz 10 requirepass sesame",
        "CONFIG SET requirepas sesame",
        "AUTH sesame",
        "AUTH default sesame",
        "HELLO 2 AUTH default sesame",
        "HELLO 2 AUTH sesame",
    ] {
        session.run(line);
    }
    let (log, shown) =
        (session.run("SLOWLOG GET"), String::from_utf8(session.exchange(2, b"")).unwrap());
    assert!(log.contains(r#""hz", "10", "requirepass", "(redacted)""#) && !log.contains("sesame"));
    assert!(shown.contains(r#""AUTH" "(redacted)""#) && !shown.contains("sesame"));
}

#[test]
fn monitor_sees_a_script_before_its_commands_and_a_blocking_command_once() {
    check_transcript(
        r#"
        2> MONITOR
        OK
        > EVAL "return redis.call('echo', 'a\\n')" 0
        "a\n"
        2< ... [0 :0] "EVAL" ... 1800000000.000000 [0 lua] "echo" "a\n"
        > BLPOP jobs 0
        3> RPUSH jobs a
        1
        2< 1800000000.000000 [0 :0] "BLPOP" "jobs" "0" 1800000000.000000 [0 :0] "RPUSH" "jobs" "a"
        2> GET key
        (error) ERR Replica can't interact with the keyspace
        2> RESET
        RESET
        3> PING
        PONG
        2<
        "#,
    );
}

#[test]
fn latency_monitor_keeps_one_sample_per_second() {
    check_transcript(
        r#"
        > CONFIG SET latency-monitor-threshold 1
        OK
        > DEBUG SLEEP 0.002
        OK
        > DEBUG SLEEP 0.002
        OK
        > LATENCY GRAPH command
        "command - high ...0s ago...#\n"
        > LATENCY HISTORY command
        [[1800000000, ...]]
        > LATENCY RESET command nothing
        1
        "#,
    );
}

#[test]
fn hot_keys_are_detected_among_many_cold_keys() {
    let mut session = Session::new(&[]);
    session.run("HOTKEYS START METRICS 1 NET COUNT 1 DURATION 1");
    for number in 0..5000 {
        session.run(&format!("GET cold:{number}"));
        if number % 100 == 0 {
            session.run("GET hot");
        }
    }
    // Each of the 50 requests has 22 bytes, and its reply 5.
    session.run_transcript(
        r#"
        +1000ms
        > GET hot
        nil
        > HOTKEYS GET
        [["tracking-active", 0, ..., "collection-duration-ms", 1000, ..., "by-net-bytes", ["hot", 1350]]]
        "#,
    );
}
