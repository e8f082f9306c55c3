//! Start-up and shutdown. `embedded.rs` is the library's server. The rest is the `kuai` program's,
//! which alone changes process-wide state.

mod embedded;
mod local_cluster;
mod log_queue;
mod logging;
mod pid_file;
mod service;

use std::error::Error;
use std::io::Write;

use signal_hook::consts::{SIGHUP, SIGXFSZ};

use crate::commands::REDIS_VERSION;
use crate::config::{Config, StartupAction, format_help};
use crate::engine::Environment;
use crate::extensions::create_engine;
use crate::os::service::{ParentPipe, daemonize};
use crate::reactor::Reactor;
pub use embedded::{Server, ServerBuilder};
use logging::Logger;
use service::Service;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Does what the command line says, and returns when the server has stopped.
pub fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    if local_cluster::is_cluster_command(&args) {
        return local_cluster::run(&args[1..]);
    }
    match Config::from_args(args)? {
        StartupAction::Help => write!(std::io::stdout(), "{}", format_help())?,
        // Tools take the first number, or the one after `v=`, for Redis's version.
        StartupAction::Version => {
            writeln!(std::io::stdout(), "Redis server v={REDIS_VERSION} (kuai {VERSION})")?
        }
        StartupAction::Run(config) => serve(*config)?,
    }
    Ok(())
}

fn serve(config: Config) -> Result<(), Box<dyn Error>> {
    crate::os::process::claim_process();
    crate::os::heap::fix_mmap_threshold();
    let should_daemonize = config.daemonize && !service::is_supervised(&config);
    // SAFETY: the process has only parsed its arguments, and has started no thread.
    #[allow(unsafe_code)]
    let parent_pipe = if should_daemonize { Some(unsafe { daemonize() }?) } else { None };
    let logger = Logger::start(&config)?;
    let has_log_destination = config.logfile.is_some() || config.syslog_enabled;
    let result = run(config, &logger, parent_pipe);
    // Standard error may be /dev/null by now, so the error is logged too.
    if has_log_destination && let Err(error) = &result {
        log::error!("Exiting: {error}");
    }
    logger.flush();
    result
}

fn run(
    mut config: Config,
    logger: &Logger,
    parent_pipe: Option<ParentPipe>,
) -> Result<(), Box<dyn Error>> {
    config.log_ignored_options(&Config::default());
    config.apply_locale().map_err(|cause| format!("locale-collate: {cause}"))?;
    // As in Redis, a score that the process may not set is only logged.
    _ = config.apply_oom_score();
    service::adjust_maxclients(&mut config);
    let mut reactor = Reactor::new()?;
    reactor.listen_for_signals()?;
    reactor.start_listening(&config)?;
    if reactor.format_listen_addresses().is_empty() {
        return Err("nowhere to listen: set a port or a unixsocket".into());
    }
    let service = Service::start(&config, parent_pipe.is_some());
    let mut owned_engine =
        create_engine(config, &[], Environment::from_system(reactor.get_waker()))?;
    let mut engine = owned_engine.as_engine();
    log::info!("kuai {VERSION} is listening on {}", reactor.format_listen_addresses().join(", "));
    // A write past the file size limit must fail like one to a full disk, and not kill the process.
    // Nor must SIGHUP, from a closed terminal or from logrotate.
    for ignored in [SIGXFSZ, SIGHUP] {
        signal_hook::flag::register(ignored, std::sync::Arc::default())?;
    }
    match engine.load_data(&mut reactor) {
        Err(_) if engine.is_stopping() => return Ok(()),
        recovered => recovered?,
    }
    log::info!("Ready to accept connections");
    // Whoever waits for readiness finds the whole start-up in the log.
    logger.flush();
    service.notify_ready();
    parent_pipe.map(ParentPipe::detach).transpose()?;
    reactor.run(&mut engine)?;
    log::info!("Exiting");
    // Before the sockets close and the pid file goes.
    logger.flush();
    // The kernel reclaims gigabytes at once, where freeing each key would take seconds.
    std::mem::forget(owned_engine.keys);
    Ok(())
}
