use crate::differential::CommandGroupSpec;

const SORTED_SETS: CommandGroupSpec = CommandGroupSpec {
    words: &[
        ("bound", "6: float | 3: '('~float | 2: '-inf' | 2: '+inf'"),
        ("lex", "3: '['~member | 3: '('~member | 2: '-' | 2: '+'"),
        ("limit", "LIMIT (4: -1..4 | index) (4: -1..6 | index)"),
        ("score", "6: -5..5 | 4: -9..9~'.'~0..999 | 1E-7 | 1e17 | 1.5e21 | 'inf' | '-inf'"),
        ("end", "MIN | MAX"),
        (
            "sources",
            "1 key [WEIGHTS float] | 2 key key [WEIGHTS float float] | #{key} [WEIGHTS {float}]",
        ),
        ("aggregate", "AGGREGATE (SUM | MIN | MAX | COUNT)"),
    ],
    settings: &[("zset-max-listpack-entries", "0..12"), ("zset-max-listpack-value", "2..24")],
    fill: &[
        "ZADD own {float member}*1..12",
        "DEL 'k1' ; ZADD 'k1' (2: {float letter} | {float numbered}*130..145 | {-5..5 numbered}*600)",
    ],
    ..CommandGroupSpec::DEFAULT
};

#[test]
fn members_and_scores() {
    CommandGroupSpec {
        commands: &[
            "ZADD key [NX | XX] [GT | LT] [CH] {float member}",
            "ZADD key [{NX | XX | GT | LT | CH}*1..2] INCR float member",
            "ZINCRBY key float member",
            "(ZREM | ZMSCORE) key {member}",
            "ZSCORE key member",
            "(ZRANK | ZREVRANK) key member [WITHSCORE]",
            "(ZCARD | OBJECT ENCODING) key",
            "(ZPOPMIN | ZPOPMAX) key [count]",
            "ZMPOP #{key} end [COUNT count]",
            "ZRANDMEMBER key [(count | -20..-1) [WITHSCORES]]",
        ],
        ..SORTED_SETS
    }
    .check();
}

/// No score here is -0. When ZRANGESTORE makes a skiplist, Redis drops that sign from the members
/// which it first put in a listpack, and kuai keeps it.
#[test]
fn ranges_by_rank_and_score() {
    CommandGroupSpec {
        fill: &["ZADD own (4: {score member}*1..12 | {score numbered}*130..600)"],
        commands: &[
            "ZRANGE key index index [REV] [WITHSCORES] (8: | limit)",
            "ZRANGE key bound bound BYSCORE [REV] [limit] [WITHSCORES]",
            "ZRANGESTORE key key (index index [REV] | bound bound BYSCORE [REV] [limit])",
            "ZREVRANGE key index index [WITHSCORES]",
            "(ZRANGEBYSCORE | ZREVRANGEBYSCORE) key bound bound [WITHSCORES] [limit]",
            "ZCOUNT key bound bound",
            "ZREMRANGEBYRANK key index index | ZREMRANGEBYSCORE key bound bound",
            "ZADD key {score member} | OBJECT ENCODING key",
        ],
        ..SORTED_SETS
    }
    .check();
}

/// A range by name is defined only where all the scores are equal.
#[test]
fn ranges_by_lex() {
    CommandGroupSpec {
        fill: &["ZADD own (4: {0 member}*1..12 | {0 numbered}*130..600)"],
        commands: &[
            "ZRANGE key lex lex BYLEX [REV] [limit] (8: | WITHSCORES | BYSCORE)",
            "ZRANGESTORE key key lex lex BYLEX [REV] [limit]",
            "(ZRANGEBYLEX | ZREVRANGEBYLEX) key lex lex [limit]",
            "(3: ZLEXCOUNT | ZREMRANGEBYLEX) key lex lex",
        ],
        ..SORTED_SETS
    }
    .check();
}

#[test]
fn algebra() {
    CommandGroupSpec {
        commands: &[
            "(ZUNION | ZINTER) sources [aggregate] [WITHSCORES]",
            "(ZUNIONSTORE | ZINTERSTORE) key sources [aggregate]",
            "ZDIFF #{key} [WITHSCORES] | ZDIFFSTORE key #{key}",
            "ZINTERCARD #{key} [LIMIT count]",
            "ZADD key {float member} | SADD 'a-set' {member} | OBJECT ENCODING key",
        ],
        ..SORTED_SETS
    }
    .check();
}

#[test]
fn blocking_commands_that_do_not_block() {
    CommandGroupSpec {
        commands: &[
            "(BZPOPMIN | BZPOPMAX) {key} timeout",
            "BZMPOP timeout #{key} end [COUNT count]",
            "ZADD 'ready' {float member} ; (BZPOPMIN | BZPOPMAX) [{key}] 'ready' timeout",
            "ZADD 'ready' {float member} ; BZMPOP timeout 2 key 'ready' end [COUNT count]",
        ],
        ..SORTED_SETS
    }
    .check();
}
