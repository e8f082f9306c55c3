//! Reads the tables of cases, `speed.txt`, `sweep.txt` and `big_keys.txt`.
//!
//! ```text
//! data */hash-$size: size=10 keys=20k | size=100 keys=2k  a data set, once for each variant
//! flags: --appendonly yes                                 its servers' command-line flags
//! fill: HSET h:{#$keys} f{#$size} {x16}                   a template, sent per counter value
//! hget pipeline=8: HGET h:{$keys} f{$size}                a case: name, settings, template
//! ```
//!
//! In a fill, `\n` stands for a line break.
//! A variant's pairs replace `$name` in the lines below it, and are settings of all its cases.
//! A case's full name is the data set's, with its own in place of the `*`.

use std::io::{Error, Result};

use crate::load::LoadConfig;
use crate::options::Options;
use crate::template::parse_count;

#[derive(Default)]
pub struct DataSet {
    pub flags: Vec<String>,
    pub fills: Vec<String>,
    pub has_replica: bool,
    pub is_cluster_node: bool,
    pub persistence: Persistence,
    pub cases: Vec<Case>,
}

/// The setting `persistence=`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Persistence {
    #[default]
    Off,
    /// `aof`: every server keeps an AOF, and has no save points.
    Aof,
    /// `default`: every server has its own defaults, so only kuai keeps an AOF.
    ServerDefault,
}

pub struct Case {
    pub name: String,
    /// Additional fill templates, sent just before this case.
    pub fills: Vec<String>,
    pub requests: String,
    pub load_config: LoadConfig,
    /// The target ratio to the better peer.
    pub target: Option<f64>,
    pub role: CaseRole,
    /// Whether the null server is measured too.
    pub includes_null_server: bool,
    /// The key whose DUMP payload is appended to the request.
    pub payload_key: Option<String>,
}

#[derive(PartialEq)]
pub enum CaseRole {
    Headline,
    /// Shown first, and has a mean of its own.
    DefaultPersistence,
    /// In the chart, but in no mean.
    OtherSetting,
    /// Measured like a headline row, but left out of the mean and the chart.
    Extra,
    /// A round lasts as long as a snapshot does.
    DuringSnapshot,
    /// The named case on more data.
    ScaleOf(String),
}

pub fn parse_data_sets(table: &str) -> Result<Vec<DataSet>> {
    let mut data_sets = Vec::new();
    for section in table.split("\ndata ").skip(1) {
        let (heading, body) = section.split_once('\n').unwrap_or((section, ""));
        let (name, variants) = heading.split_once(':').unwrap_or((heading, ""));
        for variant in variants.split('|') {
            let expand = |text: &str| {
                parse_pairs(variant).fold(text.to_owned(), |text, (name, value)| {
                    text.replace(&format!("${name}"), value)
                })
            };
            data_sets.push(parse_data_set(&expand(name), variant, &expand(body))?);
        }
    }
    Ok(data_sets)
}

pub fn list_case_names(data_sets: &[DataSet]) -> impl Iterator<Item = &String> {
    data_sets.iter().flat_map(|data_set| &data_set.cases).map(|case| &case.name)
}

/// Removes the cases that `--only` excludes, and the data sets that have none left.
pub fn retain_selected(data_sets: &mut Vec<DataSet>, options: &Options) {
    for data_set in data_sets.iter_mut() {
        data_set.cases.retain(|case| options.is_selected(&case.name));
    }
    data_sets.retain(|data_set| !data_set.cases.is_empty());
}

fn parse_pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace().filter_map(|word| word.split_once('='))
}

fn parse_data_set(name: &str, variant: &str, body: &str) -> Result<DataSet> {
    let mut data_set = DataSet::default();
    let mut fills = Vec::new();
    for line in body.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_once(": ") {
            Some(("flags", flags)) => data_set.flags.extend(flags.split(' ').map(String::from)),
            Some(("fill", requests)) => fills.push(requests.replace("\\n", "\n")),
            Some((head, requests)) => {
                let (case_name, settings) = head.split_once(' ').unwrap_or((head, ""));
                let settings = parse_pairs(variant).chain(parse_pairs(settings));
                let mut case = parse_case(name.replace('*', case_name), settings, requests)?;
                // Fills before the first case belong to the data set; later ones to the next case.
                let owner =
                    if data_set.cases.is_empty() { &mut data_set.fills } else { &mut case.fills };
                owner.append(&mut fills);
                data_set.cases.push(case);
            }
            None => return Err(Error::other(format!("not a case: {line}"))),
        }
    }
    for pair in parse_pairs(variant) {
        match pair {
            ("cluster", _) => data_set.is_cluster_node = true,
            ("replica", _) => data_set.has_replica = true,
            ("persistence", "aof") => data_set.persistence = Persistence::Aof,
            ("persistence", "default") => data_set.persistence = Persistence::ServerDefault,
            _ => {}
        }
    }
    Ok(data_set)
}

fn parse_case<'a>(
    name: String,
    settings: impl Iterator<Item = (&'a str, &'a str)>,
    requests: &str,
) -> Result<Case> {
    let mut case = Case {
        name,
        fills: Vec::new(),
        requests: requests.into(),
        load_config: LoadConfig::new(50, 32),
        target: None,
        role: CaseRole::Headline,
        includes_null_server: false,
        payload_key: None,
    };
    for (setting, value) in settings {
        match (setting, value) {
            ("connections", _) => case.load_config.connections = parse_count(value)? as usize,
            ("pipeline", _) => case.load_config.pipeline = parse_count(value)? as usize,
            ("subscribers", _) => case.load_config.subscribers = parse_count(value)? as usize,
            ("target", _) => case.target = Some(value.parse().map_err(Error::other)?),
            ("limit", _) => case.includes_null_server = true,
            ("payload", _) => case.payload_key = Some(value.into()),
            ("persistence", "default") => case.role = CaseRole::DefaultPersistence,
            ("role", "other") => case.role = CaseRole::OtherSetting,
            ("role", "extra") => case.role = CaseRole::Extra,
            ("role", "snapshot") => case.role = CaseRole::DuringSnapshot,
            ("scales", _) => case.role = CaseRole::ScaleOf(value.into()),
            // Any other pair is only used for substitution.
            _ => {}
        }
    }
    Ok(case)
}
