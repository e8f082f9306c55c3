use crate::differential::CommandGroupSpec;

#[test]
fn bits_ranges_operators_and_fields() {
    CommandGroupSpec {
        words: &[
            ("bit", "8: 0..40 | 3: 0..3000 | 30000..70000 | -1"),
            ("unit", "BYTE | BIT"),
            ("type", "4: 'u'~1..64 | 4: 'i'~1..65 | 'i64' | 'u63' | 'u1' | 'i1'"),
            ("field", "type (3: bit | '#'~0..9)"),
            ("overflow", "OVERFLOW (WRAP | SAT | FAIL)"),
        ],
        fill: &["SET own (member | '快'*1..2000 | '\0'*100..300)"],
        commands: &[
            "SETBIT own bit 0..1 ; GET own | SETBIT key 0..40 0..2",
            "GETBIT key bit",
            "BITCOUNT key [index index [unit]]",
            "BITPOS key 0..1 [index [index [unit]]]",
            "BITOP (AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE) key {key}",
            "BITFIELD own {overflow | GET field | SET field -300..300 | INCRBY field increment} ; GET own",
            "BITFIELD key {overflow | GET type 0..40 | INCRBY type 0..40 -9..9}",
            "BITFIELD_RO key {9: GET field | overflow | SET field 1}",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
