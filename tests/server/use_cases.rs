//! Common Redis use cases, each through a standard client library.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use redis::{Connection, FromRedisValue, ToRedisArgs};

use crate::common::{Server, wait_until};

fn connect(server: &Server) -> Connection {
    redis::Client::open(("127.0.0.1", server.port)).unwrap().get_connection().unwrap()
}

fn start() -> (Server, Connection) {
    let server = Server::start_kuai(&[]);
    let connection = connect(&server);
    (server, connection)
}

#[track_caller]
fn query<T: FromRedisValue>(
    connection: &mut Connection,
    name: &str,
    arguments: impl ToRedisArgs,
) -> T {
    redis::cmd(name).arg(arguments).query(connection).unwrap()
}

#[track_caller]
fn execute(connection: &mut Connection, name: &str, arguments: impl ToRedisArgs) {
    query(connection, name, arguments)
}

/// Runs `work` on four connections at once, and gathers what they return.
fn run_concurrently<T: Send>(
    server: &Server,
    work: impl Fn(&mut Connection) -> Vec<T> + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let workers = [(); 4].map(|()| scope.spawn(|| work(&mut connect(server))));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

#[test]
fn object_cache_is_filled_and_read_in_one_round_trip_each() {
    let (_server, mut db) = start();
    let photo: Vec<u8> = (0..=255).collect();
    execute(&mut db, "MSET", ("user:1:name", "诸葛", "user:1:photo", &photo));
    let cached: (String, Option<String>, Vec<u8>) =
        query(&mut db, "MGET", &["user:1:name", "user:2:name", "user:1:photo"]);
    assert_eq!(cached, ("诸葛".into(), None, photo));
}

#[test]
fn lock_has_one_holder_until_it_expires() {
    let (server, mut db) = start();
    let take =
        |db: &mut Connection| query::<bool>(db, "SET", ("lock", "token", "NX", "PX", 60_000));
    let attempts = run_concurrently(&server, |db| vec![take(db)]);
    assert_eq!(attempts.iter().filter(|&&won| won).count(), 1);
    assert!((1..=60_000).contains(&query::<i64>(&mut db, "PTTL", "lock")));

    execute(&mut db, "PEXPIRE", ("lock", 20));
    wait_until("the lock is free again", || take(&mut db));
}

#[test]
fn view_counter_misses_no_view() {
    let (server, mut db) = start();
    run_concurrently(&server, |db| (0..250).map(|_| execute(db, "INCR", "views")).collect());
    assert_eq!(query::<u32>(&mut db, "GET", "views"), 1000);
}

#[test]
fn blocks_of_ids_never_overlap() {
    let server = Server::start_kuai(&[]);
    let mut ends: Vec<u32> = run_concurrently(&server, |db| {
        (0..25).map(|_| query(db, "INCRBY", ("order-id", 1000))).collect()
    });
    ends.sort_unstable();
    assert_eq!(ends, (1..=100).map(|block| block * 1000).collect::<Vec<_>>());
}

#[test]
fn shopping_cart_is_stored_in_a_hash() {
    let (_server, mut db) = start();
    execute(&mut db, "HSET", ("cart", "tea", 1, "rice", 2, "soap", 1));
    assert_eq!(query::<u32>(&mut db, "HINCRBY", ("cart", "tea", 2)), 3);
    execute(&mut db, "HDEL", ("cart", "soap"));
    assert_eq!(query::<u32>(&mut db, "HLEN", "cart"), 2);
    let cart: BTreeMap<String, u32> = query(&mut db, "HGETALL", "cart");
    assert_eq!(cart, [("rice".into(), 2), ("tea".into(), 3)].into());
}

/// Pushes 1, 2 and 3 on the left, and returns what four pops give.
fn push_and_pop(pop: &str) -> [Option<u32>; 4] {
    let (_server, mut db) = start();
    execute(&mut db, "LPUSH", ("list", 1, 2, 3));
    [(); 4].map(|()| query(&mut db, pop, "list"))
}

#[test]
fn stack_gives_the_newest_first() {
    assert_eq!(push_and_pop("LPOP"), [Some(3), Some(2), Some(1), None]);
}

#[test]
fn queue_gives_the_oldest_first() {
    assert_eq!(push_and_pop("RPOP"), [Some(1), Some(2), Some(3), None]);
}

#[test]
fn blocking_queue_hands_each_job_to_one_worker() {
    let (server, mut db) = start();
    let mut done = thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the workers wait", || {
                server.connect().get_info_field("blocked_clients") == "4"
            });
            for job in 0..100 {
                execute(&mut db, "LPUSH", ("jobs", job));
            }
        });
        run_concurrently(&server, |db| {
            (0..25).map(|_| query::<(String, u32)>(db, "BRPOP", ("jobs", 30)).1).collect()
        })
    });
    done.sort_unstable();
    assert_eq!(done, (0..100).collect::<Vec<_>>());
    assert_eq!(query::<Option<(String, u32)>>(&mut db, "BRPOP", ("jobs", 0.02)), None);
}

