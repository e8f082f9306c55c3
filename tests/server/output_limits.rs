//! Clients that do not read.

use crate::common::{Client, Server, encode_request, wait_until};

fn wait_for_disconnect(client: &mut Client) {
    let dropped = || client.get_info_field("client_output_buffer_limit_disconnections") == "1";
    wait_until("the client is dropped", dropped);
}

#[test]
fn subscriber_that_does_not_read_is_disconnected_and_one_that_does_misses_nothing() {
    let server = Server::start_kuai(&[]);
    let [mut publisher, mut reader, mut slow_subscriber] = [(); 3].map(|()| server.connect());
    reader.run("SUBSCRIBE news");
    slow_subscriber.run("SUBSCRIBE news");
    for letter in ('A'..='z').map(String::from) {
        let message = letter.repeat(1 << 20);
        publisher.call(&["PUBLISH", "news", &message]).unwrap();
        assert!(reader.read().unwrap().items[2].as_bytes() == message.as_bytes());
    }
    wait_for_disconnect(&mut publisher);
    assert_eq!(publisher.run("PUBLISH news last").to_integer(), Some(1));
}

#[test]
fn limit_on_normal_clients_drops_one_that_would_otherwise_only_be_paused() {
    let server = Server::start_kuai(&["--client-output-buffer-limit", "normal 2mb 0 0"]);
    let [mut other_client, mut slow_subscriber] = [(); 2].map(|()| server.connect());
    other_client.run("SETRANGE large 100000 x");
    slow_subscriber.write(&encode_request(&["GET", "large"]).repeat(500)).unwrap();
    wait_for_disconnect(&mut other_client);
}

#[test]
fn requests_of_a_client_that_disconnects_without_reading_are_executed() {
    let server = Server::start_kuai(&[]);
    let [mut other_client, mut slow_subscriber] = [(); 2].map(|()| server.connect());
    other_client.run("SETRANGE large 1000000 x");
    let pair = [encode_request(&["GET", "large"]), encode_request(&["INCR", "runs"])].concat();
    slow_subscriber.write(&pair.repeat(200)).unwrap();
    wait_until("the first have run", || !other_client.run("GET runs").is_null());
    drop(slow_subscriber);
    wait_until("the client has gone", || other_client.get_info_field("connected_clients") == "1");
    assert_eq!(other_client.run("GET runs").to_text(), "200");
}

/// Connects a client that is paused with `count` INCRs of `runs` waiting behind unread replies.
fn connect_paused_client(server: &Server, other_client: &mut Client, count: usize) -> Client {
    other_client.run("SETRANGE large 1000000 x");
    let mut client = server.connect();
    client.write(&encode_request(&[&["MGET"][..], &["large"; 100]].concat())).unwrap();
    wait_until("its replies pile up", || {
        other_client.get_info_number("client_recent_max_output_buffer") > 80 << 20
    });
    let requests = encode_request(&["INCR", "runs"]).repeat(count);
    client.write(&requests).unwrap();
    wait_until("its requests have been read", || {
        other_client.get_info_number("client_recent_max_input_buffer") == requests.len()
    });
    assert!(other_client.run("GET runs").is_null());
    client
}

#[test]
fn requests_behind_unread_replies_are_executed() {
    let server = Server::start_kuai(&[]);
    let [mut other_client, mut writer] = [(); 2].map(|()| server.connect());
    other_client.run("SETRANGE value 10000 x");
    writer.write(&encode_request(&["GET", "value"]).repeat(2000)).unwrap();
    writer.send("SET done 1");
    wait_until("the SET is visible", || !other_client.run("GET done").is_null());
}

