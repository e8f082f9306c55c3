//! Our tables of commands and of options, and our digests, against those of real Redis.

use std::collections::{BTreeMap, BTreeSet};

use crate::common::{REDIS, Server, Value};

/// Our own commands.
const KUAI_ONLY_COMMANDS: [&str; 3] = ["delifeq", "explain", "memory|bigkeys"];

/// Our own options.
const KUAI_ONLY_OPTIONS: [&str; 3] =
    ["compression", "compression-idle-seconds", "incremental-threshold"];

/// Options whose default differs on purpose, or depends on where the server was started.
const DIFFERENT_DEFAULTS: [&str; 3] = ["bind", "dir", "port"];

fn start_servers() -> [Server; 2] {
    let flags = ["--save", "", "--enable-debug-command", "yes"];
    [Server::start_kuai(&flags), Server::start_peer(REDIS, &flags)]
}

fn iter_pairs(map: &Value) -> impl Iterator<Item = (String, &Value)> {
    map.items.chunks(2).map(|pair| (pair[0].to_text(), &pair[1]))
}

/// Collects each command's arity, flags, key range, categories, tips and key specs, by name.
fn describe_commands(command_entries: &Value, described: &mut BTreeMap<String, Vec<String>>) {
    for command_entry in &command_entries.items {
        let mut attributes: Vec<_> =
            command_entry.items[1..8].iter().map(|attribute| format!("{attribute:?}")).collect();
        let specs = command_entry.items[8]
            .items
            .iter()
            .flat_map(iter_pairs)
            .filter(|(name, _)| name != "notes");
        attributes.push(format!("{:?}", specs.map(|(_, part)| part).collect::<Vec<_>>()));
        described.insert(command_entry.items[0].to_text(), attributes);
        describe_commands(&command_entry.items[9], described);
    }
}

#[test]
fn every_command_has_the_same_arity_flags_categories_and_keys_as_in_redis() {
    let [kuai_side, redis_side] = start_servers().map(|server| {
        let mut described = BTreeMap::new();
        describe_commands(&server.connect().run("COMMAND"), &mut described);
        described
    });
    let mut differences = Vec::new();
    for (name, attributes) in &kuai_side {
        match redis_side.get(name) {
            Some(expected) => differences.extend(
                (attributes
                    .iter()
                    .zip(expected)
                    .filter(|(kuai_side, redis_side)| kuai_side != redis_side))
                .map(|(kuai_side, redis_side)| {
                    format!("{name}\n   kuai: {kuai_side}\n  Redis: {redis_side}")
                }),
            ),
            None if KUAI_ONLY_COMMANDS.iter().any(|own| name.starts_with(own)) => {}
            None => differences.push(format!("{name} is not a Redis command")),
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_option_of_redis_is_known_and_has_its_default() {
    let [kuai_side, redis_side] = start_servers().map(|server| {
        let options = server.connect().run("CONFIG GET *");
        let options = iter_pairs(&options).filter(|(name, _)| {
            !DIFFERENT_DEFAULTS.contains(&&**name) && !KUAI_ONLY_OPTIONS.contains(&&**name)
        });
        options.map(|(name, value)| (name, value.to_text())).collect::<BTreeSet<_>>()
    });
    let differences: Vec<_> = kuai_side.symmetric_difference(&redis_side).collect();
    assert!(differences.is_empty(), "{differences:?}");
}

#[test]
fn same_data_has_the_same_digest() {
    let [kuai_side, redis_side] = start_servers().map(|server| {
        let mut client = server.connect();
        for line in [
            "SET text abc EX 1000",
            "SET number 12",
            "RPUSH list a 2 c",
            "SELECT 4",
            "SADD set a 2 c",
            "ZADD zset 1.5 a -2 b inf c",
            "HSET hash a 1 b two",
            "HEXPIRE hash 1000 FIELDS 1 a",
            "XADD stream 1-2 a 1 b two",
        ] {
            assert!(!client.run(line).is_error(), "{line}");
        }
        client.run("DEBUG DIGEST")
    });
    assert_eq!(kuai_side, redis_side);
}
