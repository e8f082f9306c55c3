//! CLIENT LIST and CLIENT INFO.

use super::filter::{iter_connected, parse_client_type};
use crate::client::Client;
use crate::commands::admin::reply_with_text;
use crate::commands::prelude::*;

pub(super) fn info(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let line = cx.format_client_info(&cx.state.clients[cx.client]) + "\n";
    reply_with_text(cx, &line)
}

pub(super) fn list(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let clients: Vec<&Client> = match &args[2..] {
        [] => iter_connected(cx).collect(),
        [option, name] if option.matches_keyword("type") => {
            let kind = parse_client_type(name)?;
            iter_connected(cx).filter(|client| client.kind() == kind).collect()
        }
        [option, serials @ ..] if option.matches_keyword("id") && !serials.is_empty() => {
            let serials: Result<Vec<i64>, _> = serials.iter().map(Arg::parse_integer).collect();
            let serials = serials.map_err(|_| Error::new("ERR Invalid client ID"))?;
            let clients = &cx.state.clients;
            serials
                .iter()
                .filter_map(|&serial| clients.get(clients.find_by_serial(serial as u64)?))
                .collect()
        }
        _ => return Err(Error::SYNTAX),
    };
    let text: String = clients.iter().map(|client| cx.format_client_info(client) + "\n").collect();
    reply_with_text(cx, &text)
}
