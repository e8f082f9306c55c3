//! The wire format of the cluster bus, version 1. Integers are big-endian.
//!
//! ```text
//!   header     "RCmb" | length 4 | version 2 | port 2 | type 2 | gossip count 2
//!              current epoch 8 | config epoch 8 | offset 8 | sender 40 | slots 2048 | primary 40
//!              ip 46 | extension count 2 | unused 30 | other port 2 | bus port 2 | node flags 2
//!              state 1 | message flags 3
//!   gossip     id 40 | ping sent 4 | pong received 4 | ip 46 | port 2 | bus port 2 | flags 2
//!              other port 2 | unused 2
//!   extension  length 4 | type 2 | unused 2 | data, padded to a multiple of 8
//! ```

use super::message::{
    Body, Extension, Gossip, Header, Heartbeat, HeartbeatKind, Message, MessageFlags, WireAddress,
};
use super::node::{NodeFlags, NodeId};
use super::slot_set::SlotSet;
use crate::config::node_names::{
    ADDRESS_FIELD_LEN, check_hostname, check_node_address, check_node_name,
};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
pub const HEADER_LEN: usize = 2256;
const GOSSIP_LEN: usize = 104;
const EXTENSION_HEADER_LEN: usize = 8;
const UNUSED_HEADER_LEN: usize = 30;

/// The part of the header from which a message's length is checked. It ends with the sender.
pub(super) const PREFIX_LEN: usize = 80;
/// The limit on any message but a published one. It fits gossip about 16,384 nodes.
pub const MAX_CONTROL_MESSAGE_LEN: usize = 2 << 20;

const FAIL: u16 = 3;
const PUBLISH: u16 = 4;
const VOTE_REQUEST: u16 = 5;
const VOTE: u16 = 6;
const UPDATE: u16 = 7;
const MANUAL_FAILOVER_START: u16 = 8;
const MODULE: u16 = 9;
const PUBLISH_SHARD: u16 = 10;

const HOSTNAME: u16 = 0;
const HUMAN_NAME: u16 = 1;
const FORGOTTEN_NODE: u16 = 2;
const SHARD_ID: u16 = 3;
const INTERNAL_SECRET: u16 = 4;

/// Why a message is malformed.
pub type DecodeError = &'static str;

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn read_slice(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..len).ok_or("a field runs past the end of the message")
    }

    fn read_array<const N: usize>(&mut self) -> Result<&'a [u8; N], DecodeError> {
        Ok(self.read_slice(N)?.try_into().expect("the slice has N bytes"))
    }

    fn read_u16(&mut self) -> Result<u16, DecodeError> {
        Ok(u16::from_be_bytes(*self.read_array()?))
    }

    fn read_u32(&mut self) -> Result<u32, DecodeError> {
        Ok(u32::from_be_bytes(*self.read_array()?))
    }

    fn read_u64(&mut self) -> Result<u64, DecodeError> {
        Ok(u64::from_be_bytes(*self.read_array()?))
    }

    fn read_id(&mut self) -> Result<NodeId, DecodeError> {
        NodeId::parse(self.read_slice(NodeId::LEN)?).ok_or("a node ID is invalid")
    }

    fn read_node_flags(&mut self) -> Result<NodeFlags, DecodeError> {
        let flags = NodeFlags::from_bits_truncate(self.read_u16()?);
        if flags.contains(NodeFlags::PRIMARY | NodeFlags::REPLICA) {
            return Err("a node is both a primary and a replica");
        }
        Ok(flags)
    }

    /// Reads a zero-terminated field of `len` bytes, and validates it with `check`.
    fn read_text(
        &mut self,
        len: usize,
        check: fn(&str) -> Result<(), &'static str>,
    ) -> Result<String, DecodeError> {
        let field = self.read_slice(len)?;
        let text_len = field.iter().position(|&byte| byte == 0).ok_or("a name is unterminated")?;
        let text = str::from_utf8(&field[..text_len]).map_err(|_| "a name is not UTF-8")?;
        check(text).map_err(|_| "an address or a name is invalid")?;
        Ok(text.into())
    }
}

