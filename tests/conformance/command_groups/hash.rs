use crate::differential::CommandGroupSpec;

#[test]
fn fields() {
    CommandGroupSpec {
        settings: &[("hash-max-listpack-entries", "0..12"), ("hash-max-listpack-value", "2..24")],
        fill: &[
            "HSET own {member member}",
            "DEL 'k1' ; HSET 'k1' (4: {letter float} | {numbered 0..9}*680..760)",
        ],
        commands: &[
            "(HSET | HMSET) key {member (3: member | float)}",
            "HSETNX key member member",
            "(HGET | HEXISTS | HSTRLEN) key member",
            "(HMGET | HDEL) key {member}",
            "HGETDEL key FIELDS #{member}",
            "(HGETALL | HKEYS | HVALS) key",
            "(HLEN | OBJECT ENCODING) key",
            "HINCRBY key member increment",
            "HINCRBYFLOAT key member float",
            "HRANDFIELD key [(count | -20..-1) [WITHVALUES]]",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
