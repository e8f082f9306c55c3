//! A server under test: started on loopback in a temporary directory, and killed on drop.

use std::fs::{self, File};
use std::io::{Error, Result};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::client::Client;
use crate::load::{LoadConfig, LoadGenerator};
use crate::options::{NULL_SERVER_ARG, Options};
use crate::os::{self, TIMEOUT};
use crate::process::Process;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServerKind {
    Kuai,
    Redis,
    Valkey,
    Null,
}

impl ServerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kuai => "kuai",
            Self::Redis => "Redis",
            Self::Valkey => "Valkey",
            Self::Null => "Do-nothing",
        }
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Redis | Self::Valkey)
    }
}

pub struct Server {
    pub port: u16,
    pub process: Process,
    pub client: Client,
    /// `None` for a server that the user started.
    launcher: Option<Launcher>,
}

struct Launcher {
    command: Command,
    cores: Vec<usize>,
    child: Option<Child>,
    directory: TempDir,
}

pub fn find_free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

impl Server {
    pub fn start(
        options: &Options,
        kind: ServerKind,
        flags: &[&str],
        environment: &[(&str, &Path)],
        cores: &[usize],
    ) -> Result<Self> {
        // The chosen port is not reserved until the server binds it, so servers start one at a
        // time.
        static STARTUP_LOCK: Mutex<()> = Mutex::new(());
        let _guard = STARTUP_LOCK.lock();
        let port = find_free_port()?;
        let directory = tempfile::Builder::new().prefix("kuai-bench-").tempdir()?;
        let mut command = Command::new(match kind {
            ServerKind::Kuai => options.kuai_path.clone(),
            ServerKind::Redis => options.redis_path.clone(),
            ServerKind::Valkey => options.valkey_path.clone(),
            ServerKind::Null => std::env::current_exe()?,
        });
        if kind == ServerKind::Null {
            command.arg(NULL_SERVER_ARG);
        } else {
            command.args(["--bind", "127.0.0.1", "--dir"]).arg(directory.path()).args(flags);
        }
        let log_output = File::create(directory.path().join("log"))?;
        command.args(["--port", &port.to_string()]).envs(environment.iter().copied());
        command.stdin(Stdio::null()).stdout(log_output.try_clone()?).stderr(log_output);
        let mut launcher = Launcher { command, cores: cores.to_vec(), child: None, directory };
        let (process, client) = launcher.start(port)?;
        Ok(Self { port, process, client, launcher: Some(launcher) })
    }

    /// Attaches to a running server. It is flushed on drop, so it must contain no keys.
    pub fn attach(port: u16) -> Result<Self> {
        let mut client = Client::connect(port)
            .map_err(|error| Error::other(format!("no server on port {port}: {error}")))?;
        if client.call("INFO keyspace")?.to_text().contains("keys=") {
            return Err(Error::other(format!("the server on port {port} holds keys: empty it")));
        }
        let pid = client.get_info_number("server", "process_id")?;
        let pid = pid.ok_or_else(|| Error::other("INFO gives no process_id"))?;
        Ok(Self { port, process: Process(pid as u32), client, launcher: None })
    }

    /// Kills the server and restarts it in the same directory. Returns the startup time.
    pub fn restart(&mut self) -> Result<Duration> {
        let launcher = self
            .launcher
            .as_mut()
            .ok_or_else(|| Error::other("cannot restart an attached server"))?;
        launcher.stop();
        let start = Instant::now();
        (self.process, self.client) = launcher.start(self.port)?;
        Ok(start.elapsed())
    }

    /// Sends a template once for each value of its counters.
    pub fn fill(&self, requests: &str) -> Result<()> {
        LoadGenerator::connect(self.port, requests, LoadConfig::FILL)?.run_full_period()
    }

    pub fn fill_all(&self, templates: &[String]) -> Result<()> {
        templates.iter().try_for_each(|requests| self.fill(requests))
    }

    /// Whether a BGSAVE or an AOF rewrite is running or scheduled.
    pub fn has_pending_snapshot(&mut self) -> Result<bool> {
        let info = self.client.call("INFO persistence")?;
        let flags =
            ["rdb_bgsave_in_progress:1", "aof_rewrite_in_progress:1", "aof_rewrite_scheduled:1"];
        Ok(info.to_text().lines().any(|line| flags.contains(&line)))
    }

    /// Waits until no snapshot is pending and the server is idle.
    pub fn wait_for_snapshots(&mut self) -> Result<()> {
        os::wait_until("a snapshot to end", || {
            self.process.wait_until_idle()?;
            Ok(!self.has_pending_snapshot()?)
        })
    }

    /// Starts a snapshot and runs `load` until it ends, calling `on_interval` about every 20 ms.
    /// Returns the number of replies received meanwhile.
    pub fn run_snapshot_under_load(
        &mut self,
        load: &mut LoadGenerator,
        mut on_interval: impl FnMut() -> Result<()>,
    ) -> Result<u64> {
        self.client.call("BGSAVE")?;
        let start = Instant::now();
        let mut requests = 0;
        while self.client.get_info_number("persistence", "rdb_bgsave_in_progress")? == Some(1.0) {
            if start.elapsed() > TIMEOUT {
                return Err(Error::other("timed out waiting for the snapshot"));
            }
            requests += load.run_for(Duration::from_millis(20))?;
            on_interval()?;
        }
        match self.client.get_info_field("persistence", "rdb_last_bgsave_status")?.as_deref() {
            Some("ok") => Ok(requests),
            _ => Err(Error::other("the snapshot failed")),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.launcher.is_none() {
            let _ = self.client.call("FLUSHALL");
        }
    }
}

impl Launcher {
    fn start(&mut self, port: u16) -> Result<(Process, Client)> {
        let program = self.command.get_program().display().to_string();
        let child = os::spawn_on_cores(&mut self.command, &self.cores)
            .map_err(|error| Error::other(format!("cannot start {program}: {error}")))?;
        let process = Process(self.child.insert(child).id());
        os::wait_until("the server to answer", || {
            if process.read_rss_bytes().is_err() {
                let log_output = fs::read_to_string(self.directory.path().join("log"))?;
                let last_line = log_output.lines().last().unwrap_or("it logged nothing");
                return Err(Error::other(format!("{program} ended at once: {last_line}")));
            }
            // DBSIZE, unlike PING, is rejected by every server that is still loading.
            Ok(Client::connect(port).and_then(|mut client| client.call("DBSIZE")).is_ok())
        })?;
        Ok((process, Client::connect(port)?))
    }

    fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            os::kill_process_group(&mut child);
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.stop();
    }
}
