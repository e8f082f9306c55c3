//! A configuration file. If it is accepted, CONFIG REWRITE must write one that means the same.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use fastrand::Rng;
use kuai::acl::AccessControl;
use kuai::command_table::CommandTable;
use kuai::commands::COMMAND_GROUPS;
use kuai::config::{Config, Setting, StartupAction, split_lines};
use kuai::text::{quote_bytes, split_args};
use tempfile::NamedTempFile;

use super::Target;
use super::command_generator::BOUNDARY_VALUES;

pub const TARGET: Target =
    Target { name: "config", run, seeds: build_seeds, mutate: Some(mutate_input) };

/// These would have the reader look at other files than ours.
const PATH_OPTIONS: [&str; 3] = ["include", "dir", "aclfile"];

const SEEDS: &[&str] = &[
    "# comment\r\nsave 900 1\nsave \"300 10\"\nmaxmemory 2gb\nbind * -::*\nrequirepass 'a b'\n",
    "replicaof example.invalid 6379\nmaxmemory-clients 10%\nnotify-keyspace-events KEA\n",
    "rename-command flushall \"\"\nrename-command keys \"\\x6b2\"\nunixsocketperm 770\n",
    "user ann on >secret ~app:* %R~shared:* &news +@read -keys +config|get (~other +set)\n",
];

static TABLE: LazyLock<CommandTable> =
    LazyLock::new(|| CommandTable::new(COMMAND_GROUPS, &[]).unwrap());

fn has_path_option(line: &[u8]) -> bool {
    let name = split_args(line).unwrap_or_default().into_iter().next().unwrap_or_default();
    PATH_OPTIONS.contains(&&*String::from_utf8_lossy(&name).to_lowercase())
}

fn read_config(file: &Path) -> Result<Config, String> {
    match Config::from_args([file]).map_err(|error| error.to_string())? {
        StartupAction::Run(config) => Ok(*config),
        other => panic!("{other:?}"),
    }
}

fn describe_users(config: &Config) -> Option<Vec<Vec<u8>>> {
    Some(
        AccessControl::new(&TABLE, config)
            .ok()?
            .users()
            .values()
            .map(|user| user.format_line())
            .collect(),
    )
}

fn run(input: &[u8]) -> bool {
    if split_lines(input).any(has_path_option) {
        return false;
    }
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let Ok(config) = read_config(file.path()) else { return false };
    let Ok(_) = CommandTable::new(COMMAND_GROUPS, &config.renamed_commands) else { return false };
    let Some(users_before) = describe_users(&config) else { return false };

    config.rewrite(file.path()).unwrap();
    let again = read_config(file.path()).unwrap();
    for setting in Setting::all() {
        assert_eq!(setting.get(&again), setting.get(&config), "{}", setting.name);
    }
    assert_eq!(describe_users(&again), Some(users_before));
    true
}

fn default_lines() -> Vec<String> {
    let config = Config::default();
    let line =
        |setting: &Setting| format!("{} {}\n", setting.name, quote_bytes(&setting.get(&config)));
    Setting::all().iter().map(line).filter(|line| !has_path_option(line.as_bytes())).collect()
}

fn build_seeds() -> Vec<Vec<u8>> {
    let defaults = default_lines();
    let defaults = defaults.chunks(3).map(|lines| lines.concat().into());
    defaults.chain(SEEDS.iter().map(|&seed| seed.into())).collect()
}

/// Gives some option an extreme value.
fn mutate_input(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let name = &rng.choice(Setting::all())?.name;
    let value = rng.choice(BOUNDARY_VALUES)?;
    let unit = rng.choice(["", "", "", "gb", "%", " 1"])?;
    Some([input, format!("\n{name} \"{value}{unit}\"").as_bytes()].concat())
}
