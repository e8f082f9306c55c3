//! The CLIENT subcommands for client-side caching.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::prelude::*;
use crate::client::{ClientId, ClientTracking, TrackingMode};

const TRACKING_FLAGS: Flags = NOSCRIPT.union(LOADING).union(STALE);

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "connection",
    acl: Acl::CONNECTION,
    commands: &[
        Command::new("client|tracking", -3, tracking).flags(TRACKING_FLAGS).doc(
            "<ON|OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] \
             [OPTOUT] [NOLOOP]",
            "Turns invalidation messages for client-side caching on or off.",
        ),
        Command::new("client|caching", 3, caching)
            .flags(TRACKING_FLAGS)
            .doc("<YES|NO>", "Says whether the keys of the next command will be cached."),
        Command::new("client|getredir", 2, get_redirect)
            .flags(TRACKING_FLAGS)
            .doc("", "Returns the connection that receives this one's invalidations."),
        Command::new("client|trackinginfo", 2, tracking_info)
            .flags(TRACKING_FLAGS)
            .doc("", "Describes how this connection is tracked."),
    ],
};

#[derive(Default)]
struct TrackingOptions<'a> {
    redirect: Option<ClientId>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> TrackingOptions<'a> {
    fn parse(cx: &CommandContext<'_>, args: Args<'a>) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut args = ArgCursor::new(args);
        while let Some(arg) = args.next_arg() {
            match &arg.to_ascii_lowercase()[..] {
                b"redirect" => {
                    let client_id = args.next_value()?;
                    if options.redirect.is_some() {
                        Err(Error::new("ERR A client can only redirect to a single other client"))?;
                    }
                    let no_client_message = "ERR The client ID you want redirect to does not exist";
                    let target = cx.state.clients.find_by_serial(client_id.parse_integer()? as u64);
                    options.redirect = Some(target.ok_or(Error::new(no_client_message))?);
                }
                b"prefix" => options.prefixes.push(args.next_value()?),
                b"bcast" => options.broadcast = true,
                b"optin" => options.opt_in = true,
                b"optout" => options.opt_out = true,
                b"noloop" => options.no_loop = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// Returns the requested tracking mode, if it is compatible with the current mode `old`.
    fn resolve_mode(&self, old: Option<TrackingMode>) -> Result<TrackingMode, Error> {
        let cannot_switch = |mode| {
            Err(Error::from(format!(
                "ERR You can't switch {mode} before disabling tracking for this client, and then \
                 re-enabling it with a different mode."
            )))
        };
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(Error::new("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        if old.is_some_and(|old| (old == TrackingMode::Broadcast) != self.broadcast) {
            return cannot_switch("BCAST mode on/off");
        }
        match (self.opt_in, self.opt_out, old) {
            (false, false, _) if self.broadcast => Ok(TrackingMode::Broadcast),
            _ if self.broadcast => {
                Err(Error::new("ERR OPTIN and OPTOUT are not compatible with BCAST"))
            }
            (true, true, _) => {
                Err(Error::new("ERR You can't specify both OPTIN mode and OPTOUT mode"))
            }
            (true, _, Some(TrackingMode::OptOut)) | (_, true, Some(TrackingMode::OptIn)) => {
                cannot_switch("OPTIN/OPTOUT mode")
            }
            (true, ..) => Ok(TrackingMode::OptIn),
            (_, true, _) => Ok(TrackingMode::OptOut),
            _ => Ok(TrackingMode::Default),
        }
    }
}

/// Returns the member of `others` that is a prefix of `prefix`, or starts with it. `others` has no
/// overlaps, so only the two neighbors in sorted order need to be checked.
fn find_overlapping_prefix<'a>(others: &'a BTreeSet<Box<[u8]>>, prefix: &[u8]) -> Option<&'a [u8]> {
    let before = others.range::<[u8], _>((Bound::Unbounded, Bound::Excluded(prefix))).next_back();
    let after = others.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded)).next();
    let neighbors = before.into_iter().chain(after);
    neighbors
        .map(|other| &**other)
        .find(|other| other.starts_with(prefix) || prefix.starts_with(other))
}

