use super::keyspace::EVERY_TYPE;
use crate::differential::CommandGroupSpec;

#[test]
fn whole_scans() {
    CommandGroupSpec {
        words: &[
            ("cursor", "20: 0 | 17 | 18446744073709551615"),
            ("option", "4: MATCH pattern | 4: COUNT (10..300 | 1000) | COUNT -1..1"),
            ("type", "STRING | LIST | SET | HASH | ZSET | STREAM | NONSENSE"),
        ],
        fill: EVERY_TYPE,
        commands: &[
            "SCAN cursor [{2: option | TYPE type}]",
            "SSCAN (3: 'k2' | key) cursor [{option}]",
            "HSCAN (3: 'k3' | key) cursor [{option}] [NOVALUES]",
            "ZSCAN (3: 'k1' | key) cursor [{option}]",
            "MSET ({member 1} | 1: {letter~0..9 1}) | DEL {member}",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
