use crate::session::{Session, check_transcript};

#[test]
fn options_are_found_by_name_alias_or_pattern() {
    check_transcript(
        r#"
        > CONFIG SET hash-max-ziplist-entries 7 MAXMEMORY 1kb io-threads 2
        (error) ERR CONFIG SET failed (possibly related to argument 'io-threads') - can't set immutable config
        > CONFIG SET hash-max-ziplist-entries 7 MAXMEMORY 1gb
        OK
        > CONFIG GET hash-max-*-entries maxmemory maxmemor?
        ["hash-max-listpack-entries", "7", "hash-max-ziplist-entries", "7", "maxmemory", "1073741824"]
        > CONFIG GET key-load-*
        []
        > CONFIG GET key-load-delay
        ["key-load-delay", "0"]
        "#,
    );
}

#[test]
fn one_bad_value_leaves_every_option_as_it_was() {
    check_transcript(
        r#"
        > CONFIG SET timeout 5 maxmemory-samples 65
        (error) ERR CONFIG SET failed (possibly related to argument 'maxmemory-samples') - argument must be between 1 and 64 inclusive
        > CONFIG SET timeout 5 timeout 6
        (error) ERR CONFIG SET failed (possibly related to argument 'timeout') - duplicate parameter
        > CONFIG SET timeout 5 dir /
        (error) ERR CONFIG SET failed (possibly related to argument 'dir') - can't set protected config
        > CONFIG SET timeout 5 colour red
        (error) ERR Unknown option or number of arguments for CONFIG SET - 'colour'
        > CONFIG GET timeout
        ["timeout", "0"]
        > CONFIG REWRITE
        (error) ERR The server is running without a config file
        "#,
    );
}

#[test]
fn debug_is_off_unless_it_is_allowed() {
    Session::new(&["--enable-debug-command", "no"]).run_transcript(
        r#"
        > DEBUG SLEEP 0
        (error) ERR DEBUG command not allowed. If the enable-debug-command option ...
        "#,
    );
}
