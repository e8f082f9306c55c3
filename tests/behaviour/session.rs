//! Drives the engine with bytes and a fake clock, from transcripts.
//!
//! ```text
//! > SET greeting "hello there"     a command of the first client
//! OK                               its reply, on one line
//! 2> BLPOP jobs 0                  a command of another client; no line follows, so no reply
//! > RPUSH jobs a
//! 1
//! 2< ["jobs", "a"]                 what that client has been sent meanwhile
//! +1500ms                          time passes and cron runs
//! 2 leaves                         that client disconnects
//! slices stop                      a sliced command advances only by the next two steps
//! slices 3                         three event loop iterations
//! slices resume                    until no command is sliced, as before `slices stop`
//! # a comment
//! ```
//!
//! Replies read as `OK`, `"bulk"`, `1`, `nil`, `(error) ERR ...`, `[array]`, `nil[]` (RESP2's null
//! array), and in RESP3 `{key: value}`, `~[set]`, `>[push]`, `1.5d` and `true`. Several replies
//! are joined by a space. In an expected reply, `...` stands for any text.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use kuai::client::{ClientFlags, ClientId, Peer};
use kuai::config::{Config, ResolvedAddress, StartupAction};
use kuai::engine::{
    CommandContext, Engine, Environment, EventLoopHandle, FlushScope, NextStep, OwnedEngine,
    Readiness, Transport,
};
use kuai::extensions::{Extension, create_engine};
use kuai::os::background_thread::{BackgroundThread, ManualExecutor};
use kuai::os::{Clock, SimulatedClock};
use kuai::resp::{ReplyKind, ReplyValue, encode_request};
use kuai::text::split_args;

use crate::disk::Disk;
use option_overrides::list_option_overrides;

#[path = "../common/option_overrides.rs"]
mod option_overrides;

/// The fake clock starts here.
pub const START_MS: i64 = 1_800_000_000_000;

/// An event loop without sockets, which runs the training thread's jobs.
#[derive(Default)]
pub struct TrainingEventLoop(ManualExecutor);

impl TrainingEventLoop {
    fn run_training(&self) {
        while self.0.run_next_job() {}
    }
}

impl EventLoopHandle for TrainingEventLoop {
    fn process_events(&mut self, _: &mut Engine<'_>) {
        self.run_training();
    }

    fn listen(&mut self, _: &Config, _: &[ResolvedAddress]) -> Result<(), String> {
        Ok(())
    }
}

/// A connection whose peer reads everything at once.
#[derive(Default)]
pub struct MemoryTransport {
    pub input: VecDeque<u8>,
    pub output: Vec<u8>,
}

impl Transport for MemoryTransport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.make_contiguous();
        if self.input.is_empty() {
            Err(ErrorKind::WouldBlock.into())
        } else {
            self.input.read(buffer)
        }
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.output.write_vectored(slices)
    }
}

pub struct Session {
    engine: OwnedEngine,
    event_loop: TrainingEventLoop,
    pub clock: SimulatedClock,
    pub disk: Disk,
    /// If set, the jobs on data files run only when the test runs them, so the disk is frozen
    /// meanwhile. If not, each exchange waits for the AOF.
    pub executor: Option<ManualExecutor>,
    /// Its jobs run whenever a client is served or time advances.
    /// By the client's number, which is also its token.
    transports: BTreeMap<usize, MemoryTransport>,
    /// Whether a sliced command stays suspended until [`Self::run_slices`].
    pub are_slices_stopped: bool,
}

/// Lets a test inspect `keys` and `state`.
impl Deref for Session {
    type Target = OwnedEngine;

    fn deref(&self) -> &OwnedEngine {
        &self.engine
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut OwnedEngine {
        &mut self.engine
    }
}

/// Checks a transcript on a new server.
#[track_caller]
pub fn check_transcript(text: &str) {
    Session::new(&[]).run_transcript(text);
}

impl Session {
    /// A server that persists nothing, with these command-line options.
    pub fn new(options: &[&str]) -> Self {
        Self::start(Disk::default(), options).unwrap()
    }

