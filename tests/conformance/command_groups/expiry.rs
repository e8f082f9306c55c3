use super::keyspace::EVERY_TYPE;
use crate::differential::CommandGroupSpec;

#[test]
fn times_to_live() {
    CommandGroupSpec {
        fill: EVERY_TYPE,
        commands: &[
            "(EXPIRE | PEXPIRE) key ttl [{NX | XX | GT | LT}*1..2]",
            "(EXPIREAT key unix_seconds | PEXPIREAT key unix_ms) [NX | XX | GT | LT]",
            "(TTL | PTTL | PERSIST | EXISTS) key",
            // Each of these keeps, moves or clears an expire time.
            "SET key member [KEEPTTL] | GETSET key member | APPEND key 1 | INCR key | MSET key 1",
            "RENAME key key | COPY key key REPLACE | RPUSH key 1 | SUNIONSTORE key key",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}

/// No time here is relative, so the expire times must agree to the millisecond.
#[test]
fn absolute_expire_times() {
    CommandGroupSpec {
        words: &[("expiry", "EXAT unix_seconds | PXAT unix_ms")],
        fill: EVERY_TYPE,
        commands: &[
            "EXPIREAT key unix_seconds [{NX | XX | GT | LT}*1..2]",
            "PEXPIREAT key unix_ms [{NX | XX | GT | LT}*1..2]",
            "(EXPIRETIME | PEXPIRETIME) key",
            "SET key member (expiry | KEEPTTL) | GETEX key (expiry | PERSIST)",
            "RENAME key key | COPY key key REPLACE | PERSIST key | DBSIZE",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
