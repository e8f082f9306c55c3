//! A sliced write that completes inside a script, which then runs past `busy-reply-threshold`.

use kuai::config::{Config, ResolvedAddress};
use kuai::engine::{Engine, EventLoopHandle, FlushScope, Readiness};
use kuai::resp::encode_request;

use super::start_sliced;
use crate::session::{MemoryTransport, Session, TrainingEventLoop, format_replies};

const WRITER: usize = 1;
const SCRIPT_CLIENT: usize = 2;
const OPERATOR: usize = 3;

const AOF_OPTIONS: [&str; 4] = ["--appendonly", "yes", "--appendfsync", "always"];

/// Sends the writer's output during the script, and then runs the operator's `command`.
struct BusyEventLoop {
    command: [&'static str; 2],
    writer: MemoryTransport,
}

impl EventLoopHandle for BusyEventLoop {
    fn process_events(&mut self, engine: &mut Engine<'_>) {
        self.flush_writer_output(engine);
        execute_request(engine, OPERATOR, &self.command, &mut TrainingEventLoop::default());
        self.flush_writer_output(engine);
    }

    fn listen(&mut self, _: &Config, _: &[ResolvedAddress]) -> Result<(), String> {
        Ok(())
    }
}

impl BusyEventLoop {
    fn flush_writer_output(&mut self, engine: &mut Engine<'_>) {
        engine.begin_flush(FlushScope::All);
        engine.write_output(WRITER, &mut self.writer);
    }
}

fn execute_request(
    engine: &mut Engine<'_>,
    token: usize,
    args: &[&str],
    event_loop: &mut dyn EventLoopHandle,
) {
    let mut request = Vec::new();
    encode_request(&mut request, args);
    let mut transport = MemoryTransport { input: request.into(), output: Vec::new() };
    engine.record_readiness(token, Readiness { is_readable: true, ..Readiness::default() });
    engine.read_input(token, &mut transport);
    engine.process_input(token, event_loop);
}

/// Runs a script that reads the key of a sliced LTRIM and loops until `command` stops it. Asserts
/// that LTRIM is not acknowledged meanwhile, since it is in the script's open execution unit.
fn interrupt_script(command: [&'static str; 2]) -> Session {
    let mut session = start_sliced(&[&AOF_OPTIONS[..], &["--busy-reply-threshold", "1"]].concat());
    session.run_transcript("2> PING\nPONG\n3> PING\nPONG\n> LTRIM list 0 0\nslices 3");
    let script = "assert(redis.call('llen', 'list') == 1) while true do end";
    let mut event_loop = BusyEventLoop { command, writer: MemoryTransport::default() };
    execute_request(
        &mut session.as_engine(),
        SCRIPT_CLIENT,
        &["EVAL", script, "0"],
        &mut event_loop,
    );
    assert_eq!(format_replies(&event_loop.writer.output), "");
    session
}

fn read_list_after_restart(session: Session) -> String {
    let disk = session.disk.clone();
    drop(session);
    Session::start(disk, &AOF_OPTIONS).unwrap().run("LLEN list")
}

#[test]
fn script_kill_keeps_and_acknowledges_the_sliced_write() {
    let mut session = interrupt_script(["SCRIPT", "KILL"]);
    session.run_transcript("3< OK\n2< (error) ERR Script killed by user...\n1< OK\n> LLEN list\n1");
    assert_eq!(read_list_after_restart(session), "1");
}

#[test]
fn shutdown_nosave_discards_the_sliced_write_without_acknowledging_it() {
    let mut session = interrupt_script(["SHUTDOWN", "NOSAVE"]);
    assert!(session.state.is_stopping);
    assert_eq!(session.exchange(WRITER, b""), b"");
    assert_eq!(read_list_after_restart(session), "9");
}
