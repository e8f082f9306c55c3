//! `kuai cluster`: starts, shows and stops a cluster on this machine.
//!
//! ```text
//! kuai-cluster/
//!     kuai.conf     the options of every node
//!     layout        the ports and the number of nodes
//!     formed        exists once the nodes have their slots and know each other
//!     7000/         a node's data, nodes.conf, log and pid file
//! ```

mod layout;
mod node;

use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::config::{Config, StartupAction};
use crate::os::service::terminate_process;
use layout::{BUS_PORT_OFFSET, Layout, Options};
use node::{CONFIG_FILE, Node};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "\
Runs a cluster on this machine.

Usage: kuai cluster start [--dir DIR] [--port PORT] [--primaries COUNT] [--replicas COUNT]
       kuai cluster status [--dir DIR]
       kuai cluster stop [--dir DIR]

  --dir DIR           where the cluster keeps its data (default: kuai-cluster)
  --port PORT         the first of its consecutive ports (default: 7000)
  --primaries COUNT   default: one for each core, and at least 3
  --replicas COUNT    for each primary (default: 0)

`start` creates the cluster, or starts the nodes of an existing one that are not running.
Server options for all the nodes go in DIR/kuai.conf.
";

const DEFAULT_CONFIG: &str = "\
# The options of every node. After a change, run `kuai cluster stop` and `kuai cluster start`.
# `maxmemory` is for each node. With `requirepass`, also set `masterauth` for the replicas.
bind 127.0.0.1
";

const LAYOUT_FILE: &str = "layout";
const FORMED_FILE: &str = "formed";
const FORMATION_TIMEOUT: Duration = Duration::from_secs(60);
/// A node saves its data before it exits.
const STOP_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Whether the program's `args` are for [`run`]. A configuration file may be named `cluster` too.
pub(super) fn is_cluster_command(args: &[OsString]) -> bool {
    let has_action = args.get(1).is_some_and(|arg| !arg.as_encoded_bytes().starts_with(b"-"));
    args.first().is_some_and(|arg| arg == "cluster")
        && (has_action || !Path::new("cluster").is_file())
}

/// Runs `kuai cluster`, with the `args` that follow.
pub(super) fn run(args: &[OsString]) -> Result<()> {
    if args.is_empty() || args.iter().any(|arg| arg == "--help" || arg == "-h") {
        return Ok(write!(io::stdout(), "{USAGE}")?);
    }
    let run_action: fn(&Options) -> Result<()> = match &*args[0].to_string_lossy() {
        "start" => |options| LocalCluster::open_or_create(options)?.start(),
        "status" => |options| LocalCluster::open(options)?.print_status(),
        "stop" => |options| LocalCluster::open(options)?.stop(),
        action => return Err(format!("unknown action {action}: see `kuai cluster --help`").into()),
    };
    run_action(&Options::parse(&args[1..])?)
}

struct LocalCluster {
    directory: PathBuf,
    layout: Layout,
    nodes: Vec<Node>,
}

