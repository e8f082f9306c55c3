//! One run of a script or a function, and its calls into the server.

use super::Scripting;
use super::command::with_command;
use super::from_reply::push_reply;
use super::lua::{HostFunction, ScriptError, ScriptHost, Stack, StackIndex};
use super::program::{Program, ProgramKind, ScriptFlags};
use super::to_reply::ReplyWriter;
use crate::command_table::{CommandEntry, Flags};
use crate::engine::{CommandContext, Origin, ServerFlags};
use crate::keyspace::{Slot, get_key_slot};
use crate::os::Instant;
use crate::resp::{Args, CommandResult, Error, Protocol, Reply};

const NANOS_PER_MS: u64 = 1_000_000;
/// A larger buffer of replies is not kept for the next run.
const MAX_RETAINED_REPLY_BYTES: usize = 64 << 10;
/// A command's key is compared with this many of KEYS, which were hashed for the prefetch.
const MAX_COMPARED_KEYS: usize = 4;

/// A request to run a program: `EVAL script 2 key key arg`.
pub struct Invocation<'a> {
    pub request: Args<'a>,
    pub keys: Args<'a>,
    pub arguments: Args<'a>,
    pub(crate) is_read_only: bool,
}

/// A run that has passed `busy-reply-threshold`, as FUNCTION STATS and the KILL commands see it.
pub(crate) struct BusyScript {
    pub kind: ProgramKind,
    pub name: Box<[u8]>,
    pub request: Vec<Vec<u8>>,
    pub elapsed_ms: u64,
    pub(crate) has_written: bool,
    pub is_killed: bool,
}

struct ScriptRun<'a, 'c> {
    cx: &'a mut CommandContext<'c>,
    program: &'a Program,
    request: Args<'a>,
    declared_keys: Args<'a>,
    /// On a cluster node, the slot of the first key that it declared or used.
    slot: Option<Slot>,
    /// Receives the reply to each command, in the protocol that the script has chosen.
    reply: Reply,
    is_read_only: bool,
    has_written: bool,
    started: Instant,
    /// The elapsed time at which the other clients' requests are next processed.
    next_event_poll_ms: u64,
    stop_reason: Option<&'static str>,
}