/// Returns `new` as a set, or an error if any of them overlaps another or an existing prefix.
fn check_prefix_collisions(
    new: &[&[u8]],
    old: Option<&ClientTracking>,
) -> Result<BTreeSet<Box<[u8]>>, Error> {
    let overlap_error = |first: &[u8], kind: &[u8], second: &[u8]| {
        let message_suffix = b"'. Prefixes for a single client must not overlap.";
        Error::from_parts(&[
            b"ERR Prefix '",
            first,
            b"' overlaps with ",
            kind,
            b" prefix '",
            second,
            message_suffix,
        ])
    };
    let mut prefixes = BTreeSet::new();
    for &prefix in new {
        if let Some(other) = old.and_then(|old| find_overlapping_prefix(&old.prefixes, prefix)) {
            return Err(overlap_error(prefix, b"an existing", other));
        }
        if let Some(other) = find_overlapping_prefix(&prefixes, prefix) {
            return Err(overlap_error(other, b"another provided", prefix));
        }
        prefixes.insert(prefix.into());
    }
    Ok(prefixes)
}

fn tracking(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let options = TrackingOptions::parse(cx, &args[3..])?;
    if args[2].matches_keyword("off") {
        cx.state.tracking.disable(&mut cx.state.clients[cx.client]);
        cx.update_listeners();
        return Ok(cx.reply.add_ok());
    }
    if !args[2].matches_keyword("on") {
        return Err(Error::SYNTAX);
    }
    let old = cx.state.clients[cx.client].tracker.as_deref();
    let tracking_mode = options.resolve_mode(old.map(|old| old.mode))?;
    let mut prefixes = check_prefix_collisions(&options.prefixes, old)?;
    if options.broadcast && prefixes.is_empty() {
        prefixes.insert(Box::default());
    }
    let tracker = ClientTracking {
        mode: tracking_mode,
        prefixes,
        redirect: options.redirect,
        is_redirect_broken: false,
        no_loop: options.no_loop,
        has_caching_override: false,
    };
    cx.state.tracking.enable(&mut cx.state.clients[cx.client], tracker);
    cx.update_listeners();
    Ok(cx.reply.add_ok())
}

fn caching(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let tracker = cx.state.clients[cx.client].tracker.as_mut().ok_or(Error::new(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
         OPTOUT mode enabled",
    ))?;
    let (required_mode, keyword, mode) = match &args[2] {
        arg if arg.matches_keyword("yes") => (TrackingMode::OptIn, "YES", "OPTIN"),
        arg if arg.matches_keyword("no") => (TrackingMode::OptOut, "NO", "OPTOUT"),
        _ => return Err(Error::SYNTAX),
    };
    if tracker.mode != required_mode {
        let message_suffix = format!("is only valid when tracking is enabled in {mode} mode.");
        return Err(format!("ERR CLIENT CACHING {keyword} {message_suffix}").into());
    }
    tracker.has_caching_override = true;
    Ok(cx.reply.add_ok())
}

fn get_redirect(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_integer(cx.state.clients[cx.client].redirect_id()))
}

fn get_flag_names(tracker: &ClientTracking) -> Vec<&'static str> {
    let has_mode = |tracking_mode| tracker.mode == tracking_mode;
    let flags = [
        ("on", true),
        ("bcast", has_mode(TrackingMode::Broadcast)),
        ("optin", has_mode(TrackingMode::OptIn)),
        ("caching-yes", has_mode(TrackingMode::OptIn) && tracker.has_caching_override),
        ("optout", has_mode(TrackingMode::OptOut)),
        ("caching-no", has_mode(TrackingMode::OptOut) && tracker.has_caching_override),
        ("noloop", tracker.no_loop),
        ("broken_redirect", tracker.is_redirect_broken),
    ];
    flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
}

fn tracking_info(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let client = &cx.state.clients[cx.client];
    let reply = &mut *cx.reply;
    let flags = client.tracker.as_deref().map_or(vec!["off"], get_flag_names);
    let prefixes =
        client.tracker.as_ref().map(|tracker| tracker.prefixes.iter()).unwrap_or_default();
    reply.add_map_len(3);
    reply.add_bulk_str("flags");
    reply.add_set_len(flags.len());
    for flag in &flags {
        reply.add_bulk_str(flag);
    }
    reply.add_bulk_str("redirect");
    reply.add_integer(client.redirect_id());
    reply.add_bulk_str("prefixes");
    reply.add_array_len(prefixes.len());
    for prefix in prefixes {
        reply.add_bulk(prefix);
    }
    Ok(Replied)
}
