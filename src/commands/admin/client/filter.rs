//! Choosing clients, for CLIENT KILL and CLIENT LIST.

use super::parse_keyword_bool;
use crate::client::{Client, ClientFlags, ClientKind};
use crate::commands::prelude::*;

/// Omits clients that have been killed and are not yet closed.
pub(super) fn iter_connected<'a>(cx: &'a CommandContext<'_>) -> impl Iterator<Item = &'a Client> {
    cx.state.clients.iter().filter(|client| !client.flags.contains(ClientFlags::KILLED))
}

pub(super) fn parse_client_type(name: &Key) -> Result<ClientKind, Error> {
    match &name.to_ascii_lowercase()[..] {
        b"normal" => Ok(ClientKind::Normal),
        b"pubsub" => Ok(ClientKind::Subscriber),
        b"replica" | b"slave" => Ok(ClientKind::Replica),
        b"master" => Ok(ClientKind::Primary),
        _ => Err(Error::from_parts(&[
            b"ERR Unknown client type '",
            name.truncate_for_error(usize::MAX),
            b"'",
        ])),
    }
}

#[derive(Default)]
struct ClientFilter<'a> {
    serial: Option<u64>,
    kind: Option<ClientKind>,
    user: Option<&'a [u8]>,
    remote_address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    min_age_seconds: i64,
    includes_caller: bool,
}

impl<'a> ClientFilter<'a> {
    fn parse(cx: &CommandContext<'_>, options: Args<'a>) -> Result<Self, Error> {
        let mut filter = Self::default();
        let mut cursor = ArgCursor::new(options);
        while let Some(name) = cursor.next_arg() {
            let value = cursor.next_value()?;
            match &name.to_ascii_lowercase()[..] {
                b"id" => {
                    filter.serial = Some(
                        value
                            .parse_count(1, Error::new("ERR client-id should be greater than 0"))?
                            as u64,
                    )
                }
                b"type" => filter.kind = Some(parse_client_type(value)?),
                b"addr" => filter.remote_address = Some(value.bytes()),
                b"laddr" => filter.local_address = Some(value.bytes()),
                b"skipme" => {
                    filter.includes_caller = parse_keyword_bool(value, "no", "yes", Error::SYNTAX)?
                }
                b"user" if cx.state.acl.users().contains_key(value.bytes()) => {
                    filter.user = Some(value.bytes())
                }
                b"user" => {
                    return Err(Error::from_parts(&[
                        b"ERR No such user '",
                        value.truncate_for_error(usize::MAX),
                        b"'",
                    ]));
                }
                b"maxage" => {
                    filter.min_age_seconds = match value.parse_integer() {
                        Ok(seconds @ 1..) => seconds,
                        Ok(_) => return Err(Error::new("ERR maxage should be greater than 0")),
                        Err(_) => {
                            return Err(Error::new("ERR maxage is not an integer or out of range"));
                        }
                    }
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn matches(&self, client: &Client, cx: &CommandContext<'_>) -> bool {
        let config = &cx.state.config;
        (self.includes_caller || client.id != cx.client)
            && self.serial.is_none_or(|serial| serial == client.id.serial)
            && self.kind.is_none_or(|kind| kind == client.kind())
            && self.user.is_none_or(|name| name == client.user_name())
            && self
                .remote_address
                .is_none_or(|address| address == client.peer.remote_address(config).as_bytes())
            && self
                .local_address
                .is_none_or(|address| address == client.peer.local_address(config).as_bytes())
            && client.age_seconds(cx.state.monotonic_ms) >= self.min_age_seconds
    }
}

pub(super) fn kill(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let is_old_form = args.len() == 3;
    let filter = match is_old_form {
        true => ClientFilter {
            remote_address: Some(args[2].bytes()),
            includes_caller: true,
            ..ClientFilter::default()
        },
        false => ClientFilter::parse(cx, &args[2..])?,
    };
    let matching_ids: Vec<_> = iter_connected(cx)
        .filter(|client| filter.matches(client, cx))
        .map(|client| client.id)
        .collect();
    for &id in &matching_ids {
        cx.state.clients.close_by_command(id, cx.client);
    }
    match (is_old_form, matching_ids.len()) {
        (true, 0) => Err(Error::new("ERR No such client")),
        (true, _) => Ok(cx.reply.add_ok()),
        (false, count) => Ok(cx.reply.add_count(count)),
    }
}
