//! Timers follow the monotonic clock, and expiry follows the time of day.

use crate::session::Session;

const DAY_MS: i64 = 86_400_000;

/// Runs `before`, steps the time of day by a day, and runs `after`: once in each direction.
#[track_caller]
fn check_across_clock_steps(options: &[&str], before: &str, after: &str) {
    for step_ms in [DAY_MS, -DAY_MS] {
        let mut session = Session::new(options);
        session.run_transcript(before);
        session.clock.step_time_of_day(step_ms);
        session.run_transcript(after);
    }
}

#[test]
fn a_blocking_timeout_ignores_the_time_of_day() {
    check_across_clock_steps(&[], "> BLPOP jobs 2", "+1900ms \n < \n +200ms \n < nil[]");
}

#[test]
fn a_pause_ignores_the_time_of_day() {
    let before = "> CLIENT PAUSE 2000 WRITE \n OK \n 2> SET key value";
    check_across_clock_steps(&[], before, "+1900ms \n 2< \n +200ms \n 2< OK");
}

#[test]
fn idle_time_and_uptime_ignore_the_time_of_day() {
    let after = r#"
        +3000ms
        > CLIENT LIST
        "... age=3 idle=3 ..."
        > INFO server
        "...uptime_in_seconds:3\r..."
        2> PING
        PONG
    "#;
    check_across_clock_steps(&["--timeout", "10"], "2> PING \n PONG", after);
}

#[test]
fn a_save_point_ignores_the_time_of_day() {
    let after = r#"
        +59000ms
        > INFO persistence
        "...rdb_saves:0\r..."
        +2000ms
        > INFO persistence
        "...rdb_saves:1\r..."
    "#;
    check_across_clock_steps(&["--save", "60 1"], "+0ms \n > SET key value \n OK", after);
}

#[test]
fn expiry_follows_the_time_of_day() {
    let mut session = Session::new(&[]);
    session.run("SET key value PX 1000");
    session.clock.step_time_of_day(-DAY_MS);
    assert_eq!(session.run("PTTL key"), (DAY_MS + 1000).to_string());
    session.clock.step_time_of_day(2 * DAY_MS);
    assert_eq!(session.run("GET key"), "nil");
}
