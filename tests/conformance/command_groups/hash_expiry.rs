use crate::common::Value;
use crate::differential::{Command, CommandGroupSpec, get_command_name};

/// Fields with equal expire times may be listed in any order.
fn sort_fields(command: &Command, reply: &mut Value) {
    if get_command_name(command) == "HGETALL" {
        reply.items.as_chunks_mut::<2>().0.sort();
    }
}

const FIELDS: CommandGroupSpec = CommandGroupSpec {
    // Redis measures HSETEX's trailing options as if they were fields, so the limits stay clear of them.
    settings: &[("hash-max-listpack-entries", "0")],
    normalise: sort_fields,
    fill: &[
        "HSET own {letter member}*2..8",
        "HSET own {letter 0..9} ; HPEXPIREAT own unix_ms FIELDS #{letter}",
    ],
    ..CommandGroupSpec::DEFAULT
};

#[test]
fn times_to_live() {
    CommandGroupSpec {
        commands: &[
            "(HEXPIRE | HPEXPIRE) key ttl [NX | XX] FIELDS #{letter}",
            "HGETEX key [(EX | PX) ttl | PERSIST] FIELDS #{letter}",
            "HSETEX key [FNX | FXX] [(EX | PX) ttl | KEEPTTL] FIELDS #{letter member}",
            "(HTTL | HPTTL | HPERSIST | HGETDEL) key FIELDS #{letter}",
            "HLEN key | OBJECT ENCODING key",
        ],
        ..FIELDS
    }
    .check();
}

/// No time here is relative, so the expire times must agree to the millisecond.
#[test]
fn absolute_expire_times() {
    CommandGroupSpec {
        words: &[("expiry", "EXAT unix_seconds | PXAT unix_ms"), ("when", "NX | XX | GT | LT")],
        commands: &[
            "HEXPIREAT key unix_seconds [when] FIELDS #{letter}",
            "HPEXPIREAT key unix_ms [when] FIELDS #{letter} [when]",
            "HGETEX key [expiry | PERSIST] FIELDS #{letter} [expiry]",
            "HSETEX key [FNX | FXX] [expiry | KEEPTTL] FIELDS #{letter member} [FNX | expiry]",
            "(HEXPIRETIME | HPEXPIRETIME | HPERSIST) key FIELDS #{letter}",
            // Each of these keeps, moves or clears an expire time.
            "(HSET | HSETNX) key letter member | (HINCRBY | HINCRBYFLOAT) key letter 1 | HDEL key letter",
            "RENAME key key | COPY key key REPLACE",
            "(HGETALL | OBJECT ENCODING) key",
        ],
        ..FIELDS
    }
    .check();
}
