//! An interpreter that can run untrusted code. `sandbox.lua` builds the environment of its scripts.

use std::cell::Cell;

use super::vm::Vm;
use super::{LuaLibrary, RegistryRef, ScriptError, ScriptHost, Stack, StackIndex};
use super::{guards, read_only};

/// When the heap has grown by this much, it is collected as soon as the script ends. The
/// incremental collector works only while scripts run, and there may be no next script.
const MAX_IDLE_GARBAGE_BYTES: usize = 16 << 20;
/// A smaller heap is collected before it is measured, which takes well under a millisecond.
const SMALL_HEAP_BYTES: usize = 1 << 20;

pub struct Sandbox {
    vm: Vm,
    /// The target of the read-only proxy that scripts have as their environment.
    globals: RegistryRef,
    /// Replaces `globals` while a function library loads.
    loading_globals: RegistryRef,
    /// The strings `KEYS` and `ARGV`, so that no call has to intern them.
    argument_names: [RegistryRef; 2],
    /// The lowest memory use since the last full collection.
    baseline_bytes: Cell<usize>,
}

impl Sandbox {
    pub fn new(libraries: &[LuaLibrary], seed: u64) -> Self {
        let vm = Vm::new(seed);
        let references = vm.enter(|stack| {
            let next = stack.get_field(StackIndex::GLOBALS, "next");
            stack.set_field(StackIndex::GLOBALS, "pairs", |stack| {
                stack.push_closure(read_only::pairs, next)
            });
            for library in guards::LIBRARIES.iter().chain(libraries) {
                install_library(stack, library);
            }
            let tables = run_setup(stack, include_str!("sandbox.lua"));
            let globals = stack.get_field(tables, "globals");
            stack.get_field(globals, "_G");
            stack.set_globals();
            let [globals, loading_globals, _] = ["globals", "loading_globals", "pinned_strings"]
                .map(|name| {
                    stack.get_field(tables, name);
                    stack.create_ref()
                });
            let argument_names = [b"KEYS", b"ARGV"].map(|name| {
                stack.push_bytes(name);
                stack.create_ref()
            });
            (globals, loading_globals, argument_names)
        });
        let (globals, loading_globals, argument_names) = references
            .unwrap_or_else(|error| panic!("sandbox setup: {}", error.message.escape_ascii()));
        let baseline_bytes = Cell::new(0);
        let sandbox = Self { vm, globals, loading_globals, argument_names, baseline_bytes };
        sandbox.collect_garbage();
        sandbox
    }

    /// Returns the bytes in use. A small heap is mostly garbage, so it is collected first.
    pub(crate) fn measure_memory(&self) -> usize {
        if (self.baseline_bytes.get() + 1..SMALL_HEAP_BYTES).contains(&self.vm.used_bytes()) {
            self.collect_garbage();
        }
        self.vm.used_bytes()
    }

    /// Compiles `source` to a function, or returns the error message.
    pub fn compile(&self, source: &[u8], chunk_name: &str) -> Result<RegistryRef, Vec<u8>> {
        let result = self.enter(|stack| {
            let name = stack.push_bytes(chunk_name.as_bytes());
            match stack.push_chunk(source, name) {
                Ok(_) => Ok(stack.create_ref()),
                Err(message) => Err(stack.to_bytes(message).unwrap_or_default().to_vec()),
            }
        });
        result.map_err(|error| error.message)?
    }