impl Program {
    pub fn run(&self, cx: &mut CommandContext<'_>, invocation: Invocation<'_>) -> CommandResult {
        let flags = self.flags.unwrap_or_default();
        let never_writes = flags.contains(ScriptFlags::NO_WRITES);
        if invocation.is_read_only && self.flags.is_some() && !never_writes {
            return Err(Error::new(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        if flags.contains(ScriptFlags::NO_CLUSTER) && cx.state.config.cluster_enabled {
            return Err(Error::new("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        let db = cx.keys.selected();
        // A program that declares its flags has passed the memory check as a whole.
        cx.state.ignored_command_flags =
            if self.flags.is_some() { Flags::DENYOOM } else { Flags::empty() };
        let mut run = ScriptRun {
            program: self,
            request: invocation.request,
            declared_keys: invocation.keys,
            slot: None,
            reply: std::mem::take(&mut Scripting::from_state(cx.state).spare_reply),
            is_read_only: invocation.is_read_only || never_writes,
            has_written: false,
            started: cx.state.stopwatch.now(),
            next_event_poll_ms: cx.state.config.busy_reply_threshold,
            stop_reason: None,
            cx,
        };
        let result = self.sandbox.enter_with_host(
            &mut run,
            |stack| self.call(stack, &invocation),
            |stack, run, result| {
                ReplyWriter::new(run.cx.reply, run.reply.protocol).finish(stack, result)
            },
        );
        run.finish();
        cx.keys.select(db);
        let error = match result {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(returned)) => returned,
            Err(raised) => self.add_error_location(raised),
        };
        cx.state.stats.next_error_is_counted = error.is_counted;
        Err(Error::from_parts(&[&error.message]))
    }

    #[inline]
    fn call(&self, stack: &mut Stack<'_>, invocation: &Invocation<'_>) -> StackIndex {
        let body = stack.push_ref(self.body);
        let lists = [invocation.keys, invocation.arguments];
        if self.kind == ProgramKind::Script {
            self.sandbox.set_script_arguments(stack, lists);
        } else {
            for items in lists {
                let table = stack.push_table(items.len());
                stack.set_string_items(table, items);
            }
        }
        stack.call(body)
    }

    /// Adds the program's name and the failing line to an error.
    fn add_error_location(&self, mut error: ScriptError) -> ScriptError {
        if let Some(location) = &error.location {
            let parts: [&[u8]; _] = [b" script: ", &self.name, b", on ", location.as_bytes(), b"."];
            error.message.extend(parts.concat());
        }
        error
    }
}

impl ScriptHost for ScriptRun<'_, '_> {
    fn get_stop_reason(&mut self) -> Option<&'static str> {
        let stopwatch = &self.cx.state.stopwatch;
        let elapsed_ms = stopwatch.nanos_between(self.started, stopwatch.now()) / NANOS_PER_MS;
        // A threshold of zero disables the BUSY state.
        if self.stop_reason.is_none() && (1..=elapsed_ms).contains(&self.next_event_poll_ms) {
            self.next_event_poll_ms = elapsed_ms + 1;
            self.stop_reason = self.process_events(elapsed_ms);
        }
        self.stop_reason
    }

    fn call(&mut self, function: HostFunction, stack: &mut Stack<'_>) {
        match function {
            HostFunction::Call | HostFunction::ProtectedCall => {
                let succeeded = self.call_command(stack);
                if !succeeded && function == HostFunction::Call {
                    stack.throw();
                }
            }
            HostFunction::SetProtocol => {
                self.reply.protocol = match check_single_number(stack, "setresp") {
                    2 => Protocol::Resp2,
                    3 => Protocol::Resp3,
                    _ => stack.raise_error_table("RESP version must be 2 or 3."),
                };
            }
            HostFunction::SetReplication => match check_single_number(stack, "set_repl") {
                targets @ 0..=3 => self.set_propagation(targets & 1 != 0, targets & 2 != 0),
                _ => stack.raise_error_table(
                    "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
                ),
            },
            HostFunction::CheckPermission => {
                let result = with_command(stack, |args| self.is_permitted(args));
                match result.flatten() {
                    Ok(is_permitted) => stack.push_boolean(is_permitted),
                    Err(error) => {
                        stack.push_error(error.as_bytes());
                        stack.throw()
                    }
                };
            }
            HostFunction::RegisterFunction => {
                stack.raise_error_table(
                    "redis.register_function can only be called on FUNCTION LOAD command",
                );
            }
        }
    }
}

impl ScriptRun<'_, '_> {
    /// Runs the command in the stack's arguments, and pushes its reply or its error.
    fn call_command(&mut self, stack: &mut Stack<'_>) -> bool {
        self.reply.clear();
        let result = with_command(stack, |args| {
            let entry = self.cx.state.table.find(args);
            if let Some(key) = args.get(1) {
                let compared_count = self.declared_keys.len().min(MAX_COMPARED_KEYS);
                key.copy_hash_from(&self.declared_keys[..compared_count]);
            }
            match self.validate_command(entry, args) {
                Ok(entry) => {
                    let call =
                        |cx: &mut CommandContext<'_>| cx.call_nested(entry, args, Origin::Script);
                    if self.cx.with_reply(&mut self.reply, call)
                        && entry.flags.contains(Flags::WRITE)
                    {
                        self.has_written = true;
                        // Stopping halfway for lack of memory would be worse than exceeding `maxmemory`.
                        self.cx.state.ignored_command_flags = Flags::DENYOOM;
                    }
                }
                Err(error) => {
                    self.cx.state.stats.count_rejection(entry, &error);
                    self.reply.add_error(&error);
                }
            }
        });
        if let Err(error) = result {
            stack.push_error(error.as_bytes());
            return false;
        }
        let protocol = self.reply.protocol;
        let mut reply = self.reply.flatten();
        if reply.is_empty() {
            stack.push_boolean(false);
            return true;
        }
        let succeeded = reply[0] != b'-';
        push_reply(stack, &mut reply, protocol);
        succeeded
    }

    /// Applies the restrictions that only scripts have.
    #[inline]
    fn validate_command(
        &mut self,
        entry: Option<&'static CommandEntry>,
        args: Args<'_>,
    ) -> Result<&'static CommandEntry, Error> {
        let Some(entry) = entry else {
            return Err(Error::new("ERR Unknown Redis command called from script"));
        };
        if !entry.accepts_arg_count(args.len()) {
            return Err(Error::new("ERR Wrong number of args calling Redis command from script"));
        }
        if entry.flags.contains(Flags::NOSCRIPT)
            && !Scripting::from_state(self.cx.state).allows_every_command
        {
            return Err(Error::new("ERR This Redis command is not allowed from script"));
        }
        if self.is_read_only && entry.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        }
        if self.cx.state.server_flags.contains(ServerFlags::CLUSTER) {
            self.check_slot(entry, args)?;
        }
        Ok(entry)
    }

    /// Checks that this cluster node serves a command. A program that declares flags also stays in
    /// one slot, unless they allow more.
    #[inline(never)]
    fn check_slot(&mut self, entry: &'static CommandEntry, args: Args<'_>) -> Result<(), Error> {
        let Some(slot) = self.cx.route_script_command(entry, args, self.declared_keys)? else {
            return Ok(());
        };
        let first_slot =
            *self.slot.get_or_insert(self.declared_keys.first().map_or(slot, get_key_slot));
        let allows_other_slots = self
            .program
            .flags
            .is_none_or(|flags| flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS));
        if slot != first_slot && !allows_other_slots {
            return Err(Error::new(
                "ERR Script attempted to access keys that do not hash to the same slot",
            ));
        }
        Ok(())
    }

    fn is_permitted(&mut self, args: Args<'_>) -> Result<bool, &'static str> {
        let unknown = "ERR Invalid command passed to redis.acl_check_cmd()";
        let entry = self.cx.state.table.find(args).ok_or(unknown)?;
        if !entry.accepts_arg_count(args.len()) {
            return Err("ERR Wrong number of args for redis.acl_check_cmd()");
        }
        Ok(self.cx.is_permitted(entry, args))
    }

    fn set_propagation(&mut self, aof: bool, replicas: bool) {
        let propagator = &mut self.cx.state.propagator;
        propagator.aof.is_suppressed = !aof;
        propagator.replicas.is_suppressed = !replicas;
    }

    /// Replies BUSY to the other clients, and returns a reason to stop if one of them asked for that.
    #[cold]
    fn process_events(&mut self, elapsed_ms: u64) -> Option<&'static str> {
        let Program { kind, name, .. } = self.program;
        let busy = Scripting::from_state(self.cx.state).busy.get_or_insert_with(|| {
            log::warn!("The script {} is still running after {elapsed_ms} ms", name.escape_ascii());
            let request = self.request.iter().map(|word| word.to_vec()).collect();
            let (kind, name) = (*kind, name.clone());
            BusyScript { kind, name, request, elapsed_ms, has_written: false, is_killed: false }
        });
        (busy.elapsed_ms, busy.has_written) = (elapsed_ms, self.has_written);

        self.cx.state.server_flags.insert(kind.restriction());
        self.cx.process_events_while_blocked();
        self.cx.state.server_flags.remove(kind.restriction());
        if self.cx.state.is_stopping {
            return Some("The server is shutting down");
        }
        let busy = Scripting::from_state(self.cx.state).busy.as_ref();
        busy.filter(|busy| busy.is_killed).map(|_| "Script killed by user with SCRIPT KILL...")
    }

    #[inline]
    fn finish(mut self) {
        self.set_propagation(true, true);
        if self.cx.state.is_stopping {
            self.cx.state.propagator.abort();
        }
        let scripting = Scripting::from_state(self.cx.state);
        (scripting.busy, scripting.frozen_time_us) = (None, None);
        if self.reply.memory_usage() <= MAX_RETAINED_REPLY_BYTES {
            self.reply.clear();
            self.reply.protocol = Protocol::Resp2;
            scripting.spare_reply = self.reply;
        }
    }
}

impl ProgramKind {
    fn restriction(self) -> ServerFlags {
        match self {
            Self::Script => ServerFlags::BUSY_SCRIPT,
            Self::Function => ServerFlags::BUSY_FUNCTION,
        }
    }
}

fn check_single_number(stack: &mut Stack<'_>, function: &str) -> i64 {
    if stack.argument_count() != 1 {
        stack.raise_error_table(format_args!("redis.{function}() requires one argument."));
    }
    stack.to_number(stack.argument(1)).unwrap_or_default() as i64
}
