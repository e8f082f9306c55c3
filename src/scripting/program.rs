//! A compiled program: a script or a library's function.

use std::rc::Rc;

use bitflags::bitflags;

use super::lua::{RegistryRef, Sandbox};
use crate::command_table::Flags;
use crate::resp::Arg;

bitflags! {
    /// The flags that a program declares.
    #[derive(Clone, Copy, Default)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 2;
        const ALLOW_STALE = 4;
        const NO_CLUSTER = 8;
        const ALLOW_CROSS_SLOT_KEYS = 16;
    }
}

const NAMES: [(&str, ScriptFlags); 5] = [
    ("no-writes", ScriptFlags::NO_WRITES),
    ("allow-oom", ScriptFlags::ALLOW_OOM),
    ("allow-stale", ScriptFlags::ALLOW_STALE),
    ("no-cluster", ScriptFlags::NO_CLUSTER),
    ("allow-cross-slot-keys", ScriptFlags::ALLOW_CROSS_SLOT_KEYS),
];

impl ScriptFlags {
    pub fn parse(name: &[u8]) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, flag)| flag)
    }

    pub(crate) fn parse_ignoring_case(name: &[u8]) -> Option<Self> {
        NAMES.iter().find(|(known, _)| name.matches_keyword(known)).map(|&(_, flag)| flag)
    }

    /// A program with declared flags is checked like a command with the equivalent flags, so that
    /// it is rejected before it starts rather than halfway through.
    pub(crate) fn apply_to(self, mut flags: Flags) -> Flags {
        let writes = !self.contains(Self::NO_WRITES);
        flags.set(Flags::WRITE, writes);
        flags.set(Flags::DENYOOM, writes && !self.contains(Self::ALLOW_OOM));
        flags.set(Flags::STALE, self.contains(Self::ALLOW_STALE));
        flags - Flags::MAY_REPLICATE
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        NAMES.iter().filter(move |(_, flag)| self.contains(*flag)).map(|&(name, _)| name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProgramKind {
    /// Finds its keys and arguments in the globals `KEYS` and `ARGV`.
    Script,
    /// Gets them as parameters.
    Function,
}

impl ProgramKind {
    pub(crate) fn chunk_name(self) -> &'static str {
        match self {
            Self::Script => "@user_script",
            Self::Function => "@user_function",
        }
    }
}

pub struct Program {
    pub kind: ProgramKind,
    /// A script's digest or a function's name.
    pub name: Box<[u8]>,
    /// `None` for a script without a `#!` line, whose commands are checked one at a time.
    pub flags: Option<ScriptFlags>,
    /// The interpreter closes when its last program is dropped.
    pub(super) sandbox: Rc<Sandbox>,
    pub(super) body: RegistryRef,
}

impl Drop for Program {
    fn drop(&mut self) {
        self.sandbox.release(self.body);
    }
}
