use crate::differential::CommandGroupSpec;

/// Keys of every type and encoding.
pub const EVERY_TYPE: &[&str] = &[
    "SET own member [expiry]",
    "DEL 'k1' ; RPUSH 'k1' ({member} | {'x'*60}*200)",
    "DEL 'k2' ; SADD 'k2' ({0..9} | {member} | {numbered}*200)",
    "DEL 'k3' ; HSET 'k3' ({letter member} | {numbered 1}*800)",
    "DEL 'k1' ; ZADD 'k1' ({0..9 member} | {0..9 numbered}*200)",
];

#[test]
fn keys_and_databases() {
    CommandGroupSpec {
        words: &[("database", "8: 0 | 4: 1 | 15..16 | -1")],
        fill: EVERY_TYPE,
        commands: &[
            "(DEL | UNLINK) {key}*1..2",
            "(EXISTS | TOUCH) {key}",
            "(TYPE | PTTL) key",
            "OBJECT (4: ENCODING | REFCOUNT | IDLETIME | FREQ | NONSENSE) key",
            "(RENAME | RENAMENX) key key",
            "COPY key key [DB database] [REPLACE]",
            "MOVE key database",
            "SELECT database",
            "SWAPDB database database",
            "KEYS pattern",
            "RANDOMKEY",
            "30: DBSIZE | (FLUSHDB | FLUSHALL) [SYNC | ASYNC]",
            "PEXPIRE key ttl",
            "PING [member] | ECHO member | NONSENSE [{member}]",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}

#[test]
fn wait_without_replicas() {
    CommandGroupSpec {
        commands: &["WAIT -1..2 -1..2", "WAITAOF -1..2 -1..2 -1..2", "INCR key ; WAIT 0 0"],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}

#[test]
fn restore_with_invalid_payloads() {
    CommandGroupSpec {
        commands: &[
            "DUMP 'missing'",
            "RESTORE key ttl member [REPLACE] [ABSTTL] [IDLETIME -1..5] [FREQ (-1..1 | 255..256)]",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