/// The fields of the first [`PREFIX_LEN`] bytes.
pub(super) struct Prefix {
    pub len: usize,
    pub type_number: u16,
    pub sender: NodeId,
    port: u16,
    gossip_count: u16,
    current_epoch: u64,
    config_epoch: u64,
    replication_offset: u64,
}

/// Validates as much of a message's prefix as has arrived. Returns it once it is complete.
pub(super) fn decode_prefix(bytes: &[u8]) -> Result<Option<Prefix>, DecodeError> {
    if !SIGNATURE.starts_with(&bytes[..bytes.len().min(SIGNATURE.len())]) {
        return Err("the signature is wrong");
    }
    if bytes.len() < PREFIX_LEN {
        return Ok(None);
    }
    let mut reader = Reader(&bytes[SIGNATURE.len()..]);
    let len = reader.read_u32()? as usize;
    if reader.read_u16()? != VERSION {
        return Err("the protocol version is not 1");
    }
    let prefix = Prefix {
        len,
        port: reader.read_u16()?,
        type_number: reader.read_u16()?,
        gossip_count: reader.read_u16()?,
        current_epoch: reader.read_u64()?,
        config_epoch: reader.read_u64()?,
        replication_offset: reader.read_u64()?,
        sender: reader.read_id()?,
    };
    if len < HEADER_LEN {
        return Err("the length is less than a header's");
    }
    let has_user_data = matches!(prefix.type_number, PUBLISH | PUBLISH_SHARD | MODULE);
    if len > MAX_CONTROL_MESSAGE_LEN && !has_user_data {
        return Err("the length is over the limit of 2 MB");
    }
    Ok(Some(prefix))
}

/// Decodes `bytes`, which must be exactly one message.
pub fn decode_message(bytes: &[u8]) -> Result<Message<'_>, DecodeError> {
    let prefix = decode_prefix(bytes)?.ok_or("the message is truncated")?;
    if prefix.len != bytes.len() {
        return Err("the length field does not match the message");
    }
    let mut reader = Reader(&bytes[PREFIX_LEN..]);
    let slots = SlotSet::from_bytes(reader.read_array()?);
    let primary = match reader.read_array()? {
        field if *field == [0; NodeId::LEN] => None,
        field => Some(Reader(field).read_id()?),
    };
    let ip = reader.read_text(ADDRESS_FIELD_LEN, check_node_address)?;
    let mut extension_count = reader.read_u16()?;
    reader.read_slice(UNUSED_HEADER_LEN)?;
    let address = WireAddress {
        ip,
        default_port: prefix.port,
        other_port: reader.read_u16()?,
        bus_port: reader.read_u16()?,
    };
    let node_flags = reader.read_node_flags()?;
    let &[state, flags, _, _] = reader.read_array()?;
    let flags = MessageFlags::from_bits_truncate(flags);
    if !flags.contains(MessageFlags::SUPPORTS_EXTENSIONS) {
        extension_count = 0;
    }
    let body = decode_body(&mut reader, &prefix, extension_count)?;
    if !reader.0.is_empty() {
        return Err("the message is longer than its contents");
    }
    let header = Header {
        sender: prefix.sender,
        address,
        node_flags,
        flags,
        current_epoch: prefix.current_epoch,
        config_epoch: prefix.config_epoch,
        slots,
        primary,
        replication_offset: prefix.replication_offset,
        is_cluster_up: state == 0,
    };
    Ok(Message { header, body })
}

fn decode_body<'a>(
    reader: &mut Reader<'a>,
    prefix: &Prefix,
    extension_count: u16,
) -> Result<Body<'a>, DecodeError> {
    let kinds = [HeartbeatKind::Ping, HeartbeatKind::Pong, HeartbeatKind::Meet];
    if let Some(&kind) = kinds.get(usize::from(prefix.type_number)) {
        let mut heartbeat = Heartbeat { kind, gossip: Vec::new(), extensions: Vec::new() };
        for _ in 0..prefix.gossip_count {
            heartbeat.gossip.push(decode_gossip(reader)?);
        }
        for _ in 0..extension_count {
            heartbeat.extensions.extend(decode_extension(reader)?);
        }
        return Ok(Body::Heartbeat(heartbeat));
    }
    Ok(match prefix.type_number {
        FAIL => Body::Fail(reader.read_id()?),
        PUBLISH | PUBLISH_SHARD => {
            let channel_len = reader.read_u32()? as usize;
            let payload_len = reader.read_u32()? as usize;
            Body::Publish {
                is_shard: prefix.type_number == PUBLISH_SHARD,
                channel: reader.read_slice(channel_len)?,
                payload: reader.read_slice(payload_len)?,
            }
        }
        VOTE_REQUEST => Body::VoteRequest,
        VOTE => Body::Vote,
        UPDATE => Body::Update {
            config_epoch: reader.read_u64()?,
            owner: reader.read_id()?,
            slots: SlotSet::from_bytes(reader.read_array()?),
        },
        MANUAL_FAILOVER_START => Body::ManualFailoverStart,
        type_number => {
            reader.0 = &[];
            Body::Other { type_number }
        }
    })
}

