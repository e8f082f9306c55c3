//! Geospatial commands. A point is a member of an ordinary sorted set, with its geohash as score.

mod area;
mod grid;
mod polygon;
mod query;
mod search;

use std::fmt::NumBuffer;

use super::prelude::*;
use super::zset::add::{ZaddFlags, add_members};
use super::zset::members::reply_for_each_member;
use super::zset::store_result;
use crate::command_table::{Acl, BeginSearch};
use crate::values::Zset;
use crate::values::zset::{ScoredMember, algebra};
use grid::Point;
use query::{GeoQuery, QuerySyntax, parse_point, parse_unit};
use search::GeoMatch;

const DENYOOM_WRITE_FLAGS: Flags = WRITE.union(DENYOOM);
const SOURCE_KEY_SPEC: KeySpec = KeySpec::at(1, Access::RO_ACCESS);

pub const COMMAND_GROUP: CommandGroup =
    CommandGroup { name: "geo", acl: Acl::GEO, commands: COMMANDS };

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command::new("geoadd", -5, geoadd)
        .flags(DENYOOM_WRITE_FLAGS).keys(&[KeySpec::at(1, Access::RW_UPDATE)]).member(4)
        .doc("key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]", "Adds members, or updates their coordinates."),
    Command::new("geopos", -2, geopos)
        .flags(READONLY).keys(&[SOURCE_KEY_SPEC]).member(2)
        .doc("key [member [member ...]]", "Reads the longitude and latitude of members."),
    Command::new("geohash", -2, geohash)
        .flags(READONLY).keys(&[SOURCE_KEY_SPEC]).member(2)
        .doc("key [member [member ...]]", "Reads the positions of members as standard geohashes."),
    Command::new("geodist", -4, geodist)
        .flags(READONLY).keys(&[SOURCE_KEY_SPEC]).member(2)
        .doc("key member1 member2 [M|KM|FT|MI]", "Measures the distance between two members."),
    Command::new("geosearch", -7, |cx, args| geosearch(cx, args, QuerySyntax::Search))
        .flags(READONLY).keys(&[SOURCE_KEY_SPEC])
        .doc("key FROMMEMBER member|FROMLONLAT longitude latitude BYRADIUS radius M|KM|FT|MI|BYBOX width height M|KM|FT|MI [ASC|DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]", "Finds the members within a circle or a box."),
    Command::new("geosearchstore", -8, |cx, args| geosearch(cx, args, QuerySyntax::SearchStore))
        .flags(DENYOOM_WRITE_FLAGS).keys(&[KeySpec::at(1, Access::OW_UPDATE), KeySpec::at(2, Access::RO_ACCESS)])
        .doc("destination source FROMMEMBER member|FROMLONLAT longitude latitude BYRADIUS radius M|KM|FT|MI|BYBOX width height M|KM|FT|MI [ASC|DESC] [COUNT count [ANY]] [STOREDIST]", "GEOSEARCH into a key."),
    Command::new("georadius", -6, |cx, args| geosearch(cx, args, QuerySyntax::Radius { may_store: true }))
        .flags(DENYOOM_WRITE_FLAGS).keys(&[SOURCE_KEY_SPEC, store_key_spec("STORE", 6), store_key_spec("STOREDIST", 6)]).key_finder(find_georadius_keys)
        .doc("key longitude latitude radius M|KM|FT|MI [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] [STORE key|STOREDIST key]", "The older way to search a circle around a point."),
    Command::new("georadius_ro", -6, |cx, args| geosearch(cx, args, QuerySyntax::Radius { may_store: false }))
        .flags(READONLY).keys(&[SOURCE_KEY_SPEC])
        .doc("key longitude latitude radius M|KM|FT|MI [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]", "GEORADIUS without STORE, so a replica can run it."),
    Command::new("georadiusbymember", -5, |cx, args| geosearch(cx, args, QuerySyntax::RadiusByMember { may_store: true }))
        .flags(DENYOOM_WRITE_FLAGS).keys(&[SOURCE_KEY_SPEC, store_key_spec("STORE", 5), store_key_spec("STOREDIST", 5)]).key_finder(find_georadius_keys)
        .doc("key member radius M|KM|FT|MI [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC] [STORE key|STOREDIST key]", "The older way to search a circle around a member."),
    Command::new("georadiusbymember_ro", -5, |cx, args| geosearch(cx, args, QuerySyntax::RadiusByMember { may_store: false }))
        .flags(READONLY).keys(&[SOURCE_KEY_SPEC])
        .doc("key member radius M|KM|FT|MI [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC|DESC]", "GEORADIUSBYMEMBER without STORE, so a replica can run it."),
];

const fn store_key_spec(keyword: &'static str, from: isize) -> KeySpec {
    KeySpec {
        begin_search: BeginSearch::Keyword(keyword, from),
        ..KeySpec::at(0, Access::OW_UPDATE)
    }
}

/// A key spec finds only the first STORE, but the last one takes effect. If that key were not
/// reported, a user could write to a key that ACLs deny them.
fn find_georadius_keys(args: Args<'_>, on_key: &mut dyn FnMut(usize, Access)) {
    on_key(1, Access::RO_ACCESS);
    let mut indexes = 5..args.len();
    while let Some(index) = indexes.next() {
        if (args[index].matches_keyword("STORE") || args[index].matches_keyword("STOREDIST"))
            && let Some(key) = indexes.next()
        {
            on_key(key, Access::OW_UPDATE);
        }
    }
}

