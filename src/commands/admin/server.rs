//! TIME, MONITOR and LOLWUT.

use super::{ADMIN_FLAGS, LOADING_STALE_FLAGS, reply_with_text};
use crate::client::ClientFlags;
use crate::commands::connection::REDIS_VERSION;
use crate::commands::prelude::*;
use crate::scripting::Scripting;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::new("time", 1, time)
            .flags(LOADING_STALE_FLAGS.union(FAST))
            .doc("", "Returns Unix time in seconds and microseconds."),
        Command::new("monitor", 1, monitor)
            .flags(ADMIN_FLAGS)
            .doc("", "Streams every command that the server runs."),
        Command::new("lolwut", -1, lolwut)
            .flags(READONLY.union(FAST))
            .doc("[VERSION version]", "Draws a random skiplist, and says the server's version."),
    ],
};

fn time(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let mut now_us = cx.state.clock.unix_time_us();
    if cx.origin == Origin::Script {
        now_us = *Scripting::from_state(cx.state).frozen_time_us.get_or_insert(now_us);
    }
    cx.reply.add_array_len(2);
    cx.reply.add_bulk_value(IntOrBytes::Int(now_us / 1_000_000));
    Ok(cx.reply.add_bulk_value(IntOrBytes::Int(now_us % 1_000_000)))
}

fn monitor(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    if !cx.may_block() {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if cx.state.clients[cx.client].flags.contains(ClientFlags::MONITOR) {
        return Ok(Replied);
    }
    cx.state.observers.monitors.add_client(&mut cx.state.clients[cx.client]);
    cx.update_observers();
    Ok(cx.reply.add_ok())
}

fn lolwut(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    const LEVELS: u32 = 5;
    if let [_, keyword, version, ..] = args
        && keyword.matches_keyword("version")
    {
        version.parse_integer()?;
    }
    let heights: [u32; 20] = std::array::from_fn(|_| cx.state.rng.u32(..).trailing_ones());
    let mut text = String::new();
    for level in (0..LEVELS).rev() {
        text.push('o');
        text.extend(heights.map(|height| if height >= level { "->o" } else { "---" }));
        text += "->|\n";
    }
    reply_with_text(
        cx,
        &format!(
            "{text}\nkuai {}, speaking Redis ver. {REDIS_VERSION}\n",
            env!("CARGO_PKG_VERSION")
        ),
    )
}