    /// Starts a server on `disk`, which may have existing files, at the disk's clock time.
    pub fn start(disk: Disk, options: &[&str]) -> io::Result<Self> {
        Self::start_with_extensions(disk, options, &[])
    }

    /// [`Self::start`] with extra value types.
    pub fn start_with_extensions(
        disk: Disk,
        options: &[&str],
        extensions: &[Extension],
    ) -> io::Result<Self> {
        Self::start_with_executor(disk, options, extensions, None)
    }

    pub fn start_with_executor(
        disk: Disk,
        options: &[&str],
        extensions: &[Extension],
        executor: Option<ManualExecutor>,
    ) -> io::Result<Self> {
        let defaults = ["--save", "", "--dir", "/", "--enable-debug-command", "yes"];
        let overrides = list_option_overrides();
        let overrides = overrides.iter().flat_map(|(option, value)| [*option, value]);
        let args = defaults.into_iter().chain(overrides).chain(options.iter().copied());
        let Ok(StartupAction::Run(config)) = Config::from_args(args) else { panic!("bad options") };
        let now_ms = START_MS.max(disk.state().image.clock_ms as i64);
        disk.set_clock(now_ms as u64);
        let clock = SimulatedClock::new(now_ms);
        let training_executor = ManualExecutor::default();
        let training_thread =
            BackgroundThread::with_manual_executor(training_executor.clone(), Default::default());
        let mut environment = Environment {
            training_thread: Some(training_thread),
            files: Arc::new(disk.clone()),
            clock: Clock::Simulated(clock.clone()),
            seed: [1; 32],
            ..Environment::from_system(Default::default())
        };
        if let Some(executor) = &executor {
            let create_thread =
                || BackgroundThread::with_manual_executor(executor.clone(), Default::default());
            environment.aof_thread = create_thread();
            environment.disk_thread = create_thread();
        }
        let mut engine = create_engine(*config, extensions, environment).unwrap();
        let mut event_loop = TrainingEventLoop(training_executor);
        engine.as_engine().load_data(&mut event_loop)?;
        Ok(Self {
            engine,
            event_loop,
            clock,
            disk,
            executor,
            transports: BTreeMap::new(),
            are_slices_stopped: false,
        })
    }

