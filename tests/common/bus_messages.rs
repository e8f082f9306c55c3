//! Random well-formed messages of the cluster bus.

use fastrand::Rng;
use kuai::cluster::message::{
    Body, Extension, Gossip, Header, Heartbeat, HeartbeatKind, Message, MessageFlags, WireAddress,
};
use kuai::cluster::{NodeFlags, NodeId, SlotSet};

/// The node whose ID is forty of `digit`.
pub fn create_id(digit: char) -> NodeId {
    NodeId::parse(digit.to_string().repeat(NodeId::LEN).as_bytes()).unwrap()
}

/// A `nodes.conf` of node `a`, with two other primaries, a replica and two slots in transit.
pub fn create_nodes_file() -> String {
    let [a, b, c, d] = ['a', 'b', 'c', 'd'].map(create_id);
    format!(
        "{a} 127.0.0.1:7000@17000,,tls-port=0,shard-id={a} myself,master - 0 0 1 connected 0-99 200 \
         [5->-{b}] [100-<-{b}]\n\
         {b} ::1:7001@17001,b.example,tls-port=8001,nodename=second,shard-id={b} master - 0 0 2 \
         disconnected 100-199\n\
         {c} 127.0.0.1:7002@17002,,tls-port=0,shard-id={c} master,fail - 0 0 3 disconnected 201-16383\n\
         {d} 127.0.0.1:7003@17003,,tls-port=0,shard-id={c} slave,nofailover {c} 0 0 3 disconnected\n\
         vars currentEpoch 4 lastVoteEpoch 3\n"
    )
}

/// One of the nodes of [`create_nodes_file`], or one of two others.
fn generate_id(rng: &mut Rng) -> NodeId {
    create_id(rng.char('a'..='f'))
}

fn generate_slots(rng: &mut Rng) -> SlotSet {
    let first = rng.u16(..300);
    (first..first + rng.u16(..300)).collect()
}

fn generate_address(rng: &mut Rng) -> WireAddress {
    WireAddress {
        ip: rng.choice(["", "127.0.0.1", "::1", "localhost"]).unwrap().into(),
        default_port: rng.u16(..),
        other_port: rng.u16(..),
        bus_port: rng.u16(..),
    }
}

fn generate_flags(rng: &mut Rng) -> NodeFlags {
    let absent_role = if rng.bool() { NodeFlags::PRIMARY } else { NodeFlags::REPLICA };
    NodeFlags::from_bits_truncate(rng.u16(..)) - absent_role
}

fn generate_epoch(rng: &mut Rng) -> u64 {
    if rng.u8(..50) == 0 { u64::MAX } else { rng.u64(..8) }
}

fn generate_heartbeat(rng: &mut Rng) -> Heartbeat {
    let kind = rng.choice([HeartbeatKind::Ping, HeartbeatKind::Pong, HeartbeatKind::Meet]).unwrap();
    let mut heartbeat = Heartbeat { kind, gossip: Vec::new(), extensions: Vec::new() };
    for _ in 0..rng.usize(..4) {
        heartbeat.gossip.push(Gossip {
            id: generate_id(rng),
            address: generate_address(rng),
            flags: generate_flags(rng),
            ping_sent_seconds: rng.u32(..),
            pong_received_seconds: rng.u32(..),
        });
        heartbeat.extensions.push(match rng.u8(..5) {
            0 => Extension::Hostname("h".repeat(rng.usize(..20))),
            1 => Extension::HumanName("n".repeat(rng.usize(..20))),
            2 => Extension::ForgottenNode { id: generate_id(rng), ttl_seconds: rng.u64(..) },
            3 => Extension::ShardId(generate_id(rng)),
            _ => Extension::InternalSecret([rng.u8(..); 40]),
        });
    }
    heartbeat
}

pub fn generate_message(rng: &mut Rng) -> Message<'static> {
    let header = Header {
        sender: generate_id(rng),
        address: generate_address(rng),
        node_flags: generate_flags(rng),
        flags: MessageFlags::from_bits_truncate(rng.u8(..)) | MessageFlags::SUPPORTS_EXTENSIONS,
        current_epoch: generate_epoch(rng),
        config_epoch: generate_epoch(rng),
        slots: generate_slots(rng),
        primary: rng.bool().then(|| generate_id(rng)),
        replication_offset: rng.u64(..),
        is_cluster_up: rng.bool(),
    };
    let body = match rng.u8(..12) {
        0 => Body::Fail(generate_id(rng)),
        1 => Body::Publish { is_shard: rng.bool(), channel: b"news", payload: b"\0\r\n" },
        2 => Body::VoteRequest,
        3 => Body::Vote,
        4 => Body::Update {
            owner: generate_id(rng),
            config_epoch: generate_epoch(rng),
            slots: generate_slots(rng),
        },
        5 => Body::ManualFailoverStart,
        6 => Body::Other { type_number: rng.choice([9, 11, u16::MAX]).unwrap() },
        _ => Body::Heartbeat(generate_heartbeat(rng)),
    };
    Message { header, body }
}