#[test]
fn post_reaches_every_followers_feed_through_one_pipeline() {
    let (_server, mut db) = start();
    for post in 1..=8 {
        let mut fan_out = redis::pipe();
        for follower in 0..500 {
            fan_out.lpush(format!("feed:{follower}"), post).ltrim(format!("feed:{follower}"), 0, 4);
        }
        fan_out.exec(&mut db).unwrap();
    }
    for feed in ["feed:0", "feed:499"] {
        assert_eq!(query::<Vec<u32>>(&mut db, "LRANGE", (feed, 0, 19)), [8, 7, 6, 5, 4]);
    }
}

#[test]
fn lottery_draws_no_winner_twice() {
    let (_server, mut db) = start();
    let entrants: BTreeSet<String> = (0..200).map(|n| format!("user:{n}")).collect();
    execute(&mut db, "SADD", ("draw", &entrants));
    let mut sample = || query::<BTreeSet<String>>(&mut db, "SRANDMEMBER", ("draw", 20));
    let first = sample();
    let second = sample();
    assert!(first.len() == 20 && first.is_subset(&entrants) && first != second);

    let prizes =
        [1, 9, 190].map(|winners| query::<Vec<String>>(&mut db, "SPOP", ("draw", winners)));
    assert_eq!(prizes.each_ref().map(Vec::len), [1, 9, 190]);
    assert_eq!(BTreeSet::from_iter(prizes.concat()), entrants);
    assert!(!query::<bool>(&mut db, "EXISTS", "draw"));
}

#[test]
fn like_counts_once_and_can_be_removed() {
    let (_server, mut db) = start();
    let counted = [7, 8, 7, 9].map(|user| query::<bool>(&mut db, "SADD", ("likes", user)));
    assert_eq!(counted, [true, true, false, true]);
    execute(&mut db, "SREM", ("likes", 8));
    assert_eq!(
        [7, 8].map(|user| query::<bool>(&mut db, "SISMEMBER", ("likes", user))),
        [true, false]
    );
    assert_eq!(query::<u32>(&mut db, "SCARD", "likes"), 2);
}

#[test]
fn set_algebra_finds_common_follows_and_suggestions() {
    let (_server, mut db) = start();
    execute(&mut db, "SADD", ("mine", "ada", "bo", "cy"));
    execute(&mut db, "SADD", ("theirs", "bo", "cy", "di"));
    let common: BTreeSet<String> = query(&mut db, "SINTER", ("mine", "theirs"));
    assert_eq!(Vec::from_iter(common), ["bo", "cy"]);
    assert_eq!(query::<Vec<String>>(&mut db, "SDIFF", ("theirs", "mine")), ["di"]);
}

#[test]
fn likes_are_ordered_by_first_timestamp() {
    let (_server, mut db) = start();
    for (second, user) in ["cy", "ada", "bo", "cy"].into_iter().enumerate() {
        execute(&mut db, "ZADD", ("likes", "NX", 1_700_000_000 + second, user));
    }
    assert_eq!(query::<Vec<String>>(&mut db, "ZRANGE", ("likes", 0, -1)), ["cy", "ada", "bo"]);
    assert_eq!(query::<u64>(&mut db, "ZSCORE", ("likes", "cy")), 1_700_000_000);
}

#[test]
fn trending_searches_sum_daily_scores() {
    let (_server, mut db) = start();
    for (day, searches) in [("monday", "rain rain rain tea exam"), ("tuesday", "tea tea tea exam")]
    {
        for topic in searches.split(' ') {
            execute(&mut db, "ZINCRBY", (day, 1, topic));
        }
    }
    assert_eq!(query::<u32>(&mut db, "ZUNIONSTORE", ("week", 2, "monday", "tuesday")), 3);
    let top: Vec<(String, u32)> = query(&mut db, "ZREVRANGE", ("week", 0, 1, "WITHSCORES"));
    assert_eq!(top, [("tea".into(), 4), ("rain".into(), 3)]);
}
