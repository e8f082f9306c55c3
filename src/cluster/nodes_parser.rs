//! Reads `nodes.conf`, as Redis 3 to 8 and Valkey write it. `description.rs` has its format.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::Cluster;
use super::description::FLAG_NAMES;
use super::node::{Node, NodeFlags, NodeId, NodeIndex, Ports};
use super::slot_set::{SLOT_COUNT, Slot};
use crate::config::BUS_PORT_OFFSET;
use crate::config::node_names::{check_hostname, check_node_address, check_node_name};

fn parse_number<T: FromStr>(text: &str, name: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not a valid {name}"))
}

fn parse_id(text: &str) -> Result<NodeId, String> {
    NodeId::parse(text.as_bytes()).ok_or_else(|| format!("{text:?} is not a valid ID"))
}

fn parse_slot(text: &str) -> Result<Slot, String> {
    match parse_number::<Slot>(text, "slot")? {
        slot if usize::from(slot) < SLOT_COUNT => Ok(slot),
        slot => Err(format!("slot {slot} is out of range")),
    }
}

fn parse_flags(text: &str) -> Result<NodeFlags, String> {
    let mut flags = NodeFlags::empty();
    for word in text.split(',').filter(|word| *word != "noflags") {
        let entry = FLAG_NAMES.iter().find(|(_, name)| word.eq_ignore_ascii_case(name));
        flags |= entry.ok_or_else(|| format!("{word:?} is not a node flag"))?.0;
    }
    Ok(flags)
}

/// Parses `ip:port@bus-port,hostname,name=value...` into `node`.
fn parse_address(text: &str, is_bus_tls: bool, node: &mut Node) -> Result<(), String> {
    let mut fields = text.split(',');
    let endpoint = fields.next().unwrap_or_default();
    let (ip, ports) = endpoint.rsplit_once(':').ok_or(format!("{endpoint:?} has no port"))?;
    let hostname = fields.next().unwrap_or_default();
    check_node_address(ip).map_err(|_| format!("{ip:?} is not a valid address"))?;
    check_hostname(hostname)?;
    node.ip = ip.into();
    node.hostname = hostname.into();
    let (mut tcp_port, mut tls_port) = (None, None);
    for field in fields {
        match field.split_once('=').ok_or(format!("{field:?} is not name=value"))? {
            ("tcp-port", value) => tcp_port = Some(parse_number(value, "port")?),
            ("tls-port", value) => tls_port = Some(parse_number(value, "port")?),
            ("shard-id", value) => node.shard_id = parse_id(value)?,
            ("nodename", value) if check_node_name(value).is_ok() => node.human_name = value.into(),
            _ => {}
        }
    }
    let (port, bus): (u16, u16) = match ports.split_once('@') {
        Some((port, bus_port)) => (parse_number(port, "port")?, parse_number(bus_port, "port")?),
        None => {
            let port = parse_number(ports, "port")?;
            (port, u16::saturating_add(port, BUS_PORT_OFFSET))
        }
    };
    // The port in the endpoint is of the kind that no field names.
    node.ports = match (tcp_port, tls_port) {
        (None, None) if is_bus_tls => Ports { tcp: 0, tls: port, bus },
        (None, None) => Ports { tcp: port, tls: 0, bus },
        _ => Ports { tcp: tcp_port.unwrap_or(port), tls: tls_port.unwrap_or(port), bus },
    };
    Ok(())
}

impl Cluster {
    /// Restores the state of a new instance from `contents`. Returns false if that describes no
    /// node. After an error, the instance must be discarded.
    pub fn load_nodes_file(&mut self, contents: &[u8]) -> Result<bool, String> {
        let text = str::from_utf8(contents).map_err(|_| "it is not UTF-8 text")?;
        let mut lines: Vec<(usize, Vec<&str>)> = (1..)
            .zip(text.trim_prefix('\u{feff}').lines())
            .map(|(number, line)| (number, line.split_ascii_whitespace().collect::<Vec<_>>()))
            .filter(|(_, words)| !words.is_empty())
            .collect();
        if lines.is_empty() {
            return Ok(false);
        }
        let is_myself = |words: &[&str]| {
            let flags = words.get(2).and_then(|flags| parse_flags(flags).ok());
            flags.is_some_and(|flags| flags.contains(NodeFlags::MYSELF))
        };
        // This node's line comes first, since other lines may refer to it.
        lines.sort_by_key(|(_, words)| !is_myself(words));
        let mut described = BTreeSet::new();
        for (number, words) in &lines {
            let result = if words[0].eq_ignore_ascii_case("vars") {
                self.load_variables(&words[1..])
            } else {
                self.load_node(words, &mut described)
            };
            result.map_err(|cause| format!("line {number}: {cause}"))?;
        }
        if !is_myself(&lines[0].1) {
            return Err("no node has the flag myself".into());
        }
        for index in described {
            self.topology[index].shard_id = self.get_shard_id(&self.topology[index]);
        }
        self.current_epoch = self.get_max_epoch().max(self.last_vote_epoch);
        self.health.was_member_at_start = self.topology.node_count() > 1;
        Ok(true)
    }

