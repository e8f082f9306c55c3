//! One engine, with its own clock, background jobs and memory count. This file does the reactor's
//! job, and is the only one that calls the engine.

use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::sync::Arc;

use kuai::client::Peer;
use kuai::command_table::CommandEntry;
use kuai::config::{Config, ResolvedAddress, StartupAction};
use kuai::engine::{
    Engine, Environment, EventLoopHandle, FlushScope, NextStep, OwnedEngine, Readiness,
};
use kuai::extensions::create_engine;
use kuai::os::background_thread::{BackgroundThread, ManualExecutor};
use kuai::os::{Clock, ResidentMemory, SimulatedClock, Stopwatch};
use kuai::stats::{MemoryAccount, used_memory};
use slab::Slab;

use crate::disk::Disk;
use crate::replies::parse_replies;
use crate::request::encode_words;
use crate::transport::SocketBuffers;
use crate::value::Value;
use crate::violation::violate;

/// The simulated time of day when a run begins.
pub const START_MS: i64 = 1_800_000_000_000;

/// The size of each of a socket's kernel buffers.
const SOCKET_BUFFER_BYTES: usize = 256 << 10;

/// Names a connection of one process.
pub type Token = usize;

struct EventLoop {
    clock: SimulatedClock,
    executor: ManualExecutor,
    /// The AOF thread has its own, so that its jobs and the others interleave in any order.
    aof_executor: ManualExecutor,
    disk: Disk,
    /// The calls that jobs made while a load polled, which [`Self::count_blocking_calls`] omits.
    nested_call_count: usize,
}

impl EventLoop {
    /// Returns the number of file calls and waits for a job so far.
    fn count_blocking_calls(&self) -> usize {
        let disk = self.disk.state();
        let wait_count = self.executor.get_wait_count() + self.aof_executor.get_wait_count();
        disk.calls + disk.other_calls + wait_count - self.nested_call_count
    }
}

impl EventLoopHandle for EventLoop {
    /// A load polls here until its files are written. No other client is served meanwhile.
    fn process_events(&mut self, _: &mut Engine<'_>) {
        let count_before = self.count_blocking_calls();
        self.aof_executor.run_next_job();
        self.executor.run_next_job();
        self.nested_call_count += self.count_blocking_calls() - count_before;
    }

    fn listen(&mut self, _: &Config, _: &[ResolvedAddress]) -> Result<(), String> {
        Ok(())
    }
}

struct Connection {
    buffers: SocketBuffers,
    /// As in the reactor, a connection is served only after an event or at the engine's request.
    next_step: NextStep,
    is_write_blocked: bool,
    /// Whether its last request was SAVE, which may be postponed and run in a later call.
    has_sent_save: bool,
}

pub struct Process {
    /// `None` only while the process is dropped.
    engine: Option<ManuallyDrop<OwnedEngine>>,
    event_loop: EventLoop,
    memory: MemoryAccount,
    /// What the AOF thread's jobs have allocated since the last flush. A real thread's allocations
    /// are counted only once the event loop has its report, but these jobs' are counted at once.
    pub unreported_aof_bytes: usize,
    connections: Slab<Connection>,
    /// The connection of [`Self::call`].
    operator: Token,
    /// Whether the event loop may wait for the disk.
    may_block: bool,
    /// The latest time of day so far.
    latest_ms: i64,
}

impl Process {
    pub fn start(
        options: &[String],
        disk: &Disk,
        now_ms: i64,
        stopwatch_step_nanos: u64,
        seed: u64,
    ) -> io::Result<Self> {
        let event_loop = EventLoop {
            clock: SimulatedClock::new(now_ms),
            executor: ManualExecutor::default(),
            aof_executor: ManualExecutor::default(),
            disk: disk.clone(),
            nested_call_count: 0,
        };
        let mut memory = MemoryAccount::default();
        let engine = memory.run(|| {
            let Ok(StartupAction::Run(config)) = Config::from_args(options) else {
                panic!("invalid options: {options:?}")
            };
            let environment = Environment {
                files: Arc::new(disk.clone()),
                disk_thread: BackgroundThread::with_manual_executor(
                    event_loop.executor.clone(),
                    Default::default(),
                ),
                aof_thread: BackgroundThread::with_manual_executor(
                    event_loop.aof_executor.clone(),
                    Default::default(),
                ),
                training_thread: Some(BackgroundThread::with_manual_executor(
                    event_loop.executor.clone(),
                    Default::default(),
                )),
                cluster_thread: BackgroundThread::new(Default::default()),
                clock: Clock::Simulated(event_loop.clock.clone()),
                stopwatch: Stopwatch::simulated(stopwatch_step_nanos),
                seed: std::array::from_fn(|index| seed.to_le_bytes()[index % 8]),
                resident_memory: ResidentMemory::Simulated(used_memory),
                config_thread: BackgroundThread::with_manual_executor(
                    event_loop.executor.clone(),
                    Default::default(),
                ),
            };
            create_engine(*config, &[], environment).unwrap()
        });
        let engine = Some(ManuallyDrop::new(engine));
        let mut process = Self {
            may_block: true,
            engine,
            event_loop,
            memory,
            unreported_aof_bytes: 0,
            connections: Slab::new(),
            operator: 0,
            latest_ms: now_ms,
        };
        process.with_engine(|engine, event_loop, _| engine.load_data(event_loop))?;
        process.may_block = false;
        process.operator = process.connect();
        Ok(process)
    }

