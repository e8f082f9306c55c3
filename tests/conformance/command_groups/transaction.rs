use crate::differential::CommandGroupSpec;

/// Any command here may land inside MULTI, so all of them have replies that compare exactly.
#[test]
fn queueing_and_watching() {
    CommandGroupSpec {
        commands: &[
            "MULTI",
            "4: EXEC | DISCARD",
            "4: WATCH {key} | UNWATCH",
            "WATCH own ; (SET own 1 | GET own | DEL own | PERSIST own | SREM own 'z') ; MULTI ; PING ; EXEC",
            "SET key member [NX | XX] | INCR key | GET key | DEL key | RENAME key key",
            "RPUSH key member | LPOP key | SADD key member | HSET key 'a' 1 | ZADD key 1 member",
            "PEXPIREAT key unix_ms | PERSIST key | COPY key key | MOVE key 0..1",
            "8: PING | 2: SELECT 0..1 | SWAPDB 0 1 | FLUSHDB | NONSENSE",
            "MULTI ; BLPOP 'never-filled' 0 ; BZPOPMIN 'never-filled' 0 ; EXEC",
        ],
        ..CommandGroupSpec::DEFAULT
    }
    .check();
}
