use crate::session::{Session, check_transcript};

#[test]
fn hello_switches_the_protocol_and_reset_switches_it_back() {
    check_transcript(
        r#"
        > HELLO 3 SETNAME worker
        {"server": "redis", "version": "8.8.0", "proto": 3, "id": 1, "mode": "standalone", ...}
        > HELLO 4
        (error) NOPROTO unsupported protocol version
        > RESET
        RESET
        > HELLO
        ["server", "redis", "version", "8.8.0", "proto", 2, ...]
        "#,
    );
}

#[test]
fn password_is_needed_before_anything_else() {
    Session::new(&["--requirepass", "sesame"]).run_transcript(
        r#"
        > PING
        (error) NOAUTH Authentication required.
        > AUTH barley
        (error) WRONGPASS invalid username-password pair or user is disabled.
        > AUTH sesame
        OK
        > PING
        PONG
        2> HELLO 2 AUTH default sesame
        ["server", ...]
        2> ECHO in
        "in"
        "#,
    );
}

#[test]
fn unknown_command_is_quoted_without_its_line_ends() {
    check_transcript(
        r#"
        > "NO\r\n+OK" a
        (error) ERR unknown command 'NO  +OK', with args beginning with: 'a'...
        > eChO
        (error) ERR wrong number of arguments for 'echo' command
        "#,
    );
}

#[test]
fn client_reply_off_and_skip_suppress_the_reply_of_a_blocked_command() {
    check_transcript(
        r#"
        2> CLIENT REPLY SKIP
        2> BLPOP jobs 0
        > RPUSH jobs a
        1
        2> ECHO next
        "next"
        2> CLIENT REPLY OFF
        2> BLPOP jobs 1
        +1500ms
        2> BLPOP jobs 0
        > RPUSH jobs b
        1
        2> CLIENT REPLY ON
        OK
        2> BLPOP jobs 0
        > RPUSH jobs c
        1
        2< ["jobs", "c"]
        "#,
    );
}
