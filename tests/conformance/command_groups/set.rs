use crate::differential::CommandGroupSpec;

const SETS: CommandGroupSpec = CommandGroupSpec {
    // With a lower limit on intsets than on ziplists, Redis's choice of encoding for a stored
    // result would depend on the order of its hash tables.
    settings: &[
        ("set-max-intset-entries", "8..12"),
        ("set-max-listpack-entries", "0..8"),
        ("set-max-listpack-value", "4..20"),
    ],
    fill: &[
        "SADD own ({-3..12}*1..12 | {boundary} | {member}*1..12)",
        "DEL 'k1' ; SADD 'k1' ({-3..12 | boundary}*1..12 | {0..999}*680..760 | {0..999}*130..145)",
        "DEL 'k2' ; SADD 'k2' ({letter}*1..8 | {numbered}*130..145)",
    ],
    ..CommandGroupSpec::DEFAULT
};

#[test]
fn members() {
    CommandGroupSpec {
        commands: &[
            "SADD key ({member} | {0..999})",
            "(SREM | SMISMEMBER) key {member | 0..999}",
            "SISMEMBER key member",
            "(SCARD | SMEMBERS | OBJECT ENCODING) key",
            "SMOVE key key member",
            "SPOP key [count]",
            "SRANDMEMBER key [count | -20..-1]",
        ],
        ..SETS
    }
    .check();
}

#[test]
fn algebra() {
    CommandGroupSpec {
        commands: &[
            "(SINTER | SUNION | SDIFF) {key}",
            "(SINTERSTORE | SUNIONSTORE | SDIFFSTORE) key {key}",
            "SINTERCARD #{key} [LIMIT count]",
            "(SADD | SREM) key {member}",
            "OBJECT ENCODING key",
        ],
        ..SETS
    }
    .check();
}
