//! The addresses of a client's connection.

use std::net::SocketAddr;

use crate::config::Config;

/// The other end of a client's connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peer {
    /// The reactor's token for the connection. `None` for the internal client.
    pub token: Option<usize>,
    /// Remote and local. None on a Unix socket.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    pub descriptor: i32,
}

impl Peer {
    pub fn is_local(&self) -> bool {
        self.addresses.is_none_or(|(remote, _)| remote.ip().to_canonical().is_loopback())
    }

    pub(crate) fn is_tls(&self, config: &Config) -> bool {
        self.addresses.is_some_and(|(_, local)| local.port() == config.tls_port)
    }

    pub(crate) fn remote_address(&self, config: &Config) -> String {
        self.addresses.map_or_else(|| unix_address(config), |(remote, _)| remote.to_string())
    }

    pub(crate) fn local_address(&self, config: &Config) -> String {
        self.addresses.map_or_else(|| unix_address(config), |(_, local)| local.to_string())
    }
}

fn unix_address(config: &Config) -> String {
    format!("{}:0", config.unixsocket.clone().unwrap_or_default().display())
}
