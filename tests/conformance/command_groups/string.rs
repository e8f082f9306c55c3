use crate::common::VALKEY;
use crate::differential::CommandGroupSpec;

const WORDS: &[(&str, &str)] = &[
    ("value", "8: member | 2: float | 'v'*40..48 | 'v'*250..260 | 'v'*20000"),
    // The digests are those of "a" and "1".
    (
        "digest",
        "3: 'e6c632b61e964e1f' | 'E6C632B61E964E1F' | 3: '65cd25028f98f158' | 'e6c6' | 'z'*16",
    ),
    ("condition", "IFEQ member | IFNE member | IFDEQ digest | IFDNE digest"),
];

#[test]
fn reading_and_writing() {
    CommandGroupSpec {
        words: WORDS,
        fill: &["SET own ('a' | 1)"],
        commands: &[
            "SET key value",
            "SET key value [NX | XX | 3: condition] [GET] [3: expiry | KEEPTTL]",
            "SET key value {NX | XX | condition | GET | expiry | KEEPTTL}",
            "(SETNX | GETSET | APPEND) key value",
            "(SETEX | PSETEX) key ttl value",
            "(MSET | MSETNX) {key value}",
            "MSETEX #{key value} [NX | XX] [3: expiry | KEEPTTL]",
            "MSETEX #{key value} {NX | XX | expiry | KEEPTTL}",
            "(GET | GETDEL | STRLEN | DIGEST | PTTL | OBJECT ENCODING) key",
            "MGET {key}",
            "GETEX key [3: expiry | PERSIST]",
            "DELEX key [condition]",
            "(GETRANGE | SUBSTR) key index index",
            "SETRANGE key (8: 0..50 | -1 | 536870912) value",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}

#[test]
fn counters() {
    CommandGroupSpec {
        fill: &["SET own (4: increment | 2: float | odd) [expiry]", "DEL own"],
        commands: &[
            "(INCR | DECR) key",
            "(INCRBY | DECRBY) key increment",
            "INCRBYFLOAT key float",
            "INCREX key [BYINT increment] [SATURATE] [LBOUND increment] [UBOUND increment]
                [3: expiry | PERSIST] [ENX]",
            "INCREX key BYFLOAT float [SATURATE] [LBOUND float] [UBOUND float] [expiry [ENX]]",
            "INCREX key {BYINT increment | BYFLOAT float | SATURATE | LBOUND float | UBOUND float
                | expiry | PERSIST | ENX}",
            "APPEND key 0..9",
            "(GET | PTTL | OBJECT ENCODING) key",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}

#[test]
fn longest_common_subsequence() {
    CommandGroupSpec {
        fill: &["SET own (4: letter*0..40 | ('a' | 'b')*0..40 | 0..999999)"],
        commands: &["LCS key key [LEN] [IDX] [MINMATCHLEN -1..4] [WITHMATCHLEN]"],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}

#[test]
fn valkeys_conditional_delete() {
    CommandGroupSpec {
        words: &[("value", "4: 'a' | 4: 1 | odd")],
        fill: &["SET own value"],
        commands: &["DELIFEQ key value", "SET own value ; DELIFEQ own value"],
        peer: VALKEY,
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
