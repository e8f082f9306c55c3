//! Real Sentinels and a real proxy, started by the script that users are given.

use std::process::Command;

use redis::Commands;
use tempfile::TempDir;

use crate::common::{Client, allocate_port, get_kuai_program, wait_until};

/// Stopped on drop.
struct Example {
    directory: TempDir,
    ports: [u16; 6],
}

impl Example {
    fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), ports: [(); 6].map(|()| allocate_port()) }
    }

    fn build_script_command(&self, action: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/example"));
        command.arg(action).env("EXAMPLE_DIR", self.directory.path());
        command.env("PORTS", self.ports.map(|port| port.to_string()).join(" "));
        command.env("KUAI_SERVER", get_kuai_program());
        command
    }

    fn run(&self, action: &str) {
        let output = self.build_script_command(action).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn connect(&self, index: usize) -> Client {
        Client::connect(self.ports[index]).unwrap()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        _ = self.build_script_command("stop").status();
    }
}

#[test]
fn sentinel_promotes_a_replica_and_loses_no_confirmed_write() {
    let example = Example::new();
    example.run("sentinel");
    for sentinel in 3..6 {
        // Otherwise it waits some twenty seconds before it corrects a server's role.
        let tuning = "SENTINEL DEBUG info-period 500 publish-period 500";
        assert_eq!(example.connect(sentinel).run(tuning).to_text(), "OK");
    }
    let mut client = example.connect(0);
    let pid = client.get_info_field("process_id");
    for _ in 0..200 {
        client.run("INCR confirmed");
        assert_eq!(client.run("WAIT 2 10000").to_integer(), Some(2));
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -9 {pid}")]).status().unwrap().success());

    let mut port = example.ports[0];
    wait_until("a replica is promoted", || {
        let address = example.connect(3).run("SENTINEL GET-MASTER-ADDR-BY-NAME kuai");
        port = address.items[1].to_text().parse().unwrap();
        port != example.ports[0]
    });
    let mut promoted = Client::connect(port).unwrap();
    assert_eq!(promoted.run("INCR confirmed").to_integer(), Some(201));
    wait_until("the other replica follows it", || {
        promoted.get_info_field("connected_slaves") == "1"
    });
    assert_eq!(promoted.get_info_field("sync_full"), "0");

    example.run("sentinel");
    wait_until("the old primary follows it too", || {
        // Sentinel closes a server's clients when it changes its role.
        let value = example.connect(0).call(&["GET", "confirmed"]);
        value.is_ok_and(|value| value.to_text() == "201")
    });
    assert_eq!(example.connect(0).get_info_field("master_port"), port.to_string());
    let file = std::fs::read_to_string(example.directory.path().join("server-1/config")).unwrap();
    assert!(file.contains(&format!("replicaof 127.0.0.1 {port}")), "{file}");

    example.run("stop");
    assert!(example.ports.iter().all(|&port| Client::connect(port).is_err()));
}

#[test]
fn three_shards_behind_twemproxy_serve_a_real_client() {
    let example = Example::new();
    example.run("shards");
    // The proxy closes a connection that sends CLIENT SETINFO.
    let settings = redis::RedisConnectionInfo::default().set_skip_set_lib_name();
    let address = redis::IntoConnectionInfo::into_connection_info(("127.0.0.1", example.ports[3]));
    let client = redis::Client::open(address.unwrap().set_redis_settings(settings)).unwrap();
    let mut proxy = client.get_connection().unwrap();

    let (keys, values): (Vec<_>, Vec<_>) = (0..300).map(|n| (format!("key:{n}"), n)).unzip();
    let () = proxy.mset(&keys.iter().zip(&values).collect::<Vec<_>>()).unwrap();
    assert_eq!(proxy.mget::<_, Vec<i32>>(&keys).unwrap(), values);
    let sizes = [0, 1, 2].map(|shard| example.connect(shard).run("DBSIZE").to_integer().unwrap());
    assert!(sizes.iter().all(|&size| size > 30) && sizes.iter().sum::<i64>() == 300, "{sizes:?}");

    let mut pipeline = redis::pipe();
    pipeline.sadd("{ann}:follows", &["bob", "eve"]).ignore().sadd("{ann}:fans", "eve").ignore();
    pipeline.sinter(&["{ann}:follows", "{ann}:fans"]).hincr("cart", "tea", 2).del(&keys);
    let replies: (Vec<String>, i32, i32) = pipeline.query(&mut proxy).unwrap();
    assert_eq!(replies, (vec!["eve".into()], 2, 300));
}