    /// Runs `body`, and catches the Lua error that it may raise.
    pub fn enter<T>(&self, body: impl FnOnce(&mut Stack<'_>) -> T) -> Result<T, ScriptError> {
        let result = self.vm.enter(body);
        self.limit_garbage(result.is_ok());
        result
    }

    /// Runs `call`, in which scripts can use `host`. Then passes its result to `finish`.
    #[inline]
    pub(crate) fn enter_with_host<H: ScriptHost, T>(
        &self,
        host: &mut H,
        call: impl FnOnce(&mut Stack<'_>) -> StackIndex,
        finish: impl FnOnce(&mut Stack<'_>, &mut H, StackIndex) -> T,
    ) -> Result<T, ScriptError> {
        let result = self.vm.enter_with_host(host, call, finish);
        self.limit_garbage(result.is_ok());
        result
    }

    /// Runs a function library's chunk, whose only globals are parts of `redis` and `server`.
    pub(crate) fn run_library_chunk(
        &self,
        host: &mut impl ScriptHost,
        chunk: RegistryRef,
    ) -> Result<(), ScriptError> {
        self.select_globals(self.loading_globals)?;
        let call = |stack: &mut Stack<'_>| {
            let chunk = stack.push_ref(chunk);
            stack.call(chunk)
        };
        let result = self.enter_with_host(host, call, |_, _, _| {});
        self.select_globals(self.globals)?;
        result
    }

    /// Sets `KEYS` and `ARGV` to the strings of the first and the second of `lists`.
    ///
    /// A script has nowhere to keep a table for the next run. So the last run's two are reused if
    /// they have the right shape, which saves most of a short script's allocations.
    #[inline]
    pub(crate) fn set_script_arguments(
        &self,
        stack: &mut Stack<'_>,
        lists: [&[impl AsRef<[u8]>]; 2],
    ) {
        let globals = stack.push_ref(self.globals);
        for (name, items) in self.argument_names.into_iter().zip(lists) {
            stack.push_ref(name);
            let previous = stack.get_by_key(globals);
            if stack.recycle_table(previous, items.len()) {
                stack.set_string_items(previous, items);
            } else {
                stack.push_ref(name);
                let table = stack.push_table(items.len());
                stack.set_string_items(table, items);
                stack.set_pair(globals);
            }
            stack.pop(1);
        }
        stack.pop(1);
    }

    pub fn release(&self, reference: RegistryRef) {
        // If this fails for lack of memory, the value stays until the next flush.
        let _ = self.vm.enter(|stack| stack.release_ref(reference));
    }

    fn select_globals(&self, globals: RegistryRef) -> Result<(), ScriptError> {
        self.vm.enter(|stack| {
            let metatable = stack.get_metatable(StackIndex::GLOBALS).expect("it is a proxy");
            stack.set_field(metatable, "__index", |stack| stack.push_ref(globals));
        })
    }

    #[inline]
    fn limit_garbage(&self, has_succeeded: bool) {
        let used_bytes = self.vm.used_bytes();
        let baseline_bytes = self.baseline_bytes.get().min(used_bytes);
        self.baseline_bytes.set(baseline_bytes);
        // A collection traverses all live data, so it waits until there is as much new data. After
        // an error it does not wait, since the heap may be at its limit.
        let allowed_growth = if has_succeeded { baseline_bytes } else { 0 };
        if used_bytes - baseline_bytes > allowed_growth + MAX_IDLE_GARBAGE_BYTES {
            self.collect_garbage();
        }
    }

    /// Does nothing while a script is running.
    #[cold]
    fn collect_garbage(&self) {
        let _ = self.vm.enter(|stack| {
            let globals = stack.push_ref(self.globals);
            for name in self.argument_names {
                stack.push_ref(name);
                stack.push_nil();
                stack.set_pair(globals);
            }
            stack.collect_garbage();
            self.baseline_bytes.set(self.vm.used_bytes());
        });
    }
}

fn install_library(stack: &mut Stack<'_>, library: &LuaLibrary) {
    let existing = stack.get_field(StackIndex::GLOBALS, library.name);
    let table = if stack.is_nil(existing) { stack.push_table(0) } else { existing };
    stack.set_field(StackIndex::GLOBALS, library.name, |stack| stack.push_copy(table));
    for &(name, function) in library.functions {
        stack.set_field(table, name, |stack| stack.push_function(function));
    }
    for &(name, guard) in library.guards {
        let builtin = stack.get_field(table, name);
        stack.set_field(table, name, |stack| stack.push_guarded(guard, builtin));
    }
    run_setup(stack, library.setup);
    stack.pop_from(existing);
}

/// Runs the sandbox's own code, and pushes its result.
fn run_setup(stack: &mut Stack<'_>, source: &str) -> StackIndex {
    let name = stack.push_bytes(b"=sandbox");
    match stack.push_chunk(source.as_bytes(), name) {
        Ok(chunk) => stack.call(chunk),
        Err(_) => stack.throw(),
    }
}