    pub fn with_context<R>(&mut self, action: impl FnOnce(&mut CommandContext<'_>) -> R) -> R {
        self.engine.as_engine().with_context(&mut self.event_loop, action)
    }

    /// The id of a client, which connects when it is first named.
    pub fn get_client_id(&mut self, number: usize) -> ClientId {
        let mut engine = self.engine.as_engine();
        self.transports.entry(number).or_insert_with(|| {
            let peer = Peer { token: Some(number), ..Peer::default() };
            engine.connect(peer, &mut self.event_loop).unwrap();
            MemoryTransport::default()
        });
        engine.get_client_id(number)
    }

    /// Completes the connection to the primary, which is then client `number`.
    #[allow(dead_code, reason = "the fuzz targets include this file, and have no primary")]
    pub fn attach_primary(&mut self, number: usize) {
        let peer = Peer { token: Some(number), ..Peer::default() };
        self.engine.as_engine().attach_primary(peer, &mut self.event_loop);
        self.transports.insert(number, MemoryTransport::default());
    }

    /// Feeds a client's bytes, and returns the bytes that it has been sent. A client that the server
    /// closes stays, for the test to inspect, until [`Self::disconnect`].
    pub fn exchange(&mut self, number: usize, bytes: &[u8]) -> Vec<u8> {
        self.get_client_id(number);
        self.transports.get_mut(&number).unwrap().input.extend(bytes);
        self.serve_client(number);
        if !self.are_slices_stopped {
            self.run_slices(usize::MAX);
        }
        std::mem::take(&mut self.transports.get_mut(&number).unwrap().output)
    }

    /// Runs up to `max_count` event loop iterations of the sliced commands, and serves the clients
    /// that waited for them. Returns whether any command is still sliced or waits for a lock.
    pub fn run_slices(&mut self, max_count: usize) -> bool {
        const WAITING: ClientFlags = ClientFlags::SLICED.union(ClientFlags::AWAITS_LOCK);
        for _ in 0..max_count {
            let mut waiting = Vec::from_iter(self.transports.keys().copied());
            waiting.retain(|&number| self.get_flags(number).intersects(WAITING));
            let sleep_ms = self.engine.as_engine().run_sliced_commands(0, &mut self.event_loop);
            for number in waiting {
                self.serve_client(number);
            }
            let has_new_command =
                self.state.clients.iter().any(|client| client.flags.intersects(WAITING));
            if sleep_ms == u64::MAX && !has_new_command || self.state.is_stopping {
                return false;
            }
        }
        true
    }

    /// Waits for the commands that use files. With an `executor`, an exchange does not.
    #[allow(dead_code, reason = "the fuzz targets include this file, and have no executor")]
    pub fn finish_file_commands(&mut self) {
        self.engine.as_engine().finish_file_commands(&mut self.event_loop);
    }

    pub fn get_flags(&mut self, number: usize) -> ClientFlags {
        let id = self.get_client_id(number);
        self.state.clients[id].flags
    }

    fn serve_client(&mut self, number: usize) {
        let transport = self.transports.get_mut(&number).unwrap();
        let is_readable = !transport.input.is_empty();
        let readiness = Readiness { is_readable, ..Readiness::default() };
        self.engine.as_engine().record_readiness(number, readiness);
        loop {
            self.event_loop.run_training();
            let mut engine = self.engine.as_engine();
            engine.read_input(number, transport);
            engine.process_input(number, &mut self.event_loop);
            if self.executor.is_none() {
                engine.finish_file_commands(&mut self.event_loop);
                self.engine.state.flush_aof(self.clock.unix_time_ms());
                if self.engine.state.persistence.aof.is_writing() {
                    _ = self.engine.state.persistence.aof.wait_until_written();
                }
            }
            let mut engine = self.engine.as_engine();
            engine.begin_flush(FlushScope::Replies);
            if engine.write_output(number, transport).next_step != NextStep::Serve
                || engine.is_stopping()
            {
                return;
            }
        }
    }

    /// Sends one command as `number`, and returns the reply as a transcript shows it.
    pub fn send<A: AsRef<[u8]>>(&mut self, number: usize, args: &[A]) -> String {
        let mut request = Vec::new();
        encode_request(&mut request, args);
        format_replies(&self.exchange(number, &request))
    }

    /// Sends one line as the first client.
    pub fn run(&mut self, line: &str) -> String {
        self.send(1, &split_args(line.as_bytes()).unwrap())
    }

    /// Advances the clock by `milliseconds`, and runs cron until it is idle.
    pub fn advance_time(&mut self, milliseconds: i64) {
        self.clock.advance(milliseconds);
        self.disk.set_clock(self.clock.unix_time_ms() as u64);
        self.event_loop.run_training();
        while self.engine.as_engine().run_cron(0, &mut self.event_loop) == 0 {}
    }

    pub fn disconnect(&mut self, number: usize) {
        let mut transport = self.transports.remove(&number).unwrap();
        self.engine.as_engine().disconnect(number, &mut transport, &mut self.event_loop);
    }

    /// The commands propagated since the last call, one to a line. The first call starts recording.
    pub fn take_propagated(&mut self) -> String {
        let buffer = &mut self.state.propagator.replicas;
        buffer.set_enabled(true);
        let bytes = buffer.ready_bytes().to_vec();
        buffer.consume(bytes.len());
        format_replies(&bytes)
            .replace("] [", "\n")
            .replace("\", \"", " ")
            .replace(['[', ']', '"'], "")
    }

    #[track_caller]
    pub fn run_transcript(&mut self, text: &str) {
        let lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut lines = lines.map(|line| (line, Step::parse(line))).peekable();
        while let Some((line, step)) = lines.next() {
            let (actual, expected) = match step.unwrap_or_else(|| panic!("not a step: {line}")) {
                Step::Send(number, command) => {
                    let expected =
                        lines.next_if(|(_, step)| step.is_none()).map_or("", |(line, _)| line);
                    (self.send(number, &split_args(command.as_bytes()).unwrap()), expected)
                }
                Step::Receive(number, expected) => {
                    (format_replies(&self.exchange(number, b"")), expected)
                }
                Step::Wait(milliseconds) => {
                    self.advance_time(milliseconds);
                    continue;
                }
                Step::Slices(action) => {
                    self.are_slices_stopped = action != "resume";
                    match action {
                        "stop" => {}
                        "resume" => _ = self.run_slices(usize::MAX),
                        count => _ = self.run_slices(count.parse().unwrap_or(0)),
                    }
                    continue;
                }
                Step::Disconnect(number) => {
                    self.disconnect(number);
                    continue;
                }
            };
            assert!(
                matches_pattern(expected, &actual),
                "{line}\nexpected: {expected}\n     got: {actual}"
            );
        }
    }
}

enum Step<'a> {
    Send(usize, &'a str),
    Receive(usize, &'a str),
    Wait(i64),
    Disconnect(usize),
    Slices(&'a str),
}

impl<'a> Step<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let rest = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let number = line[..line.len() - rest.len()].parse().unwrap_or(1);
        (rest.strip_prefix("> ").map(|command| Self::Send(number, command)))
            .or(rest.strip_prefix('<').map(|expected| Self::Receive(number, expected.trim())))
            .or(line.strip_prefix("slices ").map(Self::Slices))
            .or((rest == " leaves").then_some(Self::Disconnect(number)))
            .or_else(|| Some(Self::Wait(line.strip_prefix('+')?.strip_suffix("ms")?.parse().ok()?)))
    }
}

fn matches_pattern(expected: &str, actual: &str) -> bool {
    let Some((head, tail)) = expected.split_once("...") else { return expected == actual };
    actual.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len())
            .any(|skipped| rest.get(skipped..).is_some_and(|rest| matches_pattern(tail, rest)))
    })
}