#[test]
fn pipeline_of_reads_then_writes_evicts_nothing() {
    let server = Server::start_kuai(&["--maxmemory", "10mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut client = server.connect();
    for index in 0..15 {
        client.run(&format!("SETRANGE kept:{index} 99999 x"));
    }
    let mut pipeline = encode_request(&["GETRANGE", "kept:0", "0", "-1"]).repeat(200);
    let value = "x".repeat(10_000);
    (0..3000).for_each(|index| {
        pipeline.extend(encode_request(&["SET", &(index % 100).to_string(), &value]))
    });
    client.write(&pipeline).unwrap();
    assert!((0..200).all(|_| client.read().unwrap().body.len() == 100_000));
    assert!((0..3000).all(|_| client.read().unwrap().to_text() == "OK"));
    assert_eq!(client.get_info_field("evicted_keys"), "0");
}

#[test]
fn pipeline_longer_than_the_query_buffer_limit_gets_every_reply() {
    let server = Server::start_kuai(&["--client-query-buffer-limit", "1mb"]);
    let [mut other_client, mut client] = [(); 2].map(|()| server.connect());
    client.run("SETRANGE large 999999 x");
    client.write(&encode_request(&["GET", "large"]).repeat(100)).unwrap();
    client.write(&encode_request(&["SET", "key", &"x".repeat(10_000)]).repeat(3000)).unwrap();
    client.send("SET done 1");
    wait_until("its input has ended the pause", || !other_client.run("GET done").is_null());
    assert!((0..100).all(|_| client.read().unwrap().body.len() == 1_000_000));
    assert!((0..3001).all(|_| client.read().unwrap().to_text() == "OK"));
}

#[test]
fn unread_replies_are_bounded_over_all_clients() {
    let server = Server::start_kuai(&[]);
    let mut other_client = server.connect();
    other_client.run("SETRANGE large 999999 x");
    let mut clients: Vec<Client> = (0..12).map(|_| server.connect()).collect();
    for client in &mut clients {
        client.write(&encode_request(&["GETRANGE", "large", "0", "-1"]).repeat(60)).unwrap();
    }
    wait_until("the limit is reached", || {
        other_client.get_info_number("mem_clients_normal") > 256 << 20
    });
    // Each INFO gives every client a turn. Without the limit they would hold 720 MB.
    assert!((0..60).all(|_| other_client.get_info_number("mem_clients_normal") < 400 << 20));
    let mut last = clients.pop().unwrap();
    last.send("SET done 1");
    drop(clients);
    wait_until("the last client runs again", || !other_client.run("GET done").is_null());
}

#[test]
fn limit_over_all_clients_pauses_only_the_largest_holder() {
    let server = Server::start_kuai(&[]);
    let [mut other_client, mut largest, mut writer] = [(); 3].map(|()| server.connect());
    // A reply copies a value of this length, and would only borrow a longer one.
    other_client.run("SETRANGE value 7999 x");
    let encode_mget = |count| encode_request(&[vec!["MGET"], vec!["value"; count]].concat());
    largest.write(&encode_mget(31_250)).unwrap();
    largest.send("SET paused 1");
    // An incomplete request takes the total past the limit.
    let mut sender = server.connect();
    sender.write(b"*2\r\n$4\r\nECHO\r\n$100000000\r\n").unwrap();
    sender.write(&vec![b'x'; 40 << 20]).unwrap();
    wait_until("the limit is reached", || {
        other_client.get_info_number("mem_clients_normal") > 256 << 20
    });
    writer.write(&encode_mget(125).repeat(20)).unwrap();
    writer.send("SET done 1");
    wait_until("the SET is visible", || !other_client.run("GET done").is_null());
    assert!(other_client.run("GET paused").is_null());
    wait_until("the pause is logged", || server.read_log().contains("Paused client"));
    assert_eq!(server.read_log().matches("Paused client").count(), 1);
}

#[test]
fn paused_client_that_times_out_has_its_requests_executed() {
    let server = Server::start_kuai(&[]);
    let mut other_client = server.connect();
    let _paused = connect_paused_client(&server, &mut other_client, 1000);
    other_client.run("CONFIG SET timeout 1");
    wait_until("it is closed", || other_client.get_info_field("connected_clients") == "1");
    assert_eq!(other_client.run("GET runs").to_text(), "1000");
}

#[test]
fn requests_dropped_by_client_kill_are_logged() {
    let server = Server::start_kuai(&[]);
    let mut other_client = server.connect();
    let _paused = connect_paused_client(&server, &mut other_client, 1000);
    other_client.run("CLIENT KILL TYPE normal");
    wait_until("it is logged", || server.read_log().contains("Dropped 1000 requests of client"));
    assert!(server.read_log().contains(": CLIENT KILL"));
}

#[test]
fn requests_dropped_by_a_shutdown_are_logged() {
    let mut server = Server::start_kuai(&[]);
    let _paused = connect_paused_client(&server, &mut server.connect(), 1000);
    server.send_signal("TERM");
    assert!(server.wait_for_exit().success());
    assert!(
        server.read_log().contains("Dropped 1000 requests of 1 client(s): the server is shutting")
    );
}

#[test]
fn requests_dropped_by_an_output_limit_are_logged() {
    let server = Server::start_kuai(&["--client-output-buffer-limit", "normal 100kb 0 0"]);
    let mut client = server.connect();
    client.run("SETRANGE large 1000000 x");
    let id = client.run("CLIENT ID").to_text();
    client.write(b"GET large\r\nINCR runs\r\nINCR runs\r\n").unwrap();
    let expected = format!("Dropped 2 requests of client {id}: client-output-buffer-limit");
    wait_until("it is logged", || server.read_log().contains(&expected));
}

#[test]
fn no_client_buffer_counts_towards_maxmemory() {
    let server = Server::start_kuai(&["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut other_client = server.connect();
    let megabyte = "x".repeat(1 << 20);
    other_client.run("SET kept 1");
    let [mut uploader, mut queuer, mut subscriber, mut get_client] =
        [(); 4].map(|()| server.connect());
    uploader
        .write(format!("*2\r\n$4\r\nECHO\r\n$99000000\r\n{}", megabyte.repeat(12)).as_bytes())
        .unwrap();
    queuer.run("MULTI");
    subscriber.run("SUBSCRIBE news");
    for index in 0..20 {
        assert_eq!(queuer.call(&["SET", "key", &megabyte]).unwrap().to_text(), "QUEUED");
        assert_eq!(other_client.call(&["PUBLISH", "news", &megabyte]).unwrap().to_text(), "1");
        // The reply keeps a value that is then overwritten.
        other_client.call(&["SET", "lent", &megabyte]).unwrap();
        get_client.write(b"GET lent\r\nINCR reads\r\n").unwrap();
        wait_until("it is lent", || {
            other_client.run("GET reads").body == (index + 1).to_string().as_bytes()
        });
    }
    assert!(other_client.get_info_number("mem_not_counted_for_evict") > 48 << 20);
    assert!(other_client.get_info_number("mem_clients_normal") > 48 << 20);
    assert_eq!(other_client.get_info_field("evicted_keys"), "0");
    drop([uploader, queuer, subscriber, get_client]);
    wait_until("the buffers are freed", || {
        other_client.get_info_number("mem_not_counted_for_evict") < 1 << 20
    });
}
