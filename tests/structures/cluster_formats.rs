//! The cluster's formats: bus messages, `nodes.conf` and sets of slots.

#[path = "../common/bus_messages.rs"]
mod bus_messages;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use fastrand::Rng;
use kuai::cluster::message::{Body, Heartbeat, HeartbeatKind, Message};
use kuai::cluster::{
    BusRequest, Cluster, HEADER_LEN, LinkId, MAX_CONTROL_MESSAGE_LEN, Ports, ReplicationStatus,
    SlotSet, decode_message, encode_message,
};
use kuai::config::Config;

use bus_messages::{create_id, create_nodes_file, generate_message};

fn load_cluster(text: &str) -> Result<Cluster, String> {
    let mut cluster = Cluster::new(&Config::default(), 17000, 1);
    cluster.load_nodes_file(text.as_bytes())?;
    Ok(cluster)
}

fn accept_link(cluster: &mut Cluster) -> LinkId {
    cluster.accept_link(Ipv4Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into())
}

#[test]
fn message_survives_encoding_and_no_other_length_is_accepted() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..1000 {
        let message = generate_message(rng);
        let mut bytes = encode_message(&message);
        assert_eq!(decode_message(&bytes).as_ref(), Ok(&message));
        let len = rng.usize(HEADER_LEN - 8..bytes.len() + 16);
        if len != bytes.len() && !matches!(message.body, Body::Other { .. }) {
            bytes.resize(len, 0);
            bytes[4..8].copy_from_slice(&(len as u32).to_be_bytes());
            assert!(decode_message(&bytes).is_err(), "{len} bytes of {message:?}");
        }
    }
}

#[test]
fn messages_have_the_same_effect_however_they_are_split_and_leave_a_loadable_file() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let messages: Vec<_> = (0..20).map(|_| encode_message(&generate_message(rng))).collect();
        let [whole, split] = [usize::MAX, rng.usize(1..3000)].map(|chunk_len| {
            let mut cluster = load_cluster(&create_nodes_file()).unwrap();
            for (now_ms, pair) in (0..).step_by(3000).zip(messages.chunks(2)) {
                cluster.set_context(now_ms, now_ms, ReplicationStatus::default());
                let link = accept_link(&mut cluster);
                for chunk in pair.concat().chunks(chunk_len) {
                    cluster.receive_bytes(link, chunk);
                }
                cluster.advance();
            }
            cluster.format_nodes_file()
        });
        assert_eq!(whole, split, "seed {seed}");
        assert_eq!(load_cluster(&whole).err(), None, "seed {seed}:\n{whole}");
    }
}

#[test]
fn oversized_message_is_refused_from_its_first_80_bytes() {
    let publish = Body::Publish { is_shard: false, channel: b"", payload: b"" };
    for (sender, body, len, is_refused) in [
        ('b', Body::Vote, MAX_CONTROL_MESSAGE_LEN + 1, true),
        ('b', publish.clone(), 100 << 20, false),
        ('b', publish.clone(), u32::MAX as usize, true),
        ('f', publish, 100 << 20, true),
    ] {
        let mut header = generate_message(&mut Rng::with_seed(1)).header;
        header.sender = create_id(sender);
        let mut bytes = encode_message(&Message { header, body });
        bytes[4..8].copy_from_slice(&(len as u32).to_be_bytes());
        let mut cluster = load_cluster(&create_nodes_file()).unwrap();
        let link = accept_link(&mut cluster);
        cluster.receive_bytes(link, &bytes[..80]);
        assert_eq!(cluster.pop_bus_request(), is_refused.then_some(BusRequest::Close(link)));
        assert!(cluster.get_link_memory_usage() < 1000);
    }
}

#[test]
fn peer_that_does_not_read_its_pongs_is_disconnected() {
    let mut header = generate_message(&mut Rng::with_seed(1)).header;
    header.sender = create_id('f');
    let ping = Heartbeat { kind: HeartbeatKind::Ping, gossip: Vec::new(), extensions: Vec::new() };
    let bytes = encode_message(&Message { header, body: Body::Heartbeat(ping) });
    let mut cluster = load_cluster("").unwrap();
    let link = accept_link(&mut cluster);
    for (now_ms, ping_count, link_count) in [(0, 100, 1), (1000, 4000, 0)] {
        cluster.set_context(now_ms, now_ms, ReplicationStatus::default());
        cluster.receive_bytes(link, &bytes.repeat(ping_count));
        cluster.advance();
        assert_eq!(cluster.link_count(), link_count);
    }
}

#[test]
fn nodes_file_reads_the_same_with_crlf_a_bom_and_blank_lines() {
    let clean = create_nodes_file();
    let edited =
        format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n").replace("master", "MASTER"));
    for text in [&clean, &edited] {
        assert_eq!(load_cluster(text).unwrap().format_nodes_file(), clean);
    }
}

#[test]
fn nodes_file_of_redis_3_gets_the_default_bus_port() {
    let text = format!("{} 10.0.0.1:7000 myself,master - 0 0 5 connected 1-2\n", create_id('a'));
    let cluster = load_cluster(&text).unwrap();
    assert_eq!(cluster.topology.myself().ports, Ports { tcp: 7000, tls: 0, bus: 17000 });
    assert_eq!(cluster.current_epoch(), 5);
}

#[test]
fn corrupt_nodes_file_is_refused_with_its_line_and_cause() {
    for (from, to, expected) in [
        ("100-199", "99-199", "line 2: slot 99 has two owners"),
        ("-16383", "-16384", "line 3: slot 16384 is out of range"),
        ("master,fail", "master,gone", "line 3: \"gone\" is not a node flag"),
        ("@17003", "@70000", "line 4: \"70000\" is not a valid port"),
        ("lastVoteEpoch 3", "lastVoteEpoch", "line 5: \"lastVoteEpoch\" has no value"),
        ("myself,", "", "no node has the flag myself"),
    ] {
        assert_eq!(load_cluster(&create_nodes_file().replace(from, to)).err().unwrap(), expected);
    }
}

#[test]
fn slot_set_agrees_with_a_btree_set() {
    let rng = &mut Rng::with_seed(1);
    let (mut slots, mut model) = (SlotSet::default(), BTreeSet::new());
    for _ in 0..200 {
        let first = rng.choice([0, 8000, 16184]).unwrap() + rng.u16(..200);
        let is_insertion = rng.bool();
        for slot in first..16384.min(first + rng.u16(..200)) {
            if is_insertion {
                slots.insert(slot);
                model.insert(slot);
            } else {
                slots.remove(slot);
                model.remove(&slot);
            }
        }
        let ranges = slots.to_ranges();
        assert!(ranges.is_sorted_by(|left, right| left.end() + 1 < *right.start()));
        assert!(ranges.into_iter().flatten().eq(model.iter().copied()));
        assert!(slots.iter().eq(model.iter().copied()));
    }
}
