//! One node of a local cluster: its directory, its process and a client connection to it.

use std::error::Error;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::resp::{ReplyKind, ReplyValue, encode_request, read_reply_bytes};

pub(super) const CONFIG_FILE: &str = "kuai.conf";
const PID_FILE: &str = "kuai.pid";
const LOG_FILE: &str = "kuai.log";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Node {
    pub address: SocketAddr,
    pub directory: PathBuf,
    pub password: Option<Vec<u8>>,
}

impl Node {
    /// The ID of the node's process, if it is running. A running node holds a lock on its pid file,
    /// so the ID is never that of another process.
    pub fn find_process(&self) -> io::Result<Option<u32>> {
        let mut file = match File::open(self.directory.join(PID_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        text.trim().parse().map(Some).map_err(io::Error::other)
    }

    /// Starts the node as a daemon. The returned process exits once that is ready, or has failed.
    pub fn spawn(&self) -> io::Result<Child> {
        fs::create_dir_all(&self.directory)?;
        // CONFIG REWRITE writes to the node's own file.
        let config_path = self.directory.join(CONFIG_FILE);
        if !config_path.exists() {
            fs::write(config_path, format!("include ../{CONFIG_FILE}\n"))?;
        }
        Command::new(std::env::current_exe()?)
            .args([CONFIG_FILE, "--port", &self.address.port().to_string()])
            .args(["--cluster-enabled", "yes", "--daemonize", "yes", "--supervised", "no"])
            .args(["--pidfile", PID_FILE, "--logfile", LOG_FILE, "--dir"])
            .arg(&self.directory)
            .current_dir(&self.directory)
            .stdin(Stdio::null())
            .spawn()
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.directory.join(LOG_FILE)
    }

    /// Runs a command whose arguments are separated by spaces, and returns its reply as text.
    pub fn call(&self, command: &str) -> Result<String, Box<dyn Error>> {
        let call = || {
            let stream = TcpStream::connect_timeout(&self.address, REQUEST_TIMEOUT)?;
            stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
            let mut connection = BufReader::new(stream);
            if let Some(password) = &self.password {
                exchange(&mut connection, &[b"AUTH", password])?;
            }
            exchange(&mut connection, &command.split(' ').map(str::as_bytes).collect::<Vec<_>>())
        };
        call().map_err(|error| format!("{command} failed on {}: {error}", self.address).into())
    }

    /// Whether the node has been reset, as `redis-cli --cluster del-node` does to the one it removes.
    pub fn is_removed(&self) -> Result<bool, Box<dyn Error>> {
        Ok(self.get_info_field("CLUSTER INFO", "cluster_known_nodes")? == "1"
            && self.get_info_field("CLUSTER INFO", "cluster_slots_assigned")? == "0")
    }

    /// Returns the rest of a running node's row in `kuai cluster status`.
    pub fn describe(&self, process_id: u32) -> Result<String, Box<dyn Error>> {
        if self.is_removed()? {
            return Ok(format!("not in the cluster  pid {process_id}"));
        }
        let is_primary = self.get_info_field("INFO replication", "role")? == "master";
        let role = if is_primary { "primary" } else { "replica" };
        let state = self.get_info_field("CLUSTER INFO", "cluster_state")?;
        // A replica may start to load at any time, and then rejects DBSIZE.
        let contents = match self.call("DBSIZE") {
            Ok(key_count) => format!("{key_count} keys"),
            Err(error) if error.to_string().contains(": LOADING ") => "loading".into(),
            Err(error) => return Err(error),
        };
        Ok(format!("{role}  pid {process_id}  cluster {state}  {contents}"))
    }

    /// Returns a field of the reply to `command`, which is INFO or CLUSTER INFO.
    pub fn get_info_field(&self, command: &str, name: &str) -> Result<String, Box<dyn Error>> {
        let reply = self.call(command)?;
        let value = reply.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(value.ok_or_else(|| format!("{command} on {} has no {name}", self.address))?.into())
    }
}

fn exchange(connection: &mut BufReader<TcpStream>, args: &[&[u8]]) -> io::Result<String> {
    let mut request = Vec::new();
    encode_request(&mut request, args);
    connection.get_mut().write_all(&request)?;
    let bytes = read_reply_bytes(connection, u64::MAX)?;
    let token = ReplyValue::parse(&mut &bytes[..])?.token;
    let text = String::from_utf8_lossy(token.bytes).into_owned();
    if token.kind == ReplyKind::Error { Err(io::Error::other(text)) } else { Ok(text) }
}
