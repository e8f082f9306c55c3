use crate::session::check_transcript;

#[test]
fn client_list_describes_each_client() {
    check_transcript(
        r#"
        > CLIENT SETNAME "two words"
        (error) ERR Client names cannot contain spaces, newlines or special characters.
        > CLIENT SETNAME worker
        OK
        > CLIENT SETINFO lib-name redis-py
        OK
        > SELECT 3
        OK
        > MULTI
        OK
        +2000ms
        2> CLIENT LIST ID 1
        "id=1 ... name=worker age=2 idle=2 flags=xU db=3 ... multi=0 ... cmd=multi ... lib-name=redis-py ...\n"
        2> CLIENT LIST TYPE pubsub
        ""
        "#,
    );
}

#[test]
fn client_kill_closes_clients_that_match_every_filter() {
    check_transcript(
        r#"
        > PING
        PONG
        +5000ms
        2> PING
        PONG
        3> CLIENT KILL ID 2 MAXAGE 3
        0
        3> CLIENT KILL TYPE normal MAXAGE 3
        1
        3> CLIENT KILL TYPE normal
        1
        3> CLIENT KILL ID 3 SKIPME no
        1
        3> PING
        "#,
    );
}

#[test]
fn replies_can_be_skipped_or_switched_off() {
    check_transcript(
        r#"
        > CLIENT REPLY SKIP
        > ECHO unheard
        > ECHO heard
        "heard"
        > CLIENT REPLY OFF
        > ECHO unheard
        > CLIENT REPLY ON
        OK
        "#,
    );
}

#[test]
fn client_pause_postpones_writes_and_expiry_until_its_timeout() {
    check_transcript(
        r#"
        > SET brief 1 PX 10
        OK
        > CLIENT PAUSE 1000 WRITE
        OK
        2> SET key 1
        +500ms
        > GET brief
        nil
        > DBSIZE
        1
        2<
        +500ms
        2< OK
        > CLIENT PAUSE 1000
        OK
        2> PING
        +1000ms
        2< PONG
        > KEYS *
        ["key"]
        "#,
    );
}

#[test]
fn transaction_of_scripts_that_only_read_runs_while_writes_are_paused() {
    check_transcript(
        r##"
        2> CLIENT PAUSE 1000 WRITE
        OK
        > MULTI
        OK
        > EVAL "#!lua flags=no-writes\nreturn 12" 0
        QUEUED
        > EXEC
        [12]
        "##,
    );
}

#[test]
fn client_unblock_works_with_or_without_an_error() {
    check_transcript(
        r#"
        > BLPOP jobs 0
        2> CLIENT UNBLOCK 1
        1
        1< nil[]
        > BLPOP jobs 0
        2> CLIENT UNBLOCK 1 ERROR
        1
        1< (error) UNBLOCKED client unblocked via CLIENT UNBLOCK
        2> CLIENT UNBLOCK 1
        0
        "#,
    );
}
