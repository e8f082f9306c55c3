use crate::differential::CommandGroupSpec;

const LISTS: CommandGroupSpec = CommandGroupSpec {
    words: &[("element", "30: member | 'y'*4090..4100 | 'z'*8150..8250"), ("side", "LEFT | RIGHT")],
    settings: &[("list-max-listpack-size", "3: 1..8 | 128 | 0 | -1")],
    fill: &["(LPUSH | RPUSH) own (4: {member}*1..20 | {member}*300..700 | {'x'*60}*60..140)"],
    ..CommandGroupSpec::DEFAULT
};

#[test]
fn pushing_popping_and_editing() {
    CommandGroupSpec {
        commands: &[
            "(LPUSH | RPUSH | LPUSHX | RPUSHX) key {element}",
            "(LPOP | RPOP) key [count]",
            "LMPOP #{key} side [COUNT count]",
            "(LLEN | OBJECT ENCODING) key",
            "LINDEX key index",
            "(4: LRANGE | LTRIM) key index index",
            // Redis truncates the index of LSET to 32 bits and may overwrite another element, so
            // these are excluded from mutation, which could produce a huge index.
            "LSET key (3: -6..6 | -700..700) element ; LLEN own",
            "LINSERT key (BEFORE | AFTER) member element",
            "LREM key (4: -3..3 | index) member",
            "LPOS key member [RANK (4: -3..3 | index)] [COUNT count] [MAXLEN count]",
            "LMOVE key key side side | RPOPLPUSH key key",
        ],
        ..LISTS
    }
    .check();
}

#[test]
fn blocking_commands_that_do_not_block() {
    CommandGroupSpec {
        commands: &[
            "(BLPOP | BRPOP) {key} timeout",
            "BLMPOP timeout #{key} side [COUNT count]",
            "BLMOVE key key side side timeout | BRPOPLPUSH key key timeout",
            "RPUSH 'ready' {element} ; (BLPOP | BRPOP) [{key}] 'ready' timeout",
            "RPUSH 'ready' {element} ; BLMPOP timeout 2 key 'ready' side [COUNT count]",
            "RPUSH 'ready' element ; (BLMOVE 'ready' key side side | BRPOPLPUSH 'ready' key) timeout",
        ],
        ..LISTS
    }
    .check();
}