fn decode_gossip(reader: &mut Reader<'_>) -> Result<Gossip, DecodeError> {
    let id = reader.read_id()?;
    let ping_sent_seconds = reader.read_u32()?;
    let pong_received_seconds = reader.read_u32()?;
    let ip = reader.read_text(ADDRESS_FIELD_LEN, check_node_address)?;
    let default_port = reader.read_u16()?;
    let bus_port = reader.read_u16()?;
    let flags = reader.read_node_flags()?;
    let address = WireAddress { ip, default_port, other_port: reader.read_u16()?, bus_port };
    reader.read_slice(2)?;
    Ok(Gossip { id, address, flags, ping_sent_seconds, pong_received_seconds })
}

/// Returns `None` for a type from a later version.
fn decode_extension(reader: &mut Reader<'_>) -> Result<Option<Extension>, DecodeError> {
    let len = reader.read_u32()? as usize;
    let type_number = reader.read_u16()?;
    reader.read_slice(2)?;
    if len < EXTENSION_HEADER_LEN || !len.is_multiple_of(8) {
        return Err("an extension's length is not a positive multiple of 8");
    }
    let data_len = len - EXTENSION_HEADER_LEN;
    let mut data = Reader(reader.read_slice(data_len)?);
    Ok(match type_number {
        HOSTNAME => Some(Extension::Hostname(data.read_text(data_len, check_hostname)?)),
        // The name is only for the log, so one that this server would refuse is left out.
        HUMAN_NAME => data.read_text(data_len, check_node_name).ok().map(Extension::HumanName),
        FORGOTTEN_NODE => {
            Some(Extension::ForgottenNode { id: data.read_id()?, ttl_seconds: data.read_u64()? })
        }
        SHARD_ID => Some(Extension::ShardId(data.read_id()?)),
        INTERNAL_SECRET => Some(Extension::InternalSecret(*data.read_array()?)),
        _ => None,
    })
}

pub(super) fn get_type_number(body: &Body<'_>) -> u16 {
    match body {
        Body::Heartbeat(heartbeat) => heartbeat.kind as u16,
        Body::Fail(_) => FAIL,
        Body::Publish { is_shard: false, .. } => PUBLISH,
        Body::Publish { is_shard: true, .. } => PUBLISH_SHARD,
        Body::VoteRequest => VOTE_REQUEST,
        Body::Vote => VOTE,
        Body::Update { .. } => UPDATE,
        Body::ManualFailoverStart => MANUAL_FAILOVER_START,
        Body::Other { type_number } => *type_number,
    }
}

/// Appends `data`, and zeros up to `field_len` bytes.
fn write_padded(bytes: &mut Vec<u8>, data: &[u8], field_len: usize) {
    let end = bytes.len() + field_len;
    bytes.extend_from_slice(data);
    bytes.resize(end, 0);
}

