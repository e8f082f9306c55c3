//! Server processes, each with a free loopback port and its own directory.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

use super::Client;

pub const REDIS: &str = "redis-8.8.0";
pub const VALKEY: &str = "valkey-9.1.0";
const LOG_FILE: &str = "server.log";

/// The server under test. `KUAI_SERVER` names another build, or a real Redis to test the tests.
pub fn get_kuai_program() -> PathBuf {
    env::var_os("KUAI_SERVER").unwrap_or(env!("CARGO_BIN_EXE_kuai").into()).into()
}

/// The directory with the programs of a real server such as [`REDIS`], installed on first use.
pub fn get_peer_directory(peer: &str) -> PathBuf {
    static INSTALL_LOCK: Mutex<()> = Mutex::new(());
    let output = {
        let _turn = INSTALL_LOCK.lock().unwrap();
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/peer")).arg(peer).output()
    };
    let output = output.expect("scripts/peer runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// A port that nothing listens on, and that no other test in this process has been given.
pub fn allocate_port() -> u16 {
    static ALLOCATED_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let probe = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = probe.local_addr().unwrap().port();
        if ALLOCATED_PORTS.lock().unwrap().insert(port) {
            return port;
        }
    }
}

/// Polls until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A server process, killed on drop. It persists nothing unless its flags say so.
pub struct Server {
    pub port: u16,
    command: Command,
    process: Child,
    directory: TempDir,
}

impl Server {
    pub fn start_kuai(flags: &[&str]) -> Self {
        Self::spawn(&get_kuai_program(), TempDir::new().unwrap(), flags).wait_until_ready()
    }

    pub fn start_peer(peer: &str, flags: &[&str]) -> Self {
        let (name, _version) = peer.split_once('-').expect("a peer is NAME-VERSION");
        let program = get_peer_directory(peer).join(format!("{name}-server"));
        Self::spawn(&program, TempDir::new().unwrap(), flags).wait_until_ready()
    }

    /// Starts `program` in `directory` without waiting. `arguments` may start with the name of
    /// a configuration file, and override the defaults for `--port`, `--bind` and `--save`.
    pub fn spawn(program: &Path, directory: TempDir, arguments: &[&str]) -> Self {
        let port = match arguments.iter().position(|&argument| argument == "--port") {
            Some(flag) => arguments[flag + 1].parse().unwrap(),
            None => allocate_port(),
        };
        let log = File::create(directory.path().join(LOG_FILE)).unwrap();
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&directory);
        for default in [["--port", &port.to_string()], ["--bind", "127.0.0.1"], ["--save", ""]] {
            if !arguments.contains(&default[0]) {
                command.args(default);
            }
        }
        for (option, value) in super::option_overrides::list_option_overrides() {
            if program == get_kuai_program() && !arguments.contains(&option) {
                command.args([option, &value]);
            }
        }
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let process = command.spawn().unwrap_or_else(|error| panic!("{program:?}: {error}"));
        Self { port, command, process, directory }
    }

    /// Waits until the server answers commands.
    pub fn wait_until_ready(mut self) -> Self {
        self.wait_for_reply();
        self
    }

    fn wait_for_reply(&mut self) {
        wait_until("the server answers", || {
            assert!(self.process.try_wait().unwrap().is_none(), "it exited:\n{}", self.read_log());
            let reply = Client::connect(self.port).and_then(|mut client| client.call(&["PING"]));
            reply.is_ok_and(|reply| !reply.head.starts_with(b"-LOADING"))
        });
    }

    /// Kills the server if it still runs, and starts it again on the same port and directory.
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().unwrap();
        self.wait_for_reply();
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        Client::connect(self.port).unwrap_or_else(|error| panic!("{error}:\n{}", self.read_log()))
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Returns the server's log output.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.directory().join(LOG_FILE)).unwrap()).into_owned()
    }

    /// Waits until the log contains `text`, and returns the log. It is written in the background.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_until(&format!("the log has {text:?}"), || self.read_log().contains(text));
        self.read_log()
    }

    /// Sends a signal, named as in `TERM`.
    pub fn send_signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the server to exit by itself.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the server exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    /// Ends the server as `kill -9` does.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
