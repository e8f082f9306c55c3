//! kuai publishes the same key events as Redis, and invalidates the same keys.

use crate::common::{Client, REDIS, Server};

const COMMANDS: &str = "
    GET s; SET s 1; SET s 2 EX 900; SET s 3 KEEPTTL; SETNX s 1; SETEX s 900 1; GETSET s 4; GET s; INCR s
    INCRBYFLOAT s 1.5; APPEND s x; SETRANGE s 1 y; GETEX s EX 900; GETEX s PERSIST; MSET s 1 t 2
    MSETNX u 1 v 2; GETDEL u; MGET s t u; EXPIRE s 900; PERSIST s; PERSIST s; EXPIRE v -1; RENAME s t
    RENAMENX t s; COPY s t; COPY s t REPLACE; MOVE t 1; SETBIT b 3 1; SETBIT b 3 1; BITOP NOT c b
    BITFIELD b SET u8 0 1; BITOP AND c none none; PFADD p a; PFADD p a; PFMERGE q p; UNLINK p q b
    RPUSH l a b c d e f g; LRANGE l 0 -1; LPUSHX l z; LINSERT l AFTER a x; LSET l 0 y; LREM l 0 x; LPOP l
    LMOVE l m LEFT RIGHT; RPOPLPUSH m m; LMPOP 1 m LEFT; BLPOP l 0; SORT l ALPHA STORE m; SORT none STORE m
    LTRIM l 1 0; LLEN l; LPOP l; RPUSH l a; SET l 1; DEL l
    SADD e a b c; SADD e a; SMEMBERS e; SREM e a; SMOVE e f b; SUNIONSTORE g e f; SINTERSTORE g e f
    SDIFFSTORE s e f; SPOP e; SPOP f 5; SCARD e
    ZADD z 1 a 2 b 3 c 4 d 5 e 6 f; ZSCORE z a; ZADD z 1 a; ZADD z INCR 1 a; ZINCRBY z 1 b; ZUNIONSTORE y 1 z
    ZRANGESTORE y z 0 1; ZINTERSTORE y 2 z none; ZREM z a; ZPOPMIN z; ZMPOP 1 z MAX; BZPOPMAX z 0
    ZREMRANGEBYSCORE z 3 3; ZREMRANGEBYRANK z 0 -1; GEOADD o 1 1 a; GEORADIUS o 1 1 1 km STORE n
    GEOSEARCHSTORE n o FROMMEMBER a BYRADIUS 1 km
    HSET h a 1 b 2 c 3 d 4 e 5; HGET h a; HSETNX h f 1; HINCRBY h a 1; HINCRBYFLOAT h a 1.5; HDEL h a none
    HEXPIRE h 900 FIELDS 2 b none; HPERSIST h FIELDS 2 b c; HEXPIRE h 0 FIELDS 1 b; HGETDEL h FIELDS 2 c none
    HGETEX h EX 900 FIELDS 1 d; HGETEX h PERSIST FIELDS 1 d; HSETEX h EX 900 FIELDS 2 d 1 g 2; HDEL h d e f g
    XADD x 1 a 1; XLEN x; XADD x MAXLEN 1 2 a 1; XGROUP CREATE x g 0; XREADGROUP GROUP g c STREAMS x >
    XACK x g 2; XGROUP SETID x g 0; XGROUP DELCONSUMER x g c; XGROUP DESTROY x g; XSETID x 5; XDEL x 2
    XADD x 6 a 1; XTRIM x MAXLEN 0; EXISTS none; TYPE none; TTL none; PUBLISH news hello; FLUSHALL
";

/// Returns the messages that `listener` has received so far.
fn read_messages(listener: &mut Client) -> Vec<String> {
    listener.send("PING");
    let messages = std::iter::repeat_with(|| format!("{:?}", listener.read().unwrap()));
    messages.take_while(|message| !message.to_lowercase().contains("pong")).collect()
}

/// Runs every command on both servers, and compares what a client that has sent `listen` receives.
/// It sends `renew` before each command.
fn compare(events: &str, listen: &[&str], renew: &str) {
    let flags = ["--notify-keyspace-events", events];
    let servers = [Server::start_peer(REDIS, &flags), Server::start_kuai(&flags)];
    let mut pairs = servers.each_ref().map(|server| (server.connect(), server.connect()));
    for (_, listener) in &mut pairs {
        for command in listen.iter() {
            assert!(!listener.run(command).is_error());
        }
    }
    let mut differences = Vec::new();
    for command in COMMANDS.trim().split([';', '\n']).map(str::trim) {
        let [expected, actual] = pairs.each_mut().map(|(writer, listener)| {
            listener.run(renew);
            writer.run(command);
            read_messages(listener)
        });
        if expected != actual {
            differences.push(format!("{command}\n  Redis: {expected:?}\n  kuai:  {actual:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn events_by_key() {
    compare("KAnocm", &["PSUBSCRIBE *"], "PING");
}

#[test]
fn events_by_name_and_by_field() {
    compare("EASTIV", &["HELLO 3", "PSUBSCRIBE __*"], "PING");
}

#[test]
fn invalidation_of_keys_that_were_read() {
    compare("", &["HELLO 3", "CLIENT TRACKING ON"], "EXISTS b c e f g h l m n o p q s t u v x y z");
}
