//! The tour: lessons, a console and live diagrams in a browser, backed by a scratch server.
//!
//! ```text
//! browser ──HTTP on loopback──> kuai-tour ──RESP on a private socket──> kuai
//! ```
//!
//! The server has no code specific to this program. All data that the page draws comes from
//! EXPLAIN.

mod api;
mod client;
mod files;
mod http;
mod measure;
mod scratch;

use std::io::{Error, Result};
use std::process::ExitCode;
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use api::Api;
use http::HttpServer;
use scratch::ScratchServer;

const HELP: &str = "\
Usage: kuai-tour [--port PORT]

Starts a scratch kuai server and prints the local address of a page that shows why it is fast.
The server is the `kuai` beside this program, or else the one on PATH.

  --port PORT   The page's port on 127.0.0.1. By default, any free one.
";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kuai-tour: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        print!("{HELP}");
        return Ok(());
    }
    let port = arguments.opt_value_from_str("--port").map_err(Error::other)?.unwrap_or(0);
    if let Some(unknown) = arguments.finish().first() {
        return Err(Error::other(format!("unknown argument {unknown:?}; try --help")));
    }
    // Register the signal handlers before creating anything that needs cleanup.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?;
    let http_server = HttpServer::bind(port)?;
    let server = ScratchServer::start()?;
    println!("The tour is at {}", http_server.format_url());
    println!("Its scratch server answers: redis-cli -s {}", server.socket_path().display());
    println!("Ctrl-C stops both and removes the scratch data.");
    let api = Arc::new(Api::new(server));
    let shared_api = Arc::clone(&api);
    std::thread::spawn(move || http_server.serve(&shared_api));
    signals.forever().next();
    api.close();
    Ok(())
}
