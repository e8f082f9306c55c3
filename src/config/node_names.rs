//! The rules for the names that a cluster node announces. They apply to the options and to what
//! arrives on the bus, since each name becomes a field of a line in CLUSTER NODES and `nodes.conf`.

use std::net::IpAddr;

/// The size of an address field on the bus, including its terminating zero.
pub(crate) const ADDRESS_FIELD_LEN: usize = 46;
const MAX_HOSTNAME_LEN: usize = 255;

pub(crate) fn check_hostname(text: &str) -> Result<(), &'static str> {
    if text.len() > MAX_HOSTNAME_LEN {
        return Err("Hostnames must be less than 256 characters");
    }
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.')) {
        return Err("Hostnames may only contain alphanumeric characters, hyphens or dots");
    }
    Ok(())
}

/// Accepts an IP address or a short host name.
pub(crate) fn check_node_address(text: &str) -> Result<(), &'static str> {
    if text.len() >= ADDRESS_FIELD_LEN {
        return Err("cluster-announce-ip must be less than 46 characters");
    }
    // Container names have underscores, which resolvers accept.
    if check_hostname(&text.replace('_', "-")).is_err() && text.parse::<IpAddr>().is_err() {
        return Err("cluster-announce-ip must be an IP address or a host name");
    }
    Ok(())
}

pub(crate) fn check_node_name(text: &str) -> Result<(), &'static str> {
    let is_reserved = |character: char| {
        character.is_control() || " !#$%&()*+,:;<=>?@[]^{|}~\"'\\".contains(character)
    };
    if text.contains(is_reserved) {
        return Err("Announced human node name contained invalid character");
    }
    Ok(())
}
