//! Lua scripts and functions. `docs/scripting.md` describes the sandbox and its limits.

mod cache;
mod command;
mod from_reply;
mod function_registry;
pub mod libraries;
mod library;
pub mod lua;
mod program;
mod run;
mod to_reply;

use std::any::Any;
use std::rc::Rc;

pub(crate) use cache::parse_shebang;
pub(crate) use function_registry::RestorePolicy;
pub(crate) use library::{Library, LibrarySource};
pub(crate) use program::{Program, ProgramKind};
pub(crate) use run::{BusyScript, Invocation};

use crate::engine::{ScriptEngine, State};
use crate::resp::Reply;
use cache::ScriptCache;
use function_registry::FunctionRegistry;
use lua::Sandbox;

/// The server's scripting state. The engine keeps it without knowing its type.
#[derive(Default)]
pub struct Scripting {
    pub scripts: ScriptCache,
    pub(crate) functions: FunctionRegistry,
    /// The script that the other clients are waiting for, once it has run too long.
    pub(crate) busy: Option<BusyScript>,
    /// The time that TIME first returned to the running script, and keeps returning.
    pub(crate) frozen_time_us: Option<i64>,
    /// Lets scripts call even the commands that are flagged NOSCRIPT. For tests.
    pub(crate) allows_every_command: bool,
    /// The buffer for the replies to a script's commands, reused between runs.
    spare_reply: Reply,
}

impl Scripting {
    #[inline]
    pub fn from_state(state: &mut State) -> &mut Self {
        let scripts = state.scripts.get_or_insert_with(|| Box::new(Self::default()));
        (&mut **scripts as &mut dyn Any).downcast_mut().expect("nothing else sets the field")
    }
}

impl ScriptEngine for Scripting {
    fn library_sources(&self) -> Vec<&[u8]> {
        self.functions.libraries().map(|library| &library.source[..]).collect()
    }
}

/// A Lua interpreter, which is created on first use.
#[derive(Default)]
pub struct Interpreter(Option<Rc<Sandbox>>);

impl Interpreter {
    fn start(&mut self, seed: u64) -> Rc<Sandbox> {
        self.0.get_or_insert_with(|| Sandbox::new(libraries::LIBRARIES, seed).into()).clone()
    }

    pub fn memory_usage(&self) -> usize {
        self.0.as_ref().map_or(0, |sandbox| sandbox.measure_memory())
    }
}