/// The message's length must fit in 32 bits.
pub fn encode_message(Message { header, body }: &Message<'_>) -> Vec<u8> {
    let (gossip_count, extension_count, body_capacity) = match body {
        Body::Heartbeat(Heartbeat { gossip, extensions, .. }) => {
            (gossip.len(), extensions.len(), gossip.len() * GOSSIP_LEN + extensions.len() * 56)
        }
        Body::Publish { channel, payload, .. } => (0, 0, 8 + channel.len() + payload.len()),
        _ => (0, 0, 0),
    };
    let mut bytes = Vec::with_capacity(HEADER_LEN + body_capacity);
    write_padded(&mut bytes, SIGNATURE, 8);
    for field in [VERSION, header.address.default_port, get_type_number(body), gossip_count as u16]
    {
        bytes.extend_from_slice(&field.to_be_bytes());
    }
    for field in [header.current_epoch, header.config_epoch, header.replication_offset] {
        bytes.extend_from_slice(&field.to_be_bytes());
    }
    bytes.extend_from_slice(header.sender.as_bytes());
    bytes.extend_from_slice(header.slots.as_bytes());
    bytes.extend_from_slice(&header.primary.map_or([0; NodeId::LEN], |id| *id.as_bytes()));
    write_padded(&mut bytes, header.address.ip.as_bytes(), ADDRESS_FIELD_LEN);
    write_padded(&mut bytes, &(extension_count as u16).to_be_bytes(), 2 + UNUSED_HEADER_LEN);
    for field in [header.address.other_port, header.address.bus_port, header.node_flags.bits()] {
        bytes.extend_from_slice(&field.to_be_bytes());
    }
    bytes.extend_from_slice(&[u8::from(!header.is_cluster_up), header.flags.bits(), 0, 0]);
    encode_body(&mut bytes, body);
    let len = u32::try_from(bytes.len()).expect("the message's length fits in 32 bits");
    bytes[4..8].copy_from_slice(&len.to_be_bytes());
    bytes
}

fn encode_body(bytes: &mut Vec<u8>, body: &Body<'_>) {
    match body {
        Body::Heartbeat(heartbeat) => {
            for gossip in &heartbeat.gossip {
                encode_gossip(bytes, gossip);
            }
            for extension in &heartbeat.extensions {
                encode_extension(bytes, extension);
            }
        }
        Body::Fail(id) => bytes.extend_from_slice(id.as_bytes()),
        Body::Publish { channel, payload, .. } => {
            bytes.extend_from_slice(&(channel.len() as u32).to_be_bytes());
            bytes.extend_from_slice(&(payload.len() as u32).to_be_bytes());
            bytes.extend_from_slice(channel);
            bytes.extend_from_slice(payload);
        }
        Body::Update { owner, config_epoch, slots } => {
            bytes.extend_from_slice(&config_epoch.to_be_bytes());
            bytes.extend_from_slice(owner.as_bytes());
            bytes.extend_from_slice(slots.as_bytes());
        }
        Body::VoteRequest | Body::Vote | Body::ManualFailoverStart | Body::Other { .. } => {}
    }
}

fn encode_gossip(bytes: &mut Vec<u8>, gossip: &Gossip) {
    let WireAddress { ip, default_port, other_port, bus_port } = &gossip.address;
    bytes.extend_from_slice(gossip.id.as_bytes());
    bytes.extend_from_slice(&gossip.ping_sent_seconds.to_be_bytes());
    bytes.extend_from_slice(&gossip.pong_received_seconds.to_be_bytes());
    write_padded(bytes, ip.as_bytes(), ADDRESS_FIELD_LEN);
    for field in [*default_port, *bus_port, gossip.flags.bits(), *other_port, 0] {
        bytes.extend_from_slice(&field.to_be_bytes());
    }
}

fn encode_extension(bytes: &mut Vec<u8>, extension: &Extension) {
    let (type_number, data) = match extension {
        Extension::Hostname(name) => (HOSTNAME, [name.as_bytes(), &[0]].concat()),
        Extension::HumanName(name) => (HUMAN_NAME, [name.as_bytes(), &[0]].concat()),
        Extension::ForgottenNode { id, ttl_seconds } => {
            (FORGOTTEN_NODE, [&id.as_bytes()[..], &ttl_seconds.to_be_bytes()].concat())
        }
        Extension::ShardId(id) => (SHARD_ID, id.as_bytes().to_vec()),
        Extension::InternalSecret(secret) => (INTERNAL_SECRET, secret.to_vec()),
    };
    let data_len = data.len().next_multiple_of(8);
    bytes.extend_from_slice(&((EXTENSION_HEADER_LEN + data_len) as u32).to_be_bytes());
    write_padded(bytes, &type_number.to_be_bytes(), 4);
    write_padded(bytes, &data, data_len);
}
