//! The cluster bus and `nodes.conf`. Whatever a node receives or loads, it can restart from the file
//! that it writes.

#[path = "../../common/bus_messages.rs"]
mod bus_messages;

use std::net::Ipv4Addr;

use fastrand::Rng;
use kuai::cluster::{BusRequest, Cluster, ReplicationStatus, decode_message, encode_message};
use kuai::config::Config;

use super::Target;
use bus_messages::{create_nodes_file, generate_message};

pub const BUS: Target = Target {
    name: "cluster_bus",
    run: run_bus,
    seeds: || (0..24).map(|seed| create_message(&mut Rng::with_seed(seed))).collect(),
    mutate: Some(|_, rng| Some(create_message(rng))),
};

pub const NODES_FILE: Target = Target {
    name: "nodes_conf",
    run: run_nodes_file,
    seeds: || vec![create_nodes_file().into()],
    mutate: None,
};

fn create_message(rng: &mut Rng) -> Vec<u8> {
    encode_message(&generate_message(rng))
}

fn load_cluster(contents: &[u8]) -> Result<Cluster, String> {
    let mut cluster = Cluster::new(&Config::default(), 17000, 1);
    cluster.load_nodes_file(contents)?;
    Ok(cluster)
}

fn assert_restarts(cluster: &mut Cluster) {
    for now_ms in [0, 20_000, 40_000] {
        cluster.set_context(now_ms, now_ms, ReplicationStatus::default());
        cluster.advance();
    }
    let restarted = load_cluster(cluster.format_nodes_file().as_bytes()).unwrap();
    assert_eq!(restarted.topology.myself().id, cluster.topology.myself().id);
    assert_eq!(restarted.topology.myself().slots, cluster.topology.myself().slots);
}

fn run_bus(input: &[u8]) -> bool {
    let mut cluster = load_cluster(create_nodes_file().as_bytes()).unwrap();
    let localhost = Ipv4Addr::LOCALHOST.into();
    let mut links = vec![cluster.accept_link(localhost, localhost)];
    cluster.meet(localhost, 7004, 17004);
    cluster.advance();
    while let Some(request) = cluster.pop_bus_request() {
        if let BusRequest::Connect { link, .. } = request {
            links.push(link);
        }
    }
    for link in links {
        for chunk in input.chunks(1000) {
            cluster.receive_bytes(link, chunk);
        }
    }
    assert_restarts(&mut cluster);
    let Ok(message) = decode_message(input) else { return false };
    assert_eq!(decode_message(&encode_message(&message)), Ok(message));
    true
}

fn run_nodes_file(input: &[u8]) -> bool {
    load_cluster(input).map(|mut cluster| assert_restarts(&mut cluster)).is_ok()
}