fn wait_until(
    timeout: Duration,
    goal: &str,
    mut condition: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        if started.elapsed() > timeout {
            return Err(format!("timed out after {timeout:?} waiting for {goal}").into());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Waits until each of `nodes` reports `cluster_state:ok`.
fn wait_for_cluster_state<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<()> {
    nodes.into_iter().try_for_each(|node| {
        wait_until(FORMATION_TIMEOUT, &format!("cluster_state:ok on {}", node.address), || {
            Ok(node.get_info_field("CLUSTER INFO", "cluster_state")? == "ok")
        })
    })
}

/// Returns `text` as one word of a POSIX shell.
fn quote_for_shell(text: &str) -> String {
    if text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl LocalCluster {
    fn new(directory: &Path, layout: Layout) -> Result<Self> {
        let directory = std::path::absolute(directory)?;
        let StartupAction::Run(config) = Config::from_args([directory.join(CONFIG_FILE)])? else {
            unreachable!("an absolute path is no option")
        };
        let mut ips = config.resolve_bind()?.into_iter().map(|resolved| resolved.address.ip());
        let ip = ips.next().filter(|ip| !ip.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let create_node = |port: u16| Node {
            address: SocketAddr::new(ip, port),
            directory: directory.join(port.to_string()),
            password: config.requirepass.clone(),
        };
        Ok(Self { nodes: layout.ports().map(create_node).collect(), directory, layout })
    }

    fn open(options: &Options) -> Result<Self> {
        let directory = options.directory.display();
        let text = fs::read_to_string(options.directory.join(LAYOUT_FILE)).map_err(|error| {
            format!("no cluster in {directory}: cannot read its {LAYOUT_FILE}: {error}")
        })?;
        let layout = Options::parse(text.split_whitespace())?.to_layout(Layout::default())?;
        if options.to_layout(layout)? != layout {
            let advice = "omit those options, or choose another --dir";
            return Err(format!("the cluster in {directory} has `{layout}`: {advice}").into());
        }
        Self::new(&options.directory, layout)
    }

    fn open_or_create(options: &Options) -> Result<Self> {
        let directory = &options.directory;
        if directory.join(LAYOUT_FILE).exists() {
            return Self::open(options);
        }
        let layout = options.to_layout(Layout::default())?;
        fs::create_dir_all(directory)
            .map_err(|error| format!("cannot create {}: {error}", directory.display()))?;
        if !directory.join(CONFIG_FILE).exists() {
            fs::write(directory.join(CONFIG_FILE), DEFAULT_CONFIG)?;
        }
        let cluster = Self::new(directory, layout)?;
        // The ports cannot change once the layout is written.
        for node in &cluster.nodes {
            for port in [node.address.port(), node.address.port() + BUS_PORT_OFFSET] {
                TcpListener::bind((node.address.ip(), port)).map_err(|error| {
                    format!("cannot use port {port}, so choose another --port: {error}")
                })?;
            }
        }
        cluster.write_file(LAYOUT_FILE, &format!("{layout}\n"))?;
        Ok(cluster)
    }

    fn write_file(&self, name: &str, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.directory.join(name))?;
        File::open(&self.directory)?.sync_all()
    }

    /// Keeps another `start` or `stop` waiting until the result is dropped.
    fn lock_directory(&self) -> io::Result<File> {
        let directory = File::open(&self.directory)?;
        directory.lock()?;
        Ok(directory)
    }

    fn start(&self) -> Result<()> {
        let _lock = self.lock_directory()?;
        let mut launchers = Vec::new();
        for node in &self.nodes {
            if node.find_process()?.is_none() {
                launchers.push((node, node.spawn()?));
            }
        }
        let mut failed_node = None;
        for (node, launcher) in &mut launchers {
            if !launcher.wait()?.success() {
                failed_node = Some(*node);
            }
        }
        if let Some(node) = failed_node {
            stop_nodes(launchers.iter().map(|(node, _)| *node))?;
            let log_path = node.get_log_path();
            return Err(
                format!("node {} did not start: see {}", node.address, log_path.display()).into()
            );
        }
        if !self.directory.join(FORMED_FILE).exists() {
            self.form_cluster()?;
            self.write_file(FORMED_FILE, "")?;
        }
        let mut members = Vec::new();
        for node in &self.nodes {
            if !node.is_removed()? {
                members.push(node);
            }
        }
        wait_for_cluster_state(members.iter().copied())?;
        self.print_status()?;
        let address =
            members.first().ok_or("every node has been removed from the cluster")?.address;
        let directory = quote_for_shell(&self.directory.to_string_lossy());
        let (ip, port) = (address.ip(), address.port());
        let mut output = io::stdout();
        writeln!(
            output,
            "\nConnect a cluster client to {address}, or run: redis-cli -c -h {ip} -p {port}"
        )?;
        Ok(writeln!(output, "To stop it: kuai cluster stop --dir {directory}")?)
    }

    /// Assigns the slots and the replicas. It completes a formation that was interrupted.
    fn form_cluster(&self) -> Result<()> {
        let (primaries, replicas) = self.nodes.split_at(self.layout.primary_count);
        for (index, node) in primaries.iter().enumerate() {
            if node.get_info_field("CLUSTER INFO", "cluster_my_epoch")? == "0" {
                node.call(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1))?;
            }
            if node.get_info_field("CLUSTER INFO", "cluster_slots_assigned")? == "0" {
                let slots = self.layout.get_slots(index);
                node.call(&format!("CLUSTER ADDSLOTSRANGE {} {}", slots.start, slots.end - 1))?;
            }
        }
        // Gossip would introduce the nodes too, but only over several seconds.
        for (index, node) in self.nodes.iter().enumerate() {
            for peer in &self.nodes[..index] {
                node.call(&format!("CLUSTER MEET {} {}", peer.address.ip(), peer.address.port()))?;
            }
        }
        wait_for_cluster_state(&self.nodes)?;
        for (replica, primary) in replicas.iter().zip(primaries.iter().cycle()) {
            replica.call(&format!("CLUSTER REPLICATE {}", primary.call("CLUSTER MYID")?))?;
        }
        // Clients learn the replicas from any node.
        self.nodes.iter().try_for_each(|node| {
            wait_until(
                FORMATION_TIMEOUT,
                &format!("{} to know every replica", node.address),
                || Ok(node.call("CLUSTER NODES")?.matches("slave").count() == replicas.len()),
            )
        })
    }

    fn print_status(&self) -> Result<()> {
        let mut output = io::stdout();
        let (mut stopped_count, mut error_count) = (0, 0);
        for node in &self.nodes {
            let Some(process_id) = node.find_process()? else {
                stopped_count += 1;
                writeln!(output, "{}  stopped", node.address)?;
                continue;
            };
            let description = node.describe(process_id).unwrap_or_else(|error| {
                error_count += 1;
                format!("error  pid {process_id}  {error}")
            });
            writeln!(output, "{}  {description}", node.address)?;
        }
        if stopped_count > 0 {
            return Err(format!("{stopped_count} of {} nodes are stopped", self.nodes.len()).into());
        }
        if error_count > 0 {
            return Err(
                format!("{error_count} of {} nodes gave no status", self.nodes.len()).into()
            );
        }
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        let _lock = self.lock_directory()?;
        stop_nodes(&self.nodes)?;
        Ok(writeln!(io::stdout(), "Stopped. The data stays in {}", self.directory.display())?)
    }
}

fn stop_nodes<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<()> {
    let mut stopping_nodes = Vec::new();
    for node in nodes {
        if let Some(process_id) = node.find_process()? {
            terminate_process(process_id)?;
            stopping_nodes.push(node);
        }
    }
    stopping_nodes.into_iter().try_for_each(|node| {
        let goal = format!("{} to stop: see {}", node.address, node.get_log_path().display());
        // A node closes its ports after it has removed its pid file.
        wait_until(STOP_TIMEOUT, &goal, || {
            Ok(node.find_process()?.is_none() && TcpStream::connect(node.address).is_err())
        })
    })
}