    fn with_engine<R>(
        &mut self,
        action: impl FnOnce(&mut Engine<'_>, &mut EventLoop, &mut Slab<Connection>) -> R,
    ) -> R {
        let mut engine = self.engine.as_mut().unwrap().as_engine();
        let count_before = self.event_loop.count_blocking_calls();
        let result =
            self.memory.run(|| action(&mut engine, &mut self.event_loop, &mut self.connections));
        if !self.may_block && self.event_loop.count_blocking_calls() != count_before {
            violate!(Progress, "the event loop made a file call or waited for a background job");
        }
        result
    }

    /// The engine, for calls that allocate nothing that it keeps.
    fn inspect(&mut self) -> Engine<'_> {
        self.engine.as_mut().unwrap().as_engine()
    }

    pub fn set_time(&mut self, now_ms: i64) {
        let clock = &self.event_loop.clock;
        // Returning from an earlier time does not advance the monotonic clock again.
        clock.advance((now_ms - self.latest_ms).max(0));
        clock.step_time_of_day(now_ms - clock.unix_time_ms());
        self.latest_ms = self.latest_ms.max(now_ms);
    }

    fn add_connection(&mut self, output_capacity: usize) -> (Token, Peer) {
        let token = self.connections.insert(Connection {
            buffers: SocketBuffers { output_capacity, ..SocketBuffers::default() },
            next_step: NextStep::Wait,
            is_write_blocked: false,
            has_sent_save: false,
        });
        let address = SocketAddr::from(([127, 0, 0, 1], 10_000 + token as u16));
        (token, Peer { token: Some(token), addresses: Some((address, address)), ..Peer::default() })
    }

    fn accept_connection(&mut self, output_capacity: usize) -> Token {
        let (token, peer) = self.add_connection(output_capacity);
        self.with_engine(|engine, event_loop, _| engine.connect(peer, event_loop)).unwrap();
        token
    }

    /// Opens a connection for the simulator itself, which is never full.
    pub fn connect(&mut self) -> Token {
        self.accept_connection(usize::MAX)
    }

    pub fn connect_socket(&mut self) -> Token {
        self.accept_connection(SOCKET_BUFFER_BYTES)
    }

    pub fn is_connecting(&mut self) -> bool {
        self.inspect().get_primary_connect_id().is_some()
    }

    pub fn attach_primary(&mut self) -> Token {
        let (token, peer) = self.add_connection(SOCKET_BUFFER_BYTES);
        self.with_engine(|engine, event_loop, _| engine.attach_primary(peer, event_loop));
        token
    }

    pub fn refuse_connection(&mut self) {
        let error = ErrorKind::ConnectionRefused.into();
        self.with_engine(|engine, event_loop, _| engine.fail_primary_connect(error, event_loop));
    }

    pub fn disconnect(&mut self, token: Token) {
        let mut buffers = self.connections.remove(token).buffers;
        self.with_engine(|engine, event_loop, _| {
            engine.disconnect(token, &mut buffers, event_loop)
        });
    }

    fn record_event(&mut self, token: Token, event: Readiness) {
        let connection = &mut self.connections[token];
        if connection.next_step != NextStep::Close {
            connection.next_step = NextStep::Serve;
            self.with_engine(|engine, _, _| engine.record_readiness(token, event));
        }
    }

    pub fn has_input_capacity(&self, token: Token) -> bool {
        self.connections[token].buffers.input.len() < SOCKET_BUFFER_BYTES
    }