fn geoadd(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut flags = ZaddFlags::default();
    let rest = flags.parse(&args[2..], &["NX", "XX", "CH"]);
    let (triples @ [_, ..], []) = rest.as_chunks::<3>() else { return Err(Error::SYNTAX) };
    if flags.only_new && flags.only_existing {
        return Err(Error::SYNTAX);
    }
    let pairs = triples
        .iter()
        .map(|[longitude, latitude, member]| {
            Ok((parse_point(longitude, latitude)?.to_score(), member))
        })
        .collect::<Result<Vec<_>, Error>>()?;
    let replied = add_members(cx, &args[1], flags, &pairs)?;
    if cx.state.propagator.is_enabled() && cx.keys.changes().is_command_dirty {
        let mut digits: Vec<_> = pairs.iter().map(|_| NumBuffer::new()).collect();
        let mut zadd: Vec<&[u8]> = vec![b"zadd"];
        zadd.extend(args[1..args.len() - rest.len()].iter().map(Key::bytes));
        for (digits, &(score, member)) in digits.iter_mut().zip(&pairs) {
            zadd.extend([(score as u64).format_into(digits).as_bytes(), member]);
        }
        cx.state.propagator.propagate_as(&zadd);
    }
    Ok(replied)
}

fn geopos(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let zset = cx.keys.get(&args[1])?;
    cx.reply.add_array_len(args.len() - 2);
    Ok(reply_for_each_member(cx.reply, zset, &args[2..], add_position, Reply::add_null_array))
}

fn geohash(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let zset = cx.keys.get(&args[1])?;
    cx.reply.add_array_len(args.len() - 2);
    let text = |reply: &mut Reply, item: ScoredMember<'_>| {
        reply.add_bulk(&Point::from_score(item.score()).to_geohash_string())
    };
    Ok(reply_for_each_member(cx.reply, zset, &args[2..], text, Reply::add_null))
}

fn geodist(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let unit_m = match &args[4..] {
        [] => 1.0,
        [unit] => parse_unit(unit)?,
        _ => return Err(Error::SYNTAX),
    };
    let zset = cx.keys.get::<Zset>(&args[1])?;
    let position = |member| Some(Point::from_score(zset?.get(member)?.score()));
    Ok(match position(&args[2]).zip(position(&args[3])) {
        Some((from, to)) => add_distance(cx.reply, area::compute_distance(from, to) / unit_m),
        None => cx.reply.add_null(),
    })
}

fn geosearch(cx: &mut CommandContext<'_>, args: Args<'_>, syntax: QuerySyntax) -> CommandResult {
    cx.run_task(args, async move |task, args| run_search(task, args, syntax).await)
}

async fn run_search(task: &mut Task<'_>, args: Args<'_>, syntax: QuerySyntax) -> CommandResult {
    let is_replay = task.context().origin.is_replay();
    let zset = task.get(&args[syntax.source_key_index()])?;
    let query = GeoQuery::parse(syntax, args, zset, is_replay)?;
    let matches = search::find_matches(zset, &query, task.budget()).await;
    let len = matches.len().min(query.count.unwrap_or(usize::MAX));
    let results = search::iter_with_prefetch(&matches[..len]);
    let Some(destination) = query.destination else {
        task.reply().add_array_len(len);
        return Ok(task
            .reply_for_each(results, |reply, result| add_match(reply, &query, result))
            .await);
    };
    let members = results.map(|result| {
        let score =
            if query.stores_distance { result.get_distance(&query) } else { result.item.score() };
        (result.item.member(), score)
    });
    let members = algebra::collect_distinct(len, members, task.budget()).await;
    drop(matches);
    let event =
        if syntax == QuerySyntax::SearchStore { "geosearchstore" } else { "georadiusstore" };
    store_result(task, destination, members, Event::zset(event)).await
}

fn add_match(reply: &mut Reply, query: &GeoQuery<'_>, result: &GeoMatch<'_>) {
    if query.extra_field_count() > 0 {
        reply.add_array_len(1 + query.extra_field_count());
    }
    reply.add_bulk_value(result.item.member());
    if query.with_distance {
        add_distance(reply, result.get_distance(query));
    }
    if query.with_hash {
        reply.add_integer(result.item.score() as i64);
    }
    if query.with_coordinates {
        add_position(reply, result.item);
    }
}

fn add_position(reply: &mut Reply, item: ScoredMember<'_>) -> Replied {
    let point = Point::from_score(item.score());
    reply.add_array_len(2);
    reply.add_double(point.longitude);
    reply.add_double(point.latitude)
}

/// Four decimals. Printing ten-thousandths as an integer is many times faster than `{:.4}`.
fn add_distance(reply: &mut Reply, distance: f64) -> Replied {
    let mut digits = NumBuffer::new();
    let digits =
        ((distance * 10_000.0).round_ties_even() as u64).format_into(&mut digits).as_bytes();
    let mut text = [b'0'; 24];
    let point = text.len() - 5;
    text[point + 4 - digits.len()..point + 4].copy_from_slice(digits);
    text.copy_within(point..point + 4, point + 1);
    text[point] = b'.';
    reply.add_bulk(&text[point + 4 - digits.len().max(5)..])
}
