use crate::differential::CommandGroupSpec;

/// Redis leaves open the order of equal text weights, and that of a set which is not sorted, so
/// neither is asked for. It also turns a sorted set into a skiplist in order to sort it, which we
/// have no need to do, so the one here starts as a skiplist.
#[test]
fn sorting_by_elements_and_by_other_keys() {
    CommandGroupSpec {
        words: &[
            ("id", "0..12"),
            ("by", "BY ('w*' | 'h*->w' | 'k*')"),
            ("get", "GET ('#' | 'w*' | 'h*->w' | 'h*->' | 'h*->none' | 'constant')"),
            ("shape", "[LIMIT index count] [{get}] [ASC | DESC]"),
        ],
        settings: &[("list-max-listpack-size", "1..8")],
        fill: &[
            "RPUSH 'list' {9: id | float}*1..40",
            "SADD 'set' {9: id | float}*1..40",
            "ZADD 'zset' 3 '1'*70 {-9..9 id}*1..20",
            "RPUSH own {member}*1..9",
            "MSET {'w'~id float}*1..9 ; HSET 'h'~id 'w' (9: float | odd)",
        ],
        commands: &[
            "SORT ('list' | 'set' | 'zset' | own | 'a-hash') [by | ALPHA] shape [STORE own]",
            "SORT_RO ('list' | 'zset' | own | 'a-hash') [by] shape",
            "SORT ('list' | 'zset') BY 'nosort' shape [STORE own]",
            "SORT 'set' BY 'nosort' shape STORE own",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
