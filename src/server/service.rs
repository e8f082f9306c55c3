//! Integration with service managers: the pid file and systemd notifications.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;

use socket2::{Domain, SockAddr, Socket, Type};

use super::pid_file::PidFile;
use crate::config::{Config, Supervisor};
use crate::os::service::adjust_open_files_limit;

/// Creates the pid file, and notifies systemd of readiness and, on drop, of shutdown.
pub(crate) struct Service {
    _pid_file: Option<PidFile>,
    is_supervised: bool,
}

/// Whether systemd expects notifications from this process, which must then not daemonize.
pub(crate) fn is_supervised(config: &Config) -> bool {
    matches!(config.supervised, Supervisor::Systemd | Supervisor::Auto)
        && std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Sends a datagram to `NOTIFY_SOCKET`, in which a leading `@` stands for the abstract namespace.
fn send_to_systemd(message: &str) -> io::Result<()> {
    let mut path = std::env::var_os("NOTIFY_SOCKET").unwrap_or_default().into_vec();
    if path.starts_with(b"@") {
        path[0] = 0;
    }
    let address = SockAddr::unix(OsString::from_vec(path))?;
    Socket::new(Domain::UNIX, Type::DGRAM, None)?.send_to(message.as_bytes(), &address)?;
    Ok(())
}

impl Service {
    pub fn start(config: &Config, is_daemon: bool) -> Self {
        if config.supervised == Supervisor::Upstart {
            log::warn!("Upstart is not supported, and will not be told that the server is ready");
        }
        Self { _pid_file: PidFile::create(config, is_daemon), is_supervised: is_supervised(config) }
    }

    pub(crate) fn notify_ready(&self) {
        self.notify("READY=1\n");
    }

    fn notify(&self, state: &str) {
        if self.is_supervised
            && let Err(error) = send_to_systemd(state)
        {
            log::warn!("Cannot notify systemd: {error}");
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.notify("STOPPING=1\n");
    }
}

/// Raises the open files limit for `maxclients`, or else lowers `maxclients` to fit it.
pub(crate) fn adjust_maxclients(config: &mut Config) {
    let max_clients = adjust_open_files_limit(config.maxclients);
    if max_clients < config.maxclients {
        log::warn!(
            "maxclients is lowered to {max_clients}, by the limit on open files (ulimit -n)"
        );
        config.maxclients = max_clients;
    }
}
