//! Running in the background, and under systemd.

use std::fs;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use tempfile::TempDir;

use crate::common::{Client, Server, allocate_port, get_kuai_program, wait_until};

fn build_command(directory: &Path, port: u16, flags: &str) -> Command {
    let mut command = Command::new(get_kuai_program());
    command.args(["--port", &port.to_string(), "--daemonize", "yes", "--dir"]).arg(directory);
    command.args(flags.split(' ')).env_remove("NOTIFY_SOCKET");
    command
}

/// A server that is no child of the test's, shut down on drop.
struct Daemon(u16);

impl Daemon {
    fn start(directory: &Path, flags: &str) -> (Self, Output) {
        let port = allocate_port();
        (Self(port), build_command(directory, port, flags).output().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = Client::connect(self.0).and_then(|mut client| client.call(&["SHUTDOWN"]));
    }
}

#[test]
fn daemon_is_ready_when_its_parent_exits_and_keeps_its_files_in_dir() {
    let directory = TempDir::new().unwrap();
    let file = |name| directory.path().join(name);
    let (daemon, output) =
        Daemon::start(directory.path(), "--pidfile pid --logfile log --unixsocket socket");
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
    let info = Client::connect(daemon.0).unwrap().run("INFO server").to_text();
    let pid = fs::read_to_string(file("pid")).unwrap();
    assert!(info.contains(&format!("process_id:{}\r", pid.trim())), "{pid} in {info}");
    UnixStream::connect(file("socket")).unwrap();
    assert!(fs::read_to_string(file("log")).unwrap().contains("Ready to accept connections"));

    fs::rename(file("log"), file("log.1")).unwrap();
    drop(daemon);
    wait_until("the pid file is gone", || !file("pid").exists());
    assert!(fs::read_to_string(file("log")).unwrap().contains("Exiting"));
}

#[test]
fn daemon_start_error_goes_to_the_terminal_and_the_log() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("dump.rdb"), "no snapshot").unwrap();
    let (_daemon, output) =
        Daemon::start(directory.path(), "--pidfile pid --logfile log --loglevel warning");
    assert_eq!(output.status.code(), Some(1));
    let log = fs::read_to_string(directory.path().join("log")).unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("dump.rdb"), "{output:?}");
    assert!(log.contains("dump.rdb") && !log.contains("listening"), "{log}");
}

#[test]
fn under_systemd_the_server_stays_in_the_foreground_and_reports() {
    let directory = TempDir::new().unwrap();
    let port = allocate_port();
    let socket = directory.path().join("notify");
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let received = || {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim_end().to_owned()
    };
    let mut command = build_command(directory.path(), port, "--supervised auto --logfile log");
    let mut server = command.env("NOTIFY_SOCKET", &socket).spawn().unwrap();
    let daemon = Daemon(port);
    assert_eq!(received(), "READY=1");
    assert!(server.try_wait().unwrap().is_none());
    drop(daemon);
    assert_eq!(received(), "STOPPING=1");
    assert!(server.wait().unwrap().success());
}

#[test]
fn second_server_leaves_the_pidfile_of_the_first() {
    let first = Server::start_kuai(&["--pidfile", "pid"]);
    let path = first.directory().join("pid");
    let mut second = Server::start_kuai(&["--pidfile", path.to_str().unwrap()]);
    second.send_signal("TERM");
    assert!(second.wait_for_exit().success());
    assert_eq!(fs::read_to_string(path).unwrap(), format!("{}\n", first.pid()));
    assert!(second.read_log().contains("another server is using it"), "{}", second.read_log());
}
