//! What scripts leave in a server: Lua's memory, and stored libraries that do not compile.

use std::fs;
use std::io::{BufReader, Write};
use std::net::TcpListener;

use tempfile::TempDir;

use crate::common::{Client, Server, Value, encode_request, get_kuai_program, wait_until};

const LUAJIT_LIBRARY: &str =
    "#!lua name=old\nredis.register_function('skip', function() goto done ::done:: return 1 end)";
const VALKEY_LIBRARY: &str = "#!lua name=valkey\nserver.register_function('ping', function() return server.call('ping') end)";

fn create_snapshot(libraries: &[&str]) -> Vec<u8> {
    let mut snapshot = b"REDIS0011".to_vec();
    for source in libraries {
        // The function opcode, and a length of 14 bits.
        snapshot.push(0xf5);
        snapshot.extend((0x4000 | source.len() as u16).to_be_bytes());
        snapshot.extend(source.as_bytes());
    }
    // A checksum of zero is not verified.
    snapshot.extend(b"\xff\0\0\0\0\0\0\0\0");
    snapshot
}

fn start_with_file(name: &str, contents: &[u8], appendonly: &str) -> Server {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join(name), contents).unwrap();
    Server::spawn(&get_kuai_program(), directory, &["--appendonly", appendonly]).wait_until_ready()
}

#[track_caller]
fn assert_stored_but_not_callable(client: &mut Client) {
    let libraries = client.run("FUNCTION LIST LIBRARYNAME old WITHCODE");
    assert_eq!(libraries.items[0].items[7].to_text(), LUAJIT_LIBRARY);
    let error = client.run("FCALL skip 0").to_text();
    assert!(error.contains("library 'old' did not load"), "{error}");
    assert!(error.contains("user_function:2: '=' expected near 'done'"), "{error}");
}

#[test]
fn library_that_does_not_compile_stays_in_snapshots_until_it_is_replaced() {
    let snapshot = create_snapshot(&[LUAJIT_LIBRARY, VALKEY_LIBRARY]);
    let mut server = start_with_file("dump.rdb", &snapshot, "no");
    assert!(server.read_log().contains("'old' is stored, but cannot be called"));
    assert_eq!(server.connect().run("SAVE").to_text(), "OK");
    server.kill();
    server.restart();
    let mut client = server.connect();
    assert_stored_but_not_callable(&mut client);
    assert_eq!(client.run("FCALL ping 0").to_text(), "PONG");

    assert!(client.call(&["FUNCTION", "LOAD", "REPLACE", LUAJIT_LIBRARY]).unwrap().is_error());
    let corrected = LUAJIT_LIBRARY.replace("goto done ::done::", "");
    assert_eq!(client.call(&["FUNCTION", "LOAD", "REPLACE", &corrected]).unwrap().to_text(), "old");
    assert_eq!(client.run("FCALL skip 0").to_integer(), Some(1));
}

#[test]
fn library_that_does_not_compile_stays_in_the_aof_until_it_is_deleted() {
    let commands = [
        encode_request(&["FUNCTION", "LOAD", LUAJIT_LIBRARY]),
        encode_request(&["SET", "after", "1"]),
    ];
    let mut server = start_with_file("appendonly.aof", &commands.concat(), "yes");
    let mut client = server.connect();
    assert!(!client.run("BGREWRITEAOF").is_error());
    wait_until("the rewrite has ended", || {
        client.get_info_field("aof_rewrite_in_progress") == "0"
            && client.get_info_field("aof_rewrite_scheduled") == "0"
    });
    server.kill();
    server.restart();
    let mut client = server.connect();
    assert_stored_but_not_callable(&mut client);
    assert_eq!(client.run("GET after").to_text(), "1");
    assert_eq!(client.run("FUNCTION DELETE old").to_text(), "OK");
    assert_eq!(client.run("FCALL skip 0").to_text(), "ERR Function not found");
}

#[test]
fn replica_stores_a_library_that_does_not_compile() {
    let load_command = encode_request(&["FUNCTION", "LOAD", LUAJIT_LIBRARY]);
    for (libraries, stream) in [(&[LUAJIT_LIBRARY][..], Vec::new()), (&[], load_command)] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let replica = Server::start_kuai(&[]);
        let mut client = replica.connect();
        client.run(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
        let (mut primary, _) = listener.accept().unwrap();
        let mut requests = BufReader::new(primary.try_clone().unwrap());
        loop {
            match Value::read(&mut requests).unwrap().items[0].to_text().as_str() {
                "PSYNC" => break,
                "PING" => primary.write_all(b"+PONG\r\n").unwrap(),
                _ => primary.write_all(b"+OK\r\n").unwrap(),
            }
        }
        let snapshot = create_snapshot(libraries);
        let header = format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), snapshot.len());
        let last_write = encode_request(&["SET", "after", "1"]);
        primary.write_all(&[header.into_bytes(), snapshot, stream, last_write].concat()).unwrap();
        wait_until("the stream is applied", || client.run("EXISTS after").to_integer() == Some(1));
        assert_stored_but_not_callable(&mut client);
    }
}

#[test]
fn lua_memory_neither_evicts_keys_nor_makes_writes_fail() {
    let library = "#!lua name=big
        local retained = {}
        redis.register_function('retain', function() for i = 1, 2^21 do retained[i] = i end end)";
    let garbage = "local t = {} for i = 1, 2e5 do t[i] = {} end return #t";
    for policy in ["allkeys-lru", "noeviction"] {
        let server = Server::start_kuai(&["--maxmemory", "16mb", "--maxmemory-policy", policy]);
        let mut client = server.connect();
        for number in 0..100 {
            client.call(&["SET", &number.to_string(), &"x".repeat(60_000)]).unwrap();
        }
        client.call(&["FUNCTION", "LOAD", library]).unwrap();
        assert!(client.run("FCALL retain 0").is_null());
        assert_eq!(client.call(&["EVAL", garbage, "0"]).unwrap().to_integer(), Some(200_000));
        assert_eq!(client.run("SET after 1").to_text(), "OK");
        assert_eq!(client.run("DBSIZE").to_integer(), Some(101));
        assert!(
            client.get_info_field("used_memory_vm_functions").parse::<usize>().unwrap() > 32 << 20
        );
    }
}
