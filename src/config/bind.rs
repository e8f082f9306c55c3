//! Where the server listens: the addresses of `bind`, and the port of the cluster bus.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use super::Config;

/// The distance from a client port to its default bus port.
pub(crate) const BUS_PORT_OFFSET: u16 = 10000;

/// One address that a word of `bind` stands for.
pub struct ResolvedAddress {
    /// Its port is 0.
    pub(crate) address: SocketAddr,
    pub(crate) is_optional: bool,
}

impl Config {
    /// The server's mode in INFO and HELLO.
    pub(crate) fn get_mode_name(&self) -> &'static str {
        if self.cluster_enabled { "cluster" } else { "standalone" }
    }

    /// Returns the port of the cluster bus, or `None` in standalone mode.
    pub(crate) fn get_bus_port(&self) -> Result<Option<u16>, String> {
        if !self.cluster_enabled {
            return Ok(None);
        }
        let (name, port) =
            if self.tls_cluster { ("tls-port", self.tls_port) } else { ("port", self.port) };
        if self.cluster_port != 0 {
            return Ok(Some(self.cluster_port));
        }
        match port.checked_add(BUS_PORT_OFFSET) {
            Some(bus_port) if port != 0 => Ok(Some(bus_port)),
            _ => Err(format!(
                "the cluster bus listens on {name} + {BUS_PORT_OFFSET}, so {name} must be between 1 \
                 and 55535, not {port}. Otherwise set cluster-port"
            )),
        }
    }

    /// Blocks while a host name is looked up.
    pub(crate) fn resolve_bind(&self) -> Result<Vec<ResolvedAddress>, String> {
        let mut addresses = Vec::new();
        if self.port == 0 && self.tls_port == 0 {
            return Ok(addresses);
        }
        for word in &self.bind {
            let resolved = match resolve_host(&word.host) {
                Ok(resolved) => resolved,
                Err(_) if word.is_optional => continue,
                Err(error) => return Err(format!("cannot listen on {}: {error}", word.host)),
            };
            for (index, address) in resolved.into_iter().enumerate() {
                // /etc/hosts often lists `::1` on a machine that has IPv6 turned off.
                let is_optional = word.is_optional || index > 0;
                addresses.push(ResolvedAddress { address, is_optional });
            }
        }
        Ok(addresses)
    }
}

/// Returns the addresses that one word of `bind` stands for. A name gives its first IPv4 address,
/// as in Redis. Its IPv6 address is added only if it is loopback or the only one, so that a server
/// is never reachable past a firewall that was written for Redis.
fn resolve_host(host: &str) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<SocketAddr> = match host {
        "*" => vec![(Ipv4Addr::UNSPECIFIED, 0).into()],
        "::*" => vec![(Ipv6Addr::UNSPECIFIED, 0).into()],
        _ => (host, 0).to_socket_addrs()?.collect(),
    };
    let ipv4 = addresses.iter().find(|address| address.is_ipv4());
    let ipv6 = addresses
        .iter()
        .find(|address| address.is_ipv6() && (ipv4.is_none() || address.ip().is_loopback()));
    Ok(ipv4.into_iter().chain(ipv6).copied().collect())
}