    pub fn deliver_input(&mut self, token: Token, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.connections[token].buffers.input.extend_from_slice(bytes);
            self.record_event(token, Readiness { is_readable: true, ..Readiness::default() });
        }
    }

    pub fn deliver_eof(&mut self, token: Token) {
        if !std::mem::replace(&mut self.connections[token].buffers.is_at_eof, true) {
            self.record_event(token, Readiness { is_read_closed: true, ..Readiness::default() });
        }
    }

    /// Reads once and runs one time slice, if the connection is ready. Returns whether it was.
    pub fn serve(&mut self, token: Token) -> bool {
        if self.connections[token].next_step != NextStep::Serve || self.is_stopping() {
            return false;
        }
        self.connections[token].next_step = NextStep::Wait;
        let may_block_later = self.may_block;
        self.may_block |= self.connections[token].has_sent_save;
        self.with_engine(|engine, event_loop, connections| {
            engine.read_input(token, &mut connections[token].buffers);
            engine.process_input(token, event_loop);
        });
        self.may_block = may_block_later;
        true
    }

    pub fn flush_aof(&mut self) {
        self.with_engine(|engine, _, _| engine.begin_flush(FlushScope::All));
        self.unreported_aof_bytes = 0;
    }

    /// Moves the output of each connection that the engine has scheduled to its socket.
    pub fn write_output(&mut self) {
        self.flush_aof();
        while let Some(token) = self.with_engine(|engine, _, _| engine.pop_scheduled()) {
            self.write_once(token);
        }
    }

    fn write_once(&mut self, token: Token) {
        self.with_engine(|engine, _, connections| {
            let connection = &mut connections[token];
            let result = engine.write_output(token, &mut connection.buffers);
            connection.is_write_blocked = result.is_blocked;
            if result.next_step != NextStep::Wait {
                connection.next_step = result.next_step;
            }
        });
    }

    /// Removes up to `max_len` bytes from the socket's buffer, for its peer.
    pub fn take_output(&mut self, token: Token, max_len: usize) -> Vec<u8> {
        let connection = &mut self.connections[token];
        let output = &mut connection.buffers.output;
        let rest = output.split_off(output.len().min(max_len));
        let taken = std::mem::replace(output, rest);
        if !taken.is_empty() && std::mem::take(&mut connection.is_write_blocked) {
            self.record_event(token, Readiness { is_writable: true, ..Readiness::default() });
        }
        taken
    }

    /// All of the connection's output that its peer has not been given.
    pub fn peek_output(&mut self, token: Token) -> Vec<u8> {
        let mut output = self.connections[token].buffers.output.clone();
        self.inspect().peek_output(token).for_each(|slice| output.extend_from_slice(&slice));
        output
    }

    /// The length of the connection's output buffer in the engine.
    pub fn get_output_len(&mut self, token: Token) -> usize {
        self.inspect().peek_output(token).map(|slice| slice.len()).sum()
    }

    /// The number of bytes that have been delivered and not executed.
    pub fn get_input_len(&mut self, token: Token) -> usize {
        self.connections[token].buffers.input.len() + self.inspect().get_input_len(token)
    }

    pub fn is_killed(&mut self, token: Token) -> bool {
        self.inspect().is_killed(token)
    }

    /// Whether the engine has asked for [`Self::disconnect`].
    pub fn is_closed(&self, token: Token) -> bool {
        self.connections[token].next_step == NextStep::Close
    }

    pub fn is_ready(&self, token: Token) -> bool {
        self.connections[token].next_step == NextStep::Serve
    }

    /// Runs one encoded request at once, on a connection from [`Self::connect`].
    pub fn execute(&mut self, token: Token, request: &[u8]) {
        // A shutdown may end in a later iteration, after it has waited for the replicas.
        self.may_block |= request == encode_words(&["SHUTDOWN"]);
        self.connections[token].has_sent_save = request == encode_words(&["SAVE"]);
        self.deliver_input(token, request);
        while self.serve(token) && !self.connections[token].buffers.input.is_empty() {
            self.connections[token].next_step = NextStep::Serve;
        }
    }

    /// Returns the replies of a connection from [`Self::connect`], even those that wait for the AOF.
    pub fn take_replies(&mut self, token: Token) -> Vec<Value> {
        if self.get_output_len(token) > 0 && !self.is_closed(token) {
            self.connections[token].buffers.output = self.peek_output(token);
            self.with_engine(|engine, _, _| engine.clear_output(token));
            self.write_once(token);
        }
        parse_replies(&self.take_output(token, usize::MAX)).0
    }

    /// Runs `words` on a new connection, and returns whether its reply is held for the AOF.
    pub fn is_reply_held(&mut self, words: &[&str]) -> bool {
        let token = self.connect();
        self.execute(token, &encode_words(words));
        self.write_once(token);
        let is_held = self.get_output_len(token) > 0;
        self.disconnect(token);
        is_held
    }

    /// Returns no reply if the command blocks or stops the server.
    pub fn call_as<A: AsRef<[u8]>>(&mut self, token: Token, words: &[A]) -> Option<Value> {
        self.execute(token, &encode_words(words));
        self.take_replies(token).pop()
    }

    /// Like [`Self::call_as`], but the command evicts no key and is not refused with OOM.
    pub fn call_without_maxmemory(&mut self, token: Token, words: &[&str]) -> Option<Value> {
        let maxmemory = std::mem::take(&mut self.engine.as_mut().unwrap().state.config.maxmemory);
        let reply = self.call_as(token, words);
        self.engine.as_mut().unwrap().state.config.maxmemory = maxmemory;
        reply
    }

    pub fn call<A: AsRef<[u8]>>(&mut self, words: &[A]) -> Value {
        self.call_encoded(&encode_words(words))
    }

    pub fn call_encoded(&mut self, request: &[u8]) -> Value {
        self.execute(self.operator, request);
        while self.get_sliced_id(self.operator).is_some() {
            self.run_sliced_commands();
        }
        self.take_replies(self.operator).pop().expect("the simulator's own commands do not block")
    }

    /// Returns whether any command is still sliced, or any waiter for a lock has been resumed.
    pub fn run_sliced_commands(&mut self) -> bool {
        self.with_engine(|engine, event_loop, _| engine.run_sliced_commands(0, event_loop)) == 0
    }

    pub fn list_sliced_ids(&mut self) -> Vec<u64> {
        self.inspect().list_sliced_ids(None)
    }

    /// Identifies the connection's command, if it is running in slices.
    pub fn get_sliced_id(&mut self, token: Token) -> Option<u64> {
        self.inspect().list_sliced_ids(Some(token)).pop()
    }

    /// Serves a connection from [`Self::connect`] whose request was postponed.
    pub fn retry_postponed(&mut self, token: Token) {
        self.connections[token].next_step = NextStep::Serve;
        self.serve(token);
    }

    /// Returns how long the event loop may sleep, in milliseconds.
    pub fn run_cron(&mut self) -> u64 {
        self.with_engine(|engine, event_loop, _| engine.run_cron(0, event_loop))
    }

    /// Runs a job, of the AOF thread if it has one. Returns whether there was any.
    pub fn run_background_job(&mut self) -> bool {
        let used_bytes = self.get_used_memory();
        let has_run = self.memory.run(|| self.event_loop.aof_executor.run_next_job());
        self.unreported_aof_bytes += self.get_used_memory().saturating_sub(used_bytes);
        has_run || self.run_disk_job()
    }

    /// Runs a job of any thread but the AOF's. Returns whether there was any.
    pub fn run_disk_job(&mut self) -> bool {
        self.memory.run(|| self.event_loop.executor.run_next_job())
    }

    pub fn is_stopping(&mut self) -> bool {
        self.inspect().is_stopping()
    }

    /// Unlike INFO, this is available once the process is stopping.
    pub fn has_aof_error(&self) -> bool {
        self.engine.as_ref().unwrap().state.persistence.aof.error().is_some()
    }

    /// A replica's offset. Unlike INFO, this is available once the process is stopping.
    pub fn get_backlog_end_offset(&mut self) -> u64 {
        self.inspect().get_backlog_end_offset()
    }

    pub fn get_used_memory(&mut self) -> usize {
        self.memory.run(used_memory)
    }

    pub fn get_dirty_count(&mut self) -> u64 {
        self.inspect().get_dirty_count()
    }

    pub fn compute_digest(&mut self, now_ms: i64) -> u128 {
        self.inspect().compute_digest(now_ms)
    }

    pub fn get_command_entries(&mut self) -> Vec<&'static CommandEntry> {
        self.inspect().get_command_entries()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let engine = self.engine.take().unwrap();
        // After a panic the engine may be inconsistent, and a second panic would abort.
        if !std::thread::panicking() {
            self.memory.run(|| drop(ManuallyDrop::into_inner(engine)));
        }
    }
}
