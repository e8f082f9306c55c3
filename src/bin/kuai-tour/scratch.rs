//! The scratch server: a child process in a private directory. Both are removed on drop.
//!
//! It listens only on a Unix socket in that directory, so the tour cannot connect to one of the
//! user's servers by mistake, and other users cannot reach its DEBUG command.

use std::fs::{self, File, Permissions};
use std::io::{Error, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::client::Client;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

pub struct ScratchServer {
    directory: TempDir,
    child: Option<Child>,
}

/// What a restart does with the files that the server has written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DataPolicy {
    Keep,
    Discard,
}

impl ScratchServer {
    pub fn start() -> Result<Self> {
        let permissions = Permissions::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix("kuai-tour-").permissions(permissions).tempdir()?;
        let mut server = Self { directory, child: None };
        server.restart(DataPolicy::Keep)?;
        Ok(server)
    }

    pub fn socket_path(&self) -> PathBuf {
        self.directory.path().join("socket")
    }

    /// Kills the server with SIGKILL, starts a new one and waits until it accepts commands.
    pub fn restart(&mut self, data_policy: DataPolicy) -> Result<()> {
        self.kill();
        let socket_path = self.socket_path();
        let data_directory = self.directory.path().join("data");
        if data_policy == DataPolicy::Discard {
            fs::remove_dir_all(&data_directory)?;
        }
        fs::create_dir_all(&data_directory)?;
        let log_path = self.directory.path().join("log");
        let log_file = File::create(&log_path)?;
        let mut command = Command::new(find_server_binary());
        command.args(["--port", "0", "--save", "", "--appendonly", "yes"]);
        command.args(["--enable-debug-command", "yes"]);
        command.arg("--unixsocket").arg(&socket_path).arg("--dir").arg(&data_directory);
        command.stdin(Stdio::null()).stdout(log_file.try_clone()?).stderr(log_file);
        let child = self.child.insert(command.spawn().map_err(|error| {
            Error::other(format!("cannot run `kuai`, beside this program or on PATH: {error}"))
        })?);
        let started_at = Instant::now();
        while child.try_wait()?.is_none() && started_at.elapsed() < STARTUP_TIMEOUT {
            // A server that is still loading replies with an error, which does not parse as a
            // number.
            let size =
                Client::connect(&socket_path).and_then(|mut client| client.call(&["DBSIZE"]));
            if size.is_ok_and(|size| size.as_str().is_some_and(|text| text.parse::<u64>().is_ok()))
            {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(Error::other(format!("kuai did not start:\n{}", fs::read_to_string(log_path)?)))
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Errors are ignored: the process may have exited already.
            _ = child.kill();
            _ = child.wait();
        }
    }
}

impl Drop for ScratchServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn find_server_binary() -> PathBuf {
    let sibling_path = std::env::current_exe().map(|tour| tour.with_file_name("kuai"));
    sibling_path.ok().filter(|path| path.is_file()).unwrap_or_else(|| "kuai".into())
}
