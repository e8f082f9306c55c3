use crate::session::{Session, check_transcript};

#[test]
fn runtime_error_continues_a_transaction_and_queueing_error_aborts_it() {
    check_transcript(
        r#"
        > MULTI
        OK
        > SET a x
        QUEUED
        > INCR a
        QUEUED
        > BLPOP none 0
        QUEUED
        > EXEC
        [OK, (error) ERR value is not an integer or out of range, nil[]]
        > MULTI
        OK
        > DEL a
        QUEUED
        > GET
        (error) ERR wrong number of arguments for 'get' command
        > EXEC
        (error) EXECABORT Transaction discarded because of previous errors.
        > GET a
        "x"
        "#,
    );
}

#[test]
fn watch_aborts_exec_after_a_write_an_expiry_or_a_flush() {
    for (interference, exec) in [
        ("2> SET k other\nOK", "nil[]"),
        ("+101ms", "nil[]"),
        ("2> FLUSHALL\nOK", "nil[]"),
        ("2> SWAPDB 0 1\nOK", "nil[]"),
        ("2> SET k other NX\nnil", "[]"),
    ] {
        check_transcript(&format!(
            "> SET k v PX 100\nOK\n> WATCH k\nOK\n{interference}\n> MULTI\nOK\n> EXEC\n{exec}"
        ));
    }
}

#[test]
fn transaction_is_propagated_as_one_unit() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    for line in ["SET a 1", "MULTI", "GET a", "INCR a", "EXEC", "MULTI", "INCR a", "INCR b", "EXEC"]
    {
        session.run(line);
    }
    assert_eq!(session.take_propagated(), "SELECT 0\nSET a 1\nINCR a\nMULTI\nINCR a\nINCR b\nEXEC");
}

#[test]
fn blocked_clients_see_only_the_end_of_a_transaction() {
    check_transcript(
        r#"
        2> BLPOP jobs 0
        > MULTI
        OK
        > RPUSH jobs a b
        QUEUED
        > LPOP jobs
        QUEUED
        > EXEC
        [2, "a"]
        2< ["jobs", "b"]
        "#,
    );
}
