//! The scripts that EVAL and SCRIPT LOAD have compiled.
//!
//! ```text
//!   by_source ──┐
//!   by_digest ──┼──> Script { program, source, last_used }
//!   evictable ──┘    (only those that came through EVAL)
//! ```
//!
//! Redis finds a script by its SHA-1 even when EVAL brings the text, and so hashes it on each call.
//! Here the text is the key of an ordered map. A comparison stops at the first byte that differs, so
//! a lookup reads the whole text about once, at the speed of `memcmp`. The cost is a second index.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Interpreter;
use super::libraries::{DIGEST_LEN, compute_digest};
use super::program::{Program, ProgramKind, ScriptFlags};
use crate::resp::Error;
use crate::text::split_args;

/// An application that builds its scripts from its data would otherwise fill the memory.
const MAX_EVICTABLE_SCRIPTS: usize = 500;
const MAX_EVICTABLE_BYTES: usize = 64 << 20;

struct Script {
    program: Rc<Program>,
    source: Rc<[u8]>,
    last_used: Cell<u64>,
}

#[derive(Default)]
pub struct ScriptCache {
    pub interpreter: Interpreter,
    by_source: BTreeMap<Rc<[u8]>, Rc<Script>>,
    by_digest: BTreeMap<[u8; DIGEST_LEN], Rc<Script>>,
    evictable: Vec<Rc<Script>>,
    source_bytes: usize,
    uses: Cell<u64>,
}

impl ScriptCache {
    pub fn count(&self) -> usize {
        self.by_digest.len()
    }

    /// Bytes held outside the interpreter.
    pub fn memory_usage(&self) -> usize {
        self.source_bytes + self.count() * (size_of::<Script>() + size_of::<Program>() + DIGEST_LEN)
    }

    #[inline]
    pub(crate) fn find_by_source(&self, source: &[u8]) -> Option<Rc<Program>> {
        self.by_source.get(source).map(|script| self.touch(script))
    }

    #[inline]
    pub(crate) fn find_by_digest(&self, digest: &[u8]) -> Option<Rc<Program>> {
        let mut digest = <[u8; DIGEST_LEN]>::try_from(digest).ok()?;
        digest.make_ascii_lowercase();
        self.by_digest.get(&digest).map(|script| self.touch(script))
    }

    #[inline]
    fn touch(&self, script: &Script) -> Rc<Program> {
        self.uses.set(self.uses.get() + 1);
        script.last_used.set(self.uses.get());
        script.program.clone()
    }

    /// Keeps a script until the next flush.
    pub fn load(&mut self, source: &[u8], seed: u64) -> Result<Rc<Program>, Error> {
        let program = self.find_by_source(source).map_or_else(|| self.add(source, seed), Ok)?;
        self.evictable.retain(|script| !Rc::ptr_eq(&script.program, &program));
        Ok(program)
    }

    /// Compiles a new script, which stays until [`evict`](Self::evict) finds it the least used.
    pub fn add(&mut self, source: &[u8], seed: u64) -> Result<Rc<Program>, Error> {
        let (flags, code) = parse_shebang(source)?;
        let sandbox = self.interpreter.start(seed);
        let body = sandbox.compile(code, ProgramKind::Script.chunk_name()).map_err(|cause| {
            Error::from_parts(&[b"ERR Error compiling script (new function): ", &cause])
        })?;
        let digest = compute_digest(source);
        let program =
            Program { kind: ProgramKind::Script, name: digest.into(), flags, sandbox, body };
        let script =
            Rc::new(Script { program: program.into(), source: source.into(), last_used: 0.into() });
        self.source_bytes += source.len();
        self.by_source.insert(script.source.clone(), script.clone());
        self.by_digest.insert(digest, script.clone());
        self.evictable.push(script.clone());
        Ok(self.touch(&script))
    }

    /// Evicts scripts, except the latest, until the limits hold. Returns the number evicted.
    pub(crate) fn evict(&mut self) -> u64 {
        let mut bytes: usize = self.evictable.iter().map(|script| script.source.len()).sum();
        let mut evicted = 0;
        while self.evictable.len()
            > if bytes > MAX_EVICTABLE_BYTES { 1 } else { MAX_EVICTABLE_SCRIPTS }
        {
            let oldest = (0..self.evictable.len())
                .min_by_key(|&position| &self.evictable[position].last_used);
            let script = self.evictable.swap_remove(oldest.unwrap_or_default());
            self.by_source.remove(&script.source);
            self.by_digest.remove(&*script.program.name);
            self.source_bytes -= script.source.len();
            bytes -= script.source.len();
            evicted += 1;
        }
        evicted
    }
}

/// Splits off a first line such as `#!lua flags=no-writes`. The line's end stays with the code, so
/// that line numbers hold.
pub(crate) fn parse_shebang(source: &[u8]) -> Result<(Option<ScriptFlags>, &[u8]), Error> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end = memchr::memchr(b'\n', source).ok_or(Error::new("ERR Invalid script shebang"))?;
    let words = split_args(&source[..end]).unwrap_or_default();
    let Some((engine, options)) = words.split_first() else {
        return Err(Error::new("ERR Invalid engine in script shebang"));
    };
    if engine != b"#!lua" {
        return Err(Error::from_parts(&[b"ERR Unexpected engine in script shebang: ", engine]));
    }
    let mut flags = ScriptFlags::empty();
    for option in options {
        let Some(names) = option.strip_prefix(b"flags=") else {
            return Err(Error::from_parts(&[b"ERR Unknown lua shebang option: ", option]));
        };
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags |= ScriptFlags::parse(name).ok_or_else(|| {
                Error::from_parts(&[b"ERR Unexpected flag in script shebang: ", name])
            })?;
        }
    }
    Ok((Some(flags), &source[end..]))
}
