use crate::session::check_transcript;

#[test]
fn keys_are_found_among_the_arguments() {
    check_transcript(
        r#"
        > COMMAND GETKEYS MSET a 1 b 2
        ["a", "b"]
        > COMMAND GETKEYSANDFLAGS GET a
        [["a", [RO, access]]]
        > COMMAND GETKEYS EVAL "return 1" 0
        []
        > COMMAND GETKEYS PING
        (error) ERR The command has no key arguments
        > COMMAND GETKEYS GET a b
        (error) ERR Invalid number of arguments specified for command
        "#,
    );
}

#[test]
fn commands_are_listed_and_described() {
    check_transcript(
        r#"
        > COMMAND LIST FILTERBY PATTERN slowlog|?e?
        ["slowlog|get", "slowlog|len"]
        > COMMAND INFO mset nothing
        [["mset", -3, [write, denyoom], 1, -1, 2, [@write, @string, @slow], ...], nil]
        "#,
    );
}

#[test]
fn syntax_line_becomes_a_tree_of_arguments() {
    check_transcript(
        r#"
        > HELLO 3
        {...}
        > COMMAND DOCS mset
        {"mset": {..."arguments": [{"name": "key-value", "type": "block", "flags": ~[multiple], "arguments": [{"name": "key", "type": "key", ...}, {"name": "value", "type": "string", ...}]}]}}
        > COMMAND DOCS client|pause
        {..."type": "oneof", "flags": ~[optional], "arguments": [{"name": "write", "type": "pure-token", ..."token": "ALL"}]}]}}
        > COMMAND DOCS memory|usage
        {...{"name": "count", "type": "integer", "display_text": "count", "token": "SAMPLES", "flags": ~[optional]}]}}
        "#,
    );
}
