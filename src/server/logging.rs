//! The server's log. Each destination has its own [`LogQueue`], so a slow one delays nothing else.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use env_logger::Target;
use log::{Level, LevelFilter};

use super::log_queue::{Line, LogQueue};
use crate::config::Config;
use crate::os::syslog;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, since the other threads keep running until the process aborts.
const PANIC_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The queues of the log's destinations.
#[derive(Clone)]
pub(crate) struct Logger {
    /// For `logfile`, or for standard output.
    output: Arc<LogQueue>,
    syslog: Option<Arc<LogQueue>>,
}

fn open_log_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o640).open(path)
}

/// The file is opened for each batch, so that logrotate can move it at any time.
fn write_output(path: Option<&Path>, lines: &[Line]) -> io::Result<()> {
    let text = lines.iter().map(|line| &line.text[..]).collect::<Vec<_>>().concat();
    match path {
        Some(path) => open_log_file(path)?.write_all(&text),
        None => io::stdout().write_all(&text),
    }
}

fn write_syslog(lines: &[Line]) {
    for line in lines {
        syslog::write(line.level, &line.text);
    }
}

/// Escapes control characters, so that a message cannot span lines.
fn escape_control_characters(message: &str) -> String {
    let mut escaped = String::new();
    for character in message.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

impl Logger {
    /// Starts the log's threads, so the process must not fork afterwards.
    pub(crate) fn start(config: &Config) -> Result<Self, String> {
        let path = config.logfile.as_ref().map(|path| config.dir.join(path));
        if let Some(path) = &path {
            open_log_file(path)
                .map_err(|error| format!("cannot open the log {}: {error}", path.display()))?;
        }
        let logger = Self::spawn_queues(config, path)
            .map_err(|error| format!("cannot start the log's thread: {error}"))?;
        logger.clone().set_panic_hook(config.logfile.is_some());
        logger.clone().install();
        config.apply_log_options();
        Ok(logger)
    }

    fn spawn_queues(config: &Config, path: Option<PathBuf>) -> io::Result<Self> {
        // There is nowhere to report an error.
        let write = move |lines: &[Line]| _ = write_output(path.as_deref(), lines);
        let mut logger = Self { output: LogQueue::spawn("log", write)?, syslog: None };
        if config.syslog_enabled {
            syslog::open(&config.syslog_ident, config.syslog_facility.code());
            logger.syslog = Some(LogQueue::spawn("syslog", write_syslog)?);
        }
        Ok(logger)
    }

    fn install(self) {
        env_logger::Builder::new()
            .filter_module("kuai", LevelFilter::Trace)
            // It only filters records and formats their time: the queues do the writing.
            .target(Target::Pipe(Box::new(io::sink())))
            .format(move |formatter, record| {
                let level = record.level();
                let level_symbol = match level {
                    Level::Error | Level::Warn => '#',
                    Level::Info => '*',
                    Level::Debug => '-',
                    Level::Trace => '.',
                };
                let message = escape_control_characters(&record.args().to_string());
                if let Some(syslog) = &self.syslog {
                    syslog.push(level, message.as_bytes());
                }
                let (pid, time) = (std::process::id(), formatter.timestamp_millis());
                let line = format!("{pid} {time} {level_symbol} {message}\n");
                self.output.push(level, line.as_bytes());
                Ok(())
            })
            .init();
    }

    /// Without a log file, the previous hook's message on standard error is enough.
    fn set_panic_hook(self, has_log_file: bool) {
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let message = format!("kuai {panic}");
            if let Some(syslog) = &self.syslog {
                syslog.push(Level::Error, escape_control_characters(&message).as_bytes());
            }
            if has_log_file {
                self.output.push(Level::Error, (message + "\n").as_bytes());
            }
            self.flush_queues(PANIC_FLUSH_TIMEOUT);
            previous_hook(panic);
        }));
    }

    /// Waits until what has been logged is written, unless a destination is stuck.
    pub(crate) fn flush(&self) {
        self.flush_queues(FLUSH_TIMEOUT);
    }

    fn flush_queues(&self, timeout: Duration) {
        for queue in self.syslog.iter().chain([&self.output]) {
            queue.flush(timeout);
        }
    }
}
