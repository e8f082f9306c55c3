//! The command line.

use std::io::{Error, Result};
use std::path::PathBuf;
use std::time::Duration;

use glob::Pattern;
use pico_args::Arguments;

use crate::server::ServerKind;
use crate::template::parse_count;

pub const HELP: &str = "\
Measures kuai beside Redis and Valkey and prints Markdown tables.

Usage: kuai-bench [PART...] [OPTIONS]

Parts (default: all):
  speed     requests per second of server CPU: with default persistence (default/*), with other
            settings and sizes (other/*), and on the headline workloads
  sweep     the same for every common command, over many sizes, worst ratio first
  memory    resident memory per item, memory given back, and a cache under maxmemory
  records   application records after an idle period: resident memory and the cost of reads
            (records/*), and a cache of them (cache/*); needs apt's package index
  stalls    how long a bystander waits during growth, expiry, deletion, snapshots and a
            frozen volume (which needs cc)
  big-keys  the same during each O(n) command on a large value, and its time (big/*)
  cluster   the speed of a cluster node, and its memory beside standalone mode (cluster/*)

Options:
  --only NAME,...     run only these cases; * matches anything, as in 'default/*,other/*'
  --servers NAME,...  any of kuai, redis and valkey (default: all three)
  --kuai PATH         default: the kuai beside this program
  --redis PATH        default: redis-server on PATH
  --valkey PATH       default: valkey-server on PATH
  --port PORT         run speed or sweep against the server on this loopback port, in kuai's
                      place; it must hold no keys, and is emptied after each data set
  --rounds COUNT      default: 7 for speed, 3 for sweep
  --round-ms MS       default: 250 for speed, 60 for sweep
  --elements COUNT    the size of the values in big-keys, up to 5M (default: 1M)
  --idle-seconds S    how long records waits without access, up to 100 (default: 60)
  --chart FILE        draw the speed rows as SVG

Servers keep their files under $TMPDIR, so the rows that write to disk measure that disk.
Exit status: 0 if every target that could be judged was met, 1 if not, 2 if the run broke off.
";

/// The hidden first argument with which this program starts itself as the null server.
pub const NULL_SERVER_ARG: &str = "do-nothing";

pub enum Action {
    Help,
    RunNullServer { port: u16 },
    Measure(Box<Options>),
}

#[derive(Clone, Copy)]
pub enum Part {
    Speed,
    Sweep,
    Memory,
    Records,
    Stalls,
    BigKeys,
    Cluster,
}

pub struct Options {
    pub parts: Vec<Part>,
    pub servers: Vec<ServerKind>,
    pub kuai_path: PathBuf,
    pub redis_path: PathBuf,
    pub valkey_path: PathBuf,
    pub port: Option<u16>,
    pub round_count: Option<usize>,
    pub round_duration: Option<Duration>,
    pub element_count: u64,
    pub idle_duration: Duration,
    pub chart_path: Option<PathBuf>,
    name_patterns: Vec<Pattern>,
}

impl Options {
    pub fn is_selected(&self, name: &str) -> bool {
        self.name_patterns.iter().any(|pattern| pattern.matches(name))
    }
}

pub fn parse_command_line() -> Result<Action> {
    parse_arguments(Arguments::from_env())
        .map_err(|error| Error::other(format!("{error} (see --help)")))
}

fn parse_arguments(
    mut arguments: Arguments,
) -> std::result::Result<Action, Box<dyn std::error::Error>> {
    if arguments.contains(["-h", "--help"]) {
        return Ok(Action::Help);
    }
    let port = arguments.opt_value_from_str("--port")?;
    let default_servers = if port.is_some() { "kuai" } else { "kuai,redis,valkey" };
    let servers: String =
        arguments.opt_value_from_str("--servers")?.unwrap_or(default_servers.into());
    let only: String = arguments.opt_value_from_str("--only")?.unwrap_or("*".into());
    let sibling_path = std::env::current_exe()?.with_file_name("kuai");
    let mut options = Options {
        parts: Vec::new(),
        servers: servers
            .split(',')
            .map(parse_server_kind)
            .collect::<std::result::Result<_, _>>()?,
        kuai_path: arguments.opt_value_from_str("--kuai")?.unwrap_or(sibling_path),
        redis_path: arguments.opt_value_from_str("--redis")?.unwrap_or("redis-server".into()),
        valkey_path: arguments.opt_value_from_str("--valkey")?.unwrap_or("valkey-server".into()),
        port,
        round_count: arguments.opt_value_from_fn("--rounds", parse_positive)?,
        round_duration: arguments
            .opt_value_from_fn("--round-ms", parse_positive)?
            .map(|duration_ms| Duration::from_millis(duration_ms as u64)),
        element_count: arguments
            .opt_value_from_fn("--elements", parse_element_count)?
            .unwrap_or(1_000_000),
        idle_duration: arguments
            .opt_value_from_fn("--idle-seconds", parse_idle_duration)?
            .unwrap_or(Duration::from_secs(60)),
        chart_path: arguments.opt_value_from_str("--chart")?,
        name_patterns: only.split(',').map(Pattern::new).collect::<std::result::Result<_, _>>()?,
    };
    options.servers.sort();
    options.servers.dedup();
    for argument in arguments.finish() {
        options.parts.push(match (&*argument.to_string_lossy(), port) {
            (NULL_SERVER_ARG, Some(port)) => return Ok(Action::RunNullServer { port }),
            ("speed", _) => Part::Speed,
            ("sweep", _) => Part::Sweep,
            ("memory", None) => Part::Memory,
            ("records", None) => Part::Records,
            ("stalls", None) => Part::Stalls,
            ("big-keys", None) => Part::BigKeys,
            ("cluster", None) => Part::Cluster,
            (part @ ("memory" | "records" | "stalls" | "big-keys" | "cluster"), _) => {
                Err(format!("{part} needs fresh servers, not --port"))?
            }
            (argument, _) => Err(format!("unknown argument '{argument}'"))?,
        });
    }
    if options.parts.is_empty() {
        options.parts = vec![Part::Speed, Part::Sweep];
        if port.is_none() {
            options.parts.extend([
                Part::Memory,
                Part::Records,
                Part::Stalls,
                Part::BigKeys,
                Part::Cluster,
            ]);
        }
    }
    Ok(Action::Measure(Box::new(options)))
}

fn parse_server_kind(name: &str) -> std::result::Result<ServerKind, String> {
    [ServerKind::Kuai, ServerKind::Redis, ServerKind::Valkey]
        .into_iter()
        .find(|kind| kind.name().eq_ignore_ascii_case(name))
        .ok_or_else(|| format!("unknown server '{name}'"))
}

fn parse_positive(text: &str) -> std::result::Result<usize, &'static str> {
    let number = text.parse().ok().filter(|number| (1..=600_000).contains(number));
    number.ok_or("expected a number from 1 to 600000")
}

/// A sleep must end within `os::TIMEOUT`.
fn parse_idle_duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds <= 100);
    seconds.map(Duration::from_secs).ok_or("expected a number from 0 to 100")
}

/// With more than 5M elements, the bitmaps would exceed `proto-max-bulk-len`.
fn parse_element_count(text: &str) -> std::result::Result<u64, &'static str> {
    let count = parse_count(text).ok().filter(|count| (1000..=5_000_000).contains(count));
    count.ok_or("expected a count from 1k to 5M")
}