    fn load_variables(&mut self, words: &[&str]) -> Result<(), String> {
        for pair in words.chunks(2) {
            let [name, value] = pair else { return Err(format!("{:?} has no value", pair[0])) };
            if name.eq_ignore_ascii_case("currentEpoch") {
                self.current_epoch = parse_number(value, "epoch")?;
            } else if name.eq_ignore_ascii_case("lastVoteEpoch") {
                self.last_vote_epoch = parse_number(value, "epoch")?;
            }
        }
        Ok(())
    }

    /// Returns the node with this ID. One whose own line is yet to come has no address until then.
    fn find_or_add_node(&mut self, id: &str) -> Result<NodeIndex, String> {
        let id = parse_id(id)?;
        Ok(self.topology.find_node(&id).unwrap_or_else(|| {
            let shard_id = NodeId::generate(&mut self.rng);
            self.topology.insert_node(Node::new(id, shard_id, NodeFlags::NO_ADDRESS, self.now_ms))
        }))
    }

    fn load_node(
        &mut self,
        words: &[&str],
        described: &mut BTreeSet<NodeIndex>,
    ) -> Result<(), String> {
        let [id, address, flags, primary, _, _, epoch, _, slots @ ..] = words else {
            return Err(format!("it has {} fields, and a node needs 8", words.len()));
        };
        let flags = parse_flags(flags)?;
        if flags.contains(NodeFlags::MYSELF) {
            if !described.is_empty() || flags.contains(NodeFlags::HANDSHAKE) {
                return Err("it cannot have the flag myself".into());
            }
            self.topology.rename_node(NodeIndex::MYSELF, parse_id(id)?);
        }
        let index = self.find_or_add_node(id)?;
        if !described.insert(index) {
            return Err(format!("node {id} is described twice"));
        }
        let node = &mut self.topology[index];
        parse_address(address, self.options.is_bus_tls, node)?;
        node.flags = (flags - NodeFlags::PFAIL) | (node.flags & NodeFlags::MIGRATE_TO);
        let config_epoch = parse_number(epoch, "epoch")?;
        // A replica's line has its primary's epoch.
        if *primary == "-" {
            node.config_epoch = config_epoch;
        } else if primary == id || !node.is_replica() || node.is_primary() {
            return Err(format!("node {id} cannot be a replica of {primary}"));
        } else {
            let primary = self.find_or_add_node(primary)?;
            self.topology.set_primary(index, Some(primary));
        }
        for word in slots {
            self.load_slots(index, word)?;
        }
        Ok(())
    }

    fn load_slots(&mut self, index: NodeIndex, word: &str) -> Result<(), String> {
        if let Some(transfer) = word.strip_circumfix('[', ']') {
            if let Some((slot, id)) = transfer.split_once("->-") {
                let target = self.find_or_add_node(id)?;
                self.topology.migrating.insert(parse_slot(slot)?, target);
                return Ok(());
            }
            let (slot, id) = transfer.split_once("-<-").ok_or(format!("{word:?} is invalid"))?;
            let source = self.find_or_add_node(id)?;
            self.topology.importing.insert(parse_slot(slot)?, source);
            return Ok(());
        }
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        for slot in parse_slot(first)?..=parse_slot(last)? {
            if self.topology.get_owner_index(slot).is_some() {
                return Err(format!("slot {slot} has two owners"));
            }
            self.assign_slot(slot, Some(index));
        }
        Ok(())
    }
}
