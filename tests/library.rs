//! kuai as a library, in a program that has its own global allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kuai::Server;
use kuai::os::process::get_resident_memory;
use redis::{Connection, FromRedisValue, InfoDict, RedisResult};

struct HostAllocator;

#[global_allocator]
static ALLOCATOR: HostAllocator = HostAllocator;
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for HostAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's guarantees are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

/// One test measures the whole process, so they run one at a time.
fn lock_process() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect(server: &Server) -> Connection {
    let client = redis::Client::open(format!("redis://{}", server.address())).unwrap();
    client.get_connection().unwrap()
}

fn try_run<T: FromRedisValue>(connection: &mut Connection, line: &str) -> RedisResult<T> {
    redis::Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).query(connection)
}

#[track_caller]
fn run<T: FromRedisValue>(connection: &mut Connection, line: &str) -> T {
    try_run(connection, line).expect(line)
}

fn get_info_number(connection: &mut Connection, field: &str) -> usize {
    run::<InfoDict>(connection, "INFO").get(field).expect(field)
}

/// Returns a server that holds about 30 MB in small keys, 20 MB in a large one and 20 MB in Lua.
fn spawn_filled_server() -> Server {
    let server = Server::builder().spawn().unwrap();
    let client = &mut connect(&server);
    run::<()>(client, "RPUSH list a b");
    run::<()>(client, "XADD stream * field value");
    run::<()>(client, "SAVE");
    run::<()>(client, "EVAL for\ti=1,1000\tdo\tredis.call('SETRANGE',i,30000,'x')end 0");
    run::<()>(client, "SETRANGE large 20000000 x");
    run::<()>(client, "EVAL string.rep(string.rep('x',1e5),200) 0");
    server
}

#[test]
fn two_servers_are_independent_and_return_their_memory() {
    let _lock = lock_process();
    // The first server initializes the tables that the process keeps.
    drop(spawn_filled_server());
    let (live_before, resident_before) = (LIVE_BYTES.load(Relaxed), get_resident_memory());

    let servers = [spawn_filled_server(), spawn_filled_server()];
    let addresses = servers.each_ref().map(Server::address);
    run::<()>(&mut connect(&servers[0]), "SET key first");
    assert_eq!(run::<Option<String>>(&mut connect(&servers[1]), "GET key"), None);
    assert!(get_resident_memory() > resident_before + (50 << 20));
    drop(servers);

    let (live, resident) = (LIVE_BYTES.load(Relaxed), get_resident_memory());
    // The test harness allocates too, as it starts and reports the other tests.
    assert!(live < live_before + (16 << 10), "{live_before} live bytes became {live}");
    assert!(resident < resident_before + (10 << 20), "RSS of {resident_before} became {resident}");
    for address in addresses {
        assert!(address.ip().is_loopback() && TcpStream::connect(address).is_err());
    }
}

#[test]
fn used_memory_covers_every_type_without_kuais_allocator() {
    let _lock = lock_process();
    let long = "x".repeat(70);
    for (setup, command) in [
        ("PING", "'SETRANGE',i%9,100000,'x'"),
        ("PING", "'SET',i,i"),
        ("PING", &format!("'HSET',i,i,'{long}'")),
        ("PING", &format!("'SADD',i,'{long}'")),
        ("PING", &format!("'ZADD',i,1,'{long}'")),
        ("CONFIG SET list-max-listpack-size 1", "'RPUSH',i,1,2,3"),
        ("PING", "'XADD',i,'*','field',i"),
        (
            "XGROUP CREATE s g 0 MKSTREAM",
            "'XCLAIM','s','g','c',0,redis.call('XADD','s','*','f',i),'FORCE'",
        ),
    ] {
        let server = Server::builder().spawn().unwrap();
        let client = &mut connect(&server);
        run::<()>(client, setup);
        run::<()>(client, "EVAL return 0");
        let used_before = get_info_number(client, "used_memory");
        run::<()>(client, &format!("EVAL for\ti=1,3000\tdo\tredis.call({command})end 0"));
        let counted = get_info_number(client, "used_memory").saturating_sub(used_before);
        let keys: Vec<String> = run(client, "KEYS *");
        let get_usage = |key| run::<usize>(client, &format!("MEMORY USAGE {key} SAMPLES 0"));
        let expected: usize = keys.iter().map(get_usage).sum();
        println!("{command}: {counted} of {expected} bytes");
        assert!(counted > expected * 7 / 10, "{command}: {counted} of {expected} bytes");
    }
}

#[test]
fn maxmemory_evicts_or_refuses_without_kuais_allocator() {
    let _lock = lock_process();
    let server =
        Server::builder().option("maxmemory", "4mb").option("compression", "no").spawn().unwrap();
    let client = &mut connect(&server);
    let write =
        |client: &mut _, index| try_run::<()>(client, &format!("SETRANGE {index} 100000 x"));
    let stored_count = (0..100).take_while(|&index| write(client, index).is_ok()).count();
    assert!((15..=42).contains(&stored_count), "{stored_count} values of 100 KB fit in 4 MB");
    run::<()>(client, "CONFIG SET maxmemory-policy allkeys-lru");
    (100..200).for_each(|index| write(client, index).unwrap());
    assert!((15..=42).contains(&run::<usize>(client, "DBSIZE")));
}

#[test]
fn a_directory_keeps_the_data_and_is_locked_only_while_the_server_runs() {
    let _lock = lock_process();
    let directory = tempfile::tempdir().unwrap();
    let builder = Server::builder().directory(directory.path());
    let server = builder.clone().spawn().unwrap();
    run::<()>(&mut connect(&server), "SET key value");
    assert!(builder.clone().spawn().is_err());
    let port = server.address().port();
    server.stop().unwrap();
    let server = builder.port(port).spawn().unwrap();
    assert_eq!(server.address().port(), port);
    assert_eq!(run::<String>(&mut connect(&server), "GET key"), "value");
}

#[test]
fn a_server_stops_during_an_endless_script_and_after_shutdown() {
    let _lock = lock_process();
    let server = Server::builder().option("busy-reply-threshold", "1").spawn().unwrap();
    let script = redis::cmd("EVAL").arg("while true do end").arg(0).get_packed_command();
    let (mut runner, mut observer) = (connect(&server), connect(&server));
    runner.send_packed_command(&script).unwrap();
    while try_run::<()>(&mut observer, "PING").is_ok() {}
    server.stop().unwrap();

    let server = Server::builder().spawn().unwrap();
    assert!(try_run::<()>(&mut connect(&server), "SHUTDOWN").is_err());
    server.stop().unwrap();
}

#[test]
fn options_change_nothing_process_wide_and_a_bad_one_is_named() {
    let _lock = lock_process();
    let server = Server::builder().option("loglevel", "debug").spawn().unwrap();
    run::<()>(&mut connect(&server), "CONFIG SET loglevel verbose");
    assert_eq!(log::max_level(), log::LevelFilter::Off);
    let error = Server::builder().option("maxmemory", "plenty").spawn().unwrap_err();
    assert!(error.to_string().contains("maxmemory"), "{error}");
}