/// Formats RESP in transcript notation.
pub fn format_replies(mut bytes: &[u8]) -> String {
    let mut replies = Vec::new();
    while !bytes.is_empty() {
        replies.push(format_reply(&ReplyValue::parse(&mut bytes).expect("a whole reply")));
    }
    replies.join(" ")
}

fn format_reply(ReplyValue { token, items }: &ReplyValue<'_>) -> String {
    let text = String::from_utf8_lossy(token.bytes);
    let items: Vec<_> = items.iter().map(format_reply).collect();
    let format_pairs = || {
        let pairs: Vec<_> = items.as_chunks::<2>().0.iter().map(|pair| pair.join(": ")).collect();
        format!("{{{}}}", pairs.join(", "))
    };
    match token.kind {
        ReplyKind::Null | ReplyKind::NullBulk => "nil".into(),
        ReplyKind::NullArray => "nil[]".into(),
        ReplyKind::Status | ReplyKind::Integer | ReplyKind::BigNumber => text.into(),
        ReplyKind::Error | ReplyKind::BulkError => format!("(error) {text}"),
        ReplyKind::Double => format!("{text}d"),
        ReplyKind::Boolean => (text == "t").to_string(),
        ReplyKind::Array => format!("[{}]", items.join(", ")),
        ReplyKind::Set => format!("~[{}]", items.join(", ")),
        ReplyKind::Push => format!(">[{}]", items.join(", ")),
        ReplyKind::Map => format_pairs(),
        ReplyKind::Attribute => format!("{} {}", format_pairs(), items[items.len() - 1]),
        ReplyKind::Bulk | ReplyKind::Verbatim => {
            format!("\"{}\"", token.bytes.escape_ascii().to_string().replace("\\'", "'"))
        }
    }
}
