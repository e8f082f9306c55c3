//! A server on a thread of another program. It changes nothing process-wide.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use crate::commands::COMMAND_GROUPS;
use crate::config::{Config, StartupAction};
use crate::engine::{Environment, OwnedEngine};
use crate::os::heap;
use crate::os::locale::Collation;
use crate::reactor::{Reactor, StopHandle};
use crate::structures::arena;

/// The usual size of a main thread's stack, which the limits on recursion assume.
const STACK_SIZE: usize = 8 << 20;

/// A running server. Dropping it stops the server and frees its memory.
///
/// ```
/// use std::io::{Read, Write};
///
/// let server = kuai::Server::builder().option("maxmemory", "64mb").spawn()?;
/// let mut socket = std::net::TcpStream::connect(server.address())?;
/// socket.write_all(b"SET greeting hello\r\nGET greeting\r\nQUIT\r\n")?;
/// let mut replies = String::new();
/// socket.read_to_string(&mut replies)?;
/// assert_eq!(replies, "+OK\r\n$5\r\nhello\r\n+OK\r\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    address: SocketAddr,
    stop_handle: StopHandle,
    /// `None` once it has been joined.
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Server {
    /// By default a server listens on a free port of 127.0.0.1 and persists nothing.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The first TCP address that the server listened on when it started.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops the server, as dropping it does, and returns the error if its data was not saved.
    pub fn stop(mut self) -> io::Result<()> {
        self.stop_and_join()
    }

    fn stop_and_join(&mut self) -> io::Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.stop_handle.request_stop();
        join_server_thread(thread)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.stop_and_join() {
            log::error!("The server on {} did not stop cleanly: {error}", self.address);
        }
    }
}

fn join_server_thread(thread: JoinHandle<io::Result<()>>) -> io::Result<()> {
    thread.join().unwrap_or_else(|_| Err(io::Error::other("the server's thread panicked")))
}

/// The configuration of a [`Server`].
#[derive(Clone, Debug, Default)]
#[must_use = "no server runs until `spawn` is called"]
pub struct ServerBuilder {
    options: Vec<(String, OsString)>,
}

impl ServerBuilder {
    /// Sets any option, as `--name value` does on the command line.
    pub fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.push((name.to_ascii_lowercase(), value.as_ref().into()));
        self
    }

    /// Listens on `port`. With 0, the default, the system chooses a free one.
    pub fn port(self, port: u16) -> Self {
        self.option("port", port.to_string())
    }

    /// Keeps the data in `directory`, with the same persistence defaults as the `kuai` program.
    pub fn directory(self, directory: impl AsRef<Path>) -> Self {
        self.option("dir", directory.as_ref())
    }

    /// Starts the server on a new thread, and returns once it has loaded its data.
    pub fn spawn(self) -> io::Result<Server> {
        let (ready_sender, ready_receiver) = mpsc::channel();
        let builder = thread::Builder::new().name("kuai".into()).stack_size(STACK_SIZE);
        let thread = builder.spawn(move || {
            let result = self.serve(ready_sender);
            release_thread_memory();
            result
        })?;
        match ready_receiver.recv() {
            Ok((address, stop_handle)) => Ok(Server { address, stop_handle, thread: Some(thread) }),
            Err(_) => {
                Err(join_server_thread(thread).expect_err("a server that is not ready failed"))
            }
        }
    }

    fn serve(self, ready_sender: Sender<(SocketAddr, StopHandle)>) -> io::Result<()> {
        // An empty directory, so that no stray dump.rdb is loaded and SAVE leaves nothing behind.
        let has_directory = self.options.iter().any(|(name, _)| name == "dir");
        let temp_directory = if has_directory { None } else { Some(tempfile::tempdir()?) };
        let mut config = self.parse_config(temp_directory.as_ref().map(|temp| temp.path()))?;
        config.log_ignored_options(&Config::default());
        config.apply_log_options();
        config.apply_locale().map_err(|cause| invalid_input(format!("locale-collate: {cause}")))?;

        let mut reactor = Reactor::new()?;
        if config.port == 0 {
            config.port = reactor.listen_on_free_port(&config)?;
        }
        reactor.start_listening(&config).map_err(io::Error::other)?;
        let address =
            reactor.get_tcp_address().ok_or_else(|| invalid_input("bind has no usable address"))?;
        let environment = Environment::from_system(reactor.get_waker());
        let mut owned_engine =
            OwnedEngine::new(config, COMMAND_GROUPS, environment).map_err(invalid_input)?;
        let mut engine = owned_engine.as_engine();
        engine.load_data(&mut reactor)?;
        _ = ready_sender.send((address, reactor.get_stop_handle()));
        reactor.run(&mut engine)
    }

    fn parse_config(self, temp_directory: Option<&Path>) -> io::Result<Config> {
        let mut defaults = Self::default().port(0).option("bind", "127.0.0.1");
        if let Some(directory) = temp_directory {
            defaults = defaults.directory(directory).option("save", "");
        }
        let options = defaults.options.into_iter().chain(self.options);
        let args = options.flat_map(|(name, value)| [format!("--{name}").into(), value]);
        match Config::from_args(args).map_err(invalid_input)? {
            StartupAction::Run(config) => Ok(*config),
            StartupAction::Help | StartupAction::Version => {
                Err(invalid_input("help and version are not options"))
            }
        }
    }
}

fn invalid_input(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause.to_string())
}

/// Frees what the thread-locals hold. They have no destructors, which keeps them quick to reach.
fn release_thread_memory() {
    Collation::BYTE_ORDER.install();
    arena::release_if_unused();
    heap::trim(true);
}
